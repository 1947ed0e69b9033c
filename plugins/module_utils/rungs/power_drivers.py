# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The ways of switching a machine's power from outside it."""

from __future__ import annotations

import abc
import re
import time
from typing import Any, Callable, Mapping, Sequence

from ..common import defaults, timeouts
from ..common.errors import HostError
from ..common.rung_settings import REQUIRED, require
from ..common.values import as_argv
from ..system import http_client
from ..system.host import Completed, Host
from ..system.private_commands import run_privately
from .redfish import Redfish

COMMAND_SECONDS = timeouts.POWER_COMMAND_SECONDS
SETTLE_SECONDS = timeouts.POWER_SETTLE_SECONDS
BOARDCTL_TARGET = defaults.BOARDCTL_TARGET


def boardctl(host: Host, settings: Mapping[str, Any], verb: str) -> None:
    # Always by serial number: without one it takes whichever board it finds first.
    target, serial = settings["boardctl_target"] or BOARDCTL_TARGET, settings["boardctl_serial"]
    program = f"{settings['jetson_bsp']}/tools/board_automation/boardctl"
    ended = host.run([program, "-t", target, f"--serial={serial}", verb], COMMAND_SECONDS)
    if ended.status != 0:
        raise HostError(ended.describe(f"boardctl {verb}"))


def run_ipmitool(
    host: Host,
    settings: Mapping[str, Any],
    words: Sequence[str],
    seconds: float,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
) -> Completed:
    with_port = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):(\d+)", settings["bmc_address"])
    name, port = (with_port[1] or with_port[2], with_port[3]) if with_port else (settings["bmc_address"], "623")
    argv = ["ipmitool", "-I", "lanplus", "-H", name, "-p", port, "-U", settings["bmc_user"], "-E"]
    argv += [*as_argv(settings["ipmi_arguments"] or []), *words]
    # In the environment, where other users of this host cannot read it.
    variables = {**(variables or {}), "IPMITOOL_PASSWORD": settings["bmc_password"]}
    return host.run(argv, seconds, stdin, variables=variables)


class Switch(abc.ABC):
    def __init__(self, host: Host, settings: Mapping[str, Any]) -> None:
        self._host, self._settings = host, settings

    @abc.abstractmethod
    def turn(self, state: str) -> None:
        """`state` is on or off."""

    def inspect(self) -> None:
        """All that can be checked without switching anything."""
        return

    def check(self) -> None:
        """Show that power could be brought back, without disturbing a machine that is running."""
        self.inspect()
        self.turn("on")

    def ensure_on(self) -> None:
        """For a machine that may or may not have been left off."""
        self.turn("on")


class Bmc(Switch):
    @abc.abstractmethod
    def _state(self) -> str: ...

    @abc.abstractmethod
    def _ask(self, state: str) -> None: ...

    def inspect(self) -> None:
        self._state()

    check = inspect

    def turn(self, state: str) -> None:
        # Many BMCs answer a request for the present state with an error.
        if self._state() != state:
            self._ask(state)
        deadline = time.monotonic() + SETTLE_SECONDS
        while self._state() != state:
            if time.monotonic() > deadline:
                raise HostError(f"the BMC did not report the power {state} within {SETTLE_SECONDS} s")
            time.sleep(1)


class RedfishSwitch(Bmc):
    def __init__(self, host: Host, settings: Mapping[str, Any]) -> None:
        super().__init__(host, settings)
        self._system = Redfish(settings)

    def _state(self) -> str:
        return self._system.power_state()

    def _ask(self, state: str) -> None:
        self._system.reset(*(("On", "ForceOn") if state == "on" else ("ForceOff",)))


class IpmiSwitch(Bmc):
    def _power(self, verb: str) -> str:
        ended = run_ipmitool(self._host, self._settings, ["chassis", "power", verb], COMMAND_SECONDS)
        if ended.status != 0:
            raise HostError(f"{ended.describe('ipmitool')}; check fleethealth_bmc_address, its user and its password")
        return ended.stdout

    def _state(self) -> str:
        return self._power("status").strip().rpartition(" ")[2]

    def _ask(self, state: str) -> None:
        self._power(state)


class BoardctlSwitch(Switch):
    def turn(self, state: str) -> None:
        boardctl(self._host, self._settings, f"power_{state}")

    def inspect(self) -> None:
        boardctl(self._host, self._settings, "status")

    check = inspect

    def ensure_on(self) -> None:
        """Its power_on cycles a board that is running, so it is used only on one that is known to be off."""


class CommandSwitch(Switch):
    def inspect(self) -> None:
        for name in REQUIRED["command"]:
            program = as_argv(self._settings[name])[0]
            if not self._host.which(program):
                raise HostError(f"{program!r} was not found on the power host; correct fleethealth_{name}")

    def turn(self, state: str) -> None:
        name = f"power_{state}_command"
        run_privately(self._host, as_argv(self._settings[name]), f"fleethealth_{name}")


class UrlSwitch(Switch):
    def turn(self, state: str) -> None:
        given = self._settings[f"power_{state}_url"]
        call: Mapping[str, Any] = {"url": given} if isinstance(given, str) else given
        method = call.get("method") or ("GET" if call.get("body") is None else "POST")
        url, verify = call.get("url") or "", self._settings["power_verify"]
        reply = http_client.request(method.upper(), url, call.get("body"), call.get("headers"), verify)
        if reply.status >= 300:
            raise HostError(f"{http_client.host_of(url)} answered fleethealth_power_{state}_url with {reply.status}")


_SWITCHES: Mapping[str, Callable[[Host, Mapping[str, Any]], Switch]] = {
    "redfish": RedfishSwitch,
    "ipmi": IpmiSwitch,
    "boardctl": BoardctlSwitch,
    "command": CommandSwitch,
    "url": UrlSwitch,
}


def switch_for(host: Host, settings: Mapping[str, Any]) -> Switch:
    driver = str(settings["power"]).strip().lower()
    if driver not in _SWITCHES:
        raise HostError(f"the machine has no power control; set fleethealth_power to one of {', '.join(_SWITCHES)}")
    require(settings, REQUIRED[driver], f"fleethealth_power: {driver}")
    return _SWITCHES[driver](host, settings)
