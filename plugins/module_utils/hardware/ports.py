# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carrier and its counters for each wired port."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence

from ..common.identity import port_of
from ..system import processes
from ..system.host import Host

_NET = "/sys/class/net"
_WIRED_TYPES = ("1", "32")  # Ethernet, InfiniBand


def _number(host: Host, path: str) -> int | None:
    text = host.read_optional(path) or ""
    return int(text) if text.isdigit() else None


def _is_port(host: Host, name: str) -> bool:
    """Bridges and veths have no device. A Jetson's USB gadget has one, but follows a laptop, not a switch."""
    folder = f"{_NET}/{name}"
    if not host.exists(f"{folder}/device") or host.read_optional(f"{folder}/type") not in _WIRED_TYPES:
        return False
    uevent = host.read_optional(f"{folder}/uevent") or ""
    return not ("DEVTYPE=wlan" in uevent or "DEVTYPE=gadget" in uevent or host.exists(f"{folder}/device/physfn"))


def read_links(host: Host, also: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Physical ports, and the interfaces named in `also` whatever they are."""
    links = []
    for name in host.list(_NET):
        if name in also or _is_port(host, name):
            folder = f"{_NET}/{name}"
            links.append(
                {
                    "name": name,
                    "carrier": host.read_optional(f"{folder}/carrier") == "1",
                    "enabled": bool(int(host.read_optional(f"{folder}/flags") or "0x1", 16) & 1),
                    "operstate": host.read_optional(f"{folder}/operstate"),
                    "speed": _number(host, f"{folder}/speed"),
                    "carrier_changes": _number(host, f"{folder}/carrier_changes"),
                    "carrier_up_count": _number(host, f"{folder}/carrier_up_count"),
                    "carrier_down_count": _number(host, f"{folder}/carrier_down_count"),
                }
            )
    return links


def with_lower(host: Host, name: str) -> list[str]:
    """An interface, and those beneath it if it is a bond, a bridge or a VLAN."""
    lower = [entry[len("lower_") :] for entry in host.list(f"{_NET}/{name}") if entry.startswith("lower_")]
    return [name, *(port for each in lower for port in with_lower(host, each))]


def ssh_interfaces(host: Host) -> list[str]:
    """Those that carry this SSH session. Empty where that cannot be told."""
    connection = processes.inherited(host, os.getpid(), "SSH_CONNECTION") or ""
    if len(connection.split()) != 4 or not host.which("ip"):
        return []
    address = connection.split()[2].partition("%")[0]
    found = host.run(["ip", "-o", "address", "show", "to", address], 5).stdout.split()
    return with_lower(host, found[1]) if len(found) > 1 and found[1] != "lo" else []


def ports_down(links: Sequence[Mapping[str, Any]], in_use: Sequence[str], may_vanish: bool) -> list[str]:
    """One that somebody has switched off is no longer in use."""
    by_name = {link["name"]: link for link in links}
    return [
        name
        for name in in_use
        if (by_name[name]["enabled"] and not by_name[name]["carrier"] if name in by_name else not may_vanish)
    ]


def count_unlogged_flaps(
    links: Sequence[Mapping[str, Any]], logged: Mapping[str, int], before: Mapping[str, Mapping[str, int]]
) -> tuple[dict[str, int], dict[str, dict[str, int]]]:
    """Flaps that only the carrier counters show, by interface, and the tally for the next survey.

    The log and the counters are read a moment apart, so either may show a flap one survey before the other. The
    tally carries the log's lead as `ahead`; the counters are read first, so that they do not lead.
    """
    unlogged, tally = {}, {}
    for link in links:
        name, ups = link["name"], link["carrier_up_count"]
        if not ups:
            continue  # never had a carrier, so not in use
        tally[name] = {"ups": ups, "ahead": 0}
        if name in before and ups >= before[name]["ups"]:
            counted, in_log = ups - before[name]["ups"], logged.get(name, 0) + before[name].get("interim", 0)
            surplus = counted - in_log - before[name]["ahead"]
            tally[name]["ahead"] = min(max(-surplus, 0), in_log)
            if surplus > 0:
                unlogged[name] = surplus
    by_port = {port_of(name): name for name in sorted(unlogged, key=unlogged.__getitem__)}
    return {name: unlogged[name] for name in by_port.values()}, tally


def with_lead(tally: Mapping[str, Mapping[str, int]], logged: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """The tally after a reading of the log alone."""
    return {name: dict(each, interim=each.get("interim", 0) + logged.get(name, 0)) for name, each in tally.items()}
