# SPDX-License-Identifier: Apache-2.0
"""The folder in which a part is unpacked and checked, beside where it will go."""

from __future__ import annotations

import contextlib
import fcntl
import shutil
import tempfile
import time
import uuid
from pathlib import Path
from typing import Iterator

SCRATCH_PREFIX = ".restoring-"
# One that has no lock, as on a file system without them, is taken for abandoned at this age.
UNLOCKED_SECONDS = 24 * 3600


def _is_abandoned(folder: Path) -> bool:
    """Raises OSError if its restore still runs."""
    try:
        with open(folder / "lock", "r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    except FileNotFoundError:
        return time.time() - folder.stat().st_mtime > UNLOCKED_SECONDS


def _clear_abandoned(parent: Path) -> None:
    for folder in list(parent.glob(f"{SCRATCH_PREFIX}*")):
        with contextlib.suppress(OSError):
            if folder.is_dir() and _is_abandoned(folder):
                # Renamed first: a restore whose lock is not seen from here must fail, not go on with half its files.
                shutil.rmtree(folder.rename(parent / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"), ignore_errors=True)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Those that killed restores left there are cleared away first."""
    parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent))
    try:
        with open(folder / "lock.new", "xb") as lock:
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (folder / "lock.new").rename(folder / "lock")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
