"""The site's own checks, each of which has judged for itself."""

from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import NOTE, TICKET, Check, add
from fleethealth.core.model import Action


def _says(check: Reading, status: str) -> Finding:
    return f"{check.name} says: {check.text('output', status)}" if check.text("status") == status else GOOD


@add(
    Check(
        "site_check_failed",
        TICKET,
        "One of `fleethealth_checks` is critical",
        "Run the check on the machine, and act on what it says.",
        readings=2,
        min_rung=Action.GPU_RESET,
    )
).on("check")
def is_critical(check: Reading) -> Finding:
    return _says(check, "critical")


@add(
    Check(
        "site_check_warning",
        NOTE,
        "One of `fleethealth_checks` warns",
        "Run the check on the machine, and act on what it says.",
        readings=2,
        min_rung=Action.GPU_RESET,
    )
).on("check")
def warns(check: Reading) -> Finding:
    return _says(check, "warning")
