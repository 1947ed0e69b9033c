# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""How much of the host's memory is left, and its errors."""

from __future__ import annotations

import re

from ...system.host import Host
from .base import Context, Parts, Sensor, integer, known

_EDAC = "/sys/devices/system/edac/mc"


def _read_pressure(context: Context) -> Parts:
    host = context.host
    sizes = dict(re.findall(r"(?m)^(MemTotal|MemAvailable): +(\d+) kB", host.read_optional("/proc/meminfo") or ""))
    if len(sizes) < 2:
        return {}
    stalled = re.search(r"full avg10=\S+ avg60=(\d+\.\d+)", host.read_optional("/proc/pressure/memory") or "")
    total, available = (int(sizes[name]) >> 10 for name in ("MemTotal", "MemAvailable"))
    return {"": known(total_mib=total, available_mib=available, stalled_percent=float(stalled[1]) if stalled else None)}


def _worst_dimm(host: Host, controller: str) -> str | None:
    folders = [f"{controller}/{each}" for each in host.list(controller) if re.fullmatch(r"(dimm|rank)\d+", each)]
    counts = {each: [integer(host, f"{each}/dimm_{kind}_count") or 0 for kind in ("ue", "ce")] for each in folders}
    worst = max(counts, key=counts.__getitem__, default=None)
    return (host.read_optional(f"{worst}/dimm_label") or "")[:100] or None if worst and any(counts[worst]) else None


def _read_errors(context: Context) -> Parts:
    host, parts = context.host, {}
    for name in (each for each in host.list(_EDAC) if re.fullmatch(r"mc\d+", each)):
        corrected, uncorrected = (integer(host, f"{_EDAC}/{name}/{kind}_count") for kind in ("ce", "ue"))
        dimm = _worst_dimm(host, f"{_EDAC}/{name}") if corrected or uncorrected else None
        parts[name] = known(corrected=corrected, uncorrected=uncorrected, dimm=dimm)
    return parts


SENSORS = (Sensor("memory", _read_pressure), Sensor("edac", _read_errors))
