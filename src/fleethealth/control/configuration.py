"""The fleet's checked settings, and where its files are."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleethealth.core.settings import Policy
from fleethealth.errors import InputError
from fleethealth.store.database import state_path

STATE_VARIABLE = "FLEETHEALTH_STATE"


@dataclass(frozen=True)
class Configuration:
    policy: Policy
    state: Path
    tickets: Path


def configure(collected: Mapping[str, Any], state: str | None = None) -> Configuration:
    if not collected["settings"]:
        raise InputError("the inventory has no hosts; name one with -i, or check that it lists your machines")
    policy = Policy.from_variables(collected["settings"])
    folder = Path(collected["folder"]) if collected["folder"] not in (None, "None") else None
    given = state or os.environ.get(STATE_VARIABLE)
    path = state_path(given) if given else state_path(policy.fleet.state, folder)
    ticket_dir = policy.fleet.ticket_dir
    tickets = (folder or Path.cwd()) / os.path.expanduser(ticket_dir) if ticket_dir else path.parent / "tickets"
    return Configuration(policy, path, tickets)
