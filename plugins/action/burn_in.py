# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleActionFail

from ..plugin_utils.kernels import shipped_ptx
from ..plugin_utils.setting_readers import OLD_NAMES, require_agreement
from ..plugin_utils.step_action import StepAction


class ActionModule(StepAction):
    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        self._require_aliases_to_agree()
        self._arguments.setdefault("ptx", shipped_ptx())
        return self.call_module(task_vars)

    def _require_aliases_to_agree(self) -> None:
        """Ansible would only warn, and take the old name's value."""
        for names in OLD_NAMES.items():
            name, old = (each.removeprefix("burn_in_") for each in names)
            if name in self._arguments and old in self._arguments:
                try:
                    require_agreement(name, self._arguments[name], old, self._arguments[old])
                except ValueError as error:
                    raise AnsibleActionFail(str(error)) from None
