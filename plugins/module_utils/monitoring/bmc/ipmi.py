# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads a BMC's sensors and event log with ipmitool, on the machine or over the network."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from ...common.errors import HostError
from ...system.host import Completed
from ..sensors.base import Parts
from . import event_log, report
from .report import BATTERY, BOARD, FAN, SUPPLY, Component

# By IPMI's type of sensor.
_KINDS = {
    "Fan": FAN,
    "Power Supply": SUPPLY,
    "Power Unit": SUPPLY,
    "Battery": BATTERY,
    "Voltage": BATTERY,
    "Processor": BOARD,
    "Cable / Interconnect": BOARD,
    "Slot / Connector": BOARD,
    "Add-in Card": BOARD,
}
_HEADING, _LOG = "section", "log"
# One process for all, so the slow list of sensors is fetched once. Its exit status is that of the last command.
ARGUMENTS = ("exec", "/dev/stdin")
SCRIPT = "".join(f'echo {_HEADING} {name}\nsdr type "{name}"\n' for name in _KINDS)
SCRIPT += f"echo {_HEADING} {_LOG}\nsel elist last 1000\n"
# An entry must read the same each time.
VARIABLES = {"TZ": "UTC"}

_SENSOR = re.compile(r"(.*?) *\| [0-9A-F]{2}h \| (\w+) *\| *(\d+\.\d+) \|(.*)")
_THRESHOLDS = {
    "lnc": "below its warning limit",
    "lcr": "below its critical limit",
    "lnr": "below its last limit",
    "ucr": "above its critical limit",
    "unr": "above its last limit",
    **dict.fromkeys(("cr", "nr"), "past its critical limit"),
}
_FAILING = r"failure detected|predictive failure(?! deasserted)|to (critical|non-recoverable)"
_TROUBLE = {
    FAN: rf"{_FAILING}|to degraded|install error",
    SUPPLY: rf"{_FAILING}|ac lost|out-of-range|config(uration)? error",
    BATTERY: rf"{_FAILING}|\b(low|failed)\b",
    # A machine check stays asserted until the next boot, and is left to the log.
    BOARD: rf"{_FAILING}|config(uration)? error|thermal trip|frb\d|fault status",
}
_ABSENT = re.compile(r"absent|to off line", re.I)
_PRESENT = re.compile(r"presence detected|present\b", re.I)
_OF_A_SUPPLY = "10."
_UNSUPPORTED = re.compile(r"Invalid command|not supported|Command disabled", re.I)
_NO_SENSOR_LIST = re.compile(
    r"(?m)^.*(Error obtaining SDR info|obtain SDR reservation|Get Device ID command failed).*$"
)
# It tries each entry twice, and then ends the list there as if all were well.
_LOG_CUT_SHORT = re.compile(r"(?m)^(Get SEL Entry \w+) .*\n\1 ")


def _is_fitted(sensor_type: str, status: str, entity: str, reading: str) -> bool | None:
    is_absent = status == "ns" or bool(_ABSENT.search(reading))
    if sensor_type == "Fan":
        # A supply's own fan goes with its mains.
        return None if entity.startswith(_OF_A_SUPPLY) or not (reading or is_absent) else not is_absent
    if sensor_type == "Power Supply":
        return False if is_absent or not reading else bool(_PRESENT.search(reading)) or None
    return False if is_absent and _KINDS[sensor_type] != SUPPLY else None


def _component(sensor_type: str, name: str, status: str, entity: str, reading: str) -> Component | None:
    kind = _KINDS[sensor_type]
    if kind in (FAN, SUPPLY) and "redundan" in f"{name} {reading}".lower():
        if "redundan" not in reading.lower():
            return None
        is_redundant = not re.search(r"lost|degraded|non-redundant", reading, re.I)
        return Component(kind, name, entity, trouble=None if is_redundant else reading, is_redundant=is_redundant)
    if sensor_type == "Voltage" and not report.OF_A_BATTERY.search(name):
        return None
    trouble = reading if re.search(_TROUBLE[kind], reading, re.I) else None
    if status in _THRESHOLDS and kind in (FAN, BATTERY):
        trouble = f"{reading}, {_THRESHOLDS[status]}"
    return Component(kind, name, entity, _is_fitted(sensor_type, status, entity, reading), trouble)


def _sections(output: str) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in output.split("\n"):
        if line.startswith(f"{_HEADING} ") and "|" not in line:
            lines = sections.setdefault(line[len(_HEADING) :].strip(), [])
        else:
            lines.append(line)
    return sections


def _entries(lines: Sequence[str]) -> Iterator[event_log.Entry]:
    for line in lines:
        fields = [field.strip() for field in line.split("|")]
        if len(fields) >= 6 and fields[5] in ("Asserted", "Deasserted"):
            # Versions of ipmitool differ in how they write the year and the zone.
            stamp = f"{fields[1][:5]} {fields[2].partition(' ')[0]}"
            yield event_log.Entry(stamp, fields[3], fields[4], fields[5] == "Asserted")


def parts_from(ended: Completed) -> Parts:
    """Of what ipmitool made of `SCRIPT`. A list that it could not finish is an error, and never a shorter list."""
    sections, no_list = _sections(ended.stdout), _NO_SENSOR_LIST.search(ended.stderr)
    has_no_log = ended.status != 0 and bool(re.search(rf"SEL Info.*({_UNSUPPORTED.pattern})", ended.stderr))
    has_failed = (no_list and not _UNSUPPORTED.search(no_list[0])) or _LOG_CUT_SHORT.search(ended.stderr)
    if has_failed or _LOG not in sections or not (ended.status == 0 or has_no_log):
        said = report.plain(Completed(ended.status, "", ended.stderr[-200:]).describe("ipmitool"), 300)
        raise HostError(f"{said}; try `ipmitool sdr elist` and `ipmitool sel elist`, and restart the BMC if they fail")
    rows = ((name, _SENSOR.fullmatch(line)) for name in _KINDS for line in sections.get(name, ()))
    components = (_component(name, row[1], row[2], row[3], row[4].strip()) for name, row in rows if row)
    entries = None if has_no_log else list(_entries(sections[_LOG]))
    return {**report.parts_of([each for each in components if each]), **event_log.parts_of(entries)}
