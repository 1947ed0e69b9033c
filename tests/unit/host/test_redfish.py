"""The ways of real BMCs that the emulator does not have."""

import json

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.rungs import redfish
from ansible_collections.fleethealth.gpu.plugins.module_utils.system import http_client

SETTINGS = {"bmc_address": "bmc.invalid", "bmc_user": "", "bmc_password": "", "bmc_system": None, "power_verify": True}
ONCE = {"BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": "Pxe"}


@pytest.fixture
def bmc(monkeypatch):
    def make(resources, refusal=lambda _headers: None):
        changes, pages = [], {"redfish/v1/Systems": {"Members": [{"@odata.id": "/system"}]}, **resources}

        def request(method, url, body, headers, _verify):
            path = url.removeprefix("https://bmc.invalid/")
            if method == "GET":
                return http_client.Reply(status=200, headers={"etag": 'W/"1"'}, body=json.dumps(pages[path]).encode())
            status, said = refusal(headers) or (204, b"")
            changes.extend([(path, body)] if status == 204 else [])
            return http_client.Reply(status=status, headers={}, body=said)

        monkeypatch.setattr(http_client, "request", request)
        monkeypatch.setattr(redfish, "RETRY_SECONDS", 0)
        return redfish.Redfish(SETTINGS), changes

    return make


@pytest.mark.parametrize("taken", ['W/"1"', '"1"', None])
def test_whichever_form_of_its_etag_it_takes(bmc, taken):
    system, changes = bmc({"system": {}}, lambda headers: None if headers.get("If-Match") == taken else (412, b""))
    system.boot_from_network(once=True)
    assert changes == [("system", {"Boot": ONCE})]


def test_one_with_pending_settings_that_wants_its_boot_mode(bmc):
    own = {"Manufacturer": "ASRockRack", "Boot": {"BootSourceOverrideMode": "UEFI"}}
    own["@Redfish.Settings"] = {"SettingsObject": {"@odata.id": "/pending"}}
    system, changes = bmc({"system": own, "pending": {"Boot": {"BootSourceOverrideEnabled": "Disabled"}}})
    system.boot_from_network(once=True)
    assert changes == [("pending", {"Boot": {**ONCE, "BootSourceOverrideMode": "UEFI"}})]


def test_one_that_lists_its_resets_apart_and_is_not_ready_at_first(bmc):
    answers = [None, (500, b"IDRAC.2.8.SYS518")]
    actions = {"#ComputerSystem.Reset": {"target": "/reset", "@Redfish.ActionInfo": "/info"}}
    resources = {"system": {"Actions": actions}, "info": {"Parameters": [{"AllowableValues": ["PowerCycle"]}]}}
    system, changes = bmc(resources, lambda _headers: answers.pop())
    system.reset("ForceRestart", "PowerCycle")
    assert changes == [("reset", {"ResetType": "PowerCycle"})]
