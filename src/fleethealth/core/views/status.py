"""The fleet as a person or a script is shown it."""

import math
from typing import Any, NamedTuple

from fleethealth.core.model import Fleet, Machine, State
from fleethealth.core.operations.obstacles import holds_slot, obstacle, unrecorded_cordon
from fleethealth.core.views.job_status import describe_job


def _reasons(machine: Machine, port_blame: str | None) -> list[str]:
    look, repair, verdict = machine.look, machine.repair, machine.verdict
    reasons = [f"held by {machine.hold}"] if machine.hold else []
    cordon = unrecorded_cordon(machine)
    if found := obstacle(machine):
        reasons += [found.reason, found.fix]
    elif cordon:
        reasons.append(f"cordoned by {cordon.owner}" + (f": {cordon.reason}" if cordon.reason else ""))
    if repair:
        reasons.append(machine.reason if machine.state is State.QUARANTINED or not verdict else verdict.reason)
        if machine.claim:
            reasons.append(f"{machine.claim.step.action} is running")
        elif repair.waiting_for and machine.state is not State.QUARANTINED:
            reasons.append(repair.waiting_for)
    elif verdict:
        reasons.append(f"blamed by {verdict.rule}{'' if cordon else ' and still in service'}: {verdict.reason}")
    if machine.capped:
        reasons.append("the cordon cap has been reached")
    if port_blame and not (verdict and verdict.blames == "port"):
        reasons.append(f"port trouble: {port_blame}")
    if machine.silence and machine.silence.excuse:
        reasons.append(machine.silence.excuse)
    if look is None:
        reasons.append("not surveyed yet")
    else:
        reasons += [f"not surveyed: {look.error}"] if look.error else look.problems
        reasons += [f"surveyed, not streamed: {look.not_streamed_because}"] if look.not_streamed_because else []
        reasons += ["it has no NVIDIA GPU"] if look.platform == "none" else []
    if machine.position is None:
        reasons.append("no longer in the inventory")
    return list(dict.fromkeys(reasons))


def _needs_person(machine: Machine, port_blame: str | None) -> bool:
    look, repair = machine.look, machine.repair
    if machine.hold or machine.state is State.RETIRED:
        return False
    is_expected_off = machine.silence is not None and machine.silence.expected
    return (
        machine.state is State.QUARANTINED
        or (repair.needs_person or machine.position is None if repair else machine.verdict is not None)
        or (look is not None and bool(look.error or look.problems) and not is_expected_off)
        or port_blame is not None
        or obstacle(machine) is not None
    )


def _machine(machine: Machine, port_blame: str | None) -> dict[str, Any]:
    look, silence = machine.look, machine.silence
    unseen = look is None or look.error is not None
    # Silence is the other axis, so a machine that has gone silent keeps the state that it was last seen in.
    keeps_state = silence is not None and machine.cursor is not None
    is_retired = machine.state is State.RETIRED
    is_cordoned = machine.state is State.HEALTHY and unrecorded_cordon(machine) is not None
    is_unknown = machine.state is State.HEALTHY and (machine.other_names or (unseen and not keeps_state))
    in_doubt = unseen or is_retired or is_cordoned or is_unknown or machine.needs_survey or bool(look and look.problems)
    reachability = ("lost" if silence.lost else "unreachable") if silence else "reachable"
    return {
        "name": machine.name,
        "state": "cordoned" if is_cordoned else "unknown" if is_unknown else machine.state.value,
        "reachability": "unknown" if look is None or is_retired else reachability,
        "reason": ("" if is_retired else "; ".join(_reasons(machine, port_blame))) or machine.reason,
        "health": "faulty" if machine.verdict or port_blame else "unknown" if in_doubt else "ok",
        "needs_person": _needs_person(machine, port_blame),
        "other_names": machine.other_names,
        "held": machine.hold is not None,
        "ticket": machine.repair.ticket if machine.repair else None,
        "platform": look.platform if look else None,
        "streamed": look is not None and look.is_streamed,
        "surveyed_at": look.at if look else None,
        "survey_error": look.error if look and not is_retired and not (silence and silence.expected) else None,
    }


class Blamed(NamedTuple):
    jobs: list[str]
    links: list[str]
    # By machine, with the reason.
    ports: dict[str, str]


def blamed(fleet: Fleet, now: float) -> Blamed:
    evidence, lasts = fleet.evidence, fleet.blame_seconds
    ports = {
        name: blame.reason
        for name, blame in evidence.blamed_ports.items()
        if now - blame.last_at < lasts.get("port", -math.inf)
    }
    links = [link for link, at in evidence.blamed_links.items() if now - at <= lasts.get("link", -math.inf)]
    for name, down in evidence.ports_down.items() if links else ():
        ports.setdefault(name, f"{', '.join(down)} has no carrier")
    jobs = [job for job, at in evidence.blamed_jobs.items() if now - at <= lasts.get("job", -math.inf)]
    return Blamed(jobs, links, ports)


def describe(fleet: Fleet, now: float) -> dict[str, Any]:
    shown = [machine for machine in fleet.machines.values() if machine.position is not None or machine.repair]
    shown.sort(key=lambda machine: (machine.position is None, machine.position, machine.name))
    jobs, links, ports = blamed(fleet, now)
    holders = [machine for machine in shown if holds_slot(machine)]
    groups = {
        group: {"limit": limit, "used": sum(group in machine.groups for machine in holders)}
        for group, limit in fleet.group_budgets.items()
    }
    return {
        "machines": [_machine(machine, ports.get(machine.name)) for machine in shown],
        "budget": {"limit": fleet.budget, "used": len(holders)},
        "group_budgets": groups,
        "paused": str(fleet.pause) if fleet.pause else None,
        "jobs": [describe_job(job) for job in fleet.jobs.values()],
        "blamed_jobs": jobs,
        "blamed_links": links,
        "alerts": [
            {
                "kind": each.kind,
                "subject": each.subject,
                "severity": each.severity.value,
                "reason": each.reason,
                "since": each.since,
            }
            for each in fleet.alerts.values()
            if each.is_said
        ],
    }
