# SPDX-License-Identifier: Apache-2.0
"""Each message names the cause and the fix."""

from __future__ import annotations

import re


def without_secrets(text: str) -> str:
    """Leaves out the user, the password and the query of each URL in it."""
    return re.sub(r"(://[^\s?]*)\?\S+", r"\1?***", re.sub(r"://\S*@", "://***@", text))


class CheckpointError(Exception):
    """The store could not be used. It holds what it held before."""

    exit_status = 1


class UsageError(CheckpointError):
    exit_status = 2


class NoSpaceError(CheckpointError):
    """The store's disk, or its quota, is full."""


class DamagedError(CheckpointError):
    """What was stored does not read back whole."""


class FencedError(CheckpointError):
    """The job has been started elsewhere. This copy must stop."""

    exit_status = 4

    def __init__(self, job: str, epoch: int, current: int) -> None:
        super().__init__(job, epoch, current)
        self.job, self.epoch, self.current = job, epoch, current

    def __str__(self) -> str:
        return f"job {self.job} has passed from epoch {self.epoch} to epoch {self.current}; this copy of it must stop"
