#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: flash
short_description: Run a flash command at most once
version_added: 0.1.0
author: The fleethealth authors
description:
  - The middle of the role C(fleethealth.gpu.reimage), delegated to the flash host.
  - It records the flash before it begins. Asked again for the same step, it waits for that flash and gives its result.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
options:
  machine:
    description: The machine that is flashed.
    type: str
    required: true
  command:
    description: The flash command. Without one, the module only looks for an earlier flash.
    type: raw
    default: []
  folder:
    description: Where flashes are recorded.
    type: path
    default: ~/.local/state/fleethealth/flashes
  carried:
    description: Kept with the record, and returned with the result.
    type: dict
    default: {}
  seconds:
    description: How long the flash may take.
    type: float
    default: 3600
"""

EXAMPLES = r"""
- name: Reimage a machine
  ansible.builtin.include_role:
    name: fleethealth.gpu.reimage
"""

RETURN = r"""
outcome:
  description: V(done), V(pending) (not yet), V(failed) or V(inconclusive) (cut off, or no run).
  returned: always
  type: str
begun:
  description: Whether this step's flash has been begun, by this call or an earlier one.
  returned: success
  type: bool
flasher:
  description: The host and folder that would record the flash.
  returned: when it has not been begun
  type: str
"""

from typing import Any, Mapping

from ..module_utils import flashing
from ..module_utils.ledger import Result, Session
from ..module_utils.module_support import COMMAND_OPTIONS, run_action
from ..module_utils.rungs import REIMAGE_SECONDS


def flash(session: Session, params: Mapping[str, Any]) -> Result:
    if session.check_mode:
        return Result("done", "would flash", bool(params["command"]), {"begun": False, "flasher": "", "carried": {}})
    given = (params[name] for name in ("folder", "machine", "command", "seconds", "carried"))
    return flashing.flash(session.host, session.step, *given)


def main() -> None:
    options = {
        **COMMAND_OPTIONS,
        "machine": {"type": "str", "required": True},
        "folder": {"type": "path", "default": flashing.FOLDER},
        "carried": {"type": "dict", "default": {}},
        "seconds": {"type": "float", "default": REIMAGE_SECONDS},
    }
    run_action(options, flash, on_the_machine=False)


if __name__ == "__main__":
    main()
