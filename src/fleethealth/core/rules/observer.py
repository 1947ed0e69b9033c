"""Takes in surveys, passes what is evidence to the rules, and gives their verdicts effect. It takes no machine away."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import REBOOT_GAP
from fleethealth.core.jobs.keeper import take_reports
from fleethealth.core.model import (
    HARDWARE_KINDS,
    Decision,
    Fleet,
    Goal,
    Journal,
    Kind,
    LogPosition,
    Machine,
    Signal,
    State,
    Survey,
    Ticket,
    Verdict,
)
from fleethealth.core.model.transitions import UNTOUCHED
from fleethealth.core.rules.gpu import Triage
from fleethealth.core.rules.network import NetworkTriage
from fleethealth.core.rules.reachability import Reachability
from fleethealth.core.settings.policy import Policy

# After a machine is back, its links can take this long to train.
OUTAGE_GRACE_SECONDS = 120
MAX_FAULTS_IN_RUNG = 20
_MOVED_BY_A_SURVEY = ("boot_id", "sequence", "microseconds", "uptime")
_NETWORK_KINDS = (Kind.LINK_FLAP, Kind.NIC_LOST)
_WHEN = attrgetter("at")
_WAITING = (State.HEALTHY, State.CORDONED)


def is_same_place(cursor: Mapping[str, Any] | None, other: Mapping[str, Any] | None) -> bool:
    return all((cursor or {}).get(key) == (other or {}).get(key) for key in _MOVED_BY_A_SURVEY)


def _is_out(machine: Machine, start: float, end: float) -> bool:
    """Whether a rung had the machine down at some time between the two."""
    return any(
        began <= end and (ended is None or start <= ended + OUTAGE_GRACE_SECONDS) for began, ended in machine.outages
    )


def _is_past_rung(machine: Machine) -> bool:
    """Only its burn-in and its return are left, and neither mends a new fault."""
    goal = machine.repair.goal if machine.repair else None
    return machine.state not in UNTOUCHED and goal in (Goal.BURN_IN, Goal.UNCORDON)


def _place_release(machine: Machine) -> None:
    """A release has only a time. It dismisses what the next survey finds from before then, and nothing later."""
    treated, look = machine.treated, machine.look
    is_released = machine.repair is None or machine.repair.released
    if is_released and treated and treated.boot_id is None and look and look.uptime is not None and not look.error:
        machine.treated = LogPosition.of(look, treated.at)


def _keep_for_end_of_rung(machine: Machine, signal: Signal) -> None:
    repair = machine.repair
    if repair and repair.goal is Goal.RUNG and signal.kind in HARDWARE_KINDS and not signal.is_history:
        others = [each for each in repair.faults_in_rung if each.id != signal.id or not signal.id]
        repair.faults_in_rung = [*others, replace(signal, lines=(), excuse=None, is_new=False)][-MAX_FAULTS_IN_RUNG:]


class Observer:
    def __init__(self, fleet: Fleet, policy: Policy, journal: Journal, changed: set[str]) -> None:
        """The name of each machine whose next step may have changed is added to `changed`."""
        self._fleet, self._policy, self._journal, self._changed = fleet, policy, journal, changed
        self._triage, self.network = Triage(fleet.evidence, policy), NetworkTriage(fleet.evidence, policy)
        self._reachability = Reachability(fleet, policy, journal, self.network)
        self._is_slice = False
        # For each job, the machines whose T3 verdict may rest on it.
        self._rests_on: dict[str, set[str]] = {}
        for machine in fleet.machines.values():
            self._index(machine)

    def _index(self, machine: Machine) -> None:
        if machine.verdict and machine.verdict.inferred:
            for job in self._fleet.evidence.jobs_seen_on(machine.name):
                self._rests_on.setdefault(job, set()).add(machine.name)

    def observe(self, surveys: Sequence[Survey], now: float) -> list[Signal]:
        """Returns the signals that were taken."""
        taken = [survey for survey in surveys if self._take(survey, now)]
        machines = [self._fleet.machines[survey.machine] for survey in taken]
        for machine in (self._fleet.machines[survey.machine] for survey in surveys):
            machine.judged_at = now
        for survey, machine in zip(taken, machines, strict=True):
            machine.heard_at = min(max(survey.started_at, machine.heard_at or 0), now)
        self._changed.update(
            name for name, machine in self._fleet.machines.items() if machine.verdict or machine.repair
        )
        self._deliver(self._reachability.judge(machines, now), now, live=True)
        for machine in machines:
            untouched = machine.repair is None or machine.repair.rung is None
            if machine.verdict and machine.verdict.rule == "L8" and not machine.silence and untouched:
                self._withdraw(machine, "it answers again", now)

        signals = [signal for survey in taken for signal in survey.signals]
        self._is_slice = len(taken) < len(surveys) or any(
            self._fleet.machines[name].judged_at != now for name in self._expected()
        )
        self.judge(signals, now)
        down = {
            survey.machine: [
                port for port in survey.look.ports_down if not self._is_cable_cut(survey.machine, port, now)
            ]
            for survey in taken
        }
        self._deliver(self.network.judge_ports(down, now), now, live=True)
        for machine in machines:
            _place_release(machine)
            machine.expected_gpus = max(
                machine.look.gpu_count if machine.look else 0, machine.expected_gpus if machine.verdict else 0
            )
            if machine.look and machine.state is State.HEALTHY and not (machine.verdict or machine.look.error):
                machine.equipment |= {key: part for key, part in machine.look.equipment.items() if part is not None}
        return signals

    def _expected(self) -> Iterable[str]:
        return (name for name in self._policy.hosts if self._fleet.machines[name].state is not State.RETIRED)

    def has_heard_fleet_since(self, at: float, but: str | None = None) -> bool:
        heard = (self._fleet.machines[name].heard_at for name in self._expected() if name != but)
        return all(heard_at is not None and heard_at >= at for heard_at in heard)

    def _take(self, survey: Survey, now: float) -> bool:
        machine, look = self._fleet.machines[survey.machine], survey.look
        before, machine.needs_survey = machine.look, False
        if look.error:
            in_rung = machine.state is State.REMEDIATING and machine.claim is not None
            if in_rung or (machine.treated and survey.started_at <= machine.treated.at <= now):
                return False  # our own doing
            if before is None or before.error is None or before.reachable != look.reachable:
                self._journal.notice(now, machine.name, f"not surveyed: {look.error}")
            known = replace(before or look, is_streamed=False, not_streamed_because=None)
            machine.look = replace(known, at=look.at, error=look.error, reachable=look.reachable, problems=[])
            return True
        if not is_same_place(survey.since, machine.cursor):
            return False  # another controller got there first; the rest is read next time
        if before and before.error:
            self._journal.notice(now, machine.name, "can be surveyed again")
        for problem in look.problems:
            if before is None or problem not in before.problems:
                self._journal.notice(now, machine.name, problem)
        was_taken_down = before is not None and _is_out(machine, before.at, now)
        for gap in survey.gaps:
            if not (gap == REBOOT_GAP and was_taken_down):
                self._journal.add(now, "gap", machine=machine.name, reason=gap)
        # It may have been read before our own uncordon.
        if not machine.repair and survey.started_at <= machine.since <= now:
            look.cordon = None
        machine.look, machine.cursor = look, survey.cursor
        self._adopt_hold(machine, look.hold, now)
        if survey.ranks is not None:
            take_reports(self._fleet, machine.name, survey.ranks, survey.started_at, now)
        return True

    def _adopt_hold(self, machine: Machine, hold: Decision | None, now: float) -> None:
        if hold and not (machine.hold or machine.is_second_name) and hold.at not in machine.released_holds:
            machine.hold = hold
            self._journal.notice(now, machine.name, f"held by {hold}, as is noted on the machine")

    def judge(self, signals: list[Signal], now: float) -> None:
        """The whole batch is judged, in the order in which it happened, before any machine is touched."""
        machines = self._fleet.machines
        for signal in signals:
            machine = machines[signal.machine]
            if machine.repair and not signal.excuse:
                _keep_for_end_of_rung(machine, signal)
            signal.excuse = signal.excuse or self._excuse(signal, machine)
        self._triage.preview(signals, now)
        has_network = False
        for signal in sorted(signals, key=_WHEN):
            if signal.is_new:
                reason = f"{signal} ({signal.excuse})" if signal.excuse else str(signal)
                self._journal.add(now, "signal", machine=signal.machine, kind=signal.kind, reason=reason)
            if signal.excuse:
                continue
            if signal.kind in _NETWORK_KINDS:
                has_network = True
                self._deliver(self.network.judge(signal, now), now)
                continue
            standing = machines[signal.machine].verdict
            verdicts = self._triage.judge(signal, standing is not None and standing.blames == "machine", now)
            if signal.job and standing and standing.inferred:
                self._rests_on.setdefault(signal.job, set()).add(signal.machine)
            if verdicts:
                self._deliver(verdicts, now)
            elif signal.severity == "contained" and signal.is_new:
                self._journal.notice(now, signal.machine, f"{signal} was contained; a repeat will blame the machine")
        if has_network:
            self._judge_flapping_ports(now)

    def judge_faults_in_rung(self, machine: Machine, now: float) -> None:
        """Once a rung has ended, it is known which of the faults that were heard of meanwhile came after it."""
        repair = machine.repair
        if repair and repair.faults_in_rung and repair.goal is not Goal.RUNG:
            faults, repair.faults_in_rung = repair.faults_in_rung, []
            self.judge([replace(fault, machine=machine.name) for fault in faults], now)

    def _judge_flapping_ports(self, now: float) -> None:
        self._deliver(self.network.end_batch(now), now)
        while self.network.cleared:
            machine = self._fleet.machines[self.network.cleared.pop()]
            if machine.verdict and machine.verdict.rule == "T5":
                self._withdraw(machine, "its link explains its flaps", now)

    def _is_cable_cut(self, name: str, port: str, now: float) -> bool:
        """A port has no carrier when the machine at the cable's other end is off."""
        peers = [self._fleet.machines[peer] for peer in self._policy.cabled_peers(name, port)]
        ends = [self._fleet.machines[name], *peers]
        return any(machine.silence or machine.state is State.RETIRED or _is_out(machine, now, now) for machine in ends)

    def _excuse(self, signal: Signal, machine: Machine) -> str | None:
        """Why a signal is no evidence, if it is none."""
        if signal.is_history:
            return "from before the first survey; not acted on"
        if machine.is_second_name:
            return "counted under the machine's other name"
        if signal.severity == "permanent":
            return None
        in_rung = machine.state is State.REMEDIATING and machine.claim is not None
        if in_rung or (machine.treated and machine.treated.covers(signal)):
            return "dealt with by its repair"
        if signal.kind in _NETWORK_KINDS:
            peers = self._policy.cabled_peers(machine.name, signal.interface)
            ends = [end for end in (machine, *map(self._fleet.machines.__getitem__, peers)) if end.outages]
            if not ends:
                return None
            flaps = signal.flaps or ((signal.at, signal.latest),)
            own = tuple(flap for flap in flaps if not any(_is_out(end, *flap) for end in ends))
            if not own:
                return "caused by a repair"
            signal.flaps = own if signal.flaps else ()
        return None

    def _deliver(self, verdicts: Iterable[Verdict], now: float, **marks: bool) -> None:
        for verdict in verdicts:
            if verdict.rule in self._policy.fleet.shadow_rules:
                if self._is_news_in_shadow(verdict, now):
                    self._record(verdict, now, shadow=True, **marks)
            elif verdict.blames == "nobody":
                self._journal.notice(now, verdict.subject, verdict.reason, rule=verdict.rule)
                if verdict.opens_ticket:
                    self._fleet.unwritten_tickets.append(Ticket(verdict.subject, now, verdict.reason))
            elif verdict.blames == "machine":
                if self._blame(verdict):
                    self._record(verdict, now, **marks)
            else:
                self._record(verdict, now, **marks)
                if verdict.blames == "port" and self._policy.hosts[verdict.subject].cordon_on_port:
                    self._blame(verdict)
            if verdict.blames == "job":
                self._withdraw_for_job(verdict.subject, now)

    def _record(self, verdict: Verdict, now: float, **more: object) -> None:
        if verdict.interface:
            more["interface"] = verdict.interface
        details = {"blames": verdict.blames, "subject": verdict.subject, "rule": verdict.rule}
        self._journal.add(now, "verdict", **details, reason=verdict.reason, **more)

    def _is_news_in_shadow(self, verdict: Verdict, now: float) -> bool:
        """No repair closes the evidence, so each further fault would give the verdict again."""
        if verdict.blames != "machine":
            return True
        recorded = self._fleet.evidence.shadowed.setdefault(verdict.subject, {})
        if verdict.rule in recorded and now - recorded[verdict.rule] <= self._policy.fleet.evidence_seconds:
            return False
        recorded[verdict.rule] = now
        return True

    def _blame(self, verdict: Verdict) -> bool:
        """Returns whether the verdict is news."""
        machine = self._fleet.machines[verdict.subject]
        standing, repair = machine.verdict, machine.repair
        self._changed.add(machine.name)
        verdict.awaits_fleet = verdict.inferred and self._is_slice
        if standing:
            standing.demands_reboot = verdict.demands_reboot = verdict.demands_reboot or standing.demands_reboot
            standing.permanent = verdict.permanent = verdict.permanent or standing.permanent
        if repair and _is_past_rung(machine) and verdict.rule == "T1":
            repair.relapse = repair.relapse or verdict
        if repair and machine.state in UNTOUCHED and verdict.rule == "T1":
            repair.released = False  # it now needs more than a test
        if standing and standing.weight >= verdict.weight:
            return False
        machine.verdict = verdict
        self._index(machine)
        return True

    def _withdraw_for_job(self, job: str, now: float) -> None:
        for name in sorted(self._rests_on.pop(job, ())):
            machine = self._fleet.machines[name]
            if (
                machine.verdict
                and machine.state in _WAITING
                and not self._triage.still_supports(machine.verdict, machine.verdict.at)
            ):
                self._withdraw(machine, f"job {job} is", now)

    def review(self, machine: Machine, now: float) -> None:
        """Lift a verdict that nothing has acted on, and that no longer holds."""
        verdict = machine.verdict
        if verdict is None or machine.state not in _WAITING:
            return
        if verdict.rule in self._policy.fleet.shadow_rules:
            self._withdraw(machine, f"{verdict.rule} is in shadow", now)
        # A cordoned machine runs no new job and can give no new evidence, so its verdict waits with it.
        elif machine.state is State.HEALTHY and not self._triage.still_supports(verdict, now):
            self._withdraw(machine, "its evidence has expired", now)

    def _withdraw(self, machine: Machine, because: str, now: float) -> None:
        machine.verdict = None
        self._changed.add(machine.name)
        self._journal.notice(now, machine.name, f"no longer blamed, since {because}")
