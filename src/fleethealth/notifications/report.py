"""The report: one HTML page that needs no script, and no other file."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any

from fleethealth.core.model import Event, Fleet, State
from fleethealth.core.views.advice import advice
from fleethealth.display.presentation import event_line, shown_state
from fleethealth.notifications.wording import environment, utc
from fleethealth.text import duration

EVENTS_SHOWN = 60
# A timeline shows at least this long, so that a single event has something to lie in.
MIN_SECONDS = 60
_ONLY_IF_USED = ("blamed", "unknown", State.RETIRED.value)


def _stretches(moves: list[Event], present: str, start: float, now: float) -> list[dict[str, Any]]:
    states = [moves[0].details["from"] if moves else present, *(move.details["to"] for move in moves)]
    times = [start, *(move.at for move in moves), now]
    return [
        {
            "state": state,
            "share": max(until - since, 0),
            "title": f"{state} from {utc(since)}, for {duration(until - since)}",
        }
        for state, since, until in zip(states, times, times[1:], strict=False)
    ]


def _links(fleet: Fleet, status: Mapping[str, Any]) -> list[dict[str, Any]]:
    members = defaultdict(list)
    for machine in status["machines"]:
        for link in fleet.machines[machine["name"]].links:
            members[link].append(machine)
    return [{"name": name, "blamed": name in status["blamed_links"], "machines": members[name]} for name in members]


def report_page(fleet: Fleet, status: Mapping[str, Any], events: Iterable[Event], seconds: float, now: float) -> str:
    moves: dict[str | None, list[Event]] = defaultdict(list)
    lines: dict[str | None, deque[str]] = defaultdict(lambda: deque(maxlen=EVENTS_SHOWN))
    start = now - MIN_SECONDS
    for event in (event for event in events if event.at >= now - seconds):
        start = min(start, event.at)
        lines[event.subject].append(event_line(event, utc, False))
        moves[event.subject] += [event] if event.type == "transition" else []
    machines = [
        {
            **row,
            "column": shown_state(row),
            "age": "never surveyed" if row["surveyed_at"] is None else f"seen {duration(now - row['surveyed_at'])} ago",
            "stretches": _stretches(moves[row["name"]], row["state"], start, now),
            "lines": lines[row["name"]],
        }
        for row in status["machines"]
    ]
    board = {
        state: [each for each in machines if each["column"] == state]
        for state in ("healthy", "blamed", *map(str, State), "unknown")
    }
    return (
        environment(None)
        .get_template("report.html.j2")
        .render(
            status=status,
            machines=machines,
            board={state: members for state, members in board.items() if members or state not in _ONLY_IF_USED},
            links=_links(fleet, status),
            pages=[
                {**each, "advice": advice(each["kind"], each["subject"], each.get("code"))}
                for each in status["alerts"]
                if each["severity"] == "page"
            ],
            start=start,
            now=now,
        )
    )
