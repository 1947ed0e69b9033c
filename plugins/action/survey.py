# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import time
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.findings import describe_survey


class ActionModule(ActionBase):
    """Stamps the answer as it arrives. A machine gives only ages, because its own clock may say 1970."""

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        result: dict[str, Any] = self._execute_module("fleethealth.gpu.survey", task_vars=task_vars)
        if "cursor" in result:
            result.update(received_at=time.time(), findings=describe_survey(result))
        return result
