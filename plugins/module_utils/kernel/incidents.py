# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Folds the lines of a storm or a cascade into one incident, in bounded memory.

Times are seconds on the log's own clock. `state` carries what is still open from one reading to the next, so an
incident that straddles two surveys keeps its id and goes on counting.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Callable, Mapping

from ..common import defaults
from ..common.constants import HARDWARE_KINDS
from ..common.identity import port_of
from ..common.log_settings import KINDS_WITH_A_CAUSE
from .line_context import LineContext
from .line_rules import Line
from .storage_lines import whole_disk

INCIDENT_SECONDS = defaults.INCIDENT_SECONDS
APP_INCIDENT_SECONDS = defaults.APP_INCIDENT_SECONDS
MAX_INCIDENTS = 100
KEPT_LINES = 6
KEPT_LINE_LENGTH = 400
KEPT_XIDS = 16
KEPT_FLAPS = 50
OPEN_APP_INCIDENTS = 16
# When a controller or a backplane fails, every disk behind it reports. GPUs and NICs are few enough to name each.
OPEN_COMPONENTS, OPEN_CARDS = 4, 16
TWIN_SECONDS = 1.0
BOOT_SECONDS = 120


@dataclass
class Incident:
    id: str
    kind: str
    first: float
    # The last line that is evidence; clean-up lines, such as the Xid 45 of a reset, do not move it.
    last: float
    count: int = 0
    xid: int | None = None
    xids: list[int] = field(default_factory=list)
    gpu: str | None = None
    pid: int | None = None
    process: str | None = None
    interface: str | None = None
    demands_reboot: bool = False
    severity: str | None = None
    # When each of the latest flaps went down.
    downs: list[float] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    # The number of the line at `last`, where the log has numbers.
    sequence: int | None = None
    cause: str | None = None
    component: str | None = None
    sxids: list[int] = field(default_factory=list)
    # For a program's fault: whether it came during a hardware incident on its GPU.
    consequence: bool = False

    def keep(self, text: str) -> None:
        """Keep the first lines and the latest."""
        self.lines[KEPT_LINES - 1 :] = [text[:KEPT_LINE_LENGTH]]


