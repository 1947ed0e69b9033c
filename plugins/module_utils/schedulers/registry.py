# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The cluster schedulers, by the value of fleethealth_scheduler."""

from __future__ import annotations

from ..common.errors import HostError
from ..session.ledger import Session
from .base import Cluster, Options
from .flux import Flux
from .kubernetes import Kubernetes
from .slurm import Slurm


def cluster_for(name: str, session: Session, options: Options) -> Cluster:
    for kind in (Kubernetes, Slurm, Flux):
        if kind.title.lower() == name.strip().lower():
            return kind(session, options)
    raise HostError(f"fleethealth_scheduler is {name!r}; it must be none, kubernetes, slurm or flux")
