# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the kernel prints about the host's memory, processors and PCIe links."""

from __future__ import annotations

from .line_rules import ADDRESS, ERROR_SECTION, FAILED_RECOVERY, LINK_ERROR, LazyPattern, Line, first_match, pci_address

# How these messages begin, in lower case.
HOST_PREFIXES = ("edac ", "mce", "[hardware error]", "{", "memory failure: ", "kernel panic")
# Any driver's name can begin one about PCIe, and it has one of these.
PCIE_WORDS = ("pcie bus error", "device recovery", "containment event")

_MEMORY, _CPU = Line("host_fault", cause="memory"), Line("host_fault", cause="cpu")
# The firmware numbers its reports. Those without a number are of the last boot, and sound machines have them too.
FIRMWARE_REPORT = r"\{\d{1,10}\}\[Hardware Error\]: +"
_SECTION = rf"{FIRMWARE_REPORT}section_type: "
# The label may hold spaces, and the details that follow it may have been cut off.
_DIMM = r"(?:[^\[]{0,200}? )?on (?:(?:unknown|any) memory|([^(\[]{1,100}?)(?: \(|$))"
_RULES = (
    (LazyPattern(rf"EDAC MC\d+: \d+ UE {_DIMM}"), _MEMORY),
    (LazyPattern(rf"EDAC MC\d+: \d+ CE {_DIMM}"), Line("info", cause="memory")),
    (LazyPattern(r"EDAC MC\d+: UE (?:row \d+, channel|page 0x\w+, offset)"), _MEMORY),
    (LazyPattern(r"EDAC DEVICE\d+: UE: "), _CPU),
    (
        LazyPattern(
            r"mce: (?:\[Hardware Error\]: )?Uncorrected (?:hardware )?memory error"
            r"|(?:Memory failure:|MCE) 0x[0-9a-f]{1,16}: (?:recovery action for|Sending SIGBUS|Killing )"
        ),
        _MEMORY,
    ),
    (
        LazyPattern(
            r"(?:mce: )?\[Hardware Error\]: (?:System Fatal error|Uncorrected, software)"
            r"|Kernel panic - not syncing: Fatal (?:local )?machine check"
        ),
        _CPU,
    ),
    (LazyPattern(rf"{_SECTION}memory error"), Line("info", cause="memory", symptom=ERROR_SECTION)),
    (LazyPattern(rf"{_SECTION}\S{{1,20}} processor error"), Line("info", cause="cpu", symptom=ERROR_SECTION)),
    (LazyPattern(rf"{_SECTION}PCIe error"), Line("info", cause="pcie", symptom=ERROR_SECTION)),
    (LazyPattern(rf"{FIRMWARE_REPORT}event severity: fatal"), Line("info", cause="fatal_report")),
)

_MACHINE_CHECK = LazyPattern(
    r"(?:(?:mce: )?\[Hardware Error\]|EDAC \w{1,20} MC\d+): CPU \d+: Machine Check(?: Exception| Event)?: "
    r"[0-9a-f]{1,16} Bank \d+: ([0-9a-f]{16})\b"
)
# Bits of a bank's status, and the error codes of a memory controller.
_UNCORRECTED, _SIGNALLED = 1 << 61, 1 << 60
_CODE_MASK, _MEMORY_CODE = 0xEF80, 0x0080

_PCI_DEVICE = LazyPattern(rf"[\w-]{{1,40}} ({ADDRESS})(?:\.\d|:pcie\w+|\.\d:pcie\w+): +(?:AER: +)?(.*)")
_PCIE_RULES = (
    (
        LazyPattern(r"PCIe Bus Error: severity=Uncorrect(?:ed|able) \(Fatal\)"),
        Line("host_fault", cause="pcie", symptom=LINK_ERROR),
    ),
    (LazyPattern(r"device recovery failed"), Line("host_fault", cause="pcie", symptom=FAILED_RECOVERY)),
    (LazyPattern(r"PCIe Bus Error: severity=Uncorrect|(?:DPC:? )?containment event"), Line("info", cause="pcie")),
)


def _machine_check(status: int) -> Line:
    is_memory = status & _CODE_MASK == _MEMORY_CODE
    # Many boards leave an uncorrected error that was never signalled in a processor's bank at each boot.
    is_fault = status & _UNCORRECTED and (is_memory or status & _SIGNALLED)
    return Line("host_fault" if is_fault else "info", cause="memory" if is_memory else "cpu")


def host_line(message: str) -> Line | None:
    match = _MACHINE_CHECK.match(message)
    return _machine_check(int(match.group(1), 16)) if match else first_match(_RULES, message)


def pcie_line(message: str) -> Line | None:
    match = _PCI_DEVICE.match(message)
    line = first_match(_PCIE_RULES, match.group(2)) if match else None
    return line._replace(component=pci_address(match.group(1))) if line and match else None
