# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Sorts a BMC's event log by subject, and keeps the last entry of each, so that no flood of others can hide one."""

from __future__ import annotations

import re
import zlib
from typing import NamedTuple, Sequence

from ..sensors.base import Parts
from .report import plain

# The first that matches.
_SUBJECTS = (
    ("processor", r"machine ?ch(ec)?k|\bierr\b|caterr|uncorrectable cpu-complex"),
    ("memory", r"uncorrectable (ecc|memory)|multi-bit memory error"),
    ("bus", r"bus (uncorrectable|fatal)|pci [ps]err|(?<!non-)\bfatal (bus|pci)|uncorrectable pci"),
    ("corrected bus", r"bus correctable|\bcorrectable (bus|pci)"),
    (
        "board",
        r"(processor|cpu).*(config(uration)? (error|mismatch)|thermal trip|frb\d)"
        r"|(riser|interconnect|slot|add-in card).*(\bfault|config(uration)? error|to (critical|non-recoverable))"
        r"|battery.*\b(low|failed)\b",
    ),
)
_NO_FAULT = re.compile(r"deasserted|transition to ok|presence detected|\bcorrect(able|ed) machine ?check", re.I)


class Entry(NamedTuple):
    # Only a label, since the BMC's clock may say anything. The record's number is no better: some logs renumber.
    stamp: str
    source: str
    text: str
    is_asserted: bool = True


def _subject(entry: Entry) -> str | None:
    words = f"{entry.source} {entry.text}"[:400]
    if _NO_FAULT.search(words):
        return None
    return next((subject for subject, pattern in _SUBJECTS if re.search(pattern, words, re.I)), None)


def parts_of(entries: Sequence[Entry] | None) -> Parts:
    """`entries` are oldest first, or None where the BMC has no log."""
    parts: Parts = {f"{subject} log": {} if entries is None else {"event": ""} for subject, _pattern in _SUBJECTS}
    for entry in entries or ():
        if subject := _subject(entry):
            part, says = parts[f"{subject} log"], plain(": ".join(filter(None, (entry.source, entry.text))), 200)
            if entry.is_asserted:
                part.pop("ended", None)
                part.update(event=f"{zlib.crc32(ascii((entry.stamp, entry.text)).encode()):08x}", says=says)
            elif part.get("says") == says:
                part["ended"] = 1
    return parts
