# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a repair would need of this machine, found without touching its GPU."""

from __future__ import annotations

import os
import sys
from typing import Any, Mapping

from ..common.errors import HostError
from ..session.ledger import FOLDER
from ..system.host import Host
from ..system.processes import gpu_holders


def _may_write(host: Host) -> bool:
    path = host.path(FOLDER)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.access(path, os.W_OK)


def _sees_holders(host: Host) -> bool:
    try:
        gpu_holders(host)
    except HostError:
        return False
    return True


def read_readiness(host: Host, commands: Mapping[str, str]) -> dict[str, Any]:
    """`commands` has the program that each setting names."""
    listed = host.run(["ldconfig", "-p"], 30).stdout if host.which("ldconfig") else None
    libraries = {"libcuda": "libcuda.so.1 ", "jit": "libnvidia-ptxjitcompiler.so"}
    return {
        "python": ".".join(map(str, sys.version_info[:3])),
        "may_repair": _may_write(host) and _sees_holders(host),
        "keeps_journal": bool(host.list("/var/log/journal")),
        "missing": sorted(setting for setting, program in commands.items() if not host.which(program)),
        **{name: None if listed is None else text in listed for name, text in libraries.items()},
    }
