"""One machine's story, for the person who has been woken for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from fleethealth.core.model import (
    Event,
    Fleet,
    Goal,
    Machine,
    PastOperation,
    Severity,
    Signal,
    State,
    rule_named,
)
from fleethealth.core.operations.obstacles import obstacle
from fleethealth.core.views.advice import advice
from fleethealth.display.presentation import date_and_time, event_line, shown_state
from fleethealth.text import duration, printable

STEPS_SHOWN = 40
_COMING = {
    Goal.DRAIN: "it is drained, repaired from the lowest usable rung, and tested",
    Goal.CLIMB: "the next usable rung runs, and then a burn-in",
    Goal.RUNG: "its rung ends, and a burn-in follows",
    Goal.BURN_IN: "it is tested, and returns to service if it passes",
    Goal.UNCORDON: "it returns to service",
    Goal.QUARANTINE: "it is quarantined",
}


def _what_next(machine: Machine, fleet: Fleet) -> str:
    operation = machine.operation
    if machine.state is State.RETIRED:
        return "Nothing. `fleethealth release` tests it, and brings it back."
    if machine.hold:
        return f"Nothing, until `fleethealth release` lifts the hold by {machine.hold}."
    if found := obstacle(machine):
        return f"Nothing by itself: {found.fix}."
    if machine.state is State.QUARANTINED or not (operation or machine.verdict):
        return "Nothing by itself." if machine.verdict else "Nothing. No rule blames it."
    if fleet.pause:
        return f"Nothing, until `fleethealth resume` ends the pause by {fleet.pause}."
    if operation is None:
        return "It stays in service, until its mode and the cordon cap allow a cordon."
    if machine.claim:
        return (
            f"Its {machine.claim.step.action} is running, and has until {date_and_time(machine.claim.step.deadline)}."
        )
    is_test = operation.goal is Goal.DRAIN and not operation.has_rungs
    coming = "it is drained and tested" if is_test else _COMING[operation.goal]
    return f"It waits: {operation.wait}. After that {coming}." if operation.wait else f"In the next pass {coming}."


def explain(
    machine: Machine,
    fleet: Fleet,
    shown: Mapping[str, Any],
    signals: Sequence[Signal],
    events: Iterable[Event],
    history: Sequence[PastOperation] = (),
) -> dict[str, Any]:
    """`shown` is its row of the status. The steps are those since its last verdict."""
    steps: list[Event] = []
    for event in events:
        if event.type == "transition" and event.details["from"] == State.HEALTHY:
            steps = [each for each in steps if each.type == "verdict"][-1:]
        steps += [] if event.type in ("signal", "condition") else [event]
    concerning = (machine.name, None, *machine.links)
    pages = [each for each in fleet.alerts.values() if each.subject in concerning and each.severity is Severity.PAGE]
    own = [each for each in pages if each.subject or machine.verdict]
    kinds = [each for each in own if each.kind != "machine" or len(own) == 1]
    return {
        **shown,
        "verdict": {**asdict(machine.verdict), "meaning": rule_named(machine.verdict.rule).meaning}
        if machine.verdict
        else None,
        "evidence": [
            {"at": each.at, "summary": str(each), "excuse": each.excuse, "lines": each.lines} for each in signals
        ],
        "steps": [event.as_json() for event in steps[-STEPS_SHOWN:]],
        "history": [{key: value for key, value in asdict(each).items() if key != "attempts"} for each in history],
        "next": _what_next(machine, fleet),
        "advice": [
            (f"{each.subject} is blamed. " if each.kind == "link" else "") + advice(each.kind, each.subject)
            for each in kinds
        ],
    }


def explanation_lines(story: Mapping[str, Any], now: float) -> list[str]:
    age = (
        "never surveyed"
        if story["surveyed_at"] is None
        else f"last looked at {duration(now - story['surveyed_at'])} ago"
    )
    lines = [f"{story['name']} is {shown_state(story)} ({story['reachability']}, {age})"]
    lines += [f"  {story['reason']}"] if story["reason"] else []
    if verdict := story["verdict"]:
        lines += ["", f"Rule {verdict['rule']}", f"  {verdict['meaning']}"]
    lines += ["", "Conditions"] if story.get("conditions") else []
    for each in story.get("conditions", ()):
        part = f" on {each['component']}" if each["component"] else ""
        lines += [f"  {date_and_time(each['since'])}  {each['code']}{part} ({each['response']}): {each['reason']}"]
    lines += ["", "Evidence"] if story["evidence"] else []
    for signal in story["evidence"]:
        excuse = f" ({signal['excuse']})" if signal["excuse"] else ""
        lines += [f"  {date_and_time(signal['at'])}  {signal['summary']}{excuse}"]
        lines += [f"      {line}" for line in signal["lines"][:3]]
    lines += ["", "Steps"] if story["steps"] else []
    lines += [f"  {event_line(Event(step['at'], step['type'], step), date_and_time, False)}" for step in story["steps"]]
    lines += ["", "History"] if story.get("history") else []
    for each in story.get("history", ()):
        what = f"{each['plan']} for {', '.join(each['codes'])}" if each["codes"] else each["plan"]
        lines += [f"  {date_and_time(each['started_at'])}  {what}, ended {each['result']}: {each['reason']}"]
    lines += ["", "Next", f"  {story['next']}"]
    lines += ["", "What to do", *(f"  {each}" for each in story["advice"])] if story["advice"] else []
    lines += [f"  Ticket: {story['ticket']}"] if story["ticket"] else []
    return list(map(printable, lines))
