# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether a signal came before a mark, such as the end of a repair, by the machine's own account.

No date is used, since any clock that tells one can be wrong or be stepped. A signal and a mark each have a `boot_id`,
and some of these: the `sequence` and `log_time` of a line in the kernel log, and the machine's `uptime`.
"""

from __future__ import annotations

from typing import Any, Mapping

# The kernel's log clock and the uptime begin a little apart, and NTP steers only the latter, by 500 ppm at most.
_MAX_LEAD_SECONDS, _MAX_DRIFT = 60, 500e-6


def is_stamped_ahead(log_time: float, uptime: float) -> bool:
    """Whether a line claims a time that the machine has not reached."""
    return log_time > uptime * (1 + _MAX_DRIFT) + _MAX_LEAD_SECONDS


def compact(boot_id: str) -> str:
    """A boot id as the journal writes it, without its dashes."""
    return boot_id.replace("-", "")


def is_same_boot(boot_id: str | None, other: str | None) -> bool:
    return compact(boot_id or "") == compact(other or "")


def _has(key: str, signal: Mapping[str, Any], mark: Mapping[str, Any]) -> bool:
    return signal.get(key) is not None and mark.get(key) is not None


def precedes(signal: Mapping[str, Any], mark: Mapping[str, Any]) -> bool:
    """False where that cannot be told, so that a fault is never excused on a guess."""
    if not is_same_boot(signal.get("boot_id"), mark.get("boot_id")):
        followed = any(is_same_boot(boot, mark.get("boot_id")) for boot in signal.get("later_boots", ()))
        return followed or any(is_same_boot(boot, signal.get("boot_id")) for boot in mark.get("earlier_boots", ()))
    for key in ("sequence", "uptime"):
        if _has(key, signal, mark):
            return bool(signal[key] <= mark[key])
    if not _has("log_time", signal, mark):
        return False
    if mark.get("uptime") is not None and is_stamped_ahead(mark["log_time"], mark["uptime"]):
        return bool(signal["log_time"] <= mark["uptime"] or signal["log_time"] == mark["log_time"])
    return bool(signal["log_time"] <= mark["log_time"])


def start_of_boot(boot_id: str) -> dict[str, Any]:
    """The mark that is before every line of a boot."""
    return {"boot_id": boot_id, "sequence": -1, "log_time": 0.0, "uptime": 0.0}


def mark_at(cursor: Mapping[str, Any]) -> dict[str, Any]:
    """The mark for the last line that a cursor has read."""
    known = {key: cursor[key] for key in ("boot_id", "sequence", "uptime") if cursor.get(key) is not None}
    return dict(known, log_time=cursor["microseconds"] / 1e6)
