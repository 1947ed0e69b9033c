# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a machine has besides right answers, so that it does not return from a repair with less."""

from __future__ import annotations

import re
from typing import Any, Mapping

from ..common.errors import HostError
from ..session.ledger import Wait
from ..system.host import Host
from ..system.processes import name_of
from .ports import read_links

_INFINIBAND = "/sys/class/infiniband"
_ACTIVE_LINK = re.compile(r"Link \d+: [\d.]+ GB/s")


def _nvlinks(host: Host, seconds: float) -> int | None:
    if not (seconds and host.which("nvidia-smi")):
        return None
    answer = host.run(["nvidia-smi", "nvlink", "--status"], seconds)
    return len(_ACTIVE_LINK.findall(answer.stdout)) if answer.status == 0 else None


def _infiniband(host: Host) -> dict[str, float]:
    ports = {}
    for device in host.list(_INFINIBAND):
        for port in host.list(f"{_INFINIBAND}/{device}/ports"):
            folder = f"{_INFINIBAND}/{device}/ports/{port}"
            rate = re.match(r"[\d.]+", host.read_optional(f"{folder}/rate") or "")
            # A virtual function comes and goes with the pod that has it.
            is_own = not host.exists(f"{_INFINIBAND}/{device}/device/physfn")
            if is_own and (host.read_optional(f"{folder}/state") or "").endswith(": ACTIVE"):
                ports[f"{device}/{port}"] = float(rate[0]) * 1000 if rate else 0
    return ports


def read_equipment(host: Host, facts: Mapping[str, Any], probe_seconds: float) -> dict[str, Any]:
    """Ports that are up, with their rates in Mb/s. `nvlinks` is None where the driver was not or could not be asked."""
    is_server = facts["platform"] == "discrete"
    names = (name_of(host, int(pid)) for pid in host.list("/proc") if pid.isdigit())
    return {
        "nvlinks": _nvlinks(host, probe_seconds) if is_server and len(facts["gpus"]) > 1 else 0,
        "fabric_manager": is_server and "nv-fabricmanage" in names,
        "ethernet": {link["name"]: link["speed"] or 0 for link in read_links(host) if link["carrier"]},
        "infiniband": _infiniband(host),
    }


def _ports_lacking(before: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
    # A new system can give a port another name.
    renamed, lacking = sorted(rate for name, rate in now.items() if name not in before), []
    for name, rate in sorted(before.items(), key=lambda port: -port[1]):
        if name in now and now[name] < rate:
            lacking.append(f"{name} runs at {now[name]:g} Mb/s, not {rate:g}")
        elif name not in now and not (renamed and renamed.pop() >= rate):
            lacking.append(f"{name} is down")
    return lacking


def lost_nvlinks(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """The one loss that a higher rung can mend. The others raise: no reimage brings back a cable or a switch."""
    if before.get("fabric_manager") and not now["fabric_manager"]:
        raise HostError("Fabric Manager ran before the repair, and does not now; start nvidia-fabricmanager")
    if before.get("nvlinks") and now["nvlinks"] is None:
        raise HostError("nvidia-smi cannot list the NVLinks")
    if (before.get("nvlinks") or 0) > (now["nvlinks"] or 0):
        return f"{now['nvlinks']} of its {before['nvlinks']} NVLinks are up"
    lacking = [text for kind in ("ethernet", "infiniband") for text in _ports_lacking(before.get(kind, {}), now[kind])]
    if lacking:
        raise Wait(f"its network is not as before: {'; '.join(lacking)}; `fleethealth release` accepts that")
    return None
