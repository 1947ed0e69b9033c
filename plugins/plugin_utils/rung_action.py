# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of a rung: tells the machine who asks, and waits for one that has gone down to come back."""

from __future__ import annotations

import contextlib
import time
import uuid
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.host import own_boot_id

POLL_SECONDS = 2
_BY_A_SIGNAL = 128


class RungAction(ActionBase):  # type: ignore[misc]
    def call_module(self, task_vars: dict[str, Any], step: dict[str, Any]) -> dict[str, Any]:
        arguments = dict(self._task.args, step=step)
        result: dict[str, Any] = self._execute_module(self._task.resolved_action, arguments, task_vars=task_vars)
        return result

    def step(self) -> dict[str, Any]:
        given = self._task.args.get("step") or {}
        return {"token": uuid.uuid4().hex, **given, "controller_boot_id": own_boot_id()}

    def await_boot(self, task_vars: dict[str, Any], seconds: float, is_down: bool = False) -> dict[str, Any]:
        """Call the module until it says that the rung has ended. Calling it again never repeats the rung."""
        step, deadline = self.step(), time.monotonic() + seconds
        if not is_down:
            # A machine that cannot be reached now has not been rebooted, and must not be given up for that.
            self._low_level_execute_command("exit 0", sudoable=False)
        while True:
            try:
                result = self.call_module(task_vars, step)
            except AnsibleConnectionFailure as error:
                result = {"msg": str(error), "under_way": True}
            # On its way down or up, a machine can also break off a module in the middle.
            if "outcome" in result and not result.get("under_way"):
                return result
            if not (is_down or result.get("under_way") or result.get("rc", 0) > _BY_A_SIGNAL):
                return result
            is_down = True
            if time.monotonic() > deadline:
                reason = f"the machine was not back within {seconds:g} s: {' '.join(str(result.get('msg')).split())}"
                return {"changed": True, "failed": step.get("epoch") is None, "outcome": "failed", "msg": reason}
            self._connection._shell.tmpdir = None
            with contextlib.suppress(AnsibleError):
                self._connection.reset()
            time.sleep(POLL_SECONDS)
