# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The PCIe links of GPUs, NICs and storage controllers, and of the switches above them."""

from __future__ import annotations

import re

from ...system.host import Host
from .base import Context, Parts, Sensor, integer, known

_PCI = "/sys/bus/pci/devices"
_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.\d")
# By the start of its class.
_KINDS = {"0x03": "GPU", "0x0200": "NIC", "0x0207": "NIC", "0x0104": "RAID card", "0x0107": "disk controller"}
_KINDS["0x0108"] = "NVMe drive"
_NVIDIA, _MELLANOX = "0x10de", "0x15b3"
_WIDE, _WIDEST = 8, 32


def _errors(host: Host, ends: list[str], file: str, total: str) -> int | None:
    """Either end of a link may be the one that counts."""
    texts = (host.read_optional(f"{_PCI}/{end}/{file}") or "" for end in ends)
    counts = [int(found[1]) for found in (re.search(rf"{total} (\d{{1,19}})", text) for text in texts) if found]
    return sum(counts) if counts else None


def _lanes(host: Host, device: str, which: str) -> int | None:
    lanes = integer(host, f"{_PCI}/{device}/{which}_link_width")
    return lanes if lanes and lanes <= _WIDEST else None


def _link(host: Host, kind: str, ends: list[str]) -> dict[str, float | str]:
    """`ends` are the port above the device, if it has one, and the device."""
    device = ends[-1]
    values = known(
        corrected_errors=_errors(host, ends, "aer_dev_correctable", "TOTAL_ERR_COR"),
        fatal_errors=_errors(host, ends, "aer_dev_fatal", "TOTAL_ERR_FATAL"),
    )
    # A GPU's lanes are the driver's to tell. Asking for those of a device that sleeps would wake it.
    if kind in ("NIC", "switch") and host.read_optional(f"{_PCI}/{device}/power/runtime_status") != "suspended":
        offered = min(_lanes(host, end, "max") or 0 for end in ends)
        # Boards often wire fewer lanes to a small device than both ends offer.
        is_promised = offered >= _WIDE or host.read_optional(f"{_PCI}/{device}/vendor") == _MELLANOX
        values.update(known(lanes=_lanes(host, device, "current"), max_lanes=offered if is_promised else None))
    return dict(values, kind=kind) if values else {}


def _read(context: Context) -> Parts:
    host, parts = context.host, {}
    for device in (each for each in host.list(_PCI) if each.endswith(".0")):
        folder = f"{_PCI}/{device}"
        pci_class = host.read_optional(f"{folder}/class") or ""
        kind = _KINDS.get(pci_class[:6]) or _KINDS.get(pci_class[:4])
        if not kind or host.exists(f"{folder}/physfn"):
            continue
        if kind == "GPU" and (context.facts["unified_memory"] or host.read_optional(f"{folder}/vendor") != _NVIDIA):
            continue
        # From the root: a port, then a switch and one of its ports for each level, then the device.
        path = _ADDRESS.findall(host.link_target(folder) or "") or [device]
        parts[device] = _link(host, kind, path[-2:])
        for index in range(len(path) - 3, 0, -2) if kind in ("GPU", "NIC") else ():
            if path[index] not in parts:
                parts[path[index]] = _link(host, "switch", path[index - 1 : index + 1])
    return {device: values for device, values in parts.items() if values}


SENSORS = (Sensor("pcie", _read),)
