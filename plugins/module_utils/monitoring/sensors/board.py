# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The thermal zones of a Jetson or Spark, and a Jetson's fan, over-current alarms and power mode."""

from __future__ import annotations

import re

from ...system.host import Host
from .base import Context, Parts, Sensor, integer, known

_THERMAL, _HWMON = "/sys/class/thermal", "/sys/class/hwmon"
# A passive trip further than this below the critical one only warns of a hot surface.
_THROTTLE_RANGE_CELSIUS = 20


def _celsius(host: Host, path: str) -> float | None:
    """None also for the -256 of a zone that is powered down."""
    millidegrees = integer(host, path)
    return round(millidegrees / 1000, 1) if millidegrees and millidegrees > 0 else None


def _zone(host: Host, folder: str) -> dict[str, float | str]:
    trips: dict[str | None, list[float]] = {}
    for file in (each for each in host.list(folder) if re.fullmatch(r"trip_point_\d+_type", each)):
        if celsius := _celsius(host, f"{folder}/{file[: -len('type')]}temp"):
            trips.setdefault(host.read_optional(f"{folder}/{file}"), []).append(celsius)
    critical = min(trips.get("critical", ()), default=None)
    passive = (each for each in trips.get("passive", ()) if critical and each >= critical - _THROTTLE_RANGE_CELSIUS)
    return known(
        celsius=_celsius(host, f"{folder}/temp"), throttles_at=min(passive, default=None), shuts_down_at=critical
    )


def _read_zones(context: Context) -> Parts:
    host = context.host
    zones = [
        each for each in host.list(_THERMAL) if each.startswith("thermal_zone") and context.facts["unified_memory"]
    ]
    kinds = [host.read_optional(f"{_THERMAL}/{zone}/type") or zone for zone in zones]
    return {
        kind if kinds.count(kind) == 1 else zone: _zone(host, f"{_THERMAL}/{zone}") for zone, kind in zip(zones, kinds)
    }


def _monitors(context: Context) -> list[str]:
    return [f"{_HWMON}/{each}" for each in context.host.list(_HWMON)] if context.is_jetson else []


def _read_fan(context: Context) -> Parts:
    """Its drive and its speed may be under two monitors."""

    def first(*files: str) -> int | None:
        found = (integer(context.host, f"{folder}/{file}") for file in files for folder in _monitors(context))
        return next((value for value in found if value is not None), None)

    power, rpm = first("pwm1"), first("rpm", "rpm_measured", "fan1_input")
    values = {} if power is None or rpm is None else known(power=power, turns=int(rpm > 0))
    return {"fan": values} if context.is_jetson else {}


def _read_over_current(context: Context) -> Parts:
    host = context.host
    return {
        file.partition("_")[0].upper(): known(events=integer(host, f"{folder}/{file}"))
        for folder in _monitors(context)
        if host.read_optional(f"{folder}/name") == "soctherm_oc"
        for file in host.list(folder)
        if file.endswith("_event_cnt")
    }


def read_power_mode(context: Context) -> Parts:
    """From nvpmodel's own files, which is quicker than asking it."""
    status = context.host.read_optional("/var/lib/nvpmodel/status") if context.is_jetson else None
    found = re.search(r"pmode:0*(\d{1,4})", status or "")
    if not found:
        return {}
    modes = context.host.read_optional("/etc/nvpmodel.conf") or ""
    named = re.search(rf"(?m)^< *POWER_MODEL +ID={found[1]} +NAME=([^\s>]{{1,60}})", modes)
    return {"": known(id=found[1], name=named[1] if named else found[1])}


SENSORS = (
    Sensor("thermal", _read_zones),
    Sensor("fan", _read_fan),
    Sensor("over_current", _read_over_current),
    Sensor("power_mode", read_power_mode),
)
