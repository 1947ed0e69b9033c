"""How ssh would reach a host. It is asked, since only it reads its configuration rightly."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence

RESOLVE_SECONDS = 20


class StreamError(Exception):
    """Why a host has no stream, in words."""


class RefusedError(StreamError):
    """Trying again soon would not help, and could lock the account."""


class Route:
    def __init__(self, ssh: Sequence[str], host: str) -> None:
        self._ssh, self._alias = ssh, host
        said = subprocess.run(
            [*ssh, "-G", "--", host],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            timeout=RESOLVE_SECONDS,
        )
        if said.returncode:
            raise RefusedError(f"ssh cannot work out how to reach it: {said.stderr.strip()[-300:]}")
        self._values: dict[str, list[str]] = {}
        for name, _space, value in (line.partition(" ") for line in said.stdout.splitlines()):
            self._values.setdefault(name, []).append(value)
        self.host, self.port, self.user = self["hostname"], int(self["port"]), self["user"]
        self.seconds = float(self["connecttimeout"] or 0) or 10

    def __getitem__(self, name: str) -> str:
        """Empty where it is not set."""
        value = self._values.get(name, [""])[0]
        return "" if value == "none" else value

    def is_on(self, name: str) -> bool:
        return self[name] not in ("no", "false")

    def expand(self, text: str) -> str:
        tokens = {"%": "%", "h": self.host, "p": str(self.port), "r": self.user, "n": self._alias, "d": "~"}
        return re.sub(r"%(.)", lambda match: tokens.get(match[1], match[0]), text)

    def paths(self, name: str) -> list[str]:
        # ssh lists several on one line, and does not quote one that has a space.
        listed = (path for value in self._values.get(name, ()) for path in re.split(r" (?=[/~])", value))
        return [os.path.expanduser(self.expand(path)) for path in listed if path != "none"]

    @property
    def agent(self) -> str | None:
        named = self._values.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if named == "SSH_AUTH_SOCK" or named.startswith("$"):
            return os.environ.get(named.strip("${}"))
        return next(iter(self.paths("identityagent")), None)

    @property
    def proxy(self) -> list[str] | None:
        """The command whose standard input and output lead to the host."""
        if self["proxycommand"]:
            return ["/bin/sh", "-c", f"exec {self.expand(self['proxycommand'])}"]
        if not self["proxyjump"]:
            return None
        *earlier, last = self.expand(self["proxyjump"]).split(",")
        # As ssh does, only the choice of configuration file is passed on to the jump.
        files = re.findall(r"(?:^| )-F ?('[^']*'|\S+)", shlex.join(self._ssh))
        options = [*(["-F", *shlex.split(files[-1])] if files else ()), *(["-J", ",".join(earlier)] if earlier else ())]
        target = f"[{self.host}]:{self.port}"
        return [self._ssh[0], *options, "-oBatchMode=yes", "-W", target, "--", f"ssh://{last.removeprefix('ssh://')}"]
