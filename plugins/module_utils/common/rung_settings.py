# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks that a power driver or a way of reimaging has the settings that it needs."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from .errors import HostError

# What each power driver cannot do without.
REQUIRED = {
    "redfish": ("bmc_address", "bmc_user", "bmc_password"),
    "ipmi": ("bmc_address", "bmc_user", "bmc_password"),
    "boardctl": ("jetson_bsp", "boardctl_serial"),
    "command": ("power_off_command", "power_on_command"),
    "url": ("power_off_url", "power_on_url"),
}
# Each way of reimaging, and what it cannot do without.
METHODS = {
    "jetson": ("jetson_bsp", "jetson_usb_port"),
    "efibootmgr": ("reimage_host_key",),
    "redfish": (*REQUIRED["redfish"], "reimage_host_key"),
    "command": ("reimage_command",),
    "tasks": ("reimage_tasks",),
}


def require(settings: Mapping[str, Any], names: Sequence[str], needed_by: str) -> None:
    missing = [f"fleethealth_{name}" for name in names if not settings.get(name)]
    if missing:
        raise HostError(f"{needed_by} needs {' and '.join(missing)}; set {'it' if len(missing) == 1 else 'them'}")


def method_of(settings: Mapping[str, Any]) -> str | None:
    """A command or a tasks file needs no other setting to choose it."""
    named = str(settings.get("reimage") or "").strip().lower()
    return named or next((name for name in ("command", "tasks") if settings.get(f"reimage_{name}")), None)


def require_method(settings: Mapping[str, Any]) -> str:
    method = method_of(settings)
    if method not in METHODS:
        raise HostError(f"there is no way to reimage it; set fleethealth_reimage to one of {', '.join(METHODS)}")
    require(settings, METHODS[method], f"fleethealth_reimage: {method}")
    if settings.get("reimage_host_key") == "planted" and method != "jetson":
        raise HostError("a host key is planted only in a Jetson's image; change fleethealth_reimage_host_key")
    return method
