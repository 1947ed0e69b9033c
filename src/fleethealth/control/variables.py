"""Picks our settings out of Ansible's host variables."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from fleethealth import PREFIX
from fleethealth.errors import InputError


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
    """Each host's settings without their prefix and its groups, and the inventory's folder."""
    settings: dict[str, dict[str, Any]] = {}
    groups: dict[str, list[str]] = {}
    folder = None
    is_ours: dict[str, bool] = {}
    for host in hosts:
        variables, settings[str(host)] = hostvars[host], {}
        groups[str(host)] = ["all", *plain(variables["group_names"])]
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
    return {"settings": settings, "groups": groups, "folder": folder}
