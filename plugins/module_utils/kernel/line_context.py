# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a line means in the light of those before it.

Readings can fall between any two lines, so this looks only backwards, and `state` carries what it remembers.
"""

from __future__ import annotations

from typing import Any, Mapping

from ..common.constants import HARDWARE_KINDS
from .host_lines import FIRMWARE_REPORT
from .line_rules import (
    ADDRESS,
    ERROR_SECTION,
    FAILED_ACCESS,
    FAILED_FIRMWARE_BOOT,
    FAILED_RECOVERY,
    FAILED_START,
    LINK_ERROR,
    LazyPattern,
    Line,
    pci_address,
)
from .nvgpu_lines import NVGPU
from .storage_lines import SCSI_DISK, whole_disk

# The lines of one failure come within this time.
CLUE_SECONDS = 5.0
KEPT_DEVICES = 64
_KEPT_TEXT = 400

# A clue blames nothing, and sound machines print most of them.
_CLUE_WORDS = (
    *("direct firmware load", "dma alloc", "cma_alloc", "nv_err_no_memory", "vmap allocation", "[hardware error]"),
    *("can't recover", "usb disconnect", "attached scsi", "scsi cache"),
)
_NO_FIRMWARE = LazyPattern(
    rf"(?:nvidia ({ADDRESS})\.\d|(?:gk20a|nvgpu) ([0-9a-f]{{8}})\.\w+): Direct firmware load for (?!\S{{0,100}}gsp_log)"
)
_NO_MEMORY = LazyPattern(
    r"cma: (?:__)?cma_alloc: .{0,60}alloc failed|vmap allocation .{0,40}failed"
    r"|NVRM:? (?:GPU\d+ )?nv(?:Assert|Check)\w+: .*\[NV_ERR_NO_MEMORY\]"
)
_REPORT_SEVERITY = LazyPattern(rf"{FIRMWARE_REPORT}(?:event severity|Error \d+, type): (\w{{1,20}})")
# Docks and Wi-Fi cards raise errors as they change power state, and cannot take part in a recovery.
_PERIPHERAL = LazyPattern(r"(?:thunderbolt|xhci_hcd|iwlwifi|ath\w{1,10}|rtw\w{1,20}) \S{1,20} AER: can't recover")
_ATTACHED = LazyPattern(rf"{SCSI_DISK}Attached SCSI (removable )?disk")
_DETACHED = LazyPattern(rf"{SCSI_DISK}Synchronizing SCSI cache")
_USB_DISCONNECT = LazyPattern(r"usb [\d.-]{3,30}: USB disconnect")


def _remember(table: dict[str, Any], key: str, value: Any) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > KEPT_DEVICES:
        del table[next(iter(table))]


def _is_same_gpu(one: str | None, other: str | None) -> bool:
    return not one or not other or one == other


def is_clue(message: str) -> bool:
    """Whether `LineContext.note` may have a use for it."""
    lowered = message.lower()
    return any(word in lowered for word in _CLUE_WORDS)


class LineContext:
    """Of one boot. Give `note` each message that means nothing alone, and `judge` each one that does."""

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        state = state or {}
        # The latest clue of each topic, with its time.
        self._clues: dict[str, dict[str, Any]] = dict(state.get("clues", {}))
        # The cause for each GPU that a set-up error has kept from starting. Later tries often fail in other words.
        self._unstarted: dict[str, str] = dict(state.get("unstarted", {}))
        # Disks that have been unplugged, or whose medium can be taken out. It is an ordered set.
        self._removable: dict[str, bool] = dict(state.get("removable", {}))

    def state(self, now: float) -> dict[str, Any]:
        clues = {topic: clue for topic, clue in self._clues.items() if self._recent(topic, now)}
        parts: dict[str, Any] = {"clues": clues, "unstarted": self._unstarted, "removable": self._removable}
        return {name: dict(part) for name, part in parts.items() if part}

    def _recent(self, topic: str, at: float) -> dict[str, Any]:
        clue = self._clues.get(topic)
        return clue if clue and abs(at - clue["at"]) <= CLUE_SECONDS else {}

    def note(self, message: str, at: float) -> None:
        if not is_clue(message):
            return
        firmware, nvgpu = _NO_FIRMWARE.match(message), NVGPU.match(message)
        severity = _REPORT_SEVERITY.match(message)
        if firmware:
            gpu = pci_address(firmware.group(1)) if firmware.group(1) else firmware.group(2)
            self._clues["start"] = {"at": at, "cause": "firmware", "gpu": gpu, "text": message[:_KEPT_TEXT]}
        elif _NO_MEMORY.match(message) or (nvgpu and nvgpu.group(3).lower().startswith("dma alloc failed")):
            gpu = nvgpu.group(1) if nvgpu else None
            self._clues["start"] = {"at": at, "cause": "no_memory", "gpu": gpu, "text": message[:_KEPT_TEXT]}
        elif severity:
            self._clues["report"] = {"at": at, "severity": severity.group(1).lower()}
        elif _PERIPHERAL.match(message):
            self._clues["peripheral"] = {"at": at}
        else:
            self._note_disk(message, at)

    def _note_disk(self, message: str, at: float) -> None:
        attached, detached = _ATTACHED.match(message), _DETACHED.match(message)
        if attached and attached.group(2):
            _remember(self._removable, attached.group(1).lower(), True)
        elif attached:
            self._removable.pop(attached.group(1).lower(), None)
        elif detached:
            self._mark_if_unplugged(detached.group(1).lower(), at)
        elif _USB_DISCONNECT.match(message):
            self._clues["unplugged"] = {"at": at}

    def _mark_if_unplugged(self, disk: str, at: float) -> None:
        """The log does not say which disk was on a USB port, so it is taken to be one that is named just after."""
        if disk.startswith("sd") and self._recent("unplugged", at):
            _remember(self._removable, disk, True)

    def judge(self, line: Line, message: str, at: float) -> Line:
        if line.kind == "info":
            self.note(message, at)
        if line.symptom in (FAILED_START, FAILED_FIRMWARE_BOOT):
            line = self._failed_start(line, at)
        elif line.symptom in (LINK_ERROR, FAILED_RECOVERY):
            line = self._pcie_error(line, at)
        elif line.symptom == FAILED_ACCESS:
            line = self._failed_access(line, at)
        elif line.symptom == ERROR_SECTION:
            severity = self._recent("report", at).get("severity")
            # A PCIe error that can be recovered has lines of its own, which say whether it was.
            if severity == "fatal" or (severity == "recoverable" and line.cause != "pcie"):
                line = line._replace(kind="host_fault")
        self._learn_from(line, message, at)
        return line._replace(component=line.gpu) if line.kind == "setup_error" and line.gpu else line

    def clue_to(self, line: Line, at: float) -> str | None:
        """The message that tells more of a set-up error, such as which file is missing."""
        clue = self._recent("start", at)
        fits = clue and line.kind == "setup_error" and clue["cause"] == line.cause
        return clue["text"] if fits and _is_same_gpu(clue["gpu"], line.gpu) else None

    def _failed_start(self, line: Line, at: float) -> Line:
        error, clue, cause = self._recent("setup", at), self._recent("start", at), line.cause
        if error and _is_same_gpu(error["gpu"], line.gpu):
            cause = error["cause"]
        cause = cause or next((why for gpu, why in self._unstarted.items() if _is_same_gpu(gpu, line.gpu)), None)
        # Firmware that ran was found, whatever paths were tried first.
        if not cause and clue and line.symptom == FAILED_START and _is_same_gpu(clue["gpu"], line.gpu):
            cause = clue["cause"]
        return line._replace(kind="setup_error", cause=cause) if cause else line

    def _pcie_error(self, line: Line, at: float) -> Line:
        if self._recent("gpu_link", at):
            return Line("info", gpu=self._clues["gpu_link"]["gpu"])
        if self._recent("nic_lost", at) or (line.symptom == FAILED_RECOVERY and self._recent("peripheral", at)):
            return line._replace(kind="info")
        return line

    def _failed_access(self, line: Line, at: float) -> Line:
        disk = whole_disk(line.component or "")
        self._mark_if_unplugged(disk, at)
        return line._replace(kind="info") if disk in self._removable else line

    def _learn_from(self, line: Line, message: str, at: float) -> None:
        if line.kind == "setup_error" and line.cause:
            self._clues["setup"] = {"at": at, "cause": line.cause, "gpu": line.gpu}
            if line.gpu:
                _remember(self._unstarted, line.gpu, line.cause)
        elif line.kind == "nic_lost":
            self._clues["nic_lost"] = {"at": at}
        elif line.kind in HARDWARE_KINDS or line.kind == "app_fault":
            # The GPU has run, or has a fault of its own, so what kept it from starting explains nothing more.
            self._clues.pop("start", None)
            self._clues.pop("setup", None)
            self._unstarted.pop(line.gpu or "", None)
            if message.lower().startswith("nvidia "):
                self._clues["gpu_link"] = {"at": at, "gpu": line.gpu}
