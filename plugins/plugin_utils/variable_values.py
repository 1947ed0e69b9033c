# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ansible's variables as ordinary values, and what may be said when one cannot be worked out."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_UNDEFINED = re.compile(r"'[\w.]+' is undefined|has no attribute '\w+'")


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


def is_omitted(error: Exception) -> bool:
    """Whether the variable's template gave `omit`, which leaves it unset."""
    from ansible.errors import AnsibleValueOmittedError  # importing Ansible takes over a process

    return isinstance(error, AnsibleValueOmittedError)


def failure_of(error: Exception, is_secret: bool) -> str:
    """Jinja's messages quote pieces of the value, so a secret's failure is told in other words."""
    message = str(error)
    if not is_secret:
        return message
    if undefined := _UNDEFINED.search(message):
        return undefined[0]
    if re.search("vault|decrypt", message, re.I):
        return "it cannot be decrypted; give its vault password"
    return "its template fails; correct it, or mark the value !unsafe if it only looks like a template"
