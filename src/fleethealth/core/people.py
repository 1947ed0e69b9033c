"""A person's decisions. Each is journalled with who and why, and needs no inventory."""

from fleethealth.core.jobs.keeper import move_job, stop_job
from fleethealth.core.model import Cordon, Decision, Fleet, Goal, Journal, LogPosition, Machine, Repair, State, Verdict
from fleethealth.core.model.jobs import JOB_ENDS, Job, JobSpec, JobState
from fleethealth.core.model.transitions import UNTOUCHED, move
from fleethealth.core.operations.obstacles import obstacle, unknown_cordon
from fleethealth.errors import InputError

RELEASED_HOLDS_KEPT = 10


def _lift_hold(machine: Machine) -> None:
    """It is remembered, or the next survey would find it noted on the machine and take it up again."""
    noted = machine.look.hold if machine.look else None
    ended = [hold.at for hold in (machine.hold, noted) if hold]
    machine.hold, machine.released_holds = None, [*dict.fromkeys(machine.released_holds + ended)][-RELEASED_HOLDS_KEPT:]


class Person:
    """Each method returns what to tell the person."""

    def __init__(self, fleet: Fleet, journal: Journal, decision: Decision) -> None:
        self._fleet, self._journal, self._decision, self._now = fleet, journal, decision, decision.at

    def _machine(self, name: str) -> Machine:
        if name not in self._fleet.machines:
            raise InputError(f"there is no machine {name}; `fleethealth status` lists them")
        machine = self._fleet.machines[name]
        if machine.renamed_to and machine.position is None:
            raise InputError(f"{name} is now called {machine.renamed_to}; use that name")
        return machine

    def _idle(self, machine: Machine) -> None:
        """A claim that has lapsed is no obstacle, or a dead controller would leave the person with no way out."""
        claim = machine.claim
        if claim and claim.lease_until > self._now:
            raise InputError(
                f"{machine.name} is in the middle of {claim.step.action}; hold it, or try again after that"
            )
        machine.claim = None
        machine.outages = [(began, self._now if ended is None else ended) for began, ended in machine.outages]

    def _note(self, action: str, machine: str | None, **more: bool) -> None:
        who, why = self._decision.who, self._decision.why
        self._journal.add(self._now, "decision", machine=machine, action=action, who=who, reason=why, **more)

    def pause(self) -> str:
        self._note("pause", None)
        self._fleet.pause = self._decision
        running = [f"{m.claim.step.action} on {m.name}" for m in self._fleet.machines.values() if m.claim]
        ending = f" Already started, and may finish: {', '.join(running)}." if running else ""
        return f"Paused: surveys go on, and no step starts until `fleethealth resume`.{ending}"

    def resume(self) -> str:
        if self._fleet.pause is None:
            return "The fleet is not paused."
        self._note("resume", None)
        self._fleet.pause = None
        return "Resumed: the next run looks afresh and carries on."

    def start_job(self, spec: JobSpec) -> None:
        earlier = self._fleet.jobs.get(spec.name)
        if earlier and earlier.state not in JOB_ENDS:
            raise InputError(f"job {spec.name} is already {earlier.state}; stop it first, or use another name")
        if self._fleet.pause:
            raise InputError(f"the fleet was paused by {self._fleet.pause}; `fleethealth resume` ends that")
        job = self._fleet.jobs[spec.name] = Job(spec, self._now, epoch=earlier.epoch if earlier else 0)
        move_job(job, JobState.WAITING, f"declared by {self._decision}", self._journal, self._now)

    def stop_job(self, name: str, may_checkpoint: bool = True) -> None:
        job = self._fleet.jobs[name]
        if job.state not in (JobState.STOPPED, JobState.FINISHED):
            stop_job(job, JobState.STOPPED, f"stopped by {self._decision}", self._journal, self._now, may_checkpoint)
            job.may_checkpoint &= may_checkpoint

    def hold(self, name: str) -> str:
        machine = self._machine(name)
        self._note("hold", name)
        _lift_hold(machine)
        machine.hold = self._decision
        ending = f" Its {machine.claim.step.action} has already started, and may finish." if machine.claim else ""
        return f"{name} is held: nothing is done to it until `fleethealth release`.{ending}"

    def retire(self, name: str) -> str:
        machine = self._machine(name)
        if machine.state is State.RETIRED:
            return f"{name} is already retired."
        self._idle(machine)
        self._note("retire", name)
        move(machine, State.RETIRED, f"retired by {self._decision}", self._journal, self._now)
        _lift_hold(machine)
        machine.verdict = machine.repair = machine.silence = None
        machine.capped = machine.needs_survey = False
        self._fleet.evidence.close(name)
        return f"{name} is retired: it holds no slot and is not surveyed. A cordon on it stays."

    def repair(self, name: str) -> str:
        machine = self._machine(name)
        if machine.hold or machine.state in (State.QUARANTINED, State.RETIRED):
            raise InputError(f"{name} is {'held' if machine.hold else machine.state}; release it first")
        if found := obstacle(machine):
            raise InputError(f"{name}: {found.reason}; {found.fix}")
        if machine.state not in UNTOUCHED:
            return f"{name} is already being repaired."
        self._note("repair", name)
        verdict = Verdict(self._now, "machine", name, "person", f"repair asked for by {self._decision}")
        if machine.verdict is None or machine.verdict.weight < verdict.weight:
            machine.verdict = verdict
            self._journal.add(
                self._now, "verdict", blames="machine", subject=name, rule="person", reason=verdict.reason
            )
        return f"{name} is to be repaired, within its mode, its windows and the budget."

    def release(self, name: str) -> str:
        """Lifts one thing: a hold if there is one, else the verdict."""
        machine = self._machine(name)
        if machine.hold:
            self._note("release", name)
            _lift_hold(machine)
            stands = " Its verdict stands; release it again to dismiss that." if machine.verdict else ""
            return f"{name} is no longer held.{stands}"
        cordon = unknown_cordon(machine)
        if machine.verdict is None and machine.state is not State.RETIRED and cordon is None:
            raise InputError(f"{name} has no hold and no verdict, so there is nothing to release")
        self._idle(machine)
        self._note("release", name, dismissed=True)
        self._fleet.evidence.close(name)
        machine.expected_gpus, machine.equipment, machine.capped = 0, {}, False
        if machine.is_replaced and machine.look:
            machine.identity, machine.is_replaced = machine.look.identity, False
        if machine.state in UNTOUCHED and not (cordon or (machine.repair and machine.repair.released)):
            # The person has seen only what was surveyed, and no burn-in will follow.
            look = machine.look
            machine.verdict, machine.treated = None, LogPosition.of(look, look.at) if look else None
            return f"The verdict on {name} is dismissed."
        self._test_again(machine, cordon)
        return f"{name} returns to service if it passes a burn-in."

    def _test_again(self, machine: Machine, cordon: Cordon | None) -> None:
        reason = f"released by {self._decision}"
        machine.verdict = Verdict(self._now, "machine", machine.name, "person", reason)
        machine.treated, machine.past_repairs = LogPosition(self._now), []
        takes_over = cordon.owner if cordon else machine.repair.takes_over if machine.repair else None
        machine.epoch = max(machine.epoch, cordon.epoch if cordon else 0)
        machine.repair = Repair(
            machine.epoch + 1, self._now, goal_since=self._now, released=True, takes_over=takes_over
        )
        if machine.state in (State.RETIRED, State.HEALTHY):  # it has no slot, and queues for one
            move(machine, State.CORDONED, reason, self._journal, self._now)
        elif machine.state not in UNTOUCHED:
            machine.repair.goal = Goal.BURN_IN
            if machine.state is not State.VALIDATING:
                move(machine, State.VALIDATING, reason, self._journal, self._now)
