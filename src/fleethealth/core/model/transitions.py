"""Every change of state that a machine can make."""

from fleethealth.core.model import Journal, Machine, State

TRANSITIONS = {
    State.HEALTHY: {State.CORDONED, State.RETIRED},
    State.CORDONED: {State.DRAINING, State.HEALTHY, State.RETIRED},
    State.DRAINING: {State.REMEDIATING, State.VALIDATING, State.QUARANTINED, State.HEALTHY, State.RETIRED},
    State.REMEDIATING: {State.VALIDATING, State.REMEDIATING, State.QUARANTINED, State.RETIRED},
    State.VALIDATING: {State.HEALTHY, State.REMEDIATING, State.QUARANTINED, State.RETIRED},
    State.QUARANTINED: {State.VALIDATING, State.RETIRED},
    State.RETIRED: {State.CORDONED},
}
# No rung has run, so the machine can go back without a burn-in.
UNTOUCHED = (State.HEALTHY, State.CORDONED, State.DRAINING)


def move(machine: Machine, state: State, reason: str, journal: Journal, now: float, **details: str) -> None:
    if state not in TRANSITIONS[machine.state]:
        raise RuntimeError(f"{machine.name} cannot go from {machine.state} to {state}")
    change = {"from": machine.state.value, "to": state.value}
    journal.add(now, "transition", machine=machine.name, **change, reason=reason, **details)
    machine.state, machine.since, machine.reason = state, now, reason
