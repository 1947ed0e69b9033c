# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The guard: a small service that cordons its own machine at a hardware fault, with no controller."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from typing import Any, Iterator, Mapping

from ..common.constants import GUARD, HARDWARE_KINDS
from ..common.errors import HostError
from ..common.log_order import precedes
from ..kernel.line_context import LineContext
from ..kernel.live_classifier import LiveClassifier
from ..kernel.log_lines import Line
from ..kernel.log_sources import Record, follow_kmsg
from ..schedulers.base import Options
from ..schedulers.registry import cluster_for
from ..session.ledger import Session, Step
from ..system.host import Host

POSITION_FILE = "/var/lib/fleethealth/guard-position"
POLL_SECONDS = 0.25
RETRY_SECONDS = 5


def _say(text: str) -> None:
    sys.stderr.write(f"{text!a}"[1:-1] + "\n")


def _last_fault(host: Host) -> dict[str, Any]:
    """The mark of the last fault that the guard saw. The file has its boot, its time and its number."""
    boot_id, *words = (host.read_optional(POSITION_FILE) or "none").split()
    microseconds, sequence = [*(int(word) for word in words if word.isdigit()), None, None][:2]
    return {"boot_id": boot_id, "log_time": microseconds and microseconds / 1e6, "sequence": sequence}


class Guard:
    def __init__(self, host: Host, settings: Mapping[str, Any]) -> None:
        self._host, self._settings = host, settings
        self._classifier = LiveClassifier(settings["xid_classes"], settings["patterns"])
        self._boot_id, self._context = host.boot_id(), LineContext()
        # A restart must not find a fault that has been repaired since.
        self._read_to = _last_fault(host)
        # The scheduler may not have heard of a cordon from before this start.
        self._tell_at: float | None = 0

    def _session(self, reason: str = "") -> Session:
        return Session(self._host, Step(GUARD, reason=reason), False)

    def _fault_in(self, record: Record) -> Line | None:
        place = {"boot_id": self._boot_id, "log_time": record.microseconds / 1e6, "sequence": record.sequence}
        if not (record.from_kernel or self._settings["trust_user_lines"]):
            return None
        line, at = self._classifier.classify(record.message), record.microseconds / 1e6
        while self._classifier.problems:
            _say(self._classifier.problems.popitem()[1])
        # A line that has been dealt with still says what a later one means.
        if line is None:
            self._context.note(record.message, at)
            return None
        line = self._context.judge(line, record.message, at)
        if precedes(place, self._read_to):
            return None
        # One contained error blames no machine.
        return line if line and line.kind in HARDWARE_KINDS and line.severity != "contained" else None

    def _take(self, record: Record, line: Line) -> None:
        session = self._session(record.message[:300])
        if session.cordon_owner() is None and session.place_cordon(if_absent=True, kind=line.kind, gpu=line.gpu):
            _say(f"cordoned: {record.message}")
            self._tell_at = 0

    def _tell_scheduler(self) -> None:
        cordon = self._session().cordon()
        self._tell_at = None
        if self._settings["scheduler"] in (None, "none") or cordon.get("owner") != GUARD:
            return
        session, options = self._session(cordon["reason"]), Options(node=self._settings["node"])
        options.kubernetes = self._settings["kubernetes"]
        result = session.perform(lambda held: cluster_for(self._settings["scheduler"], held, options).cordon(), False)
        _say(result.reason)
        if result.outcome != "done":
            self._tell_at = time.monotonic() + RETRY_SECONDS

    def watch(self, batches: Iterator[Iterator[Record]]) -> None:
        for batch in batches:
            last_fault = None
            for record in batch:
                line = self._fault_in(record)
                if line:
                    self._take(record, line)
                    last_fault = record
            if self._tell_at is not None and time.monotonic() >= self._tell_at:
                self._tell_scheduler()
            if last_fault:
                with contextlib.suppress(OSError):
                    self._host.write(POSITION_FILE, f"{self._boot_id} {last_fault.microseconds} {last_fault.sequence}")
            time.sleep(POLL_SECONDS)


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        settings = json.load(file)
    os.environ.update(settings["environment"])
    try:
        host = Host(settings["host_root"])
        Guard(host, settings).watch(follow_kmsg(host))
    except (HostError, OSError) as error:
        raise SystemExit(f"the guard cannot go on: {error}") from error
