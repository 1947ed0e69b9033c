# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a judged line is, and the means by which each driver's file states its patterns."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Callable, Iterable, NamedTuple

ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}(?::[0-9a-f]{2})?"

# Symptoms, which `line_context` weighs against the lines that came before.
FAILED_START = "failed_start"
FAILED_FIRMWARE_BOOT = "failed_firmware_boot"
LINK_ERROR = "link_error"
FAILED_RECOVERY = "failed_recovery"
FAILED_ACCESS = "failed_access"
ERROR_SECTION = "error_section"


class Line(NamedTuple):
    kind: str
    xid: int | None = None
    gpu: str | None = None
    pid: int | None = None
    process: str | None = None
    interface: str | None = None
    demands_reboot: bool = False
    # "contained": only the program was hit. "permanent": no reset mends it.
    severity: str | None = None
    cause: str | None = None
    # The DIMM, disk, filesystem's device or PCI address.
    component: str | None = None
    sxid: int | None = None
    # Set if earlier lines can change what this one means.
    symptom: str | None = None


class LazyPattern:
    """Compiled when it is first used, since a quiet survey needs none. It ignores case, in which drivers differ."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self._text, re.I | re.S | re.A)

    @cached_property
    def match(self) -> Callable[..., re.Match[str] | None]:
        return self._compiled.match

    @cached_property
    def search(self) -> Callable[..., re.Match[str] | None]:
        return self._compiled.search


def first_match(rules: Iterable[tuple[LazyPattern, Line | None]], text: str) -> Line | None:
    """The line of the first rule that matches, with whichever of the pattern's groups matched as its component."""
    for pattern, line in rules:
        match = pattern.match(text)
        if match:
            return line and line._replace(component=next(filter(None, match.groups()), None))
    return None


def pci_address(text: str) -> str:
    """Domain, bus and device as Xid lines print them, from any of the driver's and nvidia-smi's spellings."""
    domain, bus, device = [*text.lower().split(".")[0].split(":"), "00"][:3]
    return f"{domain[-4:]}:{bus}:{device}"
