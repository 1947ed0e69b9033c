# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs the user's playbook on one machine, as a process of its own: Ansible cannot include a playbook in a role.

A child inherits none of the command line or the passwords, so they are handed on here.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible import context

from ..module_utils.common.errors import HostError
from .scratch import memory_folder

_WITH_A_VALUE = {
    "remote_user": "--user",
    "private_key_file": "--private-key",
    "connection": "--connection",
    "timeout": "--timeout",
    "become_method": "--become-method",
    "become_user": "--become-user",
    "ssh_common_args": "--ssh-common-args",
    "ssh_extra_args": "--ssh-extra-args",
}
# With these the child would take itself for the job that AWX or ansible-runner is following.
_NOT_INHERITED = ("ANSIBLE_STDOUT_CALLBACK", "AWX_ISOLATED_DATA_DIR", "FLEETHEALTH_ORDERS", "FLEETHEALTH_RESULTS_FILE")


class Provisioning:
    def __init__(self, playbook: Path, machine: str, inventories: Sequence[str], loader: Any, play: Any) -> None:
        self._playbook, self._machine, self._inventories = playbook, machine, inventories
        self._passwords = {"--connection-password-file": play.password, "--become-password-file": play.become_pass}
        self._vault_secrets = loader._vault.secrets or ()

    def _argv(self, folder: Path) -> list[str]:
        def kept(secret: bytes) -> Path:
            path = folder / str(len(list(folder.iterdir())))
            path.write_bytes(secret)
            return path

        given = context.CLIARGS
        argv = [sys.executable, "-P", "-Wignore", "-m", "ansible", "playbook", str(self._playbook)]
        argv += [f"--limit=@{kept(self._machine.encode())}", *(f"--inventory={each}" for each in self._inventories)]
        argv += [f"{flag}={given[name]}" for name, flag in _WITH_A_VALUE.items() if given.get(name)]
        argv += [f"--extra-vars={each}" for each in given.get("extra_vars") or ()]
        argv += ["--become"] if given.get("become") else []
        argv += [f"{flag}={kept(str(word).encode())}" for flag, word in self._passwords.items() if word]
        return argv + [f"--vault-id={name}@{kept(secret.bytes)}" for name, secret in self._vault_secrets]

    def _run(self, arguments: Sequence[str], seconds: float, trace: Mapping[str, str]) -> tuple[int | None, str]:
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment.update(trace, ANSIBLE_STDOUT_CALLBACK="default", ANSIBLE_NOCOLOR="1", ANSIBLE_FORCE_COLOR="0")
        parent = memory_folder()
        with tempfile.TemporaryDirectory(dir=parent) as folder, tempfile.TemporaryFile() as log:
            argv = [*self._argv(Path(folder)), *arguments]
            with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment) as child:
                try:
                    status = child.wait(seconds)
                except subprocess.TimeoutExpired:
                    status = None
                finally:
                    child.terminate()
            log.seek(0)
            return status, log.read().decode("utf-8", "replace")

    def check(self) -> None:
        status, said = self._run(["--list-hosts"], 120, {})
        if status != 0:
            raise HostError(f"fleethealth_provision_playbook cannot be run: {' '.join(said.split())[:400]}")
        if self._machine not in map(str.strip, said.splitlines()):
            raise HostError(f"no play of {self._playbook} is for {self._machine}; correct its `hosts`")

    def run(self, seconds: float, trace: Mapping[str, str]) -> tuple[bool, str]:
        """Whether it succeeded, and what it printed."""
        status, said = self._run([], seconds, trace)
        return status == 0, said if status is not None else f"{said}\nIt did not finish in {seconds:g} s.\n"
