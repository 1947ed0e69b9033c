# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""InfiniBand and RoCE ports, each named by its device and number, like `mlx5_0/1`."""

from __future__ import annotations

import re

from ..system.host import Host

FOLDER = "/sys/class/infiniband"


def port_folders(host: Host) -> dict[str, str]:
    """A virtual function is left out, since it comes and goes with the pod that has it."""
    devices = (device for device in host.list(FOLDER) if not host.exists(f"{FOLDER}/{device}/device/physfn"))
    return {
        f"{device}/{port}": f"{FOLDER}/{device}/ports/{port}"
        for device in devices
        for port in host.list(f"{FOLDER}/{device}/ports")
    }


def active_rate(host: Host, folder: str) -> float | None:
    """In Mb/s. None for a port that is not active, whose rate means nothing."""
    if not (host.read_optional(f"{folder}/state") or "").endswith(": ACTIVE"):
        return None
    rate = re.match(r"\d+(\.\d+)?", host.read_optional(f"{folder}/rate") or "")
    return float(rate[0]) * 1000 if rate else 0


def interface_of(host: Host, name: str) -> str | None:
    """The port's network interface, if it has one. A card with several ports numbers their interfaces from 0."""
    device, _slash, port = name.partition("/")
    folder = f"{FOLDER}/{device}/device/net"
    names = sorted(host.list(folder), key=len)
    own = (each for each in names if host.read_optional(f"{folder}/{each}/dev_port") == str(int(port) - 1))
    return names[0] if len(names) == 1 else next(own, None)
