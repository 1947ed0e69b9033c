# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The rates and error counters of Ethernet, InfiniBand and RoCE ports, and their GIDs."""

from __future__ import annotations

import re
import socket
from typing import Any, Collection

from ...common.errors import HostError
from ...hardware import rdma
from ...hardware.ports import read_links
from ...system.host import Host
from .base import Context, Parts, Sensor, UnavailableError, integer, known

_COUNTERS = (
    "link_downed",
    "symbol_error",
    "link_error_recovery",
    "port_rcv_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
)


def _read_ethernet(context: Context) -> Parts:
    host = context.host
    return {
        link["name"]: known(
            enabled=int(link["enabled"]),
            # An InfiniBand interface's rate is its port's.
            mbps=link["speed"] if link["carrier"] and not _is_infiniband(host, link["name"]) else None,
            is_usb=1 if "/usb" in (host.link_target(f"/sys/class/net/{link['name']}") or "") else None,
            crc_errors=integer(host, f"/sys/class/net/{link['name']}/statistics/rx_crc_errors"),
        )
        for link in read_links(host)
    }


def _is_infiniband(host: Host, interface: str) -> bool:
    return host.read_optional(f"/sys/class/net/{interface}/type") == "32"


def _is_roce(host: Host, folder: str) -> bool:
    return host.read_optional(f"{folder}/link_layer") == "Ethernet"


def _read_rdma(context: Context) -> Parts:
    host, parts = context.host, {}
    for name, folder in rdma.port_folders(host).items():
        rate = rdma.active_rate(host, folder)
        counters = {counter: integer(host, f"{folder}/counters/{counter}") for counter in _COUNTERS}
        parts[name] = known(
            active=int(rate is not None),
            mbps=rate or None,
            is_roce=1 if _is_roce(host, folder) else None,
            interface=rdma.interface_of(host, name),
            **counters,
        )
    return parts


def rdma_links(ports: Parts, interfaces: Collection[str], named: Collection[str]) -> list[dict[str, Any]]:
    """The ports that none of `interfaces` stands for, or that are named, in the form of `read_links`."""
    return [
        {
            "name": name,
            "carrier": bool(port["active"]),
            "enabled": True,
            "carrier_up_count": int(port.get("link_downed", 0)) + int(port["active"]),
        }
        for name, port in ports.items()
        if name in named or port.get("interface") not in interfaces
    ]


def _has_gid(host: Host, folder: str, address: str) -> bool:
    """Its index differs between hosts. Most of the table is empty, and its first entries are those in use."""
    packed = socket.inet_aton(address).hex()
    return any(
        (host.read_optional(f"{folder}/gids/{index}") or "").endswith(f":ffff:{packed[:4]}:{packed[4:]}")
        and host.read_optional(f"{folder}/gid_attrs/types/{index}") == "RoCE v2"
        for index in sorted(host.list(f"{folder}/gids"), key=int)
    )


def _address_of(host: Host, interface: str) -> str | None:
    if not host.which("ip"):
        raise UnavailableError("there is no ip command to ask for a RoCE port's address; install iproute2")
    ended = host.run(["ip", "-o", "-4", "address", "show", "dev", interface], 5)
    if ended.status != 0:
        raise HostError(ended.describe("ip"))
    found = re.search(r"inet ([\d.]+)", ended.stdout)
    return found[1] if found else None


def _read_gids(context: Context) -> Parts:
    host = context.host
    parts: Parts = {}
    for name, folder in rdma.port_folders(host).items():
        first = host.read_optional(f"{folder}/gids/0")
        if first is None or rdma.active_rate(host, folder) is None:
            parts[name] = {}
        elif not _is_roce(host, folder):
            parts[name] = known(has_gid=int(not first.endswith(":0000" * 4)))
        elif (interface := rdma.interface_of(host, name)) and (address := _address_of(host, interface)):
            parts[name] = known(has_gid=int(_has_gid(host, folder, address)), address=address)
    return parts


SENSORS = (Sensor("ethernet", _read_ethernet), Sensor("rdma", _read_rdma), Sensor("gids", _read_gids, is_slow=True))
