# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""systemd's units."""

from __future__ import annotations

from ..common.errors import HostError
from .host import Host

QUESTION_SECONDS = 30
_STOPS = ("RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo")
_FOLDERS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")


def show(host: Host, unit: str, *properties: str) -> dict[str, str]:
    answer = host.run(["systemctl", "show", f"--property={','.join(properties)}", "--", unit], QUESTION_SECONDS)
    if answer.status != 0:
        raise HostError(answer.describe(f"systemctl show {unit}"))
    found = dict(line.partition("=")[::2] for line in answer.stdout.splitlines())
    return {name: found.get(name, "") for name in properties}


def is_installed(host: Host, unit: str) -> bool:
    return any(host.exists(f"{folder}/{unit}") for folder in _FOLDERS)


def stopped_with(host: Host, unit: str) -> list[str]:
    """The running units that go down when this one is stopped, with itself last."""
    found: list[str] = []
    seen = set()

    def visit(name: str) -> None:
        seen.add(name)
        state = show(host, name, "ActiveState", *_STOPS)
        if state.pop("ActiveState") in ("active", "activating", "reloading"):
            for dependent in " ".join(state.values()).split():
                if dependent not in seen:
                    visit(dependent)
            found.append(name)

    visit(unit)
    return found
