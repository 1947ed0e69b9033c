# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Questions to systemd's journal."""

from __future__ import annotations

import json
import re
from typing import Any, Iterator, Mapping, Sequence

from ..common.errors import HostError
from ..common.log_order import compact
from .host import Host

SECONDS = 60
QUICK_SECONDS = 5
_JOURNAL_STOPPED = "d93fb3c9c24d451a97cea615ce59c00b"
_SHUTDOWN_STARTED = "98268866d1d54a499c4e98921d93bc40"
_LISTED_BOOT = re.compile(r"^ *-?\d+ +([0-9a-f]{32}) ", re.M)


def boot_match(boot_id: str) -> str:
    return f"_BOOT_ID={compact(boot_id)}"


def text(entry: Mapping[str, Any], field: str) -> str:
    """A field is a string, or a list of bytes where it is not printable."""
    value = entry.get(field)
    if isinstance(value, list) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in value):
        return bytes(value).decode("utf-8", "replace")
    return value if isinstance(value, str) else ""


def number(entry: Mapping[str, Any], field: str) -> int | None:
    value = text(entry, field)
    return int(value) if value.isascii() and value.isdigit() and len(value) < 20 else None


def entries(
    host: Host, arguments: Sequence[str], fields: Sequence[str], seconds: float = SECONDS
) -> Iterator[dict[str, Any]]:
    argv = ["journalctl", "--no-pager", "--quiet", "--all", "--output=json", f"--output-fields={','.join(fields)}"]
    for line in host.lines([*argv, *arguments], seconds):
        if line.startswith(b"{"):
            try:
                yield json.loads(line.decode("utf-8", "replace"))
            except ValueError as error:
                raise HostError("journalctl printed a broken entry") from error


def latest(host: Host, arguments: Sequence[str], fields: Sequence[str], count: int) -> list[dict[str, Any]]:
    """The last entries that match. None where there is no journal to ask."""
    try:
        return list(entries(host, [f"--lines={count}", *arguments], fields, QUICK_SECONDS))
    except HostError:
        return []


def earlier_boots(host: Host, boot_id: str) -> list[str]:
    """The boots that the journal keeps from before this one, oldest first, as compact ids."""
    if not host.which("journalctl"):
        return []
    listing = host.run(["journalctl", "--no-pager", "--quiet", "--list-boots"], SECONDS)
    return [boot for boot in _LISTED_BOOT.findall(listing.stdout) if boot != compact(boot_id)]


def shut_down_cleanly(host: Host, boot_id: str) -> bool | None:
    """None where the journal cannot tell."""
    tail = latest(host, [boot_match(boot_id)], ["MESSAGE_ID", "_PID", "_TRANSPORT"], 200)
    if any(entry.get("MESSAGE_ID") in (_JOURNAL_STOPPED, _SHUTDOWN_STARTED) for entry in tail):
        return True
    # Where /var is unmounted early, the journal on disk ends before journald's own last word.
    if latest(host, [boot_match(boot_id), f"MESSAGE_ID={_SHUTDOWN_STARTED}"], ["MESSAGE_ID"], 1):
        return True
    return False if latest(host, [boot_match(boot_id), "_PID=1"], ["MESSAGE_ID"], 1) else None


def log_clock_offset(host: Host, boot_id: str) -> float:
    """Seconds to add to a kernel message's time to get the monotonic clock's.

    The kernel stamps messages from a clock that NTP does not steer, so the two drift apart over a long uptime.
    journald stamps each message with both. The smallest difference has the least of journald's own delay in it.
    """
    source = "_SOURCE_MONOTONIC_TIMESTAMP"
    tail = latest(host, [boot_match(boot_id), "_TRANSPORT=kernel"], [source], 20)
    pairs = [(number(entry, source), number(entry, "__MONOTONIC_TIMESTAMP")) for entry in tail]
    stamps = [(logged / 1e6, received / 1e6) for logged, received in pairs if logged and received]
    return offset_of(stamps)


def offset_of(stamps: Sequence[tuple[float, float]]) -> float:
    """From pairs of when a message was logged and when it was received."""
    if not stamps:
        return 0.0
    newest = max(logged for logged, _received in stamps)
    offset = min(received - logged for logged, received in stamps if newest - logged < 600)
    # NTP steers by 500 ppm at most; more than that is the reader catching up, as it does after boot.
    return offset if abs(offset) <= newest * 500e-6 else 0.0
