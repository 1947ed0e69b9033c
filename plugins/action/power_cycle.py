# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils.rungs.rebooting import REBOOT_SECONDS
from ..plugin_utils.sequences.power_cycle import prepare_unreachable
from ..plugin_utils.step_action import ANSWER_SECONDS, StepAction, answer_within


class ActionModule(StepAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        if self._arguments.get("phase") == "confirm":
            return self.await_boot(task_vars, float(self._arguments.get("seconds", REBOOT_SECONDS)), begins_it=False)
        try:
            with answer_within(ANSWER_SECONDS):
                return self.call_module(task_vars)
        except AnsibleConnectionFailure as error:
            self.reconnect()
            gate, repair_lost = self._arguments.get("gate"), boolean(self._arguments.get("repair_lost", False))
            return prepare_unreachable(" ".join(str(error).split()), self._step, gate, repair_lost)
