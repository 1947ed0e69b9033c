#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: drain
short_description: Wait until no job holds the GPU
version_added: 0.1.0
author: The fleethealth authors
description:
  - Runs your command to ask jobs to leave, then waits. It is V(pending) while a job remains.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
  - fleethealth.gpu.common.idle
options:
  command:
    description: A program and its arguments, which asks jobs to checkpoint and leave. It runs again while any remain.
    type: raw
    default: []
  wait_seconds:
    description: How long this call waits.
    type: float
    default: 30
"""

EXAMPLES = r"""
- name: Stop the model server and wait for the GPU
  fleethealth.gpu.drain:
    command: [systemctl, stop, vllm]
    wait_seconds: 600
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
"""

from ..module_utils.module_support import COMMAND_OPTIONS, IDLE_OPTIONS, run_action
from ..module_utils.plain_host import DRAIN_WAIT_SECONDS, drain


def main() -> None:
    options = {
        **IDLE_OPTIONS,
        **COMMAND_OPTIONS,
        "wait_seconds": {"type": "float", "default": DRAIN_WAIT_SECONDS},
    }
    run_action(options, lambda session, params: drain(session, params["command"], params["wait_seconds"]))


if __name__ == "__main__":
    main()
