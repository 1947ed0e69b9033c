"""Rule S2 of the manual: faults in the log that need a person, and that no repair of the GPU mends."""

import math

from fleethealth.core.checks import Check, gpu, host, network, pcie
from fleethealth.core.model import PERSON_KINDS, Condition, Evidence, Kind, Machine, Signal
from fleethealth.core.rules.context import Context, last_seen, lifts, on_signal

_OF_THE_HOST = {
    "memory": host.MEMORY_ERROR,
    "cpu": host.MACHINE_CHECK,
    "disk": host.DISK_ERROR,
    "filesystem": host.FILESYSTEM_ERROR,
    "pcie": pcie.PCIE_ERROR,
}


def _check_of(signal: Signal) -> Check:
    if signal.kind is Kind.HOST_FAULT:
        return _OF_THE_HOST[str(signal.cause)]
    return gpu.SETUP_ERROR if signal.kind is Kind.SETUP_ERROR else network.NIC_FAULT


@on_signal("S2", *PERSON_KINDS)
def fault_needs_a_person(context: Context, signal: Signal) -> list[Condition]:
    check, is_old = _check_of(signal), context.now - signal.latest > context.settings.evidence_seconds
    if signal.later_boots if check is gpu.SETUP_ERROR else is_old:
        return []
    condition = Condition(context.now, "machine", signal.machine, "S2", str(signal), code=check.code)
    condition.response, condition.min_rung, condition.boot_id = check.response, check.min_rung, signal.boot_id
    condition.part = signal.component or signal.gpu or signal.interface
    return [condition]


@last_seen("S2")
def _last_line(_evidence: Evidence, condition: Condition) -> float:
    """A driver that could not start says so once, and stays down."""
    return math.inf if condition.code == gpu.SETUP_ERROR.code else condition.last_at or condition.at


@lifts("S2")
def _has_booted_without_it(context: Context, machine: Machine, condition: Condition) -> str | None:
    look, settings = machine.look, context.policy.hosts.get(machine.name)
    if condition.code != gpu.SETUP_ERROR.code or not (look and settings) or look.boot_id == condition.boot_id:
        return None
    return "it has booted again without that error" if (look.uptime or 0) >= settings.settle_seconds else None
