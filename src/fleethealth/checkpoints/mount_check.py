# SPDX-License-Identifier: Apache-2.0
"""Tells a directory that is not mounted from a job that has yet to save. The two look the same from inside."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path


def _is_bare(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        return not (folder.exists() and any(folder.iterdir()))
    return False


class MountCheck:
    """Keeps a record of the job in the user's home. Where that cannot be written, it notices less."""

    def __init__(self, job_folder: Path) -> None:
        self._folder = Path(os.path.normpath(job_folder))
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        name = f"{self._folder.name}-{hashlib.sha256(os.fsencode(self._folder)).hexdigest()[:16]}"
        self._saved = Path(state, "fleethealth/checkpoints", f"{name}.saved")
        self._began = self._saved.with_name(f"{name}.began")

    def _write(self, record: Path) -> None:
        if record.is_absolute() and not os.path.exists(record):
            with contextlib.suppress(OSError):
                record.parent.mkdir(parents=True, exist_ok=True)
                record.write_bytes(os.fsencode(self._folder) + b"\n")

    def note_saved(self) -> None:
        self._write(self._saved)

    def note_nothing_saved(self) -> None:
        """A first try that only looked leaves no store for its requeue to find."""
        if os.environ.get("SLURM_JOB_ID") and not os.path.exists(self._folder):
            self._write(self._began)

    def objection(self) -> str | None:
        """Why it cannot be believed that the job has no checkpoint."""
        store = self._folder.parent
        if os.path.exists(self._saved):
            return (
                f"it has been seen to have one; check that {store} is mounted. "
                f"To start afresh, use a new job name, or remove {self._saved}"
            )
        is_requeued = os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")
        if is_requeued and _is_bare(store.parent) and not os.path.exists(self._began):
            return (
                f"Slurm has started it before, and there is nothing in {store.parent}; check that it is mounted. "
                f"If the job has never saved, make the directory {store}"
            )
        return None
