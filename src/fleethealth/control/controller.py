"""The core's protocol on the store. Each call is one transaction, so a cursor and its signals are stored together."""

import os
import secrets
import socket
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from fleethealth.control import answers, tickets
from fleethealth.control.configuration import Configuration
from fleethealth.core import status
from fleethealth.core.engine import Driver, Engine
from fleethealth.core.model import Event, Outcome, Signal, Step
from fleethealth.core.plan import plan
from fleethealth.store.database import Store
from fleethealth.store.records import Records


def driver_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"


def _carry_over(signal: Signal, stored: Signal) -> None:
    signal.is_new = False
    signal.is_history = stored.is_history and signal.log_time == stored.log_time and signal.log_time is not None
    if stored.job and not signal.job:  # its process has gone since
        signal.job, signal.job_reference, signal.summary = stored.job, stored.job_reference, stored.summary


class Controller:
    def __init__(
        self, configuration: Configuration, driver: Driver, on_event: Callable[[Event], None], check: bool = False
    ) -> None:
        """In check mode all of it happens to a copy of the store."""
        self._configuration, self.driver, self._on_event, self._check = configuration, driver, on_event, check
        self._store = Store.scratch_copy(configuration.state) if check else Store.open(configuration.state)

    @contextmanager
    def _engine(self) -> Iterator[tuple[Engine, Records]]:
        with self._store.transaction() as records:
            engine = Engine(records.load_fleet(), self._configuration.policy)
            yield engine, records
            if not self._check:
                tickets.write_missing(engine, records, self._configuration.tickets, time.time())
            records.save_fleet(engine.fleet)
            records.append_events(engine.journal)
        for event in engine.journal:
            self._on_event(event)

    def survey_starts(self, machines: Collection[str]) -> dict[str, dict[str, Any]]:
        """Where each machine's next survey begins."""
        with self._engine() as (engine, _records):
            known = (engine.fleet.machines[name] for name in machines)
            return {m.name: {"cursor": m.cursor, "treated": asdict(m.treated) if m.treated else None} for m in known}

    def observe(
        self, starts: Mapping[str, Mapping[str, Any]], started_at: float, results: Mapping[str, Mapping[str, Any]]
    ) -> int:
        """Returns how many machines answered. One with no result counts as not surveyed."""
        policy = self._configuration.policy
        surveys = [
            answers.survey_from(name, results.get(name, {}), start["cursor"], started_at, policy)
            for name, start in starts.items()
        ]
        with self._engine() as (engine, records):
            for signal in (signal for survey in surveys for signal in survey.signals):
                if stored := records.stored_signal(signal):
                    _carry_over(signal, stored)
            records.save_signals(engine.observe(surveys, time.time()))
        return sum(survey.look.error is None for survey in surveys)

    def advance(self) -> list[Step]:
        with self._engine() as (engine, _records):
            return engine.advance(self.driver, time.time())

    def record(self, step: Step, outcome: Outcome) -> None:
        with self._engine() as (engine, _records):
            engine.record(step, outcome, time.time())

    def keep_claims(self, keep: bool) -> None:
        """Renew this driver's claims without taking more, or give them up."""
        with self._engine() as (engine, _records):
            engine.set_leases(self.driver, time.time() + ((self.driver.lease_seconds or 0) if keep else 0))

    def release(self, machine: str, who: str) -> None:
        with self._engine() as (engine, _records):
            engine.release(machine, who, time.time())

    def orders(self, steps: Collection[Step]) -> dict[str, dict[str, Any]]:
        """Steps as their roles take them."""
        with self._store.transaction(write=False) as records:
            owner = records.identity()
        return {
            step.machine: dict(
                asdict(step), action=step.action.value, owner=owner, seconds=max(int(step.deadline - time.time()), 1)
            )
            for step in steps
        }

    def _read(self) -> Engine:
        with self._store.transaction(write=False) as records:
            return Engine(records.load_fleet(), self._configuration.policy)

    def next_retry(self) -> float | None:
        return self._read().next_retry(self.driver)

    def plan(self) -> dict[str, list[str]]:
        return plan(self._read(), self.driver, time.time())

    def status(self) -> dict[str, Any]:
        return status.describe(self._read().fleet, time.time())
