# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A machine's record of the ranks that it has been given: a folder for each job and epoch.

A rank is alive for as long as its lock is held, so the record is right after a crash or a reboot too.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any, NamedTuple

from ..system.host import Host

FOLDER = "/var/lib/fleethealth/jobs"
# Written by whoever wants it to end; by the supervisor as it starts; and as it ends.
STOP, STARTED, ENDED = "stop.json", "started.json", "ended.json"
LOCK, OUTPUT = "lock", "output.log"


class Rank(NamedTuple):
    host: Host
    job: str
    epoch: int

    def path(self, name: str) -> str:
        return f"{FOLDER}/{self.job}/{self.epoch}/{name}"

    def read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.host.read(self.path(name))))
        except (OSError, ValueError, TypeError):
            return {}

    def write(self, name: str, **content: Any) -> None:
        self.host.write(self.path(name), json.dumps(content))

    def is_running(self) -> bool:
        """Raises where the record cannot be read, which must not pass for a rank that has ended."""
        never_started = contextlib.suppress(FileNotFoundError, NotADirectoryError)
        with never_started, self.host.lock(self.path(LOCK), shared=True) as is_free:
            return not (is_free or self.host.exists(self.path(ENDED)))
        return False

    def ask_to_leave(self, seconds: float) -> None:
        """It has this long to checkpoint. One that has not been started now never will be."""
        if seconds < self.read(STOP).get("seconds", seconds + 1):
            self.write(STOP, seconds=seconds)

    def describe(self) -> dict[str, Any]:
        is_running = self.is_running()
        ended = {} if is_running else self.read(ENDED)
        return {
            "job": self.job,
            "epoch": self.epoch,
            "is_running": is_running,
            "status": ended.get("status"),
            "was_stopped": ended.get("was_stopped", self.host.exists(self.path(STOP))),
            "seconds": ended.get("seconds"),
            "last_words": ended.get("last_words", ""),
        }


def epochs_of(host: Host, job: str) -> list[Rank]:
    """Oldest first."""
    return [Rank(host, job, epoch) for epoch in sorted(map(int, filter(str.isdigit, host.list(f"{FOLDER}/{job}"))))]


def all_ranks(host: Host) -> list[Rank]:
    return [rank for job in host.list(FOLDER) for rank in epochs_of(host, job)]


def running_ranks(host: Host) -> list[Rank]:
    return [rank for rank in all_ranks(host) if rank.is_running()]


def describe_ranks(host: Host) -> list[dict[str, Any]]:
    """Each job's latest, and any other that runs."""
    found = all_ranks(host)
    latest = {rank.job: rank for rank in found}
    return [rank.describe() for rank in found if rank == latest[rank.job] or rank.is_running()]


def ranks_if_readable(host: Host) -> list[dict[str, Any]] | None:
    """For a survey, which may have no root. An empty list would say that they have gone."""
    with contextlib.suppress(OSError):
        return describe_ranks(host)
    return None
