"""The fleet as a person or a script is shown it."""

from typing import Any

from fleethealth.core.model import HOLDS_SLOT, Fleet, Machine, State


def _machine(machine: Machine) -> dict[str, Any]:
    look, repair, verdict = machine.look, machine.repair, machine.verdict
    reasons = []
    if repair:
        reasons.append(machine.reason if machine.state is State.QUARANTINED or not verdict else verdict.reason)
        if machine.claim:
            reasons.append(f"{machine.claim.step.action} is running")
        elif repair.waiting_for and machine.state is not State.QUARANTINED:
            reasons.append(repair.waiting_for)
    elif verdict:
        reasons.append(f"blamed by {verdict.rule} and still in service: {verdict.reason}")
    if look is None:
        reasons.append("not surveyed yet")
    else:
        reasons += [f"not surveyed: {look.error}"] if look.error else look.problems
    if machine.position is None:
        reasons.append("no longer in the inventory")

    unseen = look is None or look.error is not None
    # Silence is the other axis, so a machine that has gone silent keeps the state that it was last seen in.
    silent = look is not None and not look.reachable and machine.cursor is not None
    needs_person = (
        machine.state is State.QUARANTINED
        or (repair.needs_person or machine.position is None if repair else verdict is not None)
        or (look is not None and bool(look.error or look.problems))
    )
    in_doubt = unseen or bool(look and look.problems)
    return {
        "name": machine.name,
        "state": "unknown" if machine.state is State.HEALTHY and unseen and not silent else machine.state.value,
        "reachability": "unknown" if look is None else "reachable" if look.reachable else "unreachable",
        "reason": "; ".join(reasons) or machine.reason,
        "health": "faulty" if verdict else "unknown" if in_doubt else "ok",
        "needs_person": needs_person,
        "ticket": repair.ticket if repair else None,
        "platform": look.platform if look else None,
        "surveyed_at": look.at if look else None,
        "survey_error": look.error if look else None,
    }


def describe(fleet: Fleet, now: float) -> dict[str, Any]:
    shown = [machine for machine in fleet.machines.values() if machine.position is not None or machine.repair]
    shown.sort(key=lambda machine: (machine.position is None, machine.position, machine.name))
    evidence = fleet.evidence
    return {
        "machines": [_machine(machine) for machine in shown],
        "budget": {"limit": fleet.budget, "used": sum(machine.state in HOLDS_SLOT for machine in shown)},
        "blamed_jobs": [job for job, at in evidence.blamed_jobs.items() if now - at <= fleet.job_blame_seconds],
        "blamed_links": [link for link, at in evidence.blamed_links.items() if now - at <= fleet.link_blame_seconds],
    }
