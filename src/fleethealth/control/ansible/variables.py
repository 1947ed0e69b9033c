"""Picks our settings out of Ansible's host variables."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.variable_values import failure_of, is_omitted
from ansible_collections.fleethealth.gpu.plugins.plugin_utils.variable_values import plain as plain
from fleethealth import PREFIX
from fleethealth.errors import InputError


def _is_misspelt_prefix(name: str) -> bool:
    start = name.lower().replace("-", "_")[: len(PREFIX)]
    return name[0] != "_" and difflib.SequenceMatcher(None, start, PREFIX).ratio() >= 0.9


def collect(hostvars: Mapping[str, Any], hosts: Iterable[str], public: Collection[str] = ()) -> dict[str, Any]:
    """Each host's settings without their prefix and its groups, and the inventory's folder.

    A message quotes from a setting only if it is one of `public`.
    """
    settings: dict[str, dict[str, Any]] = {}
    groups: dict[str, list[str]] = {}
    folder = None
    is_ours: dict[str, bool] = {}
    for host in hosts:
        variables, settings[str(host)] = hostvars[host], {}
        if not host.isprintable():
            raise InputError(
                f"the host {host!a} in {variables.get('inventory_file')} has an invisible character in its name; "
                "remove it, and save the file as UTF-8 without a byte-order mark"
            )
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
                if not is_omitted(error):
                    failure = failure_of(error, is_secret=name.removeprefix(PREFIX) not in public)
                    raise InputError(f"{name} on {host} cannot be worked out: {failure}") from None
    return {"settings": settings, "groups": groups, "folder": folder}
