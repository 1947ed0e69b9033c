"""`fleethealth simulate`: the core on a virtual clock."""

import heapq
import itertools
from collections.abc import Iterator
from operator import attrgetter

from fleethealth.control.scenario import Scenario
from fleethealth.core.engine import Driver, Engine
from fleethealth.core.model import RUNGS, Action, Event, Fleet, Outcome, Result, Signal, Step

_DRIVER = Driver("simulation")


class Simulation:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.engine = Engine(Fleet(), scenario.policy)
        self._failures_left = dict(scenario.failed_burn_ins)
        self._running: list[tuple[float, int, Step]] = []
        self._order = itertools.count()

    def _takes(self, action: Action) -> float:
        takes = self._scenario.takes
        return (
            takes.repair
            if action in RUNGS
            else {Action.DRAIN: takes.drain, Action.BURN_IN: takes.burn_in}.get(action, 0)
        )

    def _outcome(self, step: Step) -> Outcome:
        if step.action is Action.BURN_IN and self._failures_left.get(step.machine):
            self._failures_left[step.machine] -= 1
            return Outcome(Result.FAILED, "wrong answer")
        return Outcome(Result.DONE)

    def _settle(self, now: float, signals: list[Signal]) -> None:
        """Steps that end now come first, then the signals, then whatever takes no time."""
        self._finish_steps(now)
        self.engine.judge(signals, now)
        while True:
            for step in self.engine.advance(_DRIVER, now):
                heapq.heappush(self._running, (now + self._takes(step.action), next(self._order), step))
            if not self._finish_steps(now):
                return

    def _finish_steps(self, now: float) -> bool:
        finished = False
        while self._running and self._running[0][0] <= now:
            step = heapq.heappop(self._running)[2]
            finished = self.engine.record(step, self._outcome(step), now)
        return finished

    def events(self) -> Iterator[Event]:
        end = self._scenario.duration
        signals = sorted((signal for signal in self._scenario.signals if signal.at <= end), key=attrgetter("at"))
        batches = ((at, list(batch)) for at, batch in itertools.groupby(signals, attrgetter("at")))
        for at, batch in itertools.chain(batches, [(end, [])]):
            while self._running and self._running[0][0] < at:
                self._settle(self._running[0][0], [])
            if at != float("inf"):
                self._settle(at, batch)
            yield from self.engine.journal
            self.engine.journal.clear()
