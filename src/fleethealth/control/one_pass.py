"""`fleethealth run`: one pass, with steps and surveys side by side.

Only the calling thread touches the store. Each Ansible process has a thread, which posts what it learns to the inbox.
"""

import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from fleethealth.control.answers import outcome_from
from fleethealth.control.controller import Controller
from fleethealth.control.inventory import Inventory
from fleethealth.control.runner import Ansible
from fleethealth.core.model import Action, Step
from fleethealth.errors import FleetHealthError
from fleethealth.text import counted, duration

HEARTBEAT_SECONDS = 30


class Pass:
    def __init__(
        self, controller: Controller, ansible: Ansible, inventory: Inventory, say: Callable[[str], None]
    ) -> None:
        self._controller, self._ansible, self._say = controller, ansible, say
        self._machines, self._settings = inventory.selected, inventory.configuration.policy.fleet
        self._hosts = inventory.configuration.policy.hosts
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._running: dict[Step, float] = {}
        self._surveying = False
        self._surveyed_at = self._heartbeat_at = time.time()
        self.interruptions = 0

    def interrupt(self) -> None:
        """The first time, let running steps end and start no more. The second time, end them. Safe in a handler."""
        self.interruptions += 1
        if self.interruptions > 1 or not self._running:
            self._ansible.cancelled.set()
        else:
            self._inbox.put(partial(self._say, "stopping when the running steps end; interrupt again to end them now"))

    def run(self, repair: bool) -> None:
        try:
            self._start_survey(announce=True)
            while self._surveying:
                try:
                    self._inbox.get(timeout=HEARTBEAT_SECONDS)()
                except queue.Empty:
                    self._say(f"still surveying ({duration(time.time() - self._surveyed_at)})")
            while repair and self._turn():
                pass
        finally:
            self._ansible.cancelled.set()
            for thread in self._threads:
                thread.join()
        if self.interruptions:
            self._controller.keep_claims(False)

    def _turn(self) -> bool:
        """Start what can start, and take in what has ended. False when nothing is left to wait for."""
        if self.interruptions:
            self._controller.keep_claims(True)
        else:
            self._start_steps(self._controller.advance())
        now = time.time()
        retry_at = None if self.interruptions else self._controller.next_retry()
        if not (self._running or self._surveying or retry_at):
            return False
        if not (self._surveying or self.interruptions) and now - self._surveyed_at >= self._settings.survey_seconds:
            self._start_survey(announce=False)
        if now - max(self._heartbeat_at, min(self._running.values(), default=now)) >= HEARTBEAT_SECONDS:
            self._heartbeat_at = now
            running = (f"{step.machine} {step.action} ({duration(now - at)})" for step, at in self._running.items())
            self._say(f"running: {', '.join(running)}")
        longest = min(self._settings.claim_seconds / 3, self._settings.survey_seconds)
        try:
            self._inbox.get(timeout=min(longest, max(retry_at - now, 0.1)) if retry_at else longest)()
            while True:
                self._inbox.get_nowait()()
        except queue.Empty:
            return True

    def _in_background(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:  # raised again by the main thread
                self._inbox.put(partial(_raise, error))

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=guarded))
        self._threads[-1].start()

    def _start_survey(self, announce: bool) -> None:
        starts, started_at = self._controller.survey_starts(self._machines), time.time()
        # Each host has its own limit. This one is only for an Ansible that hangs.
        deadline = started_at + 60 + sum(self._hosts[machine].survey_limit_seconds for machine in starts)
        self._surveying = True
        if announce:
            self._say(f"surveying {counted(len(starts), 'machine')}")

        def take(results: Mapping[str, Mapping[str, Any]]) -> None:
            if results and not self._ansible.cancelled.is_set():
                answered = self._controller.observe(starts, started_at, results)
                if announce:
                    self._say(f"surveyed {answered} of {len(starts)} in {time.time() - started_at:.1f} s")
            self._surveying, self._surveyed_at = False, time.time()

        def survey() -> None:
            try:
                results = self._ansible.survey(starts, deadline)
            except FleetHealthError as error:
                if announce:
                    raise
                results = {machine: {"msg": str(error)} for machine in starts}  # running repairs must not die of it
            self._inbox.put(partial(take, results))

        self._in_background(survey)

    def _start_steps(self, steps: Sequence[Step]) -> None:
        # Cordons are quick and the budget does not limit their number, so they share one Ansible process.
        cordons = [step for step in steps if step.action is Action.CORDON]
        for batch in filter(None, [cordons, *([step] for step in steps if step not in cordons)]):
            self._running.update(dict.fromkeys(batch, time.time()))
            deliver = partial(self._post_outcome, {step.machine: step for step in batch})
            deadline = max(step.deadline for step in batch)
            self._in_background(partial(self._ansible.steps, self._controller.orders(batch), deadline, deliver))

    def _post_outcome(self, steps: Mapping[str, Step], machine: str, result: Mapping[str, Any]) -> None:
        self._inbox.put(partial(self._record, steps[machine], result))

    def _record(self, step: Step, result: Mapping[str, Any]) -> None:
        del self._running[step]
        if "outcome" in result or not self._ansible.cancelled.is_set():
            self._controller.record(step, outcome_from(result))


def _raise(error: Exception) -> None:
    if isinstance(error, OSError):
        raise FleetHealthError(f"Ansible could not be run: {error}") from error
    raise error
