"""What happens to one blamed machine.

A repair always has one goal. `act` turns the goal into a transition and an action, checking each time what may have
changed: the mode, a hold, a pause, silence. `record` turns the action's outcome into the next goal. Whether there is
room for a cordon or a drain is for `admission` to say.
"""

from dataclasses import replace

from fleethealth.core.model import (
    RUNGS,
    Action,
    Attempt,
    Fleet,
    Goal,
    Journal,
    LogPosition,
    Machine,
    Outcome,
    PastRepair,
    Repair,
    Result,
    State,
)
from fleethealth.core.model.transitions import UNTOUCHED, move
from fleethealth.core.operations import drain_deadline, ladder
from fleethealth.core.operations.obstacles import obstacle
from fleethealth.core.settings import windows
from fleethealth.core.settings.policy import Policy
from fleethealth.text import duration

OUTAGES_KEPT = 4
ATTEMPTS_KEPT = 60
JOB_END_SECONDS = drain_deadline.JOB_END_SECONDS
# Cut off in the middle, these leave services stopped or the power off.
_MUST_FINISH = (Action.GPU_RESET, Action.POWER_CYCLE)
_AT_REST = (State.HEALTHY, State.QUARANTINED, State.RETIRED)


class Lifecycle:
    """One machine at one moment."""

    def __init__(self, machine: Machine, fleet: Fleet, policy: Policy, journal: Journal, now: float) -> None:
        self.machine, self._fleet, self._policy, self._journal, self._now = machine, fleet, policy, journal, now
        self._host = policy.hosts[machine.name]
        # When time alone will next change what can be done.
        self.wake_at: float | None = None

    @property
    def repair(self) -> Repair:
        if self.machine.repair is None:
            raise RuntimeError(f"{self.machine.name} is {self.machine.state} with no repair")
        return self.machine.repair

    def _move(self, state: State, reason: str, **details: str) -> None:
        move(self.machine, state, reason, self._journal, self._now, **details)

    def wake(self, at: float) -> None:
        if at > self._now:
            self.wake_at = min(at, self.wake_at or at)

    def _aim(self, goal: Goal) -> None:
        self.repair.goal, self.repair.goal_since = goal, self._now
        self._start_afresh()

    def _start_afresh(self) -> None:
        repair = self.repair
        repair.inconclusive_tries, repair.not_before, repair.drain_again = 0, 0, False
        repair.waiting_for, repair.needs_person, repair.asked_at = None, False, None

    def _page(self, reason: str) -> None:
        if not self.repair.needs_person:
            self._journal.notice(self._now, self.machine.name, reason, alerted=True)
        self.repair.needs_person, self.repair.paged_for = True, reason

    def _halt(self, reason: str) -> None:
        """Nothing more happens until a person changes something. It is said once the running step has ended."""
        if not self.machine.claim:
            self.repair.waiting_for = reason
            self._page(reason)

    def _rest(self, reason: str) -> None:
        """A wait that somebody chose, which has no deadline and does not count towards one."""
        self.repair.waiting_for, self.repair.goal_since = reason, self._now
        self.repair.rested = True

    def _deadline(self) -> float:
        is_drain = self.machine.state is State.DRAINING or self.repair.drain_again
        if not is_drain:
            return self.repair.goal_since + self._policy.fleet.stuck_seconds
        return max(self.repair.goal_since + self._host.drain_seconds, self.repair.jobs_end_at)

    def wait(self, reason: str) -> None:
        self.repair.waiting_for = reason
        if self._now >= self._deadline():
            self._page(f"has waited {duration(self._now - self.repair.goal_since)}: {reason}")
        self.wake(self._deadline())

    def review(self) -> None:
        """A clock that was set back must not leave a wait with no end, nor a rest count as waiting."""
        machine, repair, now = self.machine, self.machine.repair, self._now
        if machine.treated and machine.treated.at > now:
            machine.treated = replace(machine.treated, at=now)
        if machine.verdict:
            machine.verdict.at = min(machine.verdict.at, now)
        if repair:
            repair.goal_since = now if repair.rested else min(repair.goal_since, now)
            repair.not_before, repair.rested = min(repair.not_before, now + self._policy.fleet.retry_seconds), False
            drain_deadline.review(repair, machine.look, now)

    def _hands_off(self) -> str | None:
        if self.machine.hold:
            return f"held by {self.machine.hold}"
        if self._fleet.pause:
            return f"the fleet was paused by {self._fleet.pause}"
        if self.machine.needs_survey:
            return "it is to be surveyed under its new name"
        if found := obstacle(self.machine):
            return found.reason
        return "another store manages it too" if self.machine.look and self.machine.look.rivals else None

    def _is_lost_for_good(self) -> bool:
        silence = self.machine.silence
        return silence is not None and silence.lost and not silence.excuse

    def wants_cordon(self) -> bool:
        machine = self.machine
        is_blamed = machine.state is State.HEALTHY and machine.verdict is not None
        excused = machine.silence is not None and machine.silence.excuse is not None
        return is_blamed and self._host.mode != "observe" and not (excused or self._hands_off())

    def begin(self) -> None:
        machine = self.machine
        machine.repair, machine.capped = Repair(machine.epoch + 1, self._now, goal_since=self._now), False
        self._move(State.CORDONED, machine.verdict.reason if machine.verdict else "")

    def _may_begin_drain(self) -> bool:
        now, zone = self._now, self._host.timezone
        if self._policy.simulated:
            now, zone = now + windows.A_MONDAY, "UTC"
        closed_for = windows.seconds_until_open(self._host.windows, zone, now)
        if closed_for:
            self._rest("it waits for a maintenance window")
            self.wake(self._now + closed_for)
        return not closed_for

    def wants_slot(self) -> bool:
        """Whether this cordoned machine is to be drained. If not, the reason is left on its repair."""
        machine, verdict = self.machine, self.machine.verdict
        if machine.state is not State.CORDONED or verdict is None or self.repair.goal is not Goal.DRAIN:
            return False
        repair = self.repair
        if self._hands_off() or (machine.silence and not (self._is_lost_for_good() and self._host.repair_lost)):
            return False
        # A cordon on its way keeps its place in the queue, so that SSH's timing does not decide the order.
        if not (repair.cordoned or machine.silence or (machine.claim and not repair.attempts)):
            return False
        if verdict.blames == "port":
            self._rest("it stays cordoned while its port is blamed")
        elif self._host.mode != "repair":
            self._halt(f"fleethealth_mode is {self._host.mode}, so it is not repaired")
        elif not repair.released and not (choice := ladder.next_rung(machine, repair, self._policy)).rung:
            self._halt(f"no rung can be used, so it is not drained ({choice.explain_skips()})")
        elif verdict.awaits_fleet:
            self._rest("the rest of the fleet may yet show that its jobs are to blame")
        else:
            return self._may_begin_drain()
        return False

    def take_slot(self, reason: str) -> None:
        self._aim(Goal.DRAIN)
        self._move(State.DRAINING, reason)

    def act(self) -> Action | None:
        machine = self.machine
        if machine.state in _AT_REST:
            return None
        repair = self.repair
        if self._has_to_finish():
            self.wake(repair.not_before)
            return repair.rung if self._now >= repair.not_before else None
        if why := self._hands_off():
            self._rest(why)
            return None
        # A blamed port is no ground for going on with a drain. The machine returns, and is cordoned anew.
        stays = machine.verdict is not None and (machine.verdict.blames != "port" or machine.state is State.CORDONED)
        if machine.state in UNTOUCHED and stays == (repair.goal is Goal.UNCORDON):
            self._aim(Goal.DRAIN if stays else Goal.UNCORDON)
        # Once the cordon may have been lifted, the machine may have work again, and the fault begins a new repair.
        if repair.goal is Goal.UNCORDON and repair.relapse and repair.cordoned:
            self._note(Action.BURN_IN, Outcome(Result.FAILED, f"it passed, but then: {repair.relapse.reason}"))
            self._after_failure()
        if repair.goal is Goal.QUARANTINE:
            self._move(State.QUARANTINED, repair.waiting_for or "")
            return None
        disrupts = repair.goal in (Goal.CLIMB, Goal.RUNG) or repair.drain_again
        disrupts |= repair.goal is Goal.DRAIN and machine.state is State.DRAINING
        if self._host.mode == "observe" or (disrupts and self._host.mode != "repair"):
            self._halt(f"fleethealth_mode is {self._host.mode}, so its repair does not go on")
            return None
        if self._now < repair.not_before:
            self.wake(repair.not_before)
            return None
        return self._act_on_silent() if machine.silence else self._act_on_reachable()

    def _has_to_finish(self) -> bool:
        """No hold, mode or dead link stands in the way of putting back what a rung took away."""
        repair = self.repair
        is_in_reach = repair.rung is Action.POWER_CYCLE or not self.machine.silence
        return repair.adopted and repair.goal is Goal.RUNG and repair.rung in _MUST_FINISH and is_in_reach

    def may_only_finish(self, action: Action) -> bool:
        machine, repair = self.machine, self.repair
        if not (repair.adopted and action in RUNGS):
            return False
        is_excused = machine.silence is not None and machine.silence.excuse is not None
        is_barred = bool(self._hands_off()) or is_excused or self._host.mode != "repair"
        return is_barred or not ladder.is_usable(action, machine, repair, self._policy)

    def _act_on_reachable(self) -> Action | None:
        machine, repair = self.machine, self.repair
        if repair.goal is Goal.BURN_IN and machine.state is not State.VALIDATING:
            self._move(State.VALIDATING, repair.attempts[-1].reason or f"{repair.attempts[-1].action} ran")
        if repair.goal is Goal.UNCORDON:
            return Action.UNCORDON
        if not repair.cordoned:
            return Action.CORDON
        if machine.state is State.CORDONED:
            return None
        if repair.drain_again:
            return Action.DRAIN
        if repair.goal is Goal.DRAIN:
            return Action.DRAIN if repair.asked_at is not None or self._may_begin_drain() else None
        return Action.BURN_IN if repair.goal is Goal.BURN_IN else self._rung()

    def _went_down_in_rung(self) -> bool:
        """A rung failed on the drained machine, and nothing has been heard of it since."""
        for attempt in reversed(self.repair.attempts):
            has_run = attempt.result in (Result.DONE, Result.FAILED)
            if has_run or not (attempt.result is Result.SKIPPED or attempt.action is Action.POWER_CYCLE):
                return attempt.action in RUNGS and attempt.result is Result.FAILED and not self.repair.drain_again
        return False

    def _act_on_silent(self) -> Action | None:
        """Only power can reach it. That is used on one that a rung took down, or on a lost one where allowed."""
        machine, repair, silence = self.machine, self.repair, self.machine.silence
        is_lost, is_ours = self._is_lost_for_good(), machine.state not in UNTOUCHED
        may_take = (
            is_lost
            and machine.state is State.DRAINING
            and machine.verdict is not None
            and ladder.is_usable(Action.POWER_CYCLE, machine, repair, self._policy)
        )
        if silence and silence.excuse:
            self.wait(silence.excuse)
        elif repair.released and is_lost and is_ours:
            self._quarantine("it was lost before its burn-in")
            return self.act()
        elif not repair.released and (may_take or (is_ours and (is_lost or self._went_down_in_rung()))):
            if repair.goal not in (Goal.RUNG, Goal.CLIMB):
                self._aim(Goal.CLIMB)
            return self._rung() if self._host.mode == "repair" else self.act()
        elif repair.adopted and repair.rung is Action.REIMAGE:
            return self._rung()  # it may be in mid-flash, and the role looks before it repeats
        else:
            self.wait("it does not answer")
        return None

    def _rung(self) -> Action | None:
        machine, repair = self.machine, self.repair
        if repair.goal is Goal.RUNG and repair.rung:
            # The settings may have changed while the rung waited.
            allowed = repair.rung in self._host.ladder and repair.rung not in self._policy.forbidden_rungs(machine.name)
            if allowed and (repair.adopted or ladder.is_usable(repair.rung, machine, repair, self._policy)):
                return repair.rung
        return self._climb()

    def needs_look(self) -> bool:
        """A rung failed, so the machine may be down. Power is not touched before a survey has said who else is."""
        repair, look, treated = self.machine.repair, self.machine.look, self.machine.treated
        if not (repair and repair.goal is Goal.CLIMB and repair.attempts and look and treated):
            return False
        last = repair.attempts[-1]
        return last.action in RUNGS and last.result is Result.FAILED and look.at <= treated.at < self._now + 1

    def _climb(self) -> Action | None:
        machine, repair = self.machine, self.repair
        if repair.rung is None and ladder.is_repeat_offender(machine, repair, self._policy):
            settings = self._policy.fleet
            self._quarantine(f"blamed {settings.repeat_verdicts} times in {duration(settings.repeat_seconds)}")
            return self.act()
        choice = ladder.next_rung(machine, repair, self._policy)
        may_be_down = machine.treated is not None and machine.treated.boot_id is None
        if (choice.rung is Action.POWER_CYCLE or (choice.rung and may_be_down)) and self.needs_look():
            self.wait("it may be down, and is to be surveyed before the next rung")
            return None
        last = repair.attempts[-1] if repair.attempts else None
        after = f"{last.action} {last.result}" + (f": {last.reason}" if last.reason else "") if last else ""
        after = "it was lost" if self._is_lost_for_good() else after
        for rung, reason in choice.skipped.items():
            self._note(rung, Outcome(Result.SKIPPED, reason))
        if choice.rung is None:
            self._quarantine(f"no rung is left after {after}")
            return self.act()
        repair.rung, repair.relapse, repair.adopted = choice.rung, None, False
        for place in (machine.treated, machine.look):
            repair.boots += [place.boot_id] if place and place.boot_id and place.boot_id not in repair.boots else []
        self._aim(Goal.RUNG)
        self._move(State.REMEDIATING, after, action=choice.rung.value)
        return choice.rung

    def starts(self, action: Action) -> bool:
        """Note that the action is claimed. Returns whether it is a drain that may end the jobs."""
        machine, repair = self.machine, self.repair
        if action in RUNGS[1:]:
            machine.outages = [*machine.outages[1 - OUTAGES_KEPT :], (self._now, None)]
        if action is Action.UNCORDON:
            repair.cordoned = False  # if its outcome is never heard, the cordon may be gone
        may_force = action is Action.DRAIN and self._host.drain_force
        return may_force and drain_deadline.has_passed(repair, self._host.drain_seconds, self._now)

    def _end_outage(self) -> None:
        outages = self.machine.outages
        if outages and outages[-1][1] is None:
            outages[-1] = (outages[-1][0], self._now)

    def _quarantine(self, reason: str) -> None:
        self._aim(Goal.QUARANTINE)
        self.repair.waiting_for = reason

    def _note(self, action: Action, outcome: Outcome) -> None:
        self.repair.attempts.append(Attempt(self._now, action, outcome.result, outcome.reason))
        del self.repair.attempts[:-ATTEMPTS_KEPT]
        details = {"action": action.value, "result": outcome.result.value, "reason": outcome.reason}
        self._journal.add(self._now, "outcome", machine=self.machine.name, **details)

    def record(self, action: Action, outcome: Outcome) -> None:
        repair, result = self.repair, outcome.result
        self._end_outage()
        if action in RUNGS:
            has_ended = result not in (Result.PENDING, Result.INCONCLUSIVE)
            repair.adopted = outcome.unfinished and not has_ended and action is not Action.REBOOT
        if outcome.log:
            repair.logs[action.value] = list(outcome.log)
        if action is Action.BURN_IN and outcome.boot_id:
            self._place_mark(outcome)
        # A wait can be asked about for days; the journal hears of it once.
        if result in (Result.DONE, Result.SKIPPED, Result.FAILED) or outcome.reason != repair.waiting_for:
            self._note(action, outcome)
        if result is Result.PENDING:
            self._not_yet(action, outcome)
        elif action in RUNGS and result is not Result.INCONCLUSIVE:
            self._rung_ended(outcome)
        elif action is Action.BURN_IN and result is Result.FAILED:
            repair.failed_burn_ins += 1
            self._after_failure()
        elif result is not Result.DONE:
            self._could_not_run(action, outcome.reason)
        elif action is Action.CORDON:
            repair.cordoned = True
            self._start_afresh()
        elif action is Action.DRAIN and repair.goal is Goal.DRAIN:
            self._aim(Goal.BURN_IN if repair.released else Goal.CLIMB)
        elif action is Action.DRAIN:
            repair.drain_again, repair.asked_at = False, None
        elif action is Action.UNCORDON:
            self._return_to_service()
        elif self._is_permanent():
            self._quarantine("the burn-in passed, but the GPU has run out of spare memory rows")
        else:
            self._aim(Goal.UNCORDON)

    def _not_yet(self, action: Action, outcome: Outcome) -> None:
        repair = self.repair
        work_came_back = outcome.busy and action is not Action.DRAIN
        # The first time it is drained at once. Work that keeps coming back is not chased without a pause.
        if not (work_came_back and repair.waiting_for is None):
            repair.not_before = self._now + self._policy.fleet.retry_seconds
        repair.drain_again |= work_came_back
        if outcome.busy and action is Action.DRAIN and repair.asked_at is None:
            drain_deadline.start(repair, self.machine.look, self._now)
        # A job that is past its limit moves the deadline no further.
        if outcome.patience > 0:
            drain_deadline.extend(repair, self.machine.look, outcome.patience, self._now)
        if outcome.urgent:
            self._page(outcome.reason)
        self.wait(outcome.reason)

    def _rung_ended(self, outcome: Outcome) -> None:
        machine = self.machine
        if outcome.result is not Result.SKIPPED:
            machine.treated = LogPosition.of(outcome, self._now, tuple(self.repair.boots))
        if outcome.result is Result.DONE and machine.silence and machine.look:
            machine.silence, machine.look.reachable, machine.look.error = None, True, None
        self._aim(Goal.BURN_IN if outcome.result is Result.DONE else Goal.CLIMB)

    def _place_mark(self, burn_in: Outcome) -> None:
        """A release has only a time. The start of its burn-in gives it a place in the log."""
        treated = self.machine.treated
        if treated and treated.boot_id is None:
            self.machine.treated = LogPosition.of(burn_in, treated.at)

    def _is_permanent(self) -> bool:
        return self.machine.verdict is not None and self.machine.verdict.permanent

    def _after_failure(self) -> None:
        repair = self.repair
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
        """The step's driver has gone. It is asked for again, and its token lets the machine see what already ran."""
        self._journal.notice(self._now, self.machine.name, f"the controller that ran {action} has gone")
        self.repair.adopted = action in (*_MUST_FINISH, Action.REIMAGE)
        self._end_outage()

    def _return_to_service(self) -> None:
        machine, repair, verdict = self.machine, self.repair, self.machine.verdict
        if machine.state in UNTOUCHED:
            self._move(State.HEALTHY, "its verdict was lifted")
        else:
            # Nothing but jobs or a person's word spoke against the GPU, and it passed at once.
            unproven = verdict is not None and verdict.rule in ("T3", "person") and not repair.failed_burn_ins
            if not (unproven or repair.released):
                window = max(self._policy.fleet.repeat_seconds, self._policy.fleet.relapse_seconds)
                machine.past_repairs = [past for past in machine.past_repairs if self._now - past.ended_at < window]
                machine.past_repairs.append(PastRepair(repair.started_at, self._now, repair.rung))
            self._move(State.HEALTHY, f"passed its burn-in after {repair.rung or 'its release'}")
            machine.verdict = repair.relapse
            self._fleet.evidence.close(machine.name)
        machine.repair = None
        if machine.look:
            machine.look.cordon = None
