# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..module_utils.rungs.rebooting import REBOOT_SECONDS
from ..plugin_utils.step_action import StepAction


class ActionModule(StepAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        return self.await_boot(task_vars, float(self._arguments.get("seconds", REBOOT_SECONDS)))
