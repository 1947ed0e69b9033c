# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One host's part in a service that spans several, which is stopped whole and started whole."""

from __future__ import annotations

import hashlib
import time
from typing import Any, Mapping

from ..common import defaults, timeouts
from ..common.errors import HostError
from ..common.values import as_argv
from ..session.ledger import CORDON_FILE, FOLDER, Result
from ..system.host import Host
from ..system.private_commands import describe_privately, run_privately

COMMAND_SECONDS = timeouts.SERVICE_COMMAND_SECONDS
READY_SECONDS = defaults.SERVICE_READY_SECONDS
STOPPED_FOLDER = f"{FOLDER}/stopped-services"


class Part:
    """`runs_here` is false on a host whose part is stopped and started from another."""

    def __init__(self, host: Host, name: str, service: Mapping[str, Any], runs_here: bool) -> None:
        self._host, self._name, self._service, self._runs_here = host, name, service, runs_here
        self._marker = f"{STOPPED_FOLDER}/{hashlib.sha256(name.encode()).hexdigest()[:16]}"

    def _run(self, verb: str) -> None:
        if self._runs_here:
            run_privately(
                self._host, as_argv(self._service[verb]), f"the {verb} command of {self._name}", COMMAND_SECONDS
            )

    def look(self) -> Result:
        state = self._host.read_optional(self._marker)
        details = {"owed": state is not None, "cordoned": self._host.exists(CORDON_FILE)}
        return Result("done", "looked", details=details)

    def stop(self, again: bool) -> Result:
        """`again` is for the drained machine itself, where a reboot may have started its part."""
        was_stopped = self._host.read_optional(self._marker) == "stopped"
        if again or not was_stopped:
            # Until the command has ended, the marker says only that a start is owed.
            self._host.write(self._marker, "stopped" if was_stopped else "stopping")
            self._run("stop")
            self._host.write(self._marker, "stopped")
        return Result("done", f"stopped {self._name}", not was_stopped)

    def start(self) -> Result:
        if self._host.read_optional(self._marker) == "starting":
            return Result("done", f"{self._name} is starting")
        self._run("start")
        self._host.write(self._marker, "starting")
        return Result("done", f"started {self._name}", True)

    def await_ready(self) -> Result:
        argv = as_argv(self._service.get("ready") or []) if self._runs_here else []
        deadline = time.monotonic() + float(self._service.get("ready_seconds") or READY_SECONDS)
        while argv and (ended := self._host.run(argv, 60)).status != 0:
            if time.monotonic() >= deadline:
                raise HostError(describe_privately(ended, f"{self._name} was started, but its ready command", argv))
            time.sleep(2)
        self._host.remove(self._marker)
        return Result("done", f"{self._name} is ready")
