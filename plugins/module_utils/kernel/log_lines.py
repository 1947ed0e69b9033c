# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What one kernel message means, judged alone. The patterns are in a file for each family of drivers.

Every pattern is anchored at the start of the message. The kernel prints names that programs choose, so text in the
middle of another line must never pass for a fault.
"""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..common.log_settings import checked_patterns, checked_xid_classes
from ..common.timed_patterns import TimedPattern
from .host_lines import HOST_PREFIXES, PCIE_WORDS, host_line, pcie_line
from .line_rules import Line, pci_address
from .network_lines import NETWORK_WORDS, network_line
from .nvgpu_lines import nvgpu_line
from .nvidia_lines import XID, catalog_line, nvidia_line, rm_line
from .storage_lines import STORAGE_PREFIXES, storage_line

__all__ = ["Classifier", "Line", "pci_address"]


class Classifier:
    """The built-in knowledge, with a site's own Xid classes and patterns before it."""

    def __init__(
        self, xid_classes: Mapping[Any, str] | None = None, patterns: Sequence[Mapping[str, str]] | None = None
    ) -> None:
        self.xid_classes = checked_xid_classes(xid_classes)
        self._use_patterns(patterns, refuses_slow=True)
        # For each pattern that was passed over, why.
        self.problems: dict[str, str] = {}

    def _use_patterns(self, patterns: Sequence[Mapping[str, str]] | None, refuses_slow: bool) -> None:
        self.patterns = checked_patterns(patterns, refuses_slow)
        self._causes = {entry["pattern"]: entry.get("cause") for entry in reversed(patterns or ())}

    def _matches(self, pattern: TimedPattern, message: str, is_known: bool) -> bool:
        return pattern.search(message) is not None

    def classify(self, message: str) -> Line | None:
        """None for an ordinary message. Raises PatternTimeout."""
        line = self._built_in(message)
        for pattern, kind in self.patterns:
            if self._matches(pattern, message, line is not None):
                line = line or Line(kind)
                cause = self._causes.get(pattern.pattern) or (line.cause if kind in (line.kind, "info") else None)
                line = line._replace(kind=kind, severity=None, cause=cause, symptom=None)
                break
        return None if line is None or line.kind == "none" else line

    def _built_in(self, message: str) -> Line | None:
        """Plain words choose the patterns, so that most of a log needs none."""
        lowered = message.lower()
        if lowered.startswith("nvrm"):
            match = XID.match(message)
            if match:
                return self.xid_line(int(match.group(2)), pci_address(match.group(1)), match.group(3))
            return rm_line(message)
        if lowered.startswith("nvgpu:"):
            return nvgpu_line(message)
        line = None
        if lowered.startswith("nvidia"):
            line = nvidia_line(message)
        elif lowered.startswith(STORAGE_PREFIXES):
            line = storage_line(message)
        elif lowered.startswith(HOST_PREFIXES):
            line = host_line(message)
        if line is None and any(word in lowered for word in PCIE_WORDS):
            line = pcie_line(message)
        if line is None and any(word in lowered for word in NETWORK_WORDS):
            line = network_line(message)
        return line

    def xid_line(self, xid: int, gpu: str | None, rest: str) -> Line:
        line = catalog_line(xid, gpu, rest)
        return line._replace(kind=self.xid_classes[xid], severity=None) if xid in self.xid_classes else line
