# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether a controller still holds its claim, as an Ansible process can tell without the store."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Mapping
from typing import Any

from ..module_utils.system.host import lease_clock, own_boot_id

# A controller that is only slow may renew a moment late.
PATIENCE_SECONDS = 5


def _process_space() -> str | None:
    """Pids mean the same only within one boot and one namespace."""
    try:
        return f"{own_boot_id()}/{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return None


def _start_time(pid: int) -> str | None:
    """None where it cannot be read, and "gone" for a zombie."""
    try:
        with open(f"/proc/{pid}/stat", encoding="utf-8", errors="replace") as file:
            fields = file.read().rpartition(")")[2].split()
    except OSError:
        return None
    return "gone" if fields[0] in "ZX" else fields[19]


def driver_name(pid: int) -> str:
    return f"{socket.gethostname()} {_process_space()} {pid} {_start_time(pid)}"


def is_provably_dead(driver: str) -> bool:
    parts = driver.split(" ")
    if len(parts) != 4 or parts[1] != _process_space() or not parts[2].isdigit():
        return False
    try:
        os.kill(int(parts[2]), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return _start_time(int(parts[2])) not in (None, parts[3])


def _terms(lease: Mapping[str, Any]) -> Mapping[str, Any]:
    if "file" not in lease:
        return lease
    try:
        with open(lease["file"], encoding="utf-8") as file:
            terms: Mapping[str, Any] = json.load(file)
    except (OSError, ValueError):
        return {"until": 0, "claims": []}
    return terms


def seconds_left(lease: Mapping[str, Any]) -> float | None:
    """None once the claim may have passed on. `fleethealth run` keeps its terms in a file, which it renews."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_provably_dead(lease["driver"]):
        terms = _terms(lease)
        if "claims" in terms and lease["claim"] not in terms["claims"]:
            break
        left: float = terms["until"] - lease_clock()
        if left > 0:
            return left + float(terms.get("slack", 0))
        if time.monotonic() > deadline:
            break
        time.sleep(0.2)
    return None
