# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils.rungs.rebooting import REBOOT_SECONDS
from ..plugin_utils.refusals import is_refusal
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
            return self._without_its_word(" ".join(str(error).split()))

    def _without_its_word(self, error: str) -> dict[str, Any]:
        step = self._step
        if is_refusal(error) or step.get("finish_only") or not (self.is_by_hand or step.get("unanswered")):
            return self.ending("pending", f"its power is left alone, since it cannot be asked: {error}")
        if self.is_by_hand and not boolean(self._arguments.get("repair_lost", False)):
            reason = "it does not answer, and may still be at work; to cut its power, set fleethealth_repair_lost"
            return self.ending("pending", reason)
        gate = self._arguments.get("gate") or {"outcome": "done"}
        if gate.get("outcome") != "done":
            return self.ending("pending", f"its power is left alone: {gate.get('msg')}")
        known = {name: step.get(name) for name in ("boot_id", "platform")}
        return {"changed": False, "outcome": "done", "msg": "it does not answer", "ready": True, **known}
