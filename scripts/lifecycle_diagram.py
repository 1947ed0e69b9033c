"""Redraws the diagram in docs/rules.md from the table of transitions."""

import re
from pathlib import Path

from fleethealth.core.model import HOLDS_SLOT, State
from fleethealth.core.model.transitions import TRANSITIONS

PAGE = Path(__file__).parents[1] / "docs" / "rules.md"


def diagram() -> str:
    lines = [f'    {state}["{state}{"<br>holds a slot" if state in HOLDS_SLOT else ""}"]' for state in State]
    for start, ends in TRANSITIONS.items():
        lines += [
            f"    {start} {'-.->' if State.RETIRED in (start, end) else '-->'} {end}" for end in State if end in ends
        ]
    return "\n".join(["```mermaid", "flowchart LR", *lines, "```"])


if __name__ == "__main__":
    PAGE.write_text(re.sub(r"```mermaid\n.*?```", diagram(), PAGE.read_text(), flags=re.S))
