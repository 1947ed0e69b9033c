# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which board this is and which GPUs it has, from files alone: a hung driver cannot stall it."""

from __future__ import annotations

import os
import re
from typing import Any, Iterator

from ..kernel.log_lines import pci_address
from ..system.host import Host

_PCI = "/sys/bus/pci/devices"
_NVIDIA_VENDOR = "0x10de"
_DISPLAY, _NVSWITCH = "0x03", "0x0680"
_OUR_DRIVERS = ("", "nvidia", "nouveau", "nvidia-nvswitch")
_SPARK_GPU = "0x2e12"
_DRIVER_VERSION = re.compile(r"\s(\d+\.\d+(?:\.\d+)?)\s")
_L4T_RELEASE = re.compile(r"# R(\d+) .*?REVISION: ([\d.]+)")
_DGX_RELEASE = re.compile(r'^DGX_(?:SWBUILD|OTA)_VERSION="?([^"\n]+)', re.M)


def _nvidia_devices(host: Host) -> Iterator[tuple[str, str, bool]]:
    """Each one's address and class, and whether it is ours. One with another driver is a virtual machine's."""
    for device in host.list(_PCI):
        folder = f"{_PCI}/{device}"
        pci_class = host.read_optional(f"{folder}/class") or ""
        if pci_class.startswith((_DISPLAY, _NVSWITCH)) and host.read_optional(f"{folder}/vendor") == _NVIDIA_VENDOR:
            driver = os.path.basename(host.link_target(f"{folder}/driver") or "")
            if not (driver not in _OUR_DRIVERS and host.exists(f"{folder}/physfn")):
                yield device, pci_class, driver in _OUR_DRIVERS


def _release(host: Host) -> str | None:
    l4t = _L4T_RELEASE.match(host.read_optional("/etc/nv_tegra_release") or "")
    if l4t:
        return f"L4T {l4t.group(1)}.{l4t.group(2)}"
    versions = _DGX_RELEASE.findall(host.read_optional("/etc/dgx-release") or "")
    return f"DGX OS {versions[-1]}" if versions else None


def read_gpu_facts(host: Host) -> dict[str, Any]:
    compatible = (host.read_optional("/proc/device-tree/compatible") or "").split("\0")
    product = host.read_optional("/sys/class/dmi/id/product_name")
    devices = list(_nvidia_devices(host))
    gpus = [
        {"address": pci_address(device), "device": host.read_optional(f"{_PCI}/{device}/device")}
        for device, pci_class, is_ours in devices
        if is_ours and pci_class.startswith(_DISPLAY)
    ]
    module = "nvidia"
    if "nvidia,tegra264" in compatible:
        platform = "thor"
    elif "nvidia,tegra234" in compatible:
        # Orin also loads a module named nvidia, but only for its display.
        platform, module, gpus = "orin", "nvgpu", [{"address": "17000000", "device": None}]
    elif product == "NVIDIA_DGX_Spark" or any(gpu["device"] == _SPARK_GPU for gpu in gpus):
        platform = "spark"
    else:
        platform = "discrete" if gpus else "none"
    version = _DRIVER_VERSION.search(host.read_optional("/proc/driver/nvidia/version") or "")
    return {
        "platform": platform,
        "model": (host.read_optional("/proc/device-tree/model") or "").strip("\0") or product,
        "release": _release(host),
        "gpus": gpus,
        "gpus_in_vms": sum(pci_class.startswith(_DISPLAY) and not is_ours for _device, pci_class, is_ours in devices),
        "nvswitches": sum(pci_class.startswith(_NVSWITCH) and is_ours for _device, pci_class, is_ours in devices),
        "unified_memory": platform in ("thor", "spark", "orin"),
        "driver": module,
        "driver_loaded": host.exists(f"/sys/module/{module}"),
        "driver_version": version.group(1) if version else None,
    }
