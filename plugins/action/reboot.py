# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..module_utils.rungs import REBOOT_SECONDS
from ..plugin_utils.rung_action import RungAction


class ActionModule(RungAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return self.await_boot(task_vars or {}, float(self._task.args.get("seconds", REBOOT_SECONDS)))
