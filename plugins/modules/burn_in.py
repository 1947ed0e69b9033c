#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: burn_in
short_description: Check that every GPU computes a known answer
version_added: 0.1.0
author: The fleethealth authors
description:
  - Multiplies matrices on each GPU through C(libcuda.so.1) and checks every product on the CPU. No CUDA toolkit is
    needed.
  - It is V(failed) for a wrong answer, a hang, a GPU that is missing or will not start, or a new fault in the kernel
    log, and V(inconclusive) where it could not run. Use it through the role of the same name, which supplies O(ptx).
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
  - fleethealth.gpu.common.idle
  - fleethealth.gpu.common.classifier
options:
  ptx:
    description: The kernel, as PTX text.
    type: str
    required: true
  seconds:
    description: How long to keep the GPUs working.
    type: float
    default: 60
  command:
    description: A program to run in place of the built-in worker. The manual gives what it reads and prints.
    type: raw
    default: []
  expected_gpus:
    description: Fail if the machine has fewer GPUs than this.
    type: int
    default: 0
"""

EXAMPLES = r"""
- name: Test the GPUs for five minutes
  ansible.builtin.include_role:
    name: fleethealth.gpu.burn_in
  vars:
    fleethealth_burn_in_seconds: 300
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
gpus:
  description: Each GPU's C(name), and the number of C(rounds) that it got right.
  returned: when it passed
  type: list
  elements: dict
"""

from ..module_utils.gpu_check import BURN_IN_SECONDS, burn_in
from ..module_utils.module_support import CLASSIFIER_OPTIONS, COMMAND_OPTIONS, IDLE_OPTIONS, log_options, run_action


def main() -> None:
    options = {
        **CLASSIFIER_OPTIONS,
        **IDLE_OPTIONS,
        "ptx": {"type": "str", "required": True},
        "seconds": {"type": "float", "default": BURN_IN_SECONDS},
        **COMMAND_OPTIONS,
        "expected_gpus": {"type": "int", "default": 0},
    }
    run_action(
        options,
        lambda session, params: burn_in(
            session, log_options(params), params["ptx"], params["seconds"], params["command"], params["expected_gpus"]
        ),
    )


if __name__ == "__main__":
    main()
