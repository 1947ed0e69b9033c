# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A server's own BMC, through the kernel's IPMI device. That needs no address and no password."""

from __future__ import annotations

from ...system.host import NEEDS_ROOT
from ..bmc import ipmi
from .base import Context, Parts, Sensor, UnavailableError

SECONDS = 40
_DEVICES = ("/dev/ipmi0", "/dev/ipmi/0", "/dev/ipmidev/0")
# The firmware's record that there is a BMC.
_DECLARED = "/sys/firmware/dmi/entries/38-0"


def _read(context: Context) -> Parts:
    host = context.host
    if not any(map(host.exists, _DEVICES)):
        if host.exists(_DECLARED):
            raise UnavailableError("it has a BMC and no /dev/ipmi0; load the modules ipmi_si and ipmi_devintf")
        return {}
    if not host.which("ipmitool"):
        raise UnavailableError("it has a BMC and no ipmitool; install ipmitool")
    ended = host.run(["ipmitool", *ipmi.ARGUMENTS], SECONDS, ipmi.SCRIPT, variables=ipmi.VARIABLES)
    if "Could not open device" in ended.stderr:
        raise UnavailableError(f"ipmitool may not open the BMC's device; {NEEDS_ROOT}")
    return ipmi.parts_from(ended)


# ipmitool is ended at its own deadline, and this leaves the time to say so.
SENSORS = (Sensor("bmc", _read, is_slow=True, timeout_seconds=SECONDS + 1),)
