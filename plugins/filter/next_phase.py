# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: next_phase
short_description: What a role with several phases does next
version_added: 0.2.0
author: The fleethealth authors (!UNKNOWN)
description:
  - The roles C(reimage), C(power_cycle) and C(uncordon) ask it which of their tasks is due. Use it through them.
  - Keyword arguments are handed to the sequence.
positional: sequence
options:
  _input:
    description: The result of each phase, by its name. That of a phase which has not run is empty or skipped.
    type: dict
    required: true
  sequence:
    description: The name of the sequence.
    type: str
    choices: [reimage, power_cycle, start_service]
    required: true
"""

EXAMPLES = r"""
first: "{{ ({} | fleethealth.gpu.next_phase('reimage')).phase }}"
"""

RETURN = r"""
_value:
  description: C(phase) and its C(arguments). Once no phase is left, C(phase) is null and there is a C(result).
  type: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..plugin_utils.sequences import phases
from ..plugin_utils.sequences.power_cycle import power_cycle
from ..plugin_utils.sequences.reimage import reimage
from ..plugin_utils.sequences.service_start import start_service

SEQUENCES: dict[str, Callable[..., phases.Result]] = {
    "reimage": reimage,
    "power_cycle": power_cycle,
    "start_service": start_service,
}


def next_phase(results: Mapping[str, phases.Result], sequence: str, **given: Any) -> dict[str, Any]:
    if sequence not in SEQUENCES:
        raise ValueError(f"there is no sequence {sequence!r}; name one of {', '.join(SEQUENCES)}")
    due = phases.next_phase(lambda run: SEQUENCES[sequence](run, **given), results)
    return {"phase": due.phase, "arguments": due.arguments} if due.phase else {"phase": None, "result": due.result}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"next_phase": next_phase}
