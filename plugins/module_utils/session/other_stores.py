# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which stores manage this machine. Two would each spend a budget of their own, and repair the same fault twice."""

from __future__ import annotations

import contextlib
import os
import time

from ..system.host import Host

FOLDER = "/var/lib/fleethealth/stores"
FORGOTTEN_AFTER_SECONDS = 86400


def key_of(store: str) -> str:
    """A follower is given this, because the library that computes it would add a quarter to its memory."""
    import hashlib

    return hashlib.sha256(store.encode()).hexdigest()[:12]


def sign_in(host: Host, store: str, description: str, key: str | None = None) -> None:
    own = f"{FOLDER}/{key or key_of(store)}"
    # Whoever may not write here can take no action either, and is nobody's rival.
    with contextlib.suppress(OSError):
        if host.exists(own):
            os.utime(host.path(own))
        else:
            host.write(own, description + "\n")


def rivals_of(host: Host, store: str, key: str | None = None) -> list[str]:
    """One sentence for each other store that has signed in lately."""
    rivals, own = [], f"{FOLDER}/{key or key_of(store)}"
    for path in (f"{FOLDER}/{name}" for name in host.list(FOLDER) if len(name) == 12):
        with contextlib.suppress(FileNotFoundError):
            if path != own and time.time() - os.stat(host.path(path)).st_mtime < FORGOTTEN_AFTER_SECONDS:
                rivals.append(
                    f"another store manages it too ({host.read(path).strip()[:200]}), so nothing is done to it; "
                    f"use one fleethealth_state everywhere, then remove {FOLDER} on the machine"
                )
    return rivals
