# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a machine remembers of repairs, and the checks that come before every action on it."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from dataclasses import asdict, dataclass, field
from typing import Any, Callable, Iterator, Sequence

from .errors import HostError
from .host import NEEDS_ROOT, Host
from .kernel_log import end_of_log
from .processes import Holder, gpu_holders

FOLDER = "/var/lib/fleethealth"
CORDON_FILE = f"{FOLDER}/cordon"
LEDGER_FILE = f"{FOLDER}/ledger.json"
LOCK_FILE = f"{FOLDER}/lock"
HISTORY_FILE = f"{FOLDER}/history.log"
BY_HAND = "a playbook"
UNDO_SECONDS = 120
LOCK_WAIT_SECONDS = 15


@dataclass
class Step:
    """Who asks, and why. Without an epoch it is a person's own playbook, which needs no cordon."""

    owner: str = BY_HAND
    epoch: int | None = None
    # The same for every try at one action of one repair, so that a second try can see the first.
    token: str | None = None
    reason: str = "requested by a playbook"
    controller_boot_id: str | None = None
    # Where the log stood when the last rung ended.
    treated: dict[str, Any] | None = None


@dataclass
class Result:
    outcome: str  # done, pending, skipped, failed or inconclusive
    reason: str
    changed: bool = False
    details: dict[str, Any] = field(default_factory=dict)


class Wait(Exception):
    """The action may not run yet."""


@dataclass
class Ledger:
    owner: str | None = None
    epoch: int = 0
    # Commands that put back what an action changed, last first. They hold only for the boot that wrote them.
    undo: list[list[str]] = field(default_factory=list)
    undo_boot_id: str | None = None
    drained: bool = False
    # The last rung begun: its token, the boot that it began in, and its result once it has one.
    rung: dict[str, Any] = field(default_factory=dict)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def between_actions(host: Host) -> Iterator[bool]:
    """Whether no action is running. If so, none starts until the block ends."""
    try:
        descriptor = os.open(host.path(LOCK_FILE), os.O_RDONLY)
    except OSError:
        descriptor = None
    try:
        yield descriptor is None or _try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        if descriptor is not None:
            os.close(descriptor)


