# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads a BMC's fans, power supplies and event log through Redfish."""

from __future__ import annotations

import contextlib
import re
import time
from datetime import datetime, timezone
from typing import Any, Iterator, Mapping

from ...common.errors import HostError
from ...rungs.redfish import MissingError, Redfish
from ..sensors.base import Parts
from . import event_log, report
from .report import BATTERY, FAN, SUPPLY, Component

Document = Mapping[str, Any]
# The hardware's log, as makers name it. The first that the BMC has is read.
_LOGS = ("sel", "iml", "platformlog", "log1", "eventlog", "log")
# Where a log only links to its entries, each costs a request.
MAX_LINKED_ENTRIES = 50


def _mapping(value: object) -> Document:
    return value if isinstance(value, dict) else {}


def _listed(value: object) -> list[Document]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _last_word(link: Document) -> str:
    return str(link.get("@odata.id", "")).rstrip("/").rpartition("/")[2]


def _component(kind: str, item: Document, place: str) -> Component:
    status, name = _mapping(item.get("Status")), str(item.get("Name") or item.get("FanName") or kind)
    state, health = status.get("State"), status.get("Health")
    is_bad = health in ("Warning", "Critical") and state != "Disabled"
    trouble = f"its health is {health}" + (f", and its state {state}" if state not in (None, "Enabled") else "")
    is_fitted = False if state == "Absent" else bool(health or state == "Enabled") or None
    return Component(kind, name, place, is_fitted, trouble if is_bad else None)


def _redundancy(kind: str, item: Document, place: str) -> Iterator[Component]:
    status = _mapping(item.get("Status"))
    if status.get("Health") and status.get("State") not in ("Absent", "Disabled"):
        is_whole, name = status["Health"] == "OK", str(item.get("Name") or f"{kind} redundancy")
        yield Component(kind, name, place, None, None if is_whole else f"its health is {status['Health']}", is_whole)


def _stamp(entry: Document) -> str:
    """In UTC, or a new time zone on the BMC would make every entry new."""
    created = str(entry.get("Created") or entry.get("EventTimestamp") or entry.get("Id"))
    with contextlib.suppress(ValueError, OverflowError):
        when = datetime.fromisoformat(created.replace("Z", "+00:00"))
        return str(when.astimezone(timezone.utc) if when.tzinfo else when)
    return created


def _entry(entry: Document) -> event_log.Entry:
    text, source = str(entry.get("Message") or entry.get("EntryCode") or ""), str(entry.get("SensorType") or "")
    is_asserted = "deassert" not in f"{entry.get('EntryCode')} {entry.get('EventDirection')} {text}".lower()
    return event_log.Entry(_stamp(entry), source, text, is_asserted)


def _oldest_first(entries: list[Document]) -> list[Document]:
    """Some list the newest first. Their numbers tell the order better than a clock that may have been set."""
    numbers = [str(each.get("Id") or _last_word(each)) for each in entries]
    if all(re.fullmatch(r"[0-9]{1,20}", number) for number in numbers):
        return [entries[index] for index in sorted(range(len(entries)), key=lambda index: int(numbers[index]))]
    return sorted(entries, key=_stamp) if all("Created" in each for each in entries) else entries


class Reader:
    def __init__(self, bmc: Redfish, seconds: float) -> None:
        self._bmc, self._seconds, self._deadline = bmc, seconds, time.monotonic() + seconds

    def _get(self, path: str) -> Document:
        if time.monotonic() > self._deadline:
            raise HostError(f"the BMC was not read within {self._seconds:g} s; clear its event log, or restart it")
        return self._bmc.get(path)

    def _follow(self, link: object) -> Document:
        """Empty where the BMC has no such thing."""
        path = _mapping(link).get("@odata.id")
        with contextlib.suppress(MissingError):
            return self._get(path) if isinstance(path, str) else {}
        return {}

    def _members(self, page: Document) -> list[Document]:
        members, seen = _listed(page.get("Members")), set()
        while isinstance(path := page.get("Members@odata.nextLink"), str) and path not in seen:
            seen.add(path)
            page = self._follow({"@odata.id": path})
            members += _listed(page.get("Members"))
            if not page.get("Members"):  # some link on past the end
                break
        return members

    def _whole(self, members: list[Document]) -> list[Document]:
        return [self._follow(each) if set(each) == {"@odata.id"} else each for each in members]

    def _group(self, chassis: Document, kind: str, resource: str, key: str, redundancy: str) -> Iterator[Component]:
        """From the older resource, which takes one request, or else from the subsystem that replaces it."""
        older = self._follow(chassis.get(resource))
        items, sets = _listed(older.get(key)), _listed(older.get("Redundancy"))
        if not items:
            newer = self._follow(chassis.get(f"{resource}Subsystem"))
            items, sets = self._whole(self._members(self._follow(newer.get(key)))), _listed(newer.get(redundancy))
        where = chassis.get("Id", "")
        for index, item in enumerate(items):
            yield _component(kind, item, f"{where} {item.get('MemberId') or item.get('Id') or index}")
        for index, item in enumerate(sets):
            yield from _redundancy(kind, item, f"{where} {index}")
        for index, item in enumerate(_listed(older.get("Voltages"))):
            if report.OF_A_BATTERY.search(str(item.get("Name"))):
                yield _component(BATTERY, item, f"{where} {index}")

    def _components(self, chassis: Document) -> list[Component]:
        return [
            *self._group(chassis, FAN, "Thermal", "Fans", "FanRedundancy"),
            *self._group(chassis, SUPPLY, "Power", "PowerSupplies", "PowerSupplyRedundancy"),
        ]

    def _hardware(self, system: Document) -> list[Component]:
        found: list[Component] = []
        for chassis in map(self._follow, _listed(_mapping(system.get("Links")).get("Chassis"))):
            # A sled has the fans and supplies of its enclosure.
            enclosure = _mapping(chassis.get("Links")).get("ContainedBy")
            found += self._components(chassis) or self._components(self._follow(enclosure))
        return list(dict.fromkeys(found))

    def _log(self, system: Document) -> list[event_log.Entry] | None:
        managers = map(self._follow, _listed(_mapping(system.get("Links")).get("ManagedBy")))
        logs: dict[str, Document] = {}
        for owner in (system, *managers):
            for link in self._members(self._follow(owner.get("LogServices"))):
                logs.setdefault(_last_word(link).lower(), link)
        chosen = next((logs[name] for name in _LOGS if name in logs), None)
        page = self._follow(self._follow(chosen).get("Entries"))
        if not page:
            return None
        entries = _oldest_first(self._members(page))
        if any(set(each) == {"@odata.id"} for each in entries):
            entries = self._whole(entries[-MAX_LINKED_ENTRIES:])
        return [_entry(each) for each in entries]

    def read(self) -> Parts | None:
        """None while the machine is off."""
        system = self._get(self._bmc.system_path)
        if system.get("PowerState") in ("Off", "PoweringOff", "PoweringOn"):
            return None
        return {**report.parts_of(self._hardware(system)), **event_log.parts_of(self._log(system))}
