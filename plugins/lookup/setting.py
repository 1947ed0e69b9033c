# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Ansible wants the documentation above the imports.
# ruff: noqa: E402

from __future__ import annotations

DOCUMENTATION = r"""
name: setting
short_description: The value of a setting, as the controller reads it
version_added: 0.2.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Under C(fleethealth run) and C(fleethealth watch), the value that the controller checked.
  - Elsewhere, the host's variable read by the same rules, or its default. A value that is not valid is an error.
options:
  _terms:
    description: Settings that this collection's roles use, each with its prefix C(fleethealth_).
    type: list
    elements: str
    required: true
  host:
    description: Another host of the inventory, whose setting is wanted.
    type: str
  unset:
    description: What to give for a setting that has no value.
    type: raw
"""

EXAMPLES = r"""
units: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_drain_units') }}"
"""

RETURN = r"""
_raw:
  description: The value of each setting.
  type: list
  elements: raw
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..plugin_utils.role_settings import SETTINGS, resolve
from ..plugin_utils.setting_readers import OLD_NAMES, require_agreement
from ..plugin_utils.variable_values import failure_of, is_omitted, plain

PREFIX = "fleethealth_"
_NEW_NAMES = {old: new for new, old in OLD_NAMES.items()}
_UNSET = object()


def _checked_settings(machine: str) -> Mapping[str, Mapping[str, Any]]:
    """By host, from the controller's orders for this machine. A playbook that a person runs has none."""
    folder = os.environ.get("FLEETHEALTH_ORDERS")
    orders = Path(folder, hashlib.sha256(machine.encode()).hexdigest()) if folder else None
    return json.loads(orders.read_bytes()).get("settings", {}) if orders and orders.is_file() else {}


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: Mapping[str, Any], **options: Any) -> list[Any]:
        machine = variables["inventory_hostname"]
        host = options.get("host", machine)
        checked = _checked_settings(machine).get(host)
        values = []
        for term in terms:
            name = term.removeprefix(PREFIX)
            name = _NEW_NAMES.get(name, name)
            if name not in SETTINGS:
                raise AnsibleError(f"{term} is no setting of a role; correct its name")
            if checked is not None:
                value = checked.get(name, SETTINGS[name]["default"])
            else:
                value = self._read(name, host, variables if host == machine else variables["hostvars"][host])
            values.append(options.get("unset") if value is None else value)
        return values

    def _read(self, name: str, host: str, variables: Mapping[str, Any]) -> Any:
        value = self._read_variable(name, PREFIX + name, host, variables)
        old = self._read_variable(name, PREFIX + OLD_NAMES[name], host, variables) if name in OLD_NAMES else _UNSET
        if old is _UNSET:
            return SETTINGS[name]["default"] if value is _UNSET else value
        if value is not _UNSET:
            try:
                require_agreement(PREFIX + name, value, PREFIX + OLD_NAMES[name], old)
            except ValueError as error:
                raise AnsibleError(f"on {host}, {error}") from None
        return old

    def _read_variable(self, name: str, variable: str, host: str, variables: Mapping[str, Any]) -> Any:
        setting = SETTINGS[name]
        if variable not in variables:
            return _UNSET
        try:
            given = plain(self._templar.template(variables[variable]))
        except Exception as error:  # Ansible's errors for templates and vaults have no public common class
            if is_omitted(error):
                return _UNSET
            problem = f" cannot be worked out: {failure_of(error, setting['secret'])}"
        else:
            try:
                return resolve(name, given)
            except ValueError as error:
                problem = f": {error}"
        # Raised out here, with no cause, or Ansible would print the lines around the variable.
        raise AnsibleError(f"{variable} on {host}{problem}")
