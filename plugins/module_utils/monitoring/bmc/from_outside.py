# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Reads a BMC over the network, from the host that can reach it."""

from __future__ import annotations

import re
from typing import Any, Mapping

from ...common.errors import HostError
from ...common.rung_settings import REQUIRED, require
from ...rungs.power_drivers import run_ipmitool
from ...rungs.redfish import LoginError, Redfish
from ...system.host import Host
from ..sensors.base import Parts
from . import ipmi, redfish, report

SECONDS = 120
_LOGIN_SECONDS = 30
# Only with -v does ipmitool tell a refusal from silence.
_REFUSED = re.compile(r"RAKP \d HMAC is invalid|unauthorized (name|role)|invalid (role|name)|Privilege Level", re.I)
_FIX = "check fleethealth_bmc_address, its user and its password"


def _by_ipmi(host: Host, settings: Mapping[str, Any]) -> Parts | None:
    ended = run_ipmitool(host, settings, ["-v", "chassis", "power", "status"], _LOGIN_SECONDS)
    if ended.status != 0:
        if _REFUSED.search(ended.stderr):
            raise LoginError("the BMC refused the login; check fleethealth_bmc_user and fleethealth_bmc_password")
        last_line = ended._replace(stdout="", stderr=ended.stderr.strip().rpartition("\n")[2])
        raise HostError(f"{last_line.describe('ipmitool')}; {_FIX}")
    if ended.stdout.strip().endswith(" off"):
        return None
    return ipmi.parts_from(run_ipmitool(host, settings, ipmi.ARGUMENTS, SECONDS, ipmi.SCRIPT, ipmi.VARIABLES))


def read_bmc(host: Host, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The module's answer. A BMC that cannot be read is an answer too."""
    protocol = settings["protocol"]
    try:
        require(settings, REQUIRED[protocol], "reading the BMC")
        parts = _by_ipmi(host, settings) if protocol == "ipmi" else redfish.Reader(Redfish(settings), SECONDS).read()
    except HostError as error:
        errors = {"bmc": report.plain(error, 400)}
        return {"readings": {}, "sensor_errors": errors, "refused": isinstance(error, LoginError), "is_off": False}
    return {"readings": {"bmc": parts or {}}, "sensor_errors": {}, "refused": False, "is_off": parts is None}
