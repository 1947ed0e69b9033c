"""What happens to one blamed machine. Rules L1, L5 and L6 of the manual.

A repair always has one goal. `act` turns the goal into a transition and an action, checking the mode each time;
`record` turns the action's outcome into the next goal. Slots are handed out by the engine.
"""

from fleethealth.core import ladder
from fleethealth.core.model import (
    RUNGS,
    Action,
    Attempt,
    Goal,
    Journal,
    Machine,
    Mark,
    Outcome,
    PastRepair,
    Repair,
    Result,
    State,
    Verdict,
)
from fleethealth.core.settings import Policy
from fleethealth.errors import InputError
from fleethealth.text import duration

TRANSITIONS = {
    State.HEALTHY: {State.CORDONED},
    State.CORDONED: {State.DRAINING, State.HEALTHY},
    State.DRAINING: {State.REMEDIATING, State.QUARANTINED, State.HEALTHY},
    State.REMEDIATING: {State.VALIDATING, State.REMEDIATING, State.QUARANTINED},
    State.VALIDATING: {State.HEALTHY, State.REMEDIATING, State.QUARANTINED},
    State.QUARANTINED: {State.VALIDATING},
}
_UNTOUCHED = (State.CORDONED, State.DRAINING)


class Lifecycle:
    """One machine at one moment."""

    def __init__(self, machine: Machine, policy: Policy, journal: Journal, now: float) -> None:
        self.machine, self._policy, self._journal, self._now = machine, policy, journal, now
        self._mode = policy.hosts[machine.name].mode

    @property
    def repair(self) -> Repair:
        if self.machine.repair is None:
            raise RuntimeError(f"{self.machine.name} is {self.machine.state} with no repair")
        return self.machine.repair

    def _move(self, state: State, reason: str, **details: str) -> None:
        machine = self.machine
        if state not in TRANSITIONS[machine.state]:
            raise RuntimeError(f"{machine.name} cannot go from {machine.state} to {state}")
        move = {"from": machine.state.value, "to": state.value}
        self._journal.add(self._now, "transition", machine=machine.name, **move, reason=reason, **details)
        machine.state, machine.since, machine.reason = state, self._now, reason

    def _aim(self, goal: Goal) -> None:
        repair = self.repair
        repair.goal, repair.goal_since = goal, self._now
        repair.inconclusive_tries, repair.not_before = 0, 0
        repair.waiting_for, repair.needs_person = None, False

    def _page(self, reason: str) -> None:
        if not self.repair.needs_person:
            self._journal.notice(self._now, self.machine.name, reason)
        self.repair.needs_person = True

    def _halt(self, reason: str) -> None:
        """Nothing more happens until a person changes something."""
        self.repair.waiting_for = reason
        self._page(reason)

    def wait(self, reason: str) -> None:
        self.repair.waiting_for = reason
        waited = self._now - self.repair.goal_since
        if waited >= self._policy.fleet.stuck_seconds:
            self._page(f"has waited {duration(waited)}: {reason}")

    def blame(self, verdict: Verdict) -> bool:
        """Returns whether the verdict is news."""
        machine, standing = self.machine, self.machine.verdict
        if standing is None:
            machine.verdict = verdict
            return True
        verdict.demands_reboot |= standing.demands_reboot
        verdict.permanent |= standing.permanent
        standing.demands_reboot, standing.permanent = verdict.demands_reboot, verdict.permanent
        if machine.state is State.VALIDATING and self.repair.relapse is None:
            self.repair.relapse = verdict
        if standing.inferred and not verdict.inferred:
            machine.verdict = verdict
            return True
        return False

    def begin(self) -> None:
        machine = self.machine
        if machine.state is State.HEALTHY and machine.verdict and self._mode != "observe":
            machine.repair = Repair(machine.epoch + 1, self._now, goal_since=self._now)
            self._move(State.CORDONED, machine.verdict.reason)

    def wants_slot(self) -> bool:
        """Whether this cordoned machine is to be drained. If not, the reason is left on its repair."""
        if self.machine.state is not State.CORDONED or self.machine.verdict is None:
            return False
        if self.repair.goal is Goal.CORDON:
            # A cordon on its way keeps its place in the queue, so that SSH's timing does not decide the order.
            return self._mode == "repair" and self.machine.claim is not None and self.repair.waiting_for is None
        if self.repair.goal is not Goal.DRAIN:
            return False
        choice = ladder.next_rung(self.machine, self.repair, self._policy)
        if self._mode != "repair":
            self._halt(f"fleethealth_mode is {self._mode}, so it is not repaired")
        elif choice.rung is None:
            self._halt(f"no rung can be used, so it is not drained ({choice.explain_skips()})")
        return self._mode == "repair" and choice.rung is not None

    def take_slot(self, reason: str) -> None:
        self._aim(Goal.DRAIN)
        self._move(State.DRAINING, reason)

    def act(self) -> Action | None:
        machine, repair = self.machine, self.repair
        if machine.state is State.QUARANTINED:
            return None
        if machine.state in _UNTOUCHED and (machine.verdict is None) != (repair.goal is Goal.UNCORDON):
            self._aim(Goal.CORDON if machine.verdict else Goal.UNCORDON)
        if repair.goal is Goal.UNCORDON and repair.relapse:
            self._burn_in_failed(f"a new fault: {repair.relapse.reason}")
        if repair.goal is Goal.QUARANTINE:
            self._move(State.QUARANTINED, repair.waiting_for or "")
            return None
        if machine.state is State.CORDONED and repair.goal is Goal.DRAIN:
            return None
        disrupts = repair.goal in (Goal.DRAIN, Goal.CLIMB, Goal.RUNG)
        if self._mode == "observe" or (disrupts and self._mode != "repair"):
            self._halt(f"fleethealth_mode is {self._mode}, so its repair does not go on")
            return None
        if self._now < repair.not_before:
            return None
        if repair.goal is Goal.CLIMB:
            return self._climb()
        if repair.goal is Goal.RUNG:
            return self._repeat_rung()
        if repair.goal is Goal.BURN_IN and machine.state is State.REMEDIATING:
            self._move(State.VALIDATING, repair.attempts[-1].reason or f"{repair.rung} ran")
        return Action(repair.goal.value)

    def _repeat_rung(self) -> Action | None:
        """The settings may have changed while the rung waited."""
        settings = self._policy.hosts[self.machine.name]
        allowed = self._policy.rungs_set_up or self.repair.rung not in settings.not_set_up()
        return self.repair.rung if allowed and self.repair.rung in settings.ladder else self._climb()

    def _climb(self) -> Action | None:
        machine, repair = self.machine, self.repair
        if repair.rung is None and ladder.is_repeat_offender(machine, repair, self._policy):
            settings = self._policy.fleet
            self._quarantine(f"blamed {settings.repeat_verdicts} times in {duration(settings.repeat_seconds)}")
            return self.act()
        last = repair.attempts[-1]
        after = f"{last.action} {last.result}" + (f": {last.reason}" if last.reason else "")
        choice = ladder.next_rung(machine, repair, self._policy)
        for rung, reason in choice.skipped.items():
            self._note(rung, Outcome(Result.SKIPPED, reason))
        if choice.rung is None:
            self._quarantine(f"no rung is left after {after}")
            return self.act()
        repair.rung, repair.relapse = choice.rung, None
        self._aim(Goal.RUNG)
        self._move(State.REMEDIATING, after, action=choice.rung.value)
        return choice.rung

    def _quarantine(self, reason: str) -> None:
        self._aim(Goal.QUARANTINE)
        self.repair.waiting_for = reason

    def _note(self, action: Action, outcome: Outcome) -> None:
        self.repair.attempts.append(Attempt(self._now, action, outcome.result, outcome.reason))
        details = {"action": action.value, "result": outcome.result.value, "reason": outcome.reason}
        self._journal.add(self._now, "outcome", machine=self.machine.name, **details)

    def record(self, action: Action, outcome: Outcome) -> None:
        repair, result = self.repair, outcome.result
        # A wait can be asked about for days; the journal hears of it once.
        if result in (Result.DONE, Result.SKIPPED) or outcome.reason != repair.waiting_for:
            self._note(action, outcome)
        if result is Result.PENDING:
            repair.not_before = self._now + self._policy.fleet.retry_seconds
            self.wait(outcome.reason)
        elif action in RUNGS and result is not Result.INCONCLUSIVE:
            if result is not Result.SKIPPED:
                self.machine.treated = Mark(self._now, outcome.boot_id, outcome.log_time)
            self._aim(Goal.BURN_IN if result is Result.DONE else Goal.CLIMB)
        elif action is Action.BURN_IN and result is Result.FAILED:
            self._burn_in_failed(None)
        elif result is not Result.DONE:
            self._could_not_run(action, outcome.reason)
        elif action is Action.CORDON:
            self._aim(Goal.BURN_IN if self.machine.state is State.VALIDATING else Goal.DRAIN)
        elif action is Action.DRAIN:
            self._aim(Goal.CLIMB)
        elif action is Action.UNCORDON:
            self._return_to_service()
        elif self._is_permanent():
            self._quarantine("the burn-in passed, but the GPU has run out of spare memory rows")
        else:
            self._aim(Goal.UNCORDON)

    def _is_permanent(self) -> bool:
        return self.machine.verdict is not None and self.machine.verdict.permanent

    def _burn_in_failed(self, late_reason: str | None) -> None:
        repair = self.repair
        if late_reason:
            self._note(Action.BURN_IN, Outcome(Result.FAILED, late_reason))
        repair.failed_burn_ins += 1
        if repair.released or self._is_permanent():
            self._quarantine(f"burn_in failed: {repair.attempts[-1].reason}")
        else:
            self._aim(Goal.CLIMB)

    def _could_not_run(self, action: Action, reason: str) -> None:
        repair, settings = self.repair, self._policy.fleet
        repair.inconclusive_tries += 1
        repair.not_before, repair.waiting_for = self._now + settings.retry_seconds, reason
        if action is Action.REIMAGE:
            self._quarantine(f"a reimage is never tried twice, and this one was inconclusive: {reason}")
        elif repair.inconclusive_tries < settings.tries:
            return
        elif action in (*RUNGS, Action.BURN_IN):
            self._quarantine(f"{action} could not run in {settings.tries} tries: {reason}")
        else:
            self._page(f"{action} could not run in {settings.tries} tries: {reason}")

    def abandon(self, action: Action) -> None:
        """The step's driver has gone. Machines recognise a repeated step; a flash host does not."""
        self._journal.notice(self._now, self.machine.name, f"the controller that ran {action} has gone")
        if action is Action.REIMAGE:
            self._could_not_run(action, "its controller stopped before it ended")

    def _return_to_service(self) -> None:
        machine, repair, verdict = self.machine, self.repair, self.machine.verdict
        if machine.state in _UNTOUCHED:
            self._move(State.HEALTHY, "its verdict was lifted")
        else:
            # Jobs faulted, the GPU passed at once: that may well have been the jobs.
            unproven = verdict is not None and verdict.inferred and not repair.failed_burn_ins
            if not (unproven or repair.released):
                window = max(self._policy.fleet.repeat_seconds, self._policy.fleet.relapse_seconds)
                machine.past_repairs = [past for past in machine.past_repairs if self._now - past.ended_at < window]
                machine.past_repairs.append(PastRepair(repair.started_at, self._now, repair.rung))
            self._move(State.HEALTHY, f"passed its burn-in after {repair.rung or 'its release'}")
            machine.verdict = repair.relapse
        machine.repair = None

    def release(self, who: str) -> None:
        """A person's word that the machine is fine. One that a rung has touched must still pass a burn-in."""
        machine = self.machine
        if machine.verdict is None:
            raise InputError(f"{machine.name} has no verdict, so there is nothing to release")
        if machine.claim:
            raise InputError(f"{machine.name} is in the middle of {machine.claim.step.action}; try when that has ended")
        self._journal.notice(self._now, machine.name, f"released by {who}")
        machine.expected_gpus = 0
        if machine.state in (State.HEALTHY, *_UNTOUCHED):
            # The person has seen only what was surveyed, and no burn-in will follow.
            look = machine.look
            machine.treated = Mark(look.at, look.boot_id, look.log_time) if look else None
            machine.verdict = None
            return
        machine.treated = Mark(self._now)
        machine.verdict.permanent, machine.past_repairs = False, []
        machine.repair = Repair(machine.epoch + 1, self._now, goal_since=self._now, released=True)
        if machine.state is not State.VALIDATING:
            self._move(State.VALIDATING, f"released by {who}")
