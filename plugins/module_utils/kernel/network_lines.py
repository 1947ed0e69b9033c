# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What the drivers of network cards print about their links and their health."""

from __future__ import annotations

from .line_rules import ADDRESS, LazyPattern, Line, first_match, pci_address

# A message with none of these, in any letter case, is not about the network.
NETWORK_WORDS = ("link ", "carrier o", "mlx5_core", "adapter removed")

# A name that opens with a long hexadecimal number and a dot is a platform device, such as a PCIe controller.
_INTERFACE = r"(?![0-9a-f]{6,}\.|host\d|pci)([a-z][\w.@-]{0,14})"
_DEVICE = rf"[\w-]{{1,40}}(?: \S{{1,60}})? {_INTERFACE}: "
_STATE = r"(?:NIC )?link (?:is )?(up|down)\b"
_LINK_PATTERNS = (
    LazyPattern(rf"{_DEVICE}(?:igb: \S+ )?{_STATE}"),
    LazyPattern(rf"(?!pci)[\w-]{{1,40}}: {_INTERFACE}(?:: | (?=NIC)){_STATE}"),
    LazyPattern(rf"((?:eth|en|mgbe)\w{{1,12}}): {_STATE}"),
    LazyPattern(rf"{_DEVICE}carrier (on|off)\b"),
    LazyPattern(rf"{_DEVICE}Port: \d+ Link (ACTIVE|DOWN)\b"),
)
_ATLANTIC = LazyPattern(rf"(?:{_DEVICE})?atlantic: link change old (\d+) new (\d+)")
_NIC_LOST = LazyPattern(
    r"mlx5_core \S+: (?:mlx5_pci_err_detected.* Enter|\S+ \d+\): (?:PCI slot is unavailable|Fatal error 1 detected"
    r"|health recovery flow aborted))"
    rf"|(?:igb|igc|ixgbe) \S+?(?: {_INTERFACE})?(?: \([\w ]+\))*: (?:PCIe link lost|Adapter removed)"
)

_MLX5 = LazyPattern(rf"mlx5_core(?: ({ADDRESS})\.\d)?: (?:\w{{1,80}}:\d+: ?\(pid \d+\): )?(.*)")
_SYNDROME = r"(?:synd 0x\w{1,4}: |Health issue observed, )"
_MLX5_RULES = (
    (
        LazyPattern(rf"{_SYNDROME}High temperature|High temperature on sensors"),
        Line("nic_fault", cause="overheated"),
    ),
    (
        LazyPattern(
            r"device's health compromised|health recovery failed|Fatal error 5 detected|Firmware over \d+ MS in"
            r"|(?:cmd\[\d+\]: )?(?!ACCESS_REG)\w{1,60}\(0x\w{1,4}\) "
            r"(?:(?:Async, )?timeout\. Will cause a leak|No done completion)"
            rf"|{_SYNDROME}(?:irisc not responding|firmware CRC error)"
        ),
        Line("nic_fault", cause="firmware_dead"),
    ),
    (
        LazyPattern(rf"{_SYNDROME}(?:unrecoverable hardware error|HW fatal error|ICM fetch PCI|FFSER error)"),
        Line("nic_fault", cause="hardware_error"),
    ),
    # -517 only puts the probe off until later.
    (
        LazyPattern(r"mlx5_(?:init|load)_one failed with error code -(?!517)"),
        Line("nic_fault", cause="failed_start"),
    ),
    # Cards work on after these, and say more when they do not.
    (LazyPattern(rf"{_SYNDROME}firmware internal error"), Line("info", cause="firmware_error")),
    (LazyPattern(r"Port module event\[error\]"), Line("info", cause="cable_error")),
)


def network_line(message: str) -> Line | None:
    for pattern in _LINK_PATTERNS:
        match = pattern.match(message)
        if match:
            is_up = match.group(2).lower() in ("up", "on", "active")
            return Line("link_up" if is_up else "link_down", interface=match.group(1))
    match = _ATLANTIC.match(message)
    if match and "0" in match.group(2, 3):
        return Line("link_down" if match.group(3) == "0" else "link_up", interface=match.group(1))
    match = _NIC_LOST.match(message)
    if match:
        return Line("nic_lost", interface=match.group(1))
    match = _MLX5.match(message)
    line = first_match(_MLX5_RULES, match.group(2)) if match else None
    # The address leaves the function out, since all of a card's ports report its fault.
    return line._replace(component=pci_address(match.group(1))) if line and match and match.group(1) else line
