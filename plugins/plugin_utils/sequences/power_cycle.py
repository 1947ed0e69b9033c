# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The order of a power cycle. Power that an earlier try left off comes back before anything else is asked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..refusals import is_refusal
from .phases import Result, Run, is_done


def power_cycle(run: Run) -> Result:
    cycle, gate = run("restore"), run("gate")
    if is_done(cycle) and not cycle["begun"]:
        prepared = run("prepare", gate=gate)
        if not prepared.get("ready"):
            return prepared
        cycle = run("switch", platform=prepared["platform"], boot_id=prepared["boot_id"])
    return run("confirm", boot_before=cycle["boot_before"]) if cycle.get("begun") else cycle


def prepare_unreachable(error: str, step: Mapping[str, Any], gate: Result | None, repair_lost: bool) -> dict[str, Any]:
    """What stands for the result of `prepare` where the machine cannot be asked."""
    is_by_hand = step.get("epoch") is None
    if is_refusal(error) or step.get("finish_only") or not (is_by_hand or step.get("unanswered")):
        reason = f"its power is left alone, since it cannot be asked: {error}"
    elif is_by_hand and not repair_lost:
        reason = "it does not answer, and may still be at work; to cut its power, set fleethealth_repair_lost"
    elif gate and not is_done(gate):
        reason = f"its power is left alone: {gate.get('msg')}"
    else:
        known = {name: step.get(name) for name in ("boot_id", "platform")}
        return {"changed": False, "outcome": "done", "msg": "it does not answer", "ready": True, **known}
    return {"changed": False, "failed": is_by_hand, "outcome": "pending", "msg": reason}
