# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: first_undone
short_description: The outcome of several tasks together
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - The first result whose C(outcome) is not V(done), or else V(done) with all their messages.
  - Skipped tasks are left out.
options:
  _input:
    description: Results of this collection's modules.
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
outcome: "{{ ([first, second] | fleethealth.gpu.first_undone).outcome }}"
"""

RETURN = r"""
_value:
  description: A result, with C(outcome) and C(msg).
  type: dict
"""

from collections.abc import Callable
from typing import Any

from ..plugin_utils.sequences.phases import first_undone


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"first_undone": first_undone}
