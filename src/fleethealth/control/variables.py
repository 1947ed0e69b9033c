"""From Ansible's host variables to the fleet's configuration."""

import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleethealth.core.settings import PREFIX, Policy
from fleethealth.errors import InputError
from fleethealth.store.database import state_path

STATE_VARIABLE = "FLEETHEALTH_STATE"


@dataclass(frozen=True)
class Configuration:
    policy: Policy
    state: Path
    tickets: Path


def plain(value: Any) -> Any:
    """Ansible's lazy, tagged and encrypted values as ordinary ones. Walking them is what runs their templates."""
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(value[key]) for key in value}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    for number in (int, float):
        if isinstance(value, number):
            return number(value)
    return "".join(str(value))


def _is_misspelt_prefix(name: str) -> bool:
    start = name.lower().replace("-", "_")[: len(PREFIX)]
    return name[0] != "_" and difflib.SequenceMatcher(None, start, PREFIX).ratio() >= 0.9


def collect(hostvars: Mapping[str, Any], hosts: Iterable[str]) -> dict[str, Any]:
    """Each host's settings without their prefix, and the inventory's folder."""
    settings: dict[str, dict[str, Any]] = {}
    folder = None
    is_ours: dict[str, bool] = {}
    for host in hosts:
        variables, settings[str(host)] = hostvars[host], {}
        folder = folder or plain(variables.get("inventory_dir"))
        for name in map(str, variables):
            if name not in is_ours:
                is_ours[name] = _is_misspelt_prefix(name)
            if not is_ours[name]:
                continue
            if not name.startswith(PREFIX):
                raise InputError(f"{name} on {host} looks like a setting, but settings begin with {PREFIX}; rename it")
            try:
                settings[host][name.removeprefix(PREFIX)] = plain(variables[name])
            except Exception as error:  # Ansible's errors for templates and vaults have no public common class
                raise InputError(f"{name} on {host} cannot be worked out: {error}") from error
    return {"settings": settings, "folder": folder}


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
