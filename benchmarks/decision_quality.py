"""A simulated month of 1,000 machines whose faults have known causes, under our rules and two simple ones.

The rates are assumptions, not measurements of a fleet. Each policy meets the same causes, the same repair times and the
same budget. A machine that is out of service runs no job and so shows no fault.
"""

import heapq
import itertools
import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.xid_catalog import CATALOG
from fleethealth.core.engine import Driver, Engine
from fleethealth.core.model import RUNGS, Action, Decision, Fleet, Kind, Outcome, Result, Signal, State, Step
from fleethealth.core.people import Person
from fleethealth.core.settings.policy import Policy

HOUR, DAY = 3600, 86400
MONTH = 30 * DAY
SEEDS = range(5)
MACHINES = [f"m{number}" for number in range(1000)]
PER_SWITCH = 25
# The last hundred run one service each, and no batch jobs.
BATCH, SERVICE = MACHINES[:900], MACHINES[900:]

BUGGY_JOBS_A_DAY = 20  # each faults once a run, on one machine
RESUBMITTED = 0.5  # the chance of another run, about half an hour later
SAME_MACHINE = 0.3  # the chance that it lands where it was
ARRAYS = 0.1  # of buggy jobs, those that fault on 5 to 50 machines within ten minutes
BUGGY_SERVICES = 0.1  # of service hosts, those whose service faults, about once a day
NO_JOB = 0.2  # of application faults, those that cannot be traced to a job
SWITCH_RESTARTS = 8  # in the month
GPU_FAILURES = 0.04  # of machines, in the month
LOUD = 0.6  # of those, the ones that log a hardware Xid, about every 12 hours; the rest only make programs fault
QUIET_FAULT_HOURS = 6
MENDED_BY = {Action.GPU_RESET: 0.4, Action.REBOOT: 0.3, None: 0.3}  # None: by a person
BURN_IN_CATCHES = 0.9
PERSON_TAKES = 2 * DAY  # to mend and release a quarantined machine
TAKES = {Action.DRAIN: 1800, Action.GPU_RESET: 60, Action.REBOOT: 300, Action.BURN_IN: 300}

PROGRAM_XIDS = {13: 35, 31: 40, 43: 20, 109: 5}
HARDWARE_XIDS = {48: 15, 62: 10, 74: 10, 79: 25, 95: 10, 119: 25, 120: 5}
# The simple list: every Xid above that NVIDIA's catalog answers with a reset, a reboot or a hardware workflow.
FIXED_LIST = {*HARDWARE_XIDS, 109}


@dataclass
class Sickness:
    machine: str
    began: float
    is_loud: bool
    mended_by: Action | None


class Cause(NamedTuple):
    at: float
    machine: str
    xid: int | None  # None for a flap
    job: str | None = None
    sickness: Sickness | None = None


def draw(generator: random.Random, weights: dict[int, int]) -> int:
    return generator.choices(list(weights), list(weights.values()))[0]


def arrivals(generator: random.Random, mean: float, start: float = 0) -> Iterator[float]:
    while (start := start + generator.expovariate(1 / mean)) < MONTH:
        yield start


def month(seed: int) -> tuple[list[Cause], list[Sickness]]:
    chance, causes, sick = random.Random(seed), [], []

    def program_fault(at: float, machine: str, job: str, sickness: Sickness | None = None) -> None:
        causes.append(
            Cause(at, machine, draw(chance, PROGRAM_XIDS), None if chance.random() < NO_JOB else job, sickness)
        )

    for number, at in enumerate(arrivals(chance, DAY / BUGGY_JOBS_A_DAY)):
        is_array, machine = chance.random() < ARRAYS, chance.choice(BATCH)
        while True:
            for where in chance.sample(BATCH, chance.randint(5, 50)) if is_array else [machine]:
                program_fault(at + chance.uniform(0, 600), where, f"buggy-{number}")
            if chance.random() >= RESUBMITTED:
                break
            at += chance.expovariate(1 / 1800)
            machine = machine if chance.random() < SAME_MACHINE else chance.choice(BATCH)
    for machine in chance.sample(SERVICE, round(BUGGY_SERVICES * len(SERVICE))):
        for at in arrivals(chance, DAY):
            program_fault(at, machine, f"service-{machine}")
    for _restart in range(SWITCH_RESTARTS):
        at, first = chance.uniform(0, MONTH), chance.randrange(0, len(MACHINES), PER_SWITCH)
        causes += [Cause(at + chance.uniform(0, 2), machine, None) for machine in MACHINES[first : first + PER_SWITCH]]
    for machine in chance.sample(MACHINES, round(GPU_FAILURES * len(MACHINES))):
        mended_by = chance.choices(list(MENDED_BY), list(MENDED_BY.values()))[0]
        sick.append(sickness := Sickness(machine, chance.uniform(0, MONTH), chance.random() < LOUD, mended_by))
        times = [
            sickness.began,
            *arrivals(chance, (12 if sickness.is_loud else QUIET_FAULT_HOURS) * HOUR, sickness.began),
        ]
        for number, at in enumerate(times):
            if sickness.is_loud:
                causes.append(Cause(at, machine, draw(chance, HARDWARE_XIDS), None, sickness))
            else:
                program_fault(
                    at, machine, f"service-{machine}" if machine in SERVICE else f"sound-{machine}-{number}", sickness
                )
    return sorted(causes, key=lambda cause: cause.at), sick


