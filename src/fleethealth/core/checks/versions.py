"""Drivers and firmware that differ from those of the machine's fellows."""

from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import NOTE, Check, add

MIN_FELLOWS = 3


@add(
    Check(
        "version_drift",
        NOTE,
        "Its driver, release, firmware, power mode or number of GPUs differs from that of two thirds of the "
        "machines of its model, of which there are three or more",
        "Bring it in line, unless an upgrade is under way.",
        is_relative=True,
    )
).on("versions")
def differs_from_fellows(thing: Reading) -> Finding:
    own, counts = thing.text("version"), thing.fellows.get(thing.name, {})
    total, usual = sum(counts.values()), max(counts, key=counts.__getitem__, default=own)
    if total < MIN_FELLOWS or own == usual or 3 * counts[usual] < 2 * total:
        return GOOD
    return f"its {thing.name} is {own}, where {counts[usual]} of {total} machines of its model have {usual}"
