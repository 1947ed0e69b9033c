# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One computer system behind a Redfish BMC."""

from __future__ import annotations

import contextlib
import json
import re
import time
from functools import cached_property
from typing import Any, Mapping

from ..common.errors import HostError
from ..system import http_client

TRIES, RETRY_SECONDS = 4, 3
# iDRAC's and iLO's words for "ask again".
_NOT_READY = re.compile(rb"SYS518|InvalidOperationForSystemState")
_WANTS_BOOT_MODE = re.compile(r"american megatrends|\bami\b|asrock", re.I)


class LoginError(HostError):
    """The BMC refused the user or the password."""


class MissingError(HostError):
    """The BMC has no such resource."""


class Redfish:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        address = settings["bmc_address"]
        self._base = (address if "://" in address else f"https://{address}").partition("/redfish")[0].rstrip("/")
        self._auth = http_client.basic_auth(settings["bmc_user"] or "", settings["bmc_password"] or "")
        self._wanted, self._verify = settings["bmc_system"], settings["power_verify"]
        self._name = f"the BMC {http_client.host_of(self._base)}"

    def _call(self, method: str, path: str, body: Any = None, **headers: str) -> http_client.Reply:
        url, version = f"{self._base}/{path.lstrip('/')}", headers.get("If-Match", "")
        for _try in range(TRIES):
            reply = http_client.request(method, url, body, {**self._auth, **headers}, self._verify)
            if reply.status == 412 and headers:
                # Some take their own weak ETag only as a strong one, and some take none.
                version = version[2:] if version.startswith("W/") else ""
                headers = {"If-Match": version} if version else {}
            elif reply.status >= 400 and _NOT_READY.search(reply.body):
                time.sleep(RETRY_SECONDS)
            else:
                break
        if reply.status in (401, 403):
            raise LoginError(f"{self._name} refused the login; check fleethealth_bmc_user and fleethealth_bmc_password")
        if reply.status >= 300:
            said = " ".join(reply.body.decode("utf-8", "replace").split())[:300]
            error = MissingError if reply.status in (404, 405, 501) else HostError
            raise error(f"{self._name} answered {method} {path} with {reply.status}: {said}")
        return reply

    def get(self, path: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._call("GET", path).body))
        except (ValueError, TypeError) as error:
            raise HostError(f"{self._name} does not speak Redfish; check fleethealth_bmc_address") from error

    @cached_property
    def system_path(self) -> str:
        members = self.get("/redfish/v1/Systems").get("Members") or ()
        paths = [str(member.get("@odata.id")) for member in members if isinstance(member, dict)]
        by_name = {path.rstrip("/").rpartition("/")[2]: path for path in paths}
        if self._wanted in by_name or (not self._wanted and len(paths) == 1):
            return by_name.get(self._wanted, paths[0])
        raise HostError(f"{self._name} has the systems {', '.join(by_name)}; name one in fleethealth_bmc_system")

    def power_state(self) -> str:
        return str(self.get(self.system_path).get("PowerState")).lower()

    def reset(self, *kinds: str) -> None:
        """By the first of these kinds that the system allows."""
        action = self.get(self.system_path).get("Actions", {}).get("#ComputerSystem.Reset", {})
        allowed = action.get("ResetType@Redfish.AllowableValues") or kinds
        if allowed is kinds and "@Redfish.ActionInfo" in action:  # as OpenBMC has it
            with contextlib.suppress(HostError):
                parameters = self.get(action["@Redfish.ActionInfo"]).get("Parameters", ())
                allowed = [kind for each in parameters for kind in each.get("AllowableValues", ())]
        kind = next((kind for kind in kinds if kind in allowed), kinds[0])
        self._call(
            "POST", action.get("target") or f"{self.system_path}/Actions/ComputerSystem.Reset", {"ResetType": kind}
        )

    def require_network_boot(self) -> None:
        targets = self.get(self.system_path).get("Boot", {}).get("BootSourceOverrideTarget@Redfish.AllowableValues")
        if targets and "Pxe" not in targets:
            raise HostError(f"{self._name} offers no network boot, only {', '.join(targets)}")

    def boot_from_network(self, once: bool) -> None:
        """With `once` false the override is taken back."""
        boot = {"BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": "Pxe"}
        boot, system, path = (
            boot if once else {"BootSourceOverrideEnabled": "Disabled"},
            self.get(self.system_path),
            self.system_path,
        )
        mode = system.get("Boot", {}).get("BootSourceOverrideMode")
        if mode and _WANTS_BOOT_MODE.search(str(system.get("Manufacturer"))):
            boot["BootSourceOverrideMode"] = mode
        # Some keep what is to change at the next boot in an object of its own.
        pending = system.get("@Redfish.Settings", {}).get("SettingsObject", {}).get("@odata.id")
        if pending and "BootSourceOverrideEnabled" in self.get(pending).get("Boot", {}):
            path = pending
        # Some refuse a change that does not name the version it is made to.
        version = self._call("GET", path).headers.get("etag")
        self._call("PATCH", path, {"Boot": boot}, **({"If-Match": version} if version else {}))
