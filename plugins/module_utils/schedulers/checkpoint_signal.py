# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which processes are due the checkpoint signal. It kills one with no handler, so none such gets it."""

from __future__ import annotations

import re
import signal
from typing import Mapping, Sequence

from ..occupancy.job_identity import owner_of
from ..system import processes
from ..system.host import Host
from ..system.processes import Holder
from .base import signal_named

VARIABLE = "FLEETHEALTH_CHECKPOINT_SIGNAL"
CLUSTERS = ("kubernetes", "slurm", "flux")


def handles(host: Host, pid: int, name: str) -> bool:
    caught = re.search(r"^SigCgt:\s*([0-9a-f]+)$", host.read_optional(f"/proc/{pid}/status") or "", re.M)
    return caught is not None and bool(int(caught[1], 16) >> (signal.Signals[f"SIG{name}"] - 1) & 1)


def _wanted(host: Host, pid: int, by_pod: Mapping[str, str], is_told: bool) -> str | None:
    environment = processes.environment(host, pid) or {}
    owner = owner_of(host, processes.cgroups(host, pid), environment)
    if owner and owner.scheduler in CLUSTERS:
        return by_pod.get(owner.id or "")
    return signal_named(environment[VARIABLE]) if VARIABLE in environment and not is_told else None


def wanted(host: Host, jobs: Sequence[Holder], by_pod: Mapping[str, str], told: Sequence[Holder]) -> dict[Holder, str]:
    """The signal that each is due. A pod opts in through its scheduler, and anything else through its environment."""
    names = {job: _wanted(host, job.pid, by_pod, job in told) for job in jobs}
    return {job: name for job, name in names.items() if name and handles(host, job.pid, name)}
