# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base of every action that reaches a machine."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase


class SshAction(ActionBase):  # type: ignore[misc]
    """An action whose failure to connect carries ssh's error message, which tells a refusal from silence."""

    def _low_level_execute_command(self, *arguments: Any, **options: Any) -> Any:
        execute = super()._low_level_execute_command
        try:
            return execute(*arguments, **options)
        except AnsibleConnectionFailure as error:
            if not isinstance(error.__cause__, BrokenPipeError):
                raise
        # ssh ended before it had read the module, so nothing ran. If ssh then takes over a millisecond to exit,
        # Ansible reports only the broken pipe. A command with no input has no pipe to break, and raises the real error.
        execute("true", sudoable=False)
        return execute(*arguments, **options)
