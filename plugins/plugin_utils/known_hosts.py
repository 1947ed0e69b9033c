# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Changes one machine's entry in the known_hosts file that Ansible's ssh reads for it."""

from __future__ import annotations

import fcntl
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..module_utils.common.errors import HostError

_PUBLIC_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa)-[\w-]+ AAAA[A-Za-z0-9+/]+={0,2})(?=\s|$)", re.M)


def public_keys(text: str) -> list[str]:
    return _PUBLIC_KEY.findall(text)


def output_of(argv: Sequence[str]) -> str:
    """Whatever its status."""
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=60, check=False
        ).stdout
    except subprocess.TimeoutExpired:
        return ""
    except OSError as error:
        raise HostError(f"{argv[0]!r} cannot be run on the controller: {error.strerror}") from error


class KnownHosts:
    def __init__(self, connection: Any) -> None:
        if connection.transport != "ssh":
            raise HostError("host keys are renewed only for the ssh connection; set fleethealth_reimage_host_key")
        option = connection.get_option
        self._program = option("ssh_executable")
        given = (option(name) or "" for name in ("ssh_args", "ssh_common_args", "ssh_extra_args"))
        self._arguments = [word for words in given for word in shlex.split(words)]
        self._arguments += ["-p", str(option("port"))] if option("port") else []
        self._arguments += ["-l", option("remote_user")] if option("remote_user") else []
        self._arguments += ["--", option("host")]
        lines = output_of([self._program, "-G", *self._arguments]).splitlines()
        resolved = dict(line.partition(" ")[::2] for line in lines)
        if "hostname" not in resolved:
            raise HostError("`ssh -G` cannot resolve the machine; check its ssh arguments")
        address = resolved["hostname"] if resolved["port"] == "22" else f"[{resolved['hostname']}]:{resolved['port']}"
        self._name = resolved.get("hostkeyalias", address)
        # ssh prints the paths unquoted.
        paths = re.split(r" (?=[/~])", resolved.get("userknownhostsfile", ""))
        self._files = [Path(path).expanduser() for path in paths if path not in ("", "none", os.devnull)]

    def require_writable(self) -> None:
        for path in self._files[:1]:
            if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
                raise HostError(f"the new host key could not be written to {path}; make it and its folder writable")

    def trust(self, keys: Sequence[str]) -> None:
        if not (keys and self._files):
            return
        folder = os.open(self._files[0].parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)  # ssh-keygen replaces the file, so two at once would lose a line
            for path in filter(Path.exists, self._files):
                output_of(["ssh-keygen", "-R", self._name, "-f", str(path)])
            with open(self._files[0], "a", encoding="utf-8") as file:
                file.writelines(f"{self._name} {key}\n" for key in keys)
        finally:
            os.close(folder)

    def offered(self) -> list[str]:
        """The key that the machine shows now, by the way that Ansible goes. No credential is offered for it."""
        with tempfile.TemporaryDirectory() as folder:
            seen = Path(folder, "seen")
            seen.touch()
            options = [f'UserKnownHostsFile="{seen}"', f"GlobalKnownHostsFile={os.devnull}", "ControlPath=none"]
            options += ["StrictHostKeyChecking=accept-new", "PreferredAuthentications=none", "BatchMode=yes"]
            output_of([self._program, *(f"-o{each}" for each in options), "-oConnectTimeout=20", *self._arguments, ":"])
            return public_keys(seen.read_text())
