# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..module_utils.rungs import REIMAGE_SECONDS
from ..plugin_utils.rung_action import RungAction


class ActionModule(RungAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if self._task.args.get("phase") != "confirm":
            return self.call_module(task_vars or {}, self.step())
        seconds = float(self._task.args.get("seconds", REIMAGE_SECONDS))
        return self.await_boot(task_vars or {}, seconds, is_down=True)
