# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads the sensors side by side, each in a thread with a deadline, so that one which hangs holds up no other."""

from __future__ import annotations

import threading
import time
from typing import Any, Iterable, Mapping

from ...common.errors import HostError
from .base import Context, Parts, Sensor, UnavailableError

# How long a follower waits for a sensor, and a single survey for one that hung last time.
BRIEF_SECONDS = 1


class _Job(threading.Thread):
    def __init__(self, sensor: Sensor, context: Context) -> None:
        super().__init__(daemon=True)
        self.sensor, self._sensor_context = sensor, context
        self.deadline = time.monotonic() + sensor.timeout_seconds
        self.result: Parts | Exception = {}
        self.start()

    def run(self) -> None:
        try:
            self.result = self.sensor.read(self._sensor_context)
        except Exception as error:  # whatever a machine shows, the survey goes on
            self.result = error


class Round:
    """One survey's readings."""

    def __init__(self, context: Context, before: Mapping[str, Any], jobs: dict[str, _Job] | None = None) -> None:
        """`before` is the last round's `state`. A follower keeps `jobs`, so a sensor can end in a later round."""
        self._context, self._jobs, self._may_leave = context, {} if jobs is None else jobs, jobs is not None
        self._waits: dict[str, float] = {}
        # By sensor, the machine's uptime when a slow one was last read, and when one that hangs was last waited for.
        self._read_at, self._hung_at = dict(before.get("read_at", {})), dict(before.get("hung_at", {}))
        self.readings: dict[str, Parts] = {}
        self.errors: dict[str, str] = {}
        self.unwatched: dict[str, str] = {}

    @property
    def state(self) -> dict[str, Any]:
        return {name: times for name, times in (("read_at", self._read_at), ("hung_at", self._hung_at)) if times}

    def _is_due(self, since: float | None, seconds: float | None) -> bool:
        every = self._context.options.slow_sensor_seconds if seconds is None else seconds
        return since is None or not 0 <= self._context.host.uptime() - since < every

    def start(self, sensors: Iterable[Sensor]) -> None:
        for sensor in sensors:
            name, now = sensor.name, time.monotonic()
            if name.partition(":")[0] in self._context.options.skip_sensors:
                continue
            if name in self._jobs:  # from an earlier round
                self._waits[name] = now
            elif not sensor.is_slow or self._is_due(self._read_at.get(name), sensor.every_seconds):
                job = self._jobs[name] = _Job(sensor, self._context)
                if sensor.is_slow:
                    self._read_at[name] = self._context.host.uptime()
                # One that asks the driver must have ended before an action may start.
                can_be_left = self._may_leave and not sensor.needs_driver
                is_brief = can_be_left or not self._is_due(self._hung_at.get(name), None)
                self._waits[name] = now + BRIEF_SECONDS if is_brief else job.deadline

    def collect(self, sensors: Iterable[Sensor] | None = None) -> None:
        """Wait for these, or for all."""
        for name in [each.name for each in sensors] if sensors is not None else list(self._waits):
            if name in self._waits:
                job = self._jobs[name]
                job.join(max(self._waits.pop(name) - time.monotonic(), 0))
                self._overdue(name, job) if job.is_alive() else self._take(name, self._jobs.pop(name).result)

    def _overdue(self, name: str, job: _Job) -> None:
        is_late = time.monotonic() >= job.deadline
        if is_late and not job.sensor.is_slow:
            self._hung_at[name] = self._context.host.uptime()
        if is_late or name in self._hung_at:
            self.errors[name] = f"it did not answer in {job.sensor.timeout_seconds:g} s"

    def _take(self, name: str, result: Parts | Exception) -> None:
        self._hung_at.pop(name, None)
        if isinstance(result, UnavailableError):
            self.unwatched[name] = str(result)
        elif isinstance(result, Exception):
            self.errors[name] = str(result) if isinstance(result, (HostError, OSError)) else repr(result)
        else:
            self.readings[name] = result
