# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The sensors' names, and the form of a site's own checks."""

from __future__ import annotations

import os
import re
from typing import Any, Mapping

from .values import as_argv

# What each one watches, as `doctor` says it.
SENSORS = {
    "equipment": "GPUs, NVLinks and Fabric Manager",
    "gpu": "GPU heat, clocks, memory, lanes and fabric",
    "gpu_details": "GPU PCIe replays",
    "nvlink_errors": "NVLink errors",
    "pcie": "PCIe lanes and errors",
    "thermal": "thermal zones",
    "fan": "the board's fan",
    "over_current": "over-current",
    "power_mode": "the power mode",
    "ethernet": "Ethernet speed and CRC errors",
    "rdma": "InfiniBand and RoCE ports",
    "gids": "GIDs",
    "memory": "memory pressure",
    "edac": "host memory errors",
    "disks": "NVMe drives and RAIDs",
    "filesystems": "filesystems",
    "services": "services",
    "versions": "driver and firmware versions",
    "bmc": "the BMC's fans, power supplies and event log",
    "check": "the site's checks",
}
CHECK_FORMATS = ("nagios", "nhc", "dcgm")
CHECK_SECONDS, MAX_CHECK_SECONDS, MAX_CHECKS = 30, 120, 20
_FORMAT_OF_PROGRAM = {"nhc": "nhc", "dcgmi": "dcgm"}
_KEYS = ("command", "format", "every_seconds", "timeout_seconds")


def _seconds(check: Mapping[str, Any], key: str, least: float, most: float) -> float | None:
    if check.get(key) is None:
        return None
    try:
        if least <= float(check[key]) <= most and not isinstance(check[key], bool):
            return float(check[key])
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{key} must be a number from {least:g} to {most:g}")


def _checked_check(given: Any) -> dict[str, Any]:
    check = given if isinstance(given, Mapping) else {"command": given}
    if set(check) - set(_KEYS):
        raise ValueError(f"it takes only {', '.join(_KEYS)}")
    command = as_argv(check.get("command"))
    if not (command and isinstance(command, list) and all(isinstance(word, str) for word in command)):
        raise ValueError("it needs a command, as text or a list of words")
    form = str(check.get("format") or _FORMAT_OF_PROGRAM.get(os.path.basename(command[0]), "nagios")).strip().lower()
    if form not in CHECK_FORMATS:
        raise ValueError(f"format must be one of {', '.join(CHECK_FORMATS)}")
    return {
        "command": [str(word) for word in command],
        "format": form,
        "every_seconds": _seconds(check, "every_seconds", 0, 366 * 86400),
        "timeout_seconds": _seconds(check, "timeout_seconds", 0.1, MAX_CHECK_SECONDS) or CHECK_SECONDS,
    }


def checked_site_checks(value: Any) -> dict[str, dict[str, Any]]:
    """Raises ValueError."""
    if not isinstance(value, Mapping) or len(value) > MAX_CHECKS:
        raise ValueError(f"must be a mapping of at most {MAX_CHECKS} names, each to a command")
    checks = {}
    for name, given in value.items():
        if not re.fullmatch(r"[\w.-]{1,60}", str(name)):
            raise ValueError("each name must be of letters, digits, ., - and _")
        try:
            checks[str(name)] = _checked_check(given)
        except ValueError as error:
            raise ValueError(f"in {name}, {error}") from None
    return checks
