#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: service_part
short_description: Stop or start one host's part of a service that spans hosts
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - The roles C(fleethealth.gpu.drain) and C(fleethealth.gpu.uncordon) run it on each host of each of
    C(fleethealth_services).
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
options:
  name:
    description: The name of the service.
    type: str
    required: true
  service:
    description: Its entry in C(fleethealth_services).
    type: dict
    required: true
  member:
    description: The host that this runs on.
    type: str
    required: true
  machine:
    description: The host that is being repaired.
    type: str
    required: true
  action:
    description: V(look) tells whether a start is owed, and whether this host is cordoned.
    type: str
    choices: [look, stop, start, await_ready]
    required: true
"""

EXAMPLES = r"""
- name: Use it through its role
  ansible.builtin.include_role:
    name: fleethealth.gpu.drain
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

from ..module_utils.common.values import as_names
from ..module_utils.module_support import run_action
from ..module_utils.schedulers.multi_host_services import Part
from ..module_utils.session.ledger import Result, Session


def act(session: Session, params: Mapping[str, Any]) -> Result:
    service, action = params["service"], params["action"]
    part = Part(
        session.host, params["name"], service, params["member"] in as_names(service.get("run_on") or service["hosts"])
    )
    if session.check_mode and action != "look":
        return Result("done", f"would {action} {params['name']}", action != "await_ready")
    session.step.require_lease()
    result: Result = part.stop(params["member"] == params["machine"]) if action == "stop" else getattr(part, action)()
    return result


def main() -> None:
    options = {
        **{name: {"type": "str", "required": True} for name in ("name", "member", "machine")},
        "service": {"type": "dict", "required": True},
        "action": {"type": "str", "choices": ["look", "stop", "start", "await_ready"], "required": True},
    }
    run_action(options, act, on_the_machine=False)


if __name__ == "__main__":
    main()
