#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: power_cycle
short_description: Guard and prove the power cycle of a machine
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - The two ends of the role C(fleethealth.gpu.power_cycle), which runs M(fleethealth.gpu.power) between them. This
    module switches nothing.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
  - fleethealth.gpu.common.idle
options:
  phase:
    description: V(prepare) checks that the machine is idle, logs the reason and syncs. V(confirm) waits for a new boot.
    type: str
    choices: [prepare, confirm]
    required: true
  repair_lost:
    description: For V(prepare), go on with a machine that does not answer.
    type: bool
    default: false
  boot_before:
    description: For V(confirm), the boot that must have ended.
    type: str
  seconds:
    description: How long V(confirm) waits.
    type: float
    default: 900
"""

EXAMPLES = r"""
- name: Use it through its role
  ansible.builtin.include_role:
    name: fleethealth.gpu.power_cycle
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
ready:
  description: True if the power may be cut.
  returned: by V(prepare)
  type: bool
"""

from ..module_utils.module_support import IDLE_OPTIONS, run_action
from ..module_utils.rungs.rebooting import REBOOT_SECONDS, confirm_power_cycle, prepare_power_cycle


def main() -> None:
    options = {
        **IDLE_OPTIONS,
        "phase": {"type": "str", "choices": ["prepare", "confirm"], "required": True},
        "repair_lost": {"type": "bool", "default": False},
        "boot_before": {"type": "str"},
        "seconds": {"type": "float", "default": REBOOT_SECONDS},
    }
    run_action(
        options,
        lambda session, params: (
            prepare_power_cycle(session)
            if params["phase"] == "prepare"
            else confirm_power_cycle(session, params["boot_before"])
        ),
    )


if __name__ == "__main__":
    main()
