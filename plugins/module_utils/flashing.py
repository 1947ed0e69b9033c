# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs a flash command at most once, whatever becomes of the controller that asked for it."""

from __future__ import annotations

import hashlib
import json
import socket
from typing import Any, Mapping, Sequence

from .errors import HostError
from .host import Host
from .ledger import Result, Step, Wait

FOLDER = "~/.local/state/fleethealth/flashes"


def _stored(host: Host, record: str) -> Result:
    stored = json.loads(host.read(record))
    if "outcome" not in stored:
        raise HostError("the flash was begun, and cut off before it ended")
    return Result(stored["outcome"], stored["reason"], details={"begun": True, "carried": stored["carried"]})


def _run(host: Host, record: str, argv: Sequence[str], seconds: float, carried: Mapping[str, Any]) -> Result:
    if not host.which(argv[0]):
        raise HostError(f"the flash command {argv[0]!r} was not found on {socket.gethostname()}")
    host.write(record, "{}")
    # Flash tools print the passwords that they are given, on standard output.
    ended = host.run(argv, seconds)._replace(stdout="")
    outcome, reason = ("done", "flashed") if ended.status == 0 else ("failed", ended.describe("the flash command"))
    host.write(record, json.dumps({"outcome": outcome, "reason": reason, "carried": carried}))
    return Result(outcome, reason, True, {"begun": True, "carried": carried})


def flash(
    host: Host, step: Step, folder: str, machine: str, argv: Sequence[str], seconds: float, carried: Mapping[str, Any]
) -> Result:
    """The result of this step's flash, waiting for one that is under way. With no `argv` it begins none.

    `carried` is what the erased machine must be told afterwards.
    """
    name = hashlib.sha256(f"{step.owner} {machine} {step.token}".encode()).hexdigest()[:24]
    record = f"{folder}/{name}.json"
    with host.lock(f"{folder}/{name}.lock", seconds) as is_ours:
        if not is_ours:
            raise Wait("an earlier flash is still running")
        if host.exists(record):
            return _stored(host, record)
        if not argv:
            return Result("done", "not begun", details={"begun": False, "flasher": f"{socket.gethostname()}:{folder}"})
        step.require_lease()
        return _run(host, record, argv, seconds, carried)
