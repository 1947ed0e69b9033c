# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What should be the same on machines of one model."""

from __future__ import annotations

from ...hardware import rdma
from .base import Context, Parts, Sensor, known
from .board import read_power_mode
from .gpu import VBIOS, rows_of


def _read(context: Context) -> Parts:
    host, facts, gpus = context.host, context.facts, context.facts["gpus"]
    versions = {
        "driver": [facts["driver_version"]],
        "release": [facts["release"]],
        "BIOS": [host.read_optional("/sys/class/dmi/id/bios_version")],
        "VBIOS": [row.get(VBIOS) for row in rows_of(context.smi).values()],
        "NIC firmware": [host.read_optional(f"{rdma.FOLDER}/{each}/fw_ver") for each in host.list(rdma.FOLDER)],
        "power mode": [str(mode["name"]) for mode in read_power_mode(context).values()],
        "number of GPUs": [str(len(gpus) + facts["gpus_in_vms"])],
    }
    joined = {thing: " and ".join(sorted(set(filter(None, found))))[:100] for thing, found in versions.items()}
    model = f"{facts['model']} {gpus[0]['device'] if gpus else None}"[:200]
    return {"": known(model=model), **{thing: known(version=text) for thing, text in joined.items() if text}}


SENSORS = (Sensor("versions", _read, follows_probe=True),)
