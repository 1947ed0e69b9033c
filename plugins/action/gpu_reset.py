# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..module_utils.rungs.resetting import DEADLINES_IN_ALL, RESET_SECONDS
from ..plugin_utils.step_action import StepAction


class ActionModule(StepAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        # A reset can freeze the whole machine, and must then fail in time for its power to be cycled.
        seconds = DEADLINES_IN_ALL * float(self._arguments.get("seconds", RESET_SECONDS))
        return self.await_boot(task_vars, seconds, answer_seconds=seconds + 30)
