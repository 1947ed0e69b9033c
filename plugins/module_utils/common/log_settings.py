# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks a site's own Xid classes and patterns."""

from __future__ import annotations

import functools
import re
from typing import Any, Mapping, Sequence

from .constants import HARDWARE_KINDS
from .errors import HostError
from .timed_patterns import PatternTimeout, TimedPattern, can_limit_time

# They need a person, and start no repair.
KINDS_WITH_A_CAUSE = ("setup_error", "host_fault", "nic_fault")
HOST_FAULT_CAUSES = ("memory", "cpu", "disk", "filesystem", "pcie")
ASSIGNABLE_KINDS = ("app_fault", *HARDWARE_KINDS, "nic_lost", *KINDS_WITH_A_CAUSE, "info", "none")
# An Xid is about a GPU.
_XID_KINDS = tuple(kind for kind in ASSIGNABLE_KINDS if kind not in ("host_fault", "nic_fault"))
# Every machine logs the like, so a site's pattern that cannot get through them is of no use anywhere.
_ORDINARY_MESSAGES = (
    "Freeing unused kernel image memory and write protecting the kernel read only data: 2048K",
    "EXT4-fs (nvme0n1p2): mounted filesystem 0f3c5a1e-77d2-4b1c-9e55-3d6a2c8b9f10 r/w with ordered data mode.",
    "Command line: BOOT_IMAGE=/boot/vmlinuz-6.8.0-45-generic root=/dev/mapper/system-root ro quiet",
)


def _checked_kind(kind: object, where: str, kinds: Sequence[str] = ASSIGNABLE_KINDS) -> str:
    if kind not in kinds:
        raise HostError(f"{where}: {kind!r} is not a kind that it can have; use one of {', '.join(kinds)}")
    return str(kind)


def _check_cause(kind: object, cause: object, where: str) -> None:
    if kind == "host_fault" and cause not in HOST_FAULT_CAUSES:
        raise HostError(f"{where}: a host_fault needs a cause, one of {', '.join(HOST_FAULT_CAUSES)}")
    if cause is not None and kind not in KINDS_WITH_A_CAUSE:
        raise HostError(f"{where}: only {', '.join(KINDS_WITH_A_CAUSE)} take a cause")
    if cause is not None and not (isinstance(cause, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,39}", cause)):
        raise HostError(f"{where}: its cause must be a short word in lower case, such as no_memory")


@functools.lru_cache(maxsize=1024)
def _why_too_slow(pattern: str) -> str | None:
    """Cached, since the settings of each host are checked."""
    timed = TimedPattern(pattern, "fleethealth_patterns", needs_span=False)
    try:
        for message in ("", *_ORDINARY_MESSAGES):
            timed.search(message)
    except PatternTimeout as error:
        return str(error)
    return None


def _checked_pattern(pattern: str, where: str, refuses_slow: bool) -> TimedPattern:
    try:
        timed = TimedPattern(pattern, "fleethealth_patterns", needs_span=False)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise HostError(f"{where} is not a regular expression: {error}") from error
    too_slow = _why_too_slow(pattern) if refuses_slow and can_limit_time() else None
    if too_slow:
        raise HostError(too_slow)
    if timed.search("") is not None:
        raise HostError(f"{where} matches every line; make it more specific")
    return timed


def checked_xid_classes(xid_classes: Mapping[Any, str] | None) -> dict[int, str]:
    checked = {}
    for number, kind in (xid_classes or {}).items():
        if not (str(number).isascii() and str(number).isdigit()):
            raise HostError(f"{number!r} is not an Xid number")
        checked[int(number)] = _checked_kind(kind, f"Xid {number}", _XID_KINDS)
    return checked


def checked_patterns(
    patterns: Sequence[Mapping[str, str]] | None, refuses_slow: bool = True
) -> list[tuple[TimedPattern, str]]:
    """Each pattern, compiled, with its kind."""
    checked = []
    for entry in patterns or ():
        if set(entry) - {"cause"} != {"pattern", "kind"}:
            raise HostError(f"{dict(entry)} must have exactly the keys pattern and kind, and perhaps cause")
        where = f"pattern {entry['pattern']!r}"
        checked.append((_checked_pattern(entry["pattern"], where, refuses_slow), _checked_kind(entry["kind"], where)))
        _check_cause(entry["kind"], entry.get("cause"), where)
    return checked
