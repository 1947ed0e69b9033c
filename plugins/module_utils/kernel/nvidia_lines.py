# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What NVIDIA's drivers for Thor, Spark and discrete GPUs print: nvidia.ko, UVM and NVSwitch."""

from __future__ import annotations

from .line_rules import ADDRESS, FAILED_START, LazyPattern, Line, first_match, pci_address
from .xid_catalog import CATALOG, UNKNOWN

XID = LazyPattern(rf"NVRM: Xid \((?:PCI:)?({ADDRESS})(?:\.\d)?(?: GPU-C?I:\d+){{0,2}}\): (\d{{1,5}})\b,? *(.*)")
_PID = LazyPattern(r"pid='?(\d{1,10}|<unknown>)'?(?:, *|$)")
_TEXT_AFTER_NAME = LazyPattern(
    r", (?:Ch |channel |Timeout |GPU |GSP |Graphics |Row |DRAM |(?:Un)?contained|An unc|NVLink)"
)
_TASK_NAME_LIMIT = 15
_NEW_RECOVERY_ACTION = LazyPattern(r" to 0x([0-9a-f]{1,8})(?: \(([^)]*))?")
# Drivers rename the actions and keep their numbers: 1 reset, 2 reboot, 3 drain P2P, 4 drain and reset.
_REPAIRING_ACTIONS, _REBOOT_ACTION = (1, 2, 3, 4), 2
_REPAIRING_NAME = LazyPattern(r"reset|reboot|flr")
_NOT_FATAL = LazyPattern(r"\bnon-?fatal\b")
_NVLINK_XIDS = (74, *range(144, 151))
# The memory's replacement is queued, and the next reset carries it out. Spares have not run out.
_WAITS_FOR_RESET = LazyPattern(r"already pending|due to pending|when the GPU is reset")

_HARDWARE, _OFF_BUS, _INFO = Line("gpu_hardware"), Line("off_bus"), Line("info")
_NEEDS_REBOOT = Line("gpu_hardware", demands_reboot=True)


def _setup(cause: str, symptom: str | None = None) -> Line:
    return Line("setup_error", cause=cause, symptom=symptom)


# Releases put the GPU's number, its address, the function's name or none of them before the text.
_RM = r"NVRM:? +(?:GPU\d+ )?(?:GPU [\w:.]{7,20} )?(?:\w{1,80}: )?"
_CHECK = r"NVRM:? (?:GPU\d+ )?nv(?:Assert|Check)\w+: .*"
# One record may hold several lines, which some tools show apart.
_LATER_LINE = r"(?:NVRM: [^\n]{0,200}\n\s{0,80}){0,2}NVRM: "
# The stage that failed, and then the driver's status.
_FAILED_START = rf"{_RM}RmInitAdapter failed!"
_RM_ADDRESS = LazyPattern(
    rf"NVRM:? (?:GPU\d+ )?(?:The NVIDIA )?v?GPU (?:at )?({ADDRESS})|{_LATER_LINE}BAR\d is [^(]{{0,60}}\(PCI:({ADDRESS})"
)
_RM_RULES = (
    (LazyPattern(r"NVRM: GPU (?:at )?\S{1,20} (?:GPU )?has fallen off the bus"), _OFF_BUS),
    (LazyPattern(rf"{_LATER_LINE}fallen off the bus and"), _OFF_BUS),
    (LazyPattern(rf"{_CHECK}\[NV_ERR_GPU_IS_LOST\]"), _OFF_BUS),
    (LazyPattern(rf"{_CHECK}\[NV_ERR_RESET_REQUIRED\]"), _HARDWARE),
    (LazyPattern(rf"{_FAILED_START} \(0x\w+:0x51:"), _setup("no_memory", FAILED_START)),
    (LazyPattern(rf"{_FAILED_START} \(0x\w+:0x4[56]:"), _setup("interrupts", FAILED_START)),
    (LazyPattern(rf"{_FAILED_START} \(0x\w+:0x1c:"), _setup("power_cable", FAILED_START)),
    (LazyPattern(rf"{_FAILED_START} \(0x10:"), _setup("bar", FAILED_START)),
    # Not 0x31: the VBIOS was read and then failed to run, as on a broken card.
    (LazyPattern(rf"{_FAILED_START} \(0x30:"), _setup("vbios", FAILED_START)),
    (LazyPattern(rf"{_FAILED_START} \(0x6[01]:"), _setup("firmware", FAILED_START)),
    (LazyPattern(rf"{_FAILED_START} \(0x\w+:0x56:"), _setup("unsupported_gpu", FAILED_START)),
    (LazyPattern(_FAILED_START), Line("gpu_hardware", symptom=FAILED_START)),
    (LazyPattern(rf"{_RM}(?:Memory Subsystem Error|SEC2 secure boot partition timed)"), _HARDWARE),
    (LazyPattern(rf"{_RM}uvm encountered global fatal error"), _NEEDS_REBOOT),
    (LazyPattern(rf"{_RM}Getting peer\d*(?:'s)? postRxDetLinkMask failed"), _HARDWARE),
    # Where discovery is stuck, the line above follows this one. The driver's other caller carries on.
    (LazyPattern(rf"{_RM}Failed to update Rx Detect Link mask"), _INFO),
    (LazyPattern(rf"{_RM}No firmware image found"), _setup("firmware")),
    (LazyPattern(rf"{_RM}failed to (?:copy vbios|extract VBIOS image|parse FWSEC ucode from VBIOS)"), _setup("vbios")),
    (
        LazyPattern(
            rf"{_RM}(?:This PCI I/O region assigned|BAR\d is 0M @ 0x|request_mem_region failed"
            r"|Failed to re-allocate BAR|Fatal Error while attempting to resize|failed to map (?:regs )?registers)"
        ),
        _setup("bar"),
    ),
    (
        LazyPattern(
            rf"{_RM}(?:No interrupts of any type|Can't find an IRQ|Tried to get IRQ|request_irq\(\) failed"
            r"|The NVIDIA kernel module does not appear to be receiving interrupts)"
        ),
        _setup("interrupts"),
    ),
    (LazyPattern(rf"{_RM}GPU does not have the necessary power cables"), _setup("power_cable")),
    (
        LazyPattern(
            rf"{_LATER_LINE}installed in this (?:vGPU host )?system (?:is not supported by|requires use of the NVIDIA)"
        ),
        _setup("unsupported_gpu"),
    ),
    # A container with old libraries, or a GPU that is kept for a virtual machine, causes these on a sound machine.
    (LazyPattern(r"NVRM: (?:API mismatch|The NVIDIA probe routine (?:failed|was not called))"), _INFO),
)

