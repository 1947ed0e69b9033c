# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What one kernel message means, judged alone.

Every pattern is anchored at the start of the message. The kernel prints names that programs choose, so text in the
middle of another line must never pass for a fault.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ..common.log_settings import checked_patterns, checked_xid_classes
from ..common.timed_patterns import TimedPattern
from .xid_catalog import CATALOG, UNKNOWN

# A message with none of these, in any letter case, is ordinary, so most of a log needs no pattern.
_KEYWORDS = ("nvrm", "nvgpu", "sxid", "link ", "carrier o", "mlx5_core", "adapter removed")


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


class _Pattern:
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


_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}(?::[0-9a-f]{2})?"
_XID = _Pattern(rf"NVRM: Xid \((?:PCI:)?({_ADDRESS})(?:\.\d)?(?: GPU-C?I:\d+){{0,2}}\): (\d{{1,5}})\b,? *(.*)")
_PID = _Pattern(r"pid='?(\d{1,10}|<unknown>)'?(?:, *|$)")
_TEXT_AFTER_NAME = _Pattern(r", (?:Ch |channel |Timeout |GPU |GSP |Graphics |Row |(?:Un)?contained|An unc|NVLink)")
_TASK_NAME_LIMIT = 15
_NEW_RECOVERY_ACTION = _Pattern(r" to 0x([0-9a-f]{1,8})(?: \(([^)]*))?")
# Drivers rename the actions and keep their numbers: 1 reset, 2 reboot, 3 drain P2P, 4 drain and reset.
_REPAIRING_ACTIONS, _REBOOT_ACTION = (1, 2, 3, 4), 2
_REPAIRING_NAME = _Pattern(r"reset|reboot|flr")
_NOT_FATAL = _Pattern(r"\bnon-?fatal\b")
_NVLINK_XIDS = (74, *range(144, 151))

