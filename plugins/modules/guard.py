#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: guard
short_description: Install or remove the guard
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - The guard is a systemd service that reads the kernel log and cordons its own machine at a hardware fault.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
  - fleethealth.gpu.common.classifier
  - fleethealth.gpu.common.cluster
options:
  state:
    description: Whether it is to be there.
    type: str
    default: present
    choices: [present, absent]
  environment:
    description: Variables for the scheduler's client on this machine.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Use it through its role
  ansible.builtin.include_role:
    name: fleethealth.gpu.guard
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

from typing import Any, Mapping

from ..module_utils.module_support import CLASSIFIER_OPTIONS, CLUSTER_OPTIONS, run_action
from ..module_utils.monitoring import guard_service
from ..module_utils.session.ledger import Result, Session


def act(session: Session, params: Mapping[str, Any]) -> Result:
    if params["state"] == "absent":
        return guard_service.remove(session)
    settings = {name: params[name] for name in (*CLASSIFIER_OPTIONS, *CLUSTER_OPTIONS, "host_root")}
    settings["environment"] = {name: str(value) for name, value in params["environment"].items()}
    return guard_service.install(session, settings)


def main() -> None:
    options = {
        **CLASSIFIER_OPTIONS,
        **CLUSTER_OPTIONS,
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "environment": {"type": "dict", "default": {}},
    }
    run_action(options, act, on_the_machine=False)


if __name__ == "__main__":
    main()
