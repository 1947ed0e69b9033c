# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a machine has besides right answers, so that it does not return from a repair with less."""

from __future__ import annotations

from typing import Any, Mapping

from ..common.equipment import PORT_KINDS, ports_lacking
from ..common.errors import HostError
from ..session.ledger import Wait
from ..system.host import Host
from ..system.processes import name_of
from . import rdma
from .nvidia_smi import NvidiaSmi
from .ports import read_links


def read_nvlinks(host: Host, facts: Mapping[str, Any], probe_seconds: float) -> dict[str, Any]:
    """`nvlinks` is None where the driver was not or could not be asked, or virtual machines have some of the GPUs."""
    is_server = facts["platform"] == "discrete"
    names = (name_of(host, int(pid)) for pid in host.list("/proc") if pid.isdigit())
    found: dict[str, Any] = {"nvlinks": 0, "fabric_manager": is_server and "nv-fabricmanage" in names}
    if facts.get("nvswitches"):
        found["has_nvswitch"] = True
    if facts.get("gpus_in_vms"):
        found["nvlinks"] = None
    elif is_server and len(facts["gpus"]) > 1:
        active = None
        if probe_seconds and host.which("nvidia-smi"):
            try:
                active = NvidiaSmi(host, probe_seconds).active_nvlinks()
            except HostError as error:
                found["nvlinks_error"] = str(error)
        found["nvlinks"] = None if active is None else sum(active)
        if active and (found["fabric_manager"] or facts.get("nvswitches")):
            found["nvlinks_wired"] = max(active) * len(facts["gpus"])
    return found


def read_ethernet(host: Host) -> dict[str, float]:
    return {link["name"]: link["speed"] or 0 for link in read_links(host) if link["carrier"]}


def read_equipment(host: Host, facts: Mapping[str, Any], probe_seconds: float) -> dict[str, Any]:
    """Its NVLinks, and the ports that are up, with their rates in Mb/s."""
    rates = {name: rdma.active_rate(host, folder) for name, folder in rdma.port_folders(host).items()}
    infiniband = {name: rate for name, rate in rates.items() if rate is not None}
    return {**read_nvlinks(host, facts, probe_seconds), "ethernet": read_ethernet(host), "infiniband": infiniband}


def lost_nvlinks(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """The one loss that a higher rung can mend. The others raise: no reimage brings back a cable or a switch."""
    if before.get("fabric_manager") and not now["fabric_manager"]:
        raise HostError("Fabric Manager should be running, and is not; start nvidia-fabricmanager")
    if before.get("nvlinks") and now["nvlinks"] is None:
        raise HostError("nvidia-smi cannot list the NVLinks")
    if (before.get("nvlinks") or 0) > (now["nvlinks"] or 0):
        return f"{now['nvlinks']} of its {before['nvlinks']} NVLinks are up"
    lacking = [text for kind in PORT_KINDS for text in ports_lacking(before.get(kind, {}), now[kind]).values()]
    if lacking:
        fix = "`fleethealth release --accept-loss` accepts that"
        raise Wait(f"its network is not as before: {'; '.join(lacking)}; {fix}")
    return None