class IncidentMerger:
    def __init__(
        self,
        state: Mapping[str, Any] | None = None,
        incident_seconds: float = INCIDENT_SECONDS,
        app_incident_seconds: float = APP_INCIDENT_SECONDS,
        limit: int = MAX_INCIDENTS,
    ) -> None:
        """Past `limit` incidents of one family, later lines join the latest one however far apart they are."""
        self._windows = {"app": app_incident_seconds}
        self._incident_seconds = incident_seconds
        self._limit = limit
        self._started: dict[str, int] = {}
        self._changed: dict[str, Incident] = {}
        state = state or {}
        self._open: dict[str, dict[str, list[Incident]]] = {
            family: {subject: [Incident(**item) for item in items] for subject, items in subjects.items()}
            for family, subjects in state.get("open", {}).items()
        }
        # Per interface: whether it is up, and the time and text of its last down.
        self._links: dict[str, dict[str, Any]] = {name: dict(link) for name, link in state.get("links", {}).items()}
        self._context = LineContext(state.get("context"))
        self.flaps_by_interface: dict[str, int] = {}
        self._sequence: int | None = None

    def incidents(self) -> list[Incident]:
        """Those that began or grew in this reading, oldest first."""
        return list(self._changed.values())

    def state(self, now: float) -> dict[str, Any]:
        still_open = {
            family: {
                subject: [asdict(item) for item in items]
                for subject, items in subjects.items()
                if any(self._within(family, item, now) for item in items)
            }
            for family, subjects in self._open.items()
        }
        state = {"open": {family: items for family, items in still_open.items() if items}, "links": self._links}
        context = self._context.state(now)
        return {**state, "context": context} if context else state

    def close_until(self, at: float = math.inf) -> None:
        """No later line joins an incident that had begun by then."""
        self.close_where(lambda incident: incident.first <= at)

    def close_where(self, is_over: Callable[[Incident], bool]) -> None:
        """No later line joins these: a repair has treated them, or the boot has ended."""
        for subjects in self._open.values():
            for subject in [subject for subject, items in subjects.items() if is_over(items[-1])]:
                del subjects[subject]

    def forget_links(self) -> None:
        self._links.clear()

    def forget_context(self) -> None:
        self._context = LineContext()

    def note(self, text: str, at: float) -> None:
        """Take a message that means nothing alone, since it may explain a later one."""
        self._context.note(text, at)

    def is_first_training(self, line: Line, uptime: float) -> bool:
        """Some drivers report a link as down while it first comes up."""
        return line.kind == "link_down" and uptime < BOOT_SECONDS and (line.interface or "") not in self._links

    def links_left_down(self) -> list[str]:
        return [name or "a link" for name, link in self._links.items() if not link["up"]]

    def add(self, line: Line, text: str, at: float, position: str, sequence: int | None = None) -> Incident | None:
        """Returns the incident that the line begins, if any. `position`, unique to the line, becomes its id."""
        self._sequence = sequence
        if line.kind in ("link_down", "link_up"):
            self._change_link(line, text, at, position)
        else:
            self._add_fault(self._context.judge(line, text, at), text, at, position)
        return self._changed.get(position)

    def _add_fault(self, line: Line, text: str, at: float, position: str) -> None:
        if line.kind in HARDWARE_KINDS:
            incident = self._hardware_incident(line, at) or self._incident("hardware", line.gpu, line, at, position)
            if incident.severity != "permanent" and (not incident.count or line.severity != "contained"):
                incident.severity = line.severity
        elif line.kind == "app_fault":
            incident = self._incident("app", line.gpu, line, at, position)
            if not incident.count:
                hardware = self._hardware_incident(line, at)
                # A contained error harms no other program.
                incident.consequence = hardware is not None and (
                    hardware.severity != "contained" or (line.pid is not None and line.pid == hardware.pid)
                )
        elif line.kind == "nic_lost":
            incident = self._incident("nic", None, line, at, position)
        elif line.kind == "setup_error" and (lost := self._hardware_incident(line, at)) and lost.kind == "off_bus":
            # A GPU that has left the bus seems to have no address space and no VBIOS.
            incident, line = lost, Line("info")
        elif line.cause or line.kind in KINDS_WITH_A_CAUSE:
            incident = self._component_incident(line, at, position)
            clue = None if incident.count else self._context.clue_to(line, at)
            if clue:
                incident.keep(clue)
        else:
            subject = f"{line.gpu} {line.xid}" + ("" if line.sxid is None else f" SXid {line.sxid}")
            incident = (
                self._hardware_incident(line, at)
                or self._find("app", line.gpu, line, at)
                or self._incident("info", subject, line, at, position)
            )
        self._join(incident, line, text, at)

    def _component_incident(self, line: Line, at: float, position: str) -> Incident:
        """One for each kind, cause and component. A line that names no component goes with any."""
        items = self._open.setdefault(line.kind, {}).setdefault(f"cause {line.cause}", [])
        still_open = [item for item in items if self._within(line.kind, item, at)]
        device = line.component and whole_disk(line.component)
        for incident in reversed(still_open):
            if not (device and incident.component) or whole_disk(incident.component) == device:
                return incident
        started = self._started.get(line.kind, 0)
        is_crowded = len(still_open) >= (OPEN_CARDS if line.kind in ("setup_error", "nic_fault") else OPEN_COMPONENTS)
        if not (items and (is_crowded or started >= self._limit)):
            self._started[line.kind] = started + 1
            items[:] = [*still_open, Incident(position, line.kind, at, at, cause=line.cause)]
        return items[-1]

    def _join(self, incident: Incident, line: Line, text: str, at: float) -> None:
        self._changed[incident.id] = incident
        incident.count += 1
        incident.keep(text)
        if line.xid is not None and line.xid not in incident.xids and len(incident.xids) < KEPT_XIDS:
            incident.xids.append(line.xid)
        if line.sxid is not None and line.sxid not in incident.sxids and len(incident.sxids) < KEPT_XIDS:
            incident.sxids.append(line.sxid)
        if line.kind == "info" and incident.kind != "info":
            return
        incident.last, incident.sequence = at, self._sequence
        incident.demands_reboot |= line.demands_reboot
        incident.gpu = incident.gpu or line.gpu
        incident.interface = incident.interface or line.interface
        incident.component = incident.component or line.component
        if incident.xid is None:
            incident.xid = line.xid
        if incident.pid is None:
            incident.pid, incident.process = line.pid, incident.process or line.process

    def _within(self, family: str, incident: Incident, at: float) -> bool:
        return abs(at - incident.last) <= self._windows.get(family, self._incident_seconds)

    def _hardware_incident(self, line: Line, at: float) -> Incident | None:
        """The open one on the line's GPU. Some lines name no GPU, and go with any."""
        for items in self._open.get("hardware", {}).values():
            incident = items[-1]
            same_gpu = line.gpu is None or incident.gpu in (None, line.gpu)
            if same_gpu and self._within("hardware", incident, at):
                return incident
        return None

    def _find(self, family: str, subject: str | None, line: Line, at: float) -> Incident | None:
        for incident in reversed(self._open.get(family, {}).get(subject or "", ())):
            same_process = family != "app" or line.pid is None or incident.pid in (None, line.pid)
            same_gpu = line.gpu is None or incident.gpu in (None, line.gpu)
            if same_process and same_gpu and self._within(family, incident, at):
                return incident
        return None

    def _incident(self, family: str, subject: str | None, line: Line, at: float, position: str) -> Incident:
        found = self._find(family, subject, line, at)
        if found:
            return found
        items = self._open.setdefault(family, {}).setdefault(subject or "", [])
        if items and self._started.get(family, 0) >= self._limit:
            return items[-1]
        self._started[family] = self._started.get(family, 0) + 1
        items.append(Incident(position, line.kind, at, at))
        del items[: -OPEN_APP_INCIDENTS if family == "app" else -1]
        return items[-1]

    def _change_link(self, line: Line, text: str, at: float, position: str) -> None:
        """A flap is a down and the up that ends it. Drivers repeat both lines, so only changes count."""
        name = line.interface or ""
        link = self._links.setdefault(name, {"up": True})
        is_up = line.kind == "link_up"
        if is_up == link["up"]:
            return
        link["up"] = is_up
        if not is_up:
            link.update(down_at=at, text=text[:KEPT_LINE_LENGTH])
            return
        self.flaps_by_interface[name] = self.flaps_by_interface.get(name, 0) + 1
        down_at = link["down_at"]
        for other, twin in self._links.items():
            same_port = other != name and port_of(other) == port_of(name)
            if same_port and "counted" in twin and abs(twin["counted"] - down_at) <= TWIN_SECONDS:
                return
        link["counted"] = down_at
        flap = line._replace(kind="link_flap")
        incident = self._incident("flap", port_of(name), flap, down_at, position)
        incident.keep(link["text"])
        self._join(incident, flap, text, down_at)
        incident.downs = [*incident.downs[1 - KEPT_FLAPS :], down_at]
