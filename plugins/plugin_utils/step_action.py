# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of an action: says who asks, until when, and waits for a machine that has gone down."""

from __future__ import annotations

import contextlib
import re
import time
import uuid
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils.host import own_boot_id
from .lease import seconds_left

POLL_SECONDS = 2
_BY_A_SIGNAL = 128
_UPTIME = re.compile(r"^(\d+\.\d+) \d+\.\d+\s*$", re.M)


class StepAction(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._step = {"token": uuid.uuid4().hex, **(self._task.args.get("step") or {})}
        self._step["controller_boot_id"] = own_boot_id()
        return self.act(task_vars or {})

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        return self.call_module(task_vars)

    def _host_uptime(self) -> float:
        answer = self._low_level_execute_command("cat /proc/uptime", sudoable=False)
        match = _UPTIME.search(answer["stdout"])
        if not match:
            raise AnsibleConnectionFailure(f"cannot read /proc/uptime: {answer['stderr'].strip()}")
        return float(match[1])

    def call_module(self, task_vars: dict[str, Any], needs_lease: bool = True) -> dict[str, Any]:
        step = dict(self._step)
        lease = step.pop("lease", None)
        if lease and needs_lease:
            # The machine's clock is read first, so however long this process is frozen, the limit is never too late.
            uptime = self._host_uptime()
            left = seconds_left(lease)
            if left is None:
                return {"changed": False, "outcome": "pending", "msg": "its controller no longer holds the step"}
            step["valid"] = [uptime, uptime + left]
        arguments = dict(self._task.args, step=step)
        result: dict[str, Any] = self._execute_module(self._task.resolved_action, arguments, task_vars=task_vars)
        return result

    def await_boot(self, task_vars: dict[str, Any], seconds: float, begins_it: bool = True) -> dict[str, Any]:
        """Call the module until it says that the rung has ended. Calling it again never repeats the rung."""
        deadline, is_down = time.monotonic() + seconds, not begins_it
        if begins_it:
            # A machine that cannot be reached now has not been rebooted, and must not be given up for that.
            self._host_uptime()
        while True:
            try:
                result = self.call_module(task_vars, needs_lease=begins_it)
            except AnsibleConnectionFailure as error:
                result = {"msg": str(error), "under_way": True}
            if "outcome" in result and not result.get("under_way"):
                return result
            # On its way down or up, a machine can also break off a module in the middle.
            if not (is_down or result.get("under_way") or result.get("rc", 0) > _BY_A_SIGNAL):
                return result
            is_down = True
            if time.monotonic() > deadline:
                reason = f"the machine was not back within {seconds:g} s: {' '.join(str(result.get('msg')).split())}"
                return {"changed": True, "failed": self._step.get("epoch") is None, "outcome": "failed", "msg": reason}
            self._connection._shell.tmpdir = None
            with contextlib.suppress(AnsibleError):
                self._connection.reset()
            time.sleep(POLL_SECONDS)