def ours(cause: Cause) -> Kind | None:
    return Kind.LINK_FLAP if cause.xid is None else Kind(CATALOG[cause.xid].kind)


def any_xid(cause: Cause) -> Kind | None:
    return None if cause.xid is None else Kind.GPU_HARDWARE


def fixed_list(cause: Cause) -> Kind | None:
    return Kind.GPU_HARDWARE if cause.xid in FIXED_LIST else None


@dataclass
class Score:
    counts: Counter[str] = field(default_factory=Counter)
    hours_to_catch: list[float] = field(default_factory=list)


class Trial:
    def __init__(self, seed: int, classify: Callable[[Cause], Kind | None], score: Score) -> None:
        self.causes, sick = month(seed)
        self.sick = {sickness.machine: sickness for sickness in sick}
        self.classify, self.score, self.chance = classify, score, random.Random(seed)
        self.caught: set[str] = set()
        self.reported: set[str] = set()
        hosts = {
            name: {"mode": "repair", "budget": "5%", "links": f"s{n // PER_SWITCH}"} for n, name in enumerate(MACHINES)
        }
        self.engine = Engine(Fleet(), Policy.from_variables(hosts))
        self.agenda: list[tuple[float, int, Cause | Step | str]] = []
        self.order = itertools.count()

    def plan(self, at: float, what: Cause | Step | str) -> None:
        heapq.heappush(self.agenda, (at, next(self.order), what))

    def is_sick(self, machine: str, now: float) -> bool:
        return machine in self.sick and self.sick[machine].began <= now

    def finish(self, step: Step, now: float) -> None:
        result = Result.DONE
        if self.is_sick(step.machine, now):
            cure = self.sick[step.machine].mended_by
            if cure and step.action in RUNGS[RUNGS.index(cure) :]:
                del self.sick[step.machine]
            elif step.action is Action.BURN_IN and self.chance.random() < BURN_IN_CATCHES:
                result = Result.FAILED
        self.engine.record(step, Outcome(result), now)

    def happen(self, what: Cause | Step | str, now: float) -> None:
        if isinstance(what, Step):
            self.finish(what, now)
        elif isinstance(what, str):
            if self.is_sick(what, now):
                del self.sick[what]
            Person(self.engine.fleet, self.engine.journal, Decision(now, "someone")).release(what)
            self.engine.reconsider(what)
        elif (kind := self.classify(what)) and (what.sickness is None or what.machine in self.sick):
            is_in_service = self.engine.fleet.machines[what.machine].state in (State.HEALTHY, State.CORDONED)
            if is_in_service or kind is Kind.LINK_FLAP:
                self.engine.judge([Signal(what.machine, now, kind, job=what.job)], now)

    def keep_score(self, now: float) -> None:
        for event in self.engine.journal:
            machine, to = event.subject or "", event.details.get("to")
            is_report = event.type == "notice" and event.details.get("rule") == "T7"
            if to == "quarantined":
                self.plan(now + PERSON_TAKES, machine)
            if not (is_report or to in ("cordoned", "draining")):
                continue
            if is_report and self.is_sick(machine, now):
                self.reported.add(machine)
            if not self.is_sick(machine, now):
                self.score.counts["notices" if is_report else "cordons" if to == "cordoned" else "drains"] += 1
            elif machine not in self.caught:
                self.caught.add(machine)
                self.score.counts["first reported"] += is_report
                self.score.hours_to_catch.append((now - self.sick[machine].began) / HOUR)
        self.engine.journal.clear()

    def run(self) -> None:
        self.score.counts["sick"] += len(self.sick)
        for cause in self.causes:
            self.plan(cause.at, cause)
        while self.agenda and self.agenda[0][0] < MONTH:
            now, _order, what = heapq.heappop(self.agenda)
            self.happen(what, now)
            for step in self.engine.advance(Driver("trial"), now):
                self.plan(now + TAKES.get(step.action, 0), step)
            self.keep_score(now)
        in_service = (name for name in self.sick if self.engine.fleet.machines[name].state is State.HEALTHY)
        self.score.counts["missed"] += sum(name not in self.reported for name in in_service)


def main() -> None:
    print(f"Sums over {len(SEEDS)} months.")
    for name, classify in (("fleethealth", ours), ("Drain on any Xid", any_xid), ("Drain on a fixed list", fixed_list)):
        score = Score()
        for seed in SEEDS:
            Trial(seed, classify, score).run()
        counts, hours = score.counts, score.hours_to_catch
        median, most = statistics.median(hours), statistics.quantiles(hours, n=10)[-1]
        print(
            f"{name}\n  needless: {counts['drains']} drains, {counts['cordons']} cordons, {counts['notices']} notices"
        )
        print(f"  sick machines neither repaired nor reported: {counts['missed']} of {counts['sick']}")
        print(f"  first caught by a notice: {counts['first reported']}")
        print(f"  hours to catch: median {median:.1f}, mean {statistics.mean(hours):.1f}, 90% within {most:.1f}")


if __name__ == "__main__":
    main()
