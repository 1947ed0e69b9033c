#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: reboot
short_description: Reboot an idle machine, and prove it
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Logs the reason on the machine, reboots it, and waits for a new boot id.
  - It is V(pending) while a job holds a GPU, and refuses the machine that Ansible runs on.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
  - fleethealth.gpu.common.idle
options:
  seconds:
    description: How long the machine may take to come back.
    type: float
    default: 900
"""

EXAMPLES = r"""
- name: Reboot
  fleethealth.gpu.reboot:
    reason: new driver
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
from ..module_utils.rungs.rebooting import REBOOT_SECONDS, reboot


def main() -> None:
    options = {**IDLE_OPTIONS, "seconds": {"type": "float", "default": REBOOT_SECONDS}}
    run_action(options, lambda session, params: reboot(session))


if __name__ == "__main__":
    main()
