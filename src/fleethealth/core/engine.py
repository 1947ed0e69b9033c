"""The protocol that every driver speaks: `observe`, `advance` and `record`. None of them waits."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from fleethealth.core.lifecycle import Lifecycle
from fleethealth.core.model import (
    HOLDS_SLOT,
    Action,
    Claim,
    Fleet,
    Goal,
    Journal,
    Kind,
    Machine,
    Outcome,
    Signal,
    State,
    Step,
    Survey,
    Verdict,
)
from fleethealth.core.settings import Policy
from fleethealth.core.triage import Triage
from fleethealth.errors import InputError

_NO_SLOT = "no slot is free"
_MOVED_BY_A_SURVEY = ("boot_id", "sequence", "microseconds", "uptime")


@dataclass(frozen=True)
class Driver:
    """Who runs the steps. Without a lease that it renews, its claims last to each step's deadline."""

    name: str
    lease_seconds: float | None = None
    # The machines that it may touch; None for all.
    limit: Collection[str] | None = None


class Engine:
    def __init__(self, fleet: Fleet, policy: Policy) -> None:
        self.fleet, self.policy, self.journal = fleet, policy, Journal()
        self._triage = Triage(fleet.evidence, policy)
        fleet.budget = policy.slots
        fleet.job_blame_seconds, fleet.link_blame_seconds = (
            policy.fleet.evidence_seconds,
            policy.fleet.link_quiet_seconds,
        )
        for machine in fleet.machines.values():
            machine.position = None
        for position, name in enumerate(policy.hosts):
            fleet.machines.setdefault(name, Machine(name)).position = position
        # Only these can need a step, which keeps the cost of a decision apart from the size of the fleet.
        self._involved = {name for name, machine in fleet.machines.items() if machine.verdict or machine.repair}

    def _lifecycle(self, machine: Machine, now: float) -> Lifecycle:
        return Lifecycle(machine, self.policy, self.journal, now)

    def observe(self, surveys: Iterable[Survey], now: float) -> list[Signal]:
        """Take in surveys and judge their signals. Returns the signals that were taken."""
        taken = [survey for survey in surveys if self._take_survey(survey, now)]
        signals = [signal for survey in taken for signal in survey.signals]
        self.judge(signals, now)
        for survey in taken:
            machine = self.fleet.machines[survey.machine]
            machine.expected_gpus = max(survey.look.gpu_count, machine.expected_gpus if machine.verdict else 0)
        return signals

    def _take_survey(self, survey: Survey, now: float) -> bool:
        machine, look = self.fleet.machines[survey.machine], survey.look
        before = machine.look
        if look.error:
            in_rung = machine.state is State.REMEDIATING and machine.claim is not None
            if in_rung or (machine.treated and survey.started_at <= machine.treated.at):
                return False  # our own doing
            if before is None or before.error is None or before.reachable != look.reachable:
                self.journal.notice(now, machine.name, f"not surveyed: {look.error}")
            if before:
                look.platform, look.gpu_count, look.unable = before.platform, before.gpu_count, before.unable
                look.boot_id, look.log_time = before.boot_id, before.log_time
            machine.look = look
            return False
        if any((survey.since or {}).get(key) != (machine.cursor or {}).get(key) for key in _MOVED_BY_A_SURVEY):
            return False  # another controller got there first; the rest is read next time
        if before and before.error:
            self.journal.notice(now, machine.name, "can be surveyed again")
        for problem in look.problems:
            if before is None or problem not in before.problems:
                self.journal.notice(now, machine.name, problem)
        for gap in survey.gaps:
            self.journal.add(now, "gap", machine=machine.name, reason=gap)
        machine.look, machine.cursor = look, survey.cursor
        return True

    def judge(self, signals: list[Signal], now: float) -> None:
        """The whole batch is judged, in the order in which it happened, before any machine is touched."""
        self._triage.preview(signals, now)
        for signal in sorted(signals, key=lambda signal: signal.at):
            machine = self.fleet.machines[signal.machine]
            excuse = self._excuse(signal, machine)
            if signal.is_new:
                reason = f"{signal} ({excuse})" if excuse else str(signal)
                self.journal.add(now, "signal", machine=machine.name, kind=signal.kind.value, reason=reason)
            if excuse:
                continue
            verdicts = self._triage.judge(signal, machine.verdict is not None, now)
            for verdict in verdicts:
                self._deliver(verdict, now)
            if signal.is_new and not verdicts:
                self._mention(signal, now)

    def _excuse(self, signal: Signal, machine: Machine) -> str | None:
        """Why a signal is no evidence, if it is none."""
        if signal.is_history:
            return "from before the first survey; not acted on"
        if signal.severity == "permanent":
            return None
        if machine.state is State.REMEDIATING or (machine.treated and machine.treated.covers(signal)):
            return "dealt with by its repair"
        return None

    def _mention(self, signal: Signal, now: float) -> None:
        if signal.severity == "contained":
            self.journal.notice(now, signal.machine, f"{signal} was contained; a repeat will blame the machine")
        elif signal.kind is Kind.NIC_LOST or signal.unclean_shutdown:
            self.journal.notice(now, signal.machine, str(signal))

    def _deliver(self, verdict: Verdict, now: float) -> None:
        if verdict.blames == "machine":
            self._involved.add(verdict.subject)
            if not self._lifecycle(self.fleet.machines[verdict.subject], now).blame(verdict):
                return
        details = {"blames": verdict.blames, "subject": verdict.subject, "rule": verdict.rule}
        self.journal.add(now, "verdict", **details, reason=verdict.reason)
        if verdict.blames == "job":
            for machine in self._machines():
                waits = machine.state in (State.HEALTHY, State.CORDONED)
                if waits and machine.verdict and not self._triage.still_supports(machine.verdict):
                    machine.verdict = None
                    self.journal.notice(now, machine.name, f"no longer blamed, since job {verdict.subject} is")

    def _machines(self, limit: Collection[str] | None = None) -> list[Machine]:
        """The involved machines that may be touched, in the inventory's order."""
        machines = (self.fleet.machines[name] for name in self._involved if limit is None or name in limit)
        return sorted((m for m in machines if m.position is not None), key=lambda machine: machine.position or 0)

    def slots_used(self) -> int:
        return sum(self.fleet.machines[name].state in HOLDS_SLOT for name in self._involved)

    def advance(self, driver: Driver, now: float) -> list[Step]:
        """Renew the driver's claims, and claim for it every step that can start now."""
        if driver.lease_seconds:
            self.set_leases(driver, now + driver.lease_seconds)
        lives = [self._lifecycle(machine, now) for machine in self._machines(driver.limit)]
        for life in lives:
            claim = life.machine.claim
            if claim and claim.driver != driver.name and now >= claim.lease_until:
                life.machine.claim = None
                life.abandon(claim.step.action)
            life.begin()
        steps = [self._claim(life, driver, now) for life in lives if life.machine.repair and not life.machine.claim]

        queue = sorted((life for life in lives if life.wants_slot()), key=lambda life: life.repair.started_at)
        free = self.policy.slots - self.slots_used()
        for place, life in enumerate(queue):
            if life.repair.goal is not Goal.DRAIN:
                continue
            if place < free:
                life.take_slot(f"slot {self.slots_used() + 1} of {self.policy.slots}")
                steps.append(self._claim(life, driver, now))
                continue
            reason = f"{_NO_SLOT}: the budget is {self.policy.slots}"
            if not (life.repair.waiting_for or "").startswith(_NO_SLOT):
                life.repair.needs_person = False
                self.journal.add(now, "blocked", machine=life.machine.name, reason=reason)
            life.wait(reason)
        self._involved -= {life.machine.name for life in lives if not (life.machine.verdict or life.machine.repair)}
        return [step for step in steps if step]

    def _claim(self, life: Lifecycle, driver: Driver, now: float) -> Step | None:
        machine, action = life.machine, life.act()
        if action is None:
            return None
        machine.epoch += 1
        deadline = now + self.policy.hosts[machine.name].step_seconds(action)
        token = f"{life.repair.id}:{life.repair.started_at:.0f}:{action}"
        reason = machine.verdict.reason if machine.verdict else machine.reason
        step = Step(
            machine.name, action, machine.epoch, deadline, token, reason, machine.expected_gpus, machine.treated
        )
        machine.claim = Claim(step, driver.name, now + driver.lease_seconds if driver.lease_seconds else deadline)
        return step

    def record(self, step: Step, outcome: Outcome, now: float) -> bool:
        """False, and nothing changes, if the step's claim has passed on."""
        machine = self.fleet.machines[step.machine]
        if machine.claim is None or machine.claim.step.epoch != step.epoch:
            return False
        machine.claim = None
        was_treated = machine.state is State.VALIDATING
        self._lifecycle(machine, now).record(step.action, outcome)
        if was_treated and step.action is Action.UNCORDON and machine.state is State.HEALTHY:
            self._triage.close(machine.name)
        return True

    def next_retry(self, driver: Driver) -> float | None:
        """When the next of a limited number of retries falls due. Other waits have no end that is worth waiting for."""
        repairs = (m.repair for m in self._machines(driver.limit) if m.repair and not m.claim)
        tries = self.policy.fleet.tries
        return min(
            (r.not_before for r in repairs if 0 < r.inconclusive_tries < tries and not r.needs_person), default=None
        )

    def set_leases(self, driver: Driver, until: float) -> None:
        for machine in self._machines():
            if machine.claim and machine.claim.driver == driver.name:
                machine.claim.lease_until = until

    def release(self, name: str, who: str, now: float) -> None:
        if name not in self.policy.hosts:
            raise InputError(f"{name} is not a machine of this inventory; `fleethealth status` lists them")
        self._lifecycle(self.fleet.machines[name], now).release(who)
        self._triage.close(name)