_BOUND_GPU = LazyPattern(rf"nvidia ({ADDRESS})\.\d: (.*)")
_BOUND_GPU_RULES = (
    # The driver takes no part in PCIe's recovery, so after this line that always fails.
    (LazyPattern(r"(?:AER: )?(?:can't recover|device has no AER-aware driver)"), _HARDWARE),
    (LazyPattern(r"can't enable device: BAR|BAR \d[^:]{0,80}: not (?:assigned|claimed); can't enable"), _setup("bar")),
    # The closed driver can run without it, and says so itself when it cannot.
    (LazyPattern(r"Direct firmware load for \S{0,100}gsp(?!_log)\S{0,40} failed"), Line("info", cause="firmware")),
)
_UVM = LazyPattern(r"nvidia-uvm: (?:\S{1,80} ){0,3}Encountered a global fatal error")
_NVSWITCH = LazyPattern(rf"nvidia-nvswitch\d+: SXid \((?:PCI:({ADDRESS}))?[^)]*\): (\d{{1,9}}), (Fatal)?")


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


def catalog_line(xid: int, gpu: str | None, rest: str) -> Line:
    """An Xid in its built-in class. `rest` is the text after its number."""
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
    elif xid == 64 and not _WAITS_FOR_RESET.search(text):
        severity = "permanent"
    return Line(kind, xid, gpu, pid, process, None, demands_reboot, severity)


def rm_line(message: str) -> Line | None:
    """For a message that begins with NVRM, and is no Xid."""
    line = first_match(_RM_RULES, message)
    address = _RM_ADDRESS.match(message) if line else None
    return line._replace(gpu=pci_address(address.group(1) or address.group(2))) if line and address else line


def nvidia_line(message: str) -> Line | None:
    """For a message that begins with the name of one of the modules."""
    match = _BOUND_GPU.match(message)
    if match:
        line = first_match(_BOUND_GPU_RULES, match.group(2))
        return line and line._replace(gpu=pci_address(match.group(1)))
    match = _NVSWITCH.match(message)
    if match:
        address, sxid, is_fatal = match.groups()
        return Line("gpu_hardware" if is_fatal else "info", sxid=int(sxid), component=address and pci_address(address))
    return _NEEDS_REBOOT if _UVM.match(message) else None