_RM_ADDRESS = _Pattern(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?({_ADDRESS})")
_RM_PATTERNS = (
    (_Pattern(r"NVRM: GPU (?:at )?\S{1,20} (?:GPU )?has fallen off the bus"), "off_bus"),
    (_Pattern(r"(?:NVRM: [^\n]*\n\s*){0,2}NVRM: fallen off the bus and"), "off_bus"),
    (_Pattern(r"NVRM:? (?:GPU\d+ )?nv(?:Assert|Check)\w+: .*\[NV_ERR_GPU_IS_LOST\]"), "off_bus"),
    # Status 0x51 is "no memory" and 0x56 "not supported", as with missing firmware. Neither is the GPU's fault.
    (_Pattern(r"NVRM: (?:GPU \S+ )?RmInitAdapter failed! \(0x\w+:0x5[16]:"), "info"),
    (_Pattern(r"NVRM: (?:GPU \S+ )?RmInitAdapter failed!"), "gpu_hardware"),
    (_Pattern(r"NVRM:? (?:GPU\d+ )?\w+: (?:Memory Subsystem Error|SEC2 secure boot partition timed)"), "gpu_hardware"),
    (_Pattern(r"NVRM:? (?:GPU\d+ )?nv(?:Assert|Check)\w+: .*\[NV_ERR_RESET_REQUIRED\]"), "info"),
    (_Pattern(r"NVRM: API mismatch"), "info"),
)
_NVSWITCH = _Pattern(r"nvidia-nvswitch\d+: SXid \([^)]*\): \d+, (Fatal)?")

_NVGPU = _Pattern(
    r"nvgpu: +(?:([0-9a-f]{8})\.\w+:? +)?(?:\w+:(?:\d+)? +)?(?:\[(ERR|WRN|DBG|INFO)\] *)?(.*)",
)
_NOTIFIER = _Pattern(r"error notifier set to (\d+) for ch \d+(?: owned by (.{1,15}))?")
_REQUESTED_CHANNEL_RESET = "43"
_NVGPU_PATTERNS = (
    (_Pattern(r"GPU has disappeared from bus"), "off_bus"),
    (_Pattern(r"ecc error count corrected: \d+, uncorrected|ecc counter"), None),
    (_Pattern(r"sm_\w{1,60}_ecc_uncorrected|.{0,60}(?:ecc error uncorrected|uncorrected ecc )"), "memory_ecc"),
    (
        _Pattern(
            r"Entering SW Quiesce|(?:\S+ )?SW quiesce (?:requested|thread running)|Rebooting system"
            r"|ACR bootstrap failed|Bootstrap HS ACR failed|Failed initialization for:|flcn-\d+: HS ucode boot failed"
            r"|LSF Load failed|Unable to recover GR falcon"
        ),
        "gpu_hardware",
    ),
    (
        _Pattern(
            r"page fault error|\[MMU FAULT\]|mmu fault (?:id=|on engine)|(?:TSG|channel) \d+ generated a mmu fault"
            r"|sm machine check err|(?:Host pfifo |fifo )?ctxsw timeout error|Job on channel \d+ timed out"
            r"|preempt timed out for tsgid"
        ),
        "app_fault",
    ),
)

# A name that opens with a long hexadecimal number and a dot is a platform device, such as a PCIe controller.
_INTERFACE = r"(?![0-9a-f]{6,}\.|host\d|pci)([a-z][\w.@-]{0,14})"
_DEVICE = rf"[\w-]{{1,40}}(?: \S{{1,60}})? {_INTERFACE}: "
_STATE = r"(?:NIC )?link (?:is )?(up|down)\b"
_LINK_PATTERNS = (
    _Pattern(rf"{_DEVICE}(?:igb: \S+ )?{_STATE}"),
    _Pattern(rf"(?!pci)[\w-]{{1,40}}: {_INTERFACE}(?:: | (?=NIC)){_STATE}"),
    _Pattern(rf"((?:eth|en|mgbe)\w{{1,12}}): {_STATE}"),
    _Pattern(rf"{_DEVICE}carrier (on|off)\b"),
    _Pattern(rf"{_DEVICE}Port: \d+ Link (ACTIVE|DOWN)\b"),
)
_ATLANTIC = _Pattern(rf"(?:{_DEVICE})?atlantic: link change old (\d+) new (\d+)")
_NIC_LOST = _Pattern(
    r"mlx5_core \S+: (?:mlx5_pci_err_detected.* Enter|\S+ \d+\): (?:PCI slot is unavailable|Fatal error 1 detected))"
    rf"|(?:igb|igc|ixgbe) \S+?(?: {_INTERFACE})?(?: \([\w ]+\))*: (?:PCIe link lost|Adapter removed)"
)


def pci_address(text: str) -> str:
    """Domain, bus and device as Xid lines print them, from any of the driver's and nvidia-smi's spellings."""
    domain, bus, device = [*text.lower().split(".")[0].split(":"), "00"][:3]
    return f"{domain[-4:]}:{bus}:{device}"


def _split_process(text: str) -> tuple[int | None, str | None, str]:
    pid = name = None
    match = _PID.match(text)
    if match:
        pid = int(match.group(1)) if match.group(1).isdigit() else None
        text = text[match.end() :]
    if text[:5].lower() == "name=":
        text = text[len("name=") :]
        # A name may hold a comma, so look first for a text that the driver is known to print after it.
        known = _TEXT_AFTER_NAME.search(text, 0, _TASK_NAME_LIMIT + 16)
        end = known.start() if known and known.start() <= _TASK_NAME_LIMIT else (text + ", ").index(", ")
        name, text = text[:end].rstrip(",")[:64], text[end + 2 :]
    return pid or None, name if name and name.lower() != "<unknown>" else None, text


def _nvgpu_line(message: str) -> Line | None:
    match = _NVGPU.match(message)
    if not match or (match.group(2) or "").upper() in ("DBG", "INFO"):
        return None
    gpu, text = match.group(1), match.group(3)
    notifier = _NOTIFIER.match(text)
    if notifier:
        kind = "info" if notifier.group(1) == _REQUESTED_CHANNEL_RESET else "app_fault"
        return Line(kind, gpu=gpu, process=(notifier.group(2) or "").strip() or None)
    for pattern, found in _NVGPU_PATTERNS:
        if pattern.match(text):
            return Line(found, gpu=gpu) if found else None
    return None


def _rm_line(message: str) -> Line | None:
    for pattern, kind in _RM_PATTERNS:
        if pattern.match(message):
            address = _RM_ADDRESS.match(message)
            return Line(kind, gpu=pci_address(address.group(1)) if address else None)
    return None


def _network_line(message: str) -> Line | None:
    for pattern in _LINK_PATTERNS:
        match = pattern.match(message)
        if match:
            is_up = match.group(2).lower() in ("up", "on", "active")
            return Line("link_up" if is_up else "link_down", interface=match.group(1))
    match = _ATLANTIC.match(message)
    if match and "0" in match.group(2, 3):
        return Line("link_down" if match.group(3) == "0" else "link_up", interface=match.group(1))
    match = _NIC_LOST.match(message)
    return Line("nic_lost", interface=match.group(1)) if match else None


class Classifier:
    """The built-in knowledge, with a site's own Xid classes and patterns before it."""

    def __init__(
        self, xid_classes: Mapping[Any, str] | None = None, patterns: Sequence[Mapping[str, str]] | None = None
    ) -> None:
        self.xid_classes, self.patterns = checked_xid_classes(xid_classes), checked_patterns(patterns)
        # For each pattern that was passed over, why.
        self.problems: dict[str, str] = {}

    def _matches(self, pattern: TimedPattern, message: str, is_known: bool) -> bool:
        return pattern.search(message) is not None

    def classify(self, message: str) -> Line | None:
        """None for an ordinary message. Raises PatternTimeout."""
        line = self._built_in(message)
        for pattern, kind in self.patterns:
            if self._matches(pattern, message, line is not None):
                line = (line or Line(kind))._replace(kind=kind, severity=None)
                break
        return None if line is None or line.kind == "none" else line

    def _built_in(self, message: str) -> Line | None:
        lowered = message.lower()
        if lowered.startswith("nvrm"):
            match = _XID.match(message)
            if match:
                return self.xid_line(int(match.group(2)), pci_address(match.group(1)), match.group(3))
            return _rm_line(message)
        if lowered.startswith("nvgpu:"):
            return _nvgpu_line(message)
        if not any(keyword in lowered for keyword in _KEYWORDS):
            return None
        switch = _NVSWITCH.match(message)
        if switch:
            return Line("gpu_hardware" if switch.group(1) else "info")
        return _network_line(message)

    def xid_line(self, xid: int, gpu: str | None, rest: str) -> Line:
        pid, process, text = _split_process(rest.rstrip())
        kind, severity, demands_reboot = CATALOG.get(xid, UNKNOWN).kind, None, False
        if xid == 154:
            change = _NEW_RECOVERY_ACTION.search(text)
            number, name = (int(change.group(1), 16), change.group(2) or "") if change else (0, "")
            demands_reboot = number == _REBOOT_ACTION or "reboot" in name.lower()
            if not (number in _REPAIRING_ACTIONS or _REPAIRING_NAME.search(name)):
                kind = "info"
        elif xid in _NVLINK_XIDS and _NOT_FATAL.search(text):
            kind = "info"
        elif xid == 94 and " rst: yes" not in text.lower():
            severity = "contained"
        elif xid == 64:
            severity = "permanent"
        if xid in self.xid_classes:
            kind, severity = self.xid_classes[xid], None
        return Line(kind, xid, gpu, pid, process, None, demands_reboot, severity)
