"""Finds the same alarm on many machines at once, which is one page."""

from collections.abc import Sequence

from fleethealth.core.model import Condition, Fleet, Machine

AT_ONCE_SECONDS = 900


def is_about_to_have(machine: Machine, code: str) -> bool:
    streaks = (streak for by_key in machine.streaks.values() for streak in by_key.items())
    return any(count > 0 and key.partition(" ")[0] == code for key, count in streaks)


def mark_widespread(fleet: Fleet, raised: Sequence[Condition], needed: int, now: float) -> None:
    """Machines are not read at the same moment, so those whose bad readings have begun count too."""

    def has(machine: Machine, code: str) -> bool:
        is_new = any(each.code == code and now - each.at <= AT_ONCE_SECONDS for each in machine.conditions)
        return is_new or is_about_to_have(machine, code)

    counts = {code: sum(has(each, code) for each in fleet.machines.values()) for code in {it.code for it in raised}}
    for condition in raised:
        condition.is_widespread = counts[condition.code] >= needed
