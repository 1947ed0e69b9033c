#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: uncordon
short_description: Open a machine to work again
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Lifts a cordon that the same owner placed, and no other, and starts what the drain stopped.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
options:
  command:
    description: A program and its arguments, which starts what the drain command stopped. It runs only if that one ran.
    type: raw
    default: []
"""

EXAMPLES = r"""
- name: Return the machine to service
  fleethealth.gpu.uncordon:
    command: [systemctl, start, vllm]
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

from ..module_utils.module_support import COMMAND_OPTIONS, run_action
from ..module_utils.schedulers.plain_host import PlainHost


def main() -> None:
    run_action(COMMAND_OPTIONS, lambda session, params: PlainHost(session, command=params["command"]).uncordon())


if __name__ == "__main__":
    main()
