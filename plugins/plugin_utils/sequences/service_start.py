# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The start of a service that spans hosts, by the last of them to return. Each phase runs on all of its hosts."""

from __future__ import annotations

from collections.abc import Sequence

from .phases import Result, Run, first_undone, is_done


def start_service(run: Run, name: str, hosts: Sequence[str], so_far: Result) -> Result:
    """`so_far` is the result of the uncordon, and of the services before this one."""
    parts = run("look")["results"]
    if not any(part.get("owed") for part in parts):
        return first_undone([so_far])
    if out := [host for host, part in zip(hosts, parts, strict=True) if part.get("cordoned")]:
        return first_undone(
            [so_far, {"outcome": "done", "msg": f"{name} stays stopped until {', '.join(out)} is back"}]
        )
    if unseen := [part for part in parts if "owed" not in part]:
        return first_undone([so_far, *unseen])
    started = run("start")["results"]
    ready = run("await_ready")["results"] if is_done(first_undone(started)) else []
    return first_undone([so_far, *started, *ready])
