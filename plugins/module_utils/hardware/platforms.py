# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which board this is and which GPUs it has, from files alone: a hung driver cannot stall it."""

from __future__ import annotations

import os
import re
from typing import Any

from ..kernel.log_lines import pci_address
from ..system.host import Host

_PCI = "/sys/bus/pci/devices"
_NVIDIA_VENDOR = "0x10de"
_SPARK_GPU = "0x2e12"
_DRIVER_VERSION = re.compile(r"\s(\d+\.\d+(?:\.\d+)?)\s")
_L4T_RELEASE = re.compile(r"# R(\d+) .*?REVISION: ([\d.]+)")
_DGX_RELEASE = re.compile(r'^DGX_(?:SWBUILD|OTA)_VERSION="?([^"\n]+)', re.M)


def _pci_gpus(host: Host) -> list[dict[str, Any]]:
    gpus = []
    for device in host.list(_PCI):
        folder = f"{_PCI}/{device}"
        is_display = (host.read_optional(f"{folder}/class") or "").startswith("0x03")
        if is_display and host.read_optional(f"{folder}/vendor") == _NVIDIA_VENDOR:
            driver = os.path.basename(host.link_target(f"{folder}/driver") or "") or None
            if driver in (None, "nvidia", "nouveau"):  # any other has been handed to a virtual machine
                gpus.append({"address": pci_address(device), "device": host.read_optional(f"{folder}/device")})
    return gpus


def _release(host: Host) -> str | None:
    l4t = _L4T_RELEASE.match(host.read_optional("/etc/nv_tegra_release") or "")
    if l4t:
        return f"L4T {l4t.group(1)}.{l4t.group(2)}"
    versions = _DGX_RELEASE.findall(host.read_optional("/etc/dgx-release") or "")
    return f"DGX OS {versions[-1]}" if versions else None


def read_gpu_facts(host: Host) -> dict[str, Any]:
    compatible = (host.read_optional("/proc/device-tree/compatible") or "").split("\0")
    product = host.read_optional("/sys/class/dmi/id/product_name")
    gpus = _pci_gpus(host)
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
        "unified_memory": platform in ("thor", "spark", "orin"),
        "driver": module,
        "driver_loaded": host.exists(f"/sys/module/{module}"),
        "driver_version": version.group(1) if version else None,
    }
