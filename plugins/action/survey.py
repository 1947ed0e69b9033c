# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ..module_utils.kernel.descriptions import describe_survey
from ..plugin_utils.naming import unnamed_faults, with_names
from ..plugin_utils.quick_start import with_quick_start
from ..plugin_utils.ssh_action import SshAction


class ActionModule(SshAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        if "amend" in self._task.args:
            return self._amend(**self._task.args["amend"])
        result: dict[str, Any] = self._execute_module("fleethealth.gpu.survey", task_vars=task_vars)
        if "cursor" in result:
            # A machine gives only ages, because its own clock may say 1970.
            result["received_at"] = time.time()
            result.update(findings=describe_survey(result), unnamed=unnamed_faults(result))
        return result

    def _configure_module(self, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        built, *rest = super()._configure_module(*arguments, **options)
        return (with_quick_start(built), *rest)

    def _amend(self, survey: Mapping[str, Any], answer: Mapping[str, Any]) -> dict[str, Any]:
        result = with_names(survey, answer)
        return dict(result, findings=describe_survey(result))
