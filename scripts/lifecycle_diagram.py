"""Redraws the tables and diagrams in docs/rules.md from the core's own tables."""

import re
from collections.abc import Iterable
from pathlib import Path

from fleethealth.core.model import HOLDS_SLOT, PLANS, RULES, Action, State
from fleethealth.core.model.transitions import TRANSITIONS

PAGE = Path(__file__).parents[1] / "docs" / "rules.md"


def _table(titles: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(
        [f"| {' | '.join(titles)} |", "|---" * len(titles) + "|", *(f"| {' | '.join(row)} |" for row in rows)]
    )


def rules() -> str:
    rows = ((it.id, it.evidence, it.blames, f"`{it.code}`", f"`{it.response}`", it.ends) for it in RULES.values())
    return _table(["Rule", "Evidence", "Blames", "Code", "Response", "Ends"], rows)


def diagram() -> str:
    lines = [f'    {state}["{state}{"<br>holds a slot" if state in HOLDS_SLOT else ""}"]' for state in State]
    for start, ends in TRANSITIONS.items():
        for end, when in ends.items():
            lines.append(
                f"    {start} -.-> {end}" if State.RETIRED in (start, end) else f"    {start} -->|{when}| {end}"
            )
    return "\n".join(["```mermaid", "flowchart LR", *lines, "```"])


def steps() -> str:
    columns = {
        "Rung": "is_rung",
        "Takes it down": "takes_down",
        "Always finished": "must_finish",
        "From another host": "is_from_outside",
        "Reaches a silent machine": "reaches_silent",
    }
    rows = (
        (f"`{action}`", action.kind.does, *("yes" * getattr(action.kind, name) for name in columns.values()))
        for action in Action
    )
    return _table(["Step", "Does", *columns], rows)


def plans() -> str:
    moves = dict.fromkeys(move for plan in PLANS.values() for move in plan.next_goals)
    rows = (
        (
            f"`{goal}` {result}",
            *(f"`{it.next_goals[goal, result]}`" if (goal, result) in it.next_goals else "" for it in PLANS.values()),
        )
        for goal, result in moves
    )
    return _table(["After", *(f"Next in `{name}`" for name in PLANS)], rows)


def page() -> str:
    text = PAGE.read_text()
    for part in (rules, diagram, steps, plans):
        opening = f"<!-- make docs: {part.__name__} -->\n"
        text = re.sub(f"(?s){opening}.*?\n\n", lambda _found: f"{opening}{part()}\n\n", text)  # noqa: B023
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
