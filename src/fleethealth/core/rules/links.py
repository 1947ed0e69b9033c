"""Whether trouble on the wire blames a link or a port. Rules T4, T5 and T6 of the manual."""

import math
from collections.abc import Iterable, Sequence

from fleethealth.core.model import (
    Condition,
    Evidence,
    Kind,
    Machine,
    Signal,
    Survey,
)
from fleethealth.core.rules.baseline import lost_ports
from fleethealth.core.rules.context import Context, after_signals, last_seen, lifts, on_signal, on_surveys
from fleethealth.core.rules.excuses import is_cable_cut


@on_signal("T4", Kind.LINK_FLAP)
def machines_flap_together(context: Context, signal: Signal) -> list[Condition]:
    return list(context.network.judge(signal, context.now))


@last_seen("T4", "T6")
def _last_trouble_of_link(evidence: Evidence, condition: Condition) -> float | None:
    # However far apart the surveys are, it is silent until one says otherwise.
    is_silent = condition.rule == "T6" and condition.subject in evidence.silent_links
    return math.inf if is_silent else evidence.blamed_links.get(condition.subject)


@on_signal("T5", Kind.NIC_LOST, Kind.LINK_FLAP)
def nic_is_lost(context: Context, signal: Signal) -> list[Condition]:
    """A flap has been counted by T4, and is judged when the batch's links have explained what they can."""
    return list(context.network.judge(signal, context.now)) if signal.kind is Kind.NIC_LOST else []


@after_signals("T5")
def port_flaps_alone(context: Context) -> Iterable[Condition]:
    return context.network.end_batch(context.now)


@on_surveys("T5")
def ports_stay_down(context: Context, surveys: Sequence[Survey]) -> Iterable[Condition]:
    """Where enough of one link's do, that is T4."""
    fleet, policy, now = context.fleet, context.policy, context.now
    down = {}
    for name, look in ((each.machine, each.look) for each in surveys):
        has_settled = not look.error and (look.uptime or 0) >= policy.hosts[name].settle_seconds
        machine = fleet.machines[name]
        in_use = (port for port in look.ports_down if port not in machine.ports_given_up)
        ports = dict.fromkeys([*in_use, *(lost_ports(machine) if has_settled else ())])
        down[name] = [port for port in ports if not is_cable_cut(fleet, policy, name, port, now)]
    return context.network.judge_ports(down, now)


@last_seen("T5")
def _last_trouble_of_port(evidence: Evidence, condition: Condition) -> float | None:
    blame = evidence.blamed_ports.get(condition.subject)
    return blame.last_at if blame else None


@lifts("T5")
def _link_explains_it(context: Context, machine: Machine, _condition: Condition) -> str | None:
    blame = context.evidence.blamed_ports.get(machine.name)
    if blame:
        blame.last_at = min(blame.last_at, context.now)  # the clock may have been set back
    return None if blame else "its link explains its flaps"
