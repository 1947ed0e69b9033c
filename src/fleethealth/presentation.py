"""Events, plans and the fleet's status as text for people."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from fleethealth.core.model import Event
from fleethealth.text import counted, duration, printable

NAME_WIDTH = 12
LEAST_REASON_WIDTH = 30


def clock_time(at: float) -> str:
    return datetime.fromtimestamp(at).strftime("%H:%M:%S")


def date_and_time(at: float) -> str:
    return datetime.fromtimestamp(at).strftime("%Y-%m-%d %H:%M:%S")


def event_line(event: Event, show_time: Callable[[float], str]) -> str:
    details = event.details
    reason = details.get("reason", "")
    if event.type == "transition":
        text = f"{details['from']} -> {details['to']}" + (f" ({details['action']})" if "action" in details else "")
        # In the middle of a repair the reason is the outcome on the line before.
        if details["to"] in ("cordoned", "draining", "healthy", "quarantined", "retired"):
            text += f": {reason}"
    elif event.type == "verdict":
        blamed = "in shadow, blamed" if details.get("shadow") else "BLAMED"
        text = f"{blamed} by {details['rule']} ({details['blames']}): {reason}"
    elif event.type == "decision":
        text = f"{details['action']} by {details['who']}" + (f": {reason}" if reason else "")
    elif event.type == "outcome":
        text = f"  {details['action']} {details['result']}" + (f": {reason}" if reason else "")
    else:
        text = f"{event.type}: {reason}" if event.type in ("blocked", "gap", "notice") else reason
    return printable(f"{show_time(event.at)}  {event.subject or 'the fleet':<{NAME_WIDTH}} {text}")


def plan_lines(plan: Mapping[str, list[str]]) -> list[str]:
    lines = [printable(f"  {machine}: {', '.join(steps)}") for machine, steps in plan.items()]
    return [
        "Check mode: nothing was changed.",
        "If every step succeeded, a run would do:" if plan else "A run would take no step.",
        *lines,
    ]


def _row(machine: Mapping[str, Any], now: float) -> list[str]:
    state = "unknown" if machine["health"] == "unknown" and machine["state"] == "healthy" else machine["state"]
    if state == "healthy" and machine["health"] == "faulty":
        state = "blamed"
    age = "never" if machine["surveyed_at"] is None else f"{duration(now - machine['surveyed_at'])} ago"
    reason = machine["reason"] + (f"; ticket {machine['ticket']}" if machine["ticket"] else "")
    return [printable(cell) for cell in (machine["name"], state, machine["reachability"], age, reason)]


def status_lines(status: Mapping[str, Any], now: float) -> list[str]:
    rows = [["MACHINE", "STATE", "REACHABILITY", "LOOKED", "REASON"], *(_row(m, now) for m in status["machines"])]
    widths = [max(len(row[column]) for row in rows) + 2 for column in range(4)]
    room = max(shutil.get_terminal_size().columns - sum(widths), LEAST_REASON_WIDTH) if sys.stdout.isatty() else None
    lines = []
    for *cells, reason in rows:
        first, *rest = (
            textwrap.wrap(reason, room, break_long_words=False, break_on_hyphens=False) if room else []
        ) or [reason]
        lines.append(("".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + first).rstrip())
        lines += [" " * sum(widths) + line for line in rest]
    budget = status["budget"]
    lines += ["", f"Budget: {budget['used']} of {counted(budget['limit'], 'slot')} in use."]
    lines += [
        printable(f"Budget of {name}: {of['used']} of {of['limit']} in use.")
        for name, of in status["group_budgets"].items()
    ]
    lines += [printable(f"PAUSED by {status['paused']}")] if status["paused"] else []
    needy = [machine["name"] for machine in status["machines"] if machine["needs_person"]]
    notes = {"Blamed jobs": status["blamed_jobs"], "Blamed links": status["blamed_links"], "Needs a person": needy}
    return lines + [printable(f"{title}: {', '.join(names)}") for title, names in notes.items() if names]
