# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Cordon, drain and uncordon for a machine with no scheduler. Nothing here ever kills a process."""

from __future__ import annotations

import time
from typing import Sequence

from .errors import HostError
from .ledger import CORDON_FILE, Result, Session, Wait

DRAIN_WAIT_SECONDS = 30
HOOK_SECONDS = 600


def cordon(session: Session) -> Result:
    session.refuse_foreign_cordon()
    if session.cordon_owner():
        return Result("done", "already cordoned")
    if not session.check_mode:
        session.place_cordon()
    return Result("done", "cordoned", changed=True)


def _run_hook(session: Session, argv: Sequence[str], name: str) -> None:
    ended = session.host.run(argv, HOOK_SECONDS)
    if ended.status != 0:
        raise HostError(ended.describe(name))


def drain(session: Session, command: Sequence[str], wait_seconds: float) -> Result:
    session.require_cordon()
    # Work can come back by itself, so the hook runs again whenever there is any.
    asks = bool(command) and (not session.ledger.drained or bool(session.jobs()))
    if session.check_mode:
        return Result("done", f"would wait for {len(session.jobs())} processes to leave the GPU", changed=asks)
    if asks:
        session.ledger.drained = True
        session.save()
        _run_hook(session, command, "the drain command")
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            session.require_empty()
        except Wait as wait:
            if time.monotonic() >= deadline:
                return Result("pending", str(wait), changed=asks)
            time.sleep(0.5)
        else:
            return Result("done", "no job holds the GPU", changed=asks)


def uncordon(session: Session, command: Sequence[str]) -> Result:
    session.refuse_foreign_cordon()
    changed = session.cordon_owner() is not None or session.ledger.drained
    if not session.check_mode:
        # The cordon goes first, because the launchers that the hook starts look for it.
        session.host.remove(CORDON_FILE)
        if command and session.ledger.drained:
            _run_hook(session, command, "the resume command")
        session.ledger.drained = False
        session.save()
    return Result("done", "uncordoned" if changed else "not cordoned", changed=changed)
