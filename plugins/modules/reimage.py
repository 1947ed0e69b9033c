#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: reimage
short_description: Guard and prove the reimaging of a machine
version_added: 0.1.0
author: The fleethealth authors
description:
  - The two ends of the role C(fleethealth.gpu.reimage), which runs your flash command between them. This module
    flashes nothing.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
  - fleethealth.gpu.common.idle
options:
  phase:
    description:
      - V(prepare) checks that the machine is idle, and leaves a marker on its root filesystem.
      - V(confirm) waits for the machine to come back without the marker, and cordons it again.
    type: str
    choices: [prepare, confirm]
    required: true
  flasher:
    description: For V(prepare), what M(fleethealth.gpu.flash) returned under this name.
    type: str
    default: ""
  carried:
    description: For V(confirm), what V(prepare) returned under this name.
    type: dict
    default: {}
  seconds:
    description: How long V(confirm) waits.
    type: float
    default: 3600
"""

EXAMPLES = r"""
- name: Mark the root filesystem
  fleethealth.gpu.reimage:
    phase: prepare
"""

RETURN = r"""
outcome:
  description: V(done), V(pending) (not yet), V(skipped) (not possible here), V(failed) or V(inconclusive) (no run).
  returned: always
  type: str
msg:
  description: The reason for the outcome.
  returned: always
  type: str
boot_id:
  description: The boot in which the action ended.
  returned: when it ran
  type: str
log_time:
  description: The time of the kernel log's last line when it ended.
  returned: when it ran
  type: float
"""

from ..module_utils.module_support import IDLE_OPTIONS, run_action
from ..module_utils.rungs import REIMAGE_SECONDS, confirm_reimage, prepare_reimage


def main() -> None:
    options = {
        **IDLE_OPTIONS,
        "phase": {"type": "str", "choices": ["prepare", "confirm"], "required": True},
        "flasher": {"type": "str", "default": ""},
        "carried": {"type": "dict", "default": {}},
        "seconds": {"type": "float", "default": REIMAGE_SECONDS},
    }
    run_action(
        options,
        lambda session, params: (
            prepare_reimage(session, params["flasher"])
            if params["phase"] == "prepare"
            else confirm_reimage(session, **params["carried"])
        ),
    )


if __name__ == "__main__":
    main()
