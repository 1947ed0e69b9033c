"""The rules as 0.1.0 offered them, and two of its lifecycle's members."""

from collections.abc import Iterable

from fleethealth.core import model
from fleethealth.core.model import Condition, Evidence, Fleet, Machine, Signal, Wait, WaitReason
from fleethealth.core.operations.lifecycle import Lifecycle
from fleethealth.core.rules import gpu
from fleethealth.core.rules.context import FUNCTIONS, Context
from fleethealth.core.settings.policy import Policy

RULES = {name: rule.meaning for name, rule in model.RULES.items()}


class Triage:
    def __init__(self, evidence: Evidence, policy: Policy) -> None:
        self._context = Context(Fleet(evidence=evidence), policy)

    def preview(self, batch: Iterable[Signal], now: float) -> None:
        self._context.now = now
        gpu.preview(self._context, batch)

    def judge(self, signal: Signal, machine_is_blamed: bool, now: float) -> list[Condition]:
        context, name = self._context, signal.machine
        standing = [Condition(now, "machine", name, "T1", "")] if machine_is_blamed else []
        context.now, context.fleet.machines = now, {name: Machine(name, conditions=standing)}
        context.conditions_of = {("job", job): [] for job in context.evidence.blamed_jobs}
        rules = (FUNCTIONS[rule] for rule in ("T1", "T2", "T3", "T7"))
        found = (rule.on_signal(context, signal) for rule in rules if rule.on_signal and signal.kind in rule.kinds)
        return next(filter(None, found), [])

    def still_supports(self, verdict: Condition, at: float) -> bool:
        return gpu.still_supports(self._context, verdict, at)


def wait(self: Lifecycle, reason: str) -> None:
    self.wait_for(Wait(WaitReason.STEP, reason))