def last_repair(host: Host) -> dict[str, Any] | None:
    """Where the log stood after the last rung, if the machine has been returned to service since."""
    try:
        ended = json.loads(host.read(LEDGER_FILE))["rung"]["result"]
        return None if host.exists(CORDON_FILE) or ended["outcome"] != "done" else dict(ended["details"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


class Session:
    """One action's hold on the machine. In check mode it writes nothing."""

    def __init__(self, host: Host, step: Step, check_mode: bool, daemons: Sequence[str] = ()) -> None:
        self.host, self.step, self.check_mode, self.daemons = host, step, check_mode, daemons
        self.ledger = Ledger()

    def perform(self, action: Callable[[Session], Result]) -> Result:
        try:
            with self._lock():
                self._admit()
                return action(self)
        except Wait as wait:
            return Result("pending", str(wait))
        except HostError as error:
            return Result("inconclusive", str(error))
        except OSError as error:
            fix = NEEDS_ROOT if isinstance(error, PermissionError) else "check the machine's disk"
            return Result("inconclusive", f"{error.filename or FOLDER}: {error.strerror}; {fix}")

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        if self.check_mode:
            yield
            return
        os.makedirs(self.host.path(FOLDER), mode=0o755, exist_ok=True)
        descriptor = os.open(self.host.path(LOCK_FILE), os.O_WRONLY | os.O_CREAT, 0o644)
        try:
            deadline = time.monotonic() + LOCK_WAIT_SECONDS
            while not _try_lock(descriptor, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise Wait("another action is running on the machine")
                time.sleep(0.1)
            yield
        finally:
            os.close(descriptor)

    def _admit(self) -> None:
        if self.host.exists(LEDGER_FILE):
            try:
                stored = json.loads(self.host.read(LEDGER_FILE))
                self.ledger = Ledger(**{key: stored[key] for key in asdict(Ledger()) if key in stored})
            except (ValueError, TypeError) as error:
                raise HostError(f"{LEDGER_FILE} is damaged ({error}); check the machine, then remove it") from error
        epoch = self.step.epoch
        if epoch is not None and self.ledger.owner == self.step.owner and epoch < self.ledger.epoch:
            raise HostError(
                f"epoch {epoch} is older than the machine's {self.ledger.epoch}, so the repair has passed to another "
                f"controller; if the store was restored from a backup instead, remove {LEDGER_FILE}"
            )
        if epoch is not None and self.cordon_owner() in (None, self.step.owner):
            self.ledger.owner, self.ledger.epoch = self.step.owner, epoch
            self.save()
        self.restore()

    def save(self) -> None:
        if not self.check_mode:
            self.host.write(LEDGER_FILE, json.dumps(asdict(self.ledger)))

    def will_undo(self, argv: Sequence[str]) -> None:
        self.ledger.undo.append(list(argv))
        self.ledger.undo_boot_id = self.host.boot_id()
        self.save()

    def restore(self) -> list[str]:
        """Put back what this or an interrupted action changed. Returns what would not go back."""
        failures = []
        while self.ledger.undo and not self.check_mode:
            argv = self.ledger.undo[-1]
            if self.ledger.undo_boot_id == self.host.boot_id():
                ended = self.host.run(argv, UNDO_SECONDS)
                if ended.status != 0:
                    failures.append(ended.describe(" ".join(argv)))
            self.ledger.undo.pop()
            self.save()
        return failures

    def cordon_owner(self) -> str | None:
        """None where there is no cordon. A file that we did not write is a person's cordon."""
        if not self.host.exists(CORDON_FILE):
            return None
        try:
            return str(json.loads(self.host.read(CORDON_FILE))["owner"])
        except (ValueError, KeyError, TypeError):
            return "a person"

    def refuse_foreign_cordon(self) -> None:
        owner = self.cordon_owner()
        if owner not in (None, self.step.owner):
            raise Wait(f"cordoned by {owner}, so it is left alone until {CORDON_FILE} is gone")

    def require_cordon(self) -> None:
        self.refuse_foreign_cordon()
        if self.step.epoch is not None and self.cordon_owner() is None:
            raise HostError(f"someone removed {CORDON_FILE}, so the machine may be back in use")

    def place_cordon(self) -> None:
        cordon = {"owner": self.step.owner, "reason": self.step.reason, "since": int(time.time())}
        self.host.write(CORDON_FILE, json.dumps(cordon) + "\n")

    def jobs(self) -> list[Holder]:
        return [holder for holder in gpu_holders(self.host) if not holder.is_daemon(self.daemons)]

    def require_empty(self) -> None:
        self.require_cordon()
        jobs = self.jobs()
        if jobs:
            more = f" and {len(jobs) - 5} more" if len(jobs) > 5 else ""
            raise Wait(f"the GPU is held by {', '.join(map(str, jobs[:5]))}{more}")

    def is_controller(self) -> bool:
        return self.step.controller_boot_id == self.host.boot_id()

    def began_earlier(self) -> bool:
        return self.step.token is not None and self.ledger.rung.get("token") == self.step.token

    def begin_rung(self, action: str) -> None:
        """Leave word on the machine of what is about to happen to it, and why."""
        self.ledger.rung = {"token": self.step.token, "boot_id": self.host.boot_id()}
        self.save()
        note = " ".join(f"{action} by {self.step.owner}: {self.step.reason}".split())
        note = "".join(char if char.isprintable() else "?" for char in note)
        with open(self.host.path(HISTORY_FILE), "a", encoding="utf-8") as history:
            history.write(f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {note}\n")
        if self.host.which("logger"):
            self.host.run(["logger", "-t", "fleethealth", "--", note], 5)

    def rung_ended(self, outcome: str, reason: str) -> Result:
        """The result carries the log's position, so that what the rung itself logged is taken for no new fault."""
        details: dict[str, Any] = {"boot_id": self.host.boot_id()}
        with contextlib.suppress(HostError):
            details["log_time"] = end_of_log(self.host)["microseconds"] / 1e6
        result = Result(outcome, reason, outcome != "skipped", details)
        self.ledger.rung["result"] = asdict(result)
        self.save()
        return result
