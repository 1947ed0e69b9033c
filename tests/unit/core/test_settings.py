import re
import runpy
import sys

import pytest
import yaml

from fleethealth.control.ansible.inventory import AnsibleOptions, load_inventory
from fleethealth.core.settings import FleetSettings, HostSettings
from fleethealth.core.settings.policy import Policy
from fleethealth.core.settings.types import share_of
from fleethealth.errors import InputError
from fleethealth.lab.boards import EIGHT_MACHINES
from support.commands import BIN, PROJECT, execute


def load(tmp_path, text, *arguments, name="hosts.yml", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_inventory(AnsibleOptions(("-i", str(tmp_path / name), *arguments), **options))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budgett": 2}, "did you mean fleethealth_budget?"),
        ({"budget": 0}, "at least 1"),
        ({"budget": True}, "at least 1"),
        ({"budget": "150%"}, "up to 100%"),
        ({"mode": "fix"}, "'observe', 'cordon' or 'repair'"),
        ({"ladder": ["reboot", "gpu_reset"]}, "in that order"),
        ({"ladder": ["reset"]}, "gpu_reset, reboot"),
        ({"gpu_jobs": 1}, "greater than or equal to 2"),
        ({"burn_in_seconds": float("nan")}, "fleethealth_burn_in_seconds"),
        ({"burn_in_seconds": True}, "must be a number"),
        ({"drain_command": "echo 'open"}, "No closing quotation"),
        ({"drain_command": "stop\xa0jobs"}, "no-break space"),
        ({"xid_classes": {13: "fatal"}}, "'fatal' is not a kind"),
        ({"patterns": [{"pattern": "(", "kind": "info"}]}, "not a regular expression"),
        ({"patterns": [{"pattern": ".*", "kind": "off_bus"}]}, "matches every line"),
        ({"managed": False}, "the fleet is empty"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError) as raised:
        Policy.from_variables({"a": settings})
    assert message in str(raised.value)


def test_a_fleet_wide_setting_must_agree():
    with pytest.raises(InputError, match=r"fleethealth_budget is 2 on b but 3 on a"):
        Policy.from_variables({"a": {"budget": 3}, "b": {}})


@pytest.mark.parametrize(("budget", "size", "slots"), [("25%", 10, 2), ("1%", 8, 1), ("29 %", 100, 29), ("3", 8, 3)])
def test_a_percentage_is_rounded_down_to_at_least_one(budget, size, slots):
    assert share_of(FleetSettings(budget=budget).budget, size) == slots


def test_nothing_disruptive_is_on_by_default():
    settings = HostSettings()
    assert (settings.mode, settings.driver_reload or settings.can_be_power_cycled) == ("observe", False)
    assert set(settings.not_set_up()) == {"power_cycle", "reimage"}


def test_the_example_inventory_is_the_reference_fleet():
    inventory = load_inventory(AnsibleOptions(("-i", str(PROJECT / "inventories" / "eight-machines"))))
    links = {name: next(iter(host.links)) for name, host in inventory.configuration.policy.hosts.items()}
    scenario = yaml.safe_load((PROJECT / "scenarios" / "eight-machines.yml").read_text())
    assert links == {machine["name"]: machine["link"] for machine in scenario["machines"]}
    assert links == {name: link for name, (_board, link) in EIGHT_MACHINES.items()}


def test_an_ini_inventory_with_templates_extra_vars_and_a_limit(tmp_path):
    text = (
        "[gpu]\r\nb fleethealth_mode=Repair\r\na\r\nc fleethealth_managed=no\r\n[all:vars]\r\nslots=3\r\n"
        "fleethealth_budget={{ slots + 1 }}\r\nfleethealth_state=here.db\r\nfleethealth_drain_command=stop 'my job'\r\n"
    )
    inventory = load(tmp_path, text, "-e", "fleethealth_ladder=gpu_reset,reboot", name="hosts", limit="a")
    policy = inventory.configuration.policy
    assert (list(policy.hosts), inventory.selected, policy.slots) == (["b", "a"], ["a"], 4)
    assert (policy.hosts["b"].mode, policy.hosts["b"].ladder) == ("repair", ("gpu_reset", "reboot"))
    assert policy.hosts["a"].drain_command == ("stop", "my job")
    assert inventory.configuration.state.path == tmp_path / "here.db"


def test_a_vaulted_setting(tmp_path):
    (tmp_path / "password").write_text("sesame")
    arguments = ("--vault-password-file", str(tmp_path / "password"))
    secret = execute(BIN / "ansible-vault", "encrypt_string", *arguments, "cordon", "--name", "fleethealth_mode").stdout
    text = "all:\n  hosts:\n    a:\n" + "".join(f"      {line}\n" for line in secret.splitlines())
    assert load(tmp_path, text, *arguments).configuration.policy.hosts["a"].mode == "cordon"
    assert load(tmp_path, text, vault_passwords={"default": "sesame"}).configuration.policy.hosts["a"].mode == "cordon"
    with pytest.raises(InputError, match="fleethealth_mode on a"):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("all: {hosts: {}}", {}, "no hosts"),
        ("all: {hosts: {a: }\n", {}, "cannot be read"),
        ("all: {hosts: {a: }}", {"limit": "b"}, "matches no machine"),
        ("all: {hosts: {a: {fleethealth_mode: '{{ nowhere }}'}}}", {}, "nowhere"),
        ("all: {hosts: {a: {fleethealth_drain_command: ['{{ nowhere }}']}}}", {}, "nowhere"),
        ("all: {hosts: {a: {fleet_health_mode: repair}}}", {}, "settings begin with fleethealth_"),
        ("all: {hosts: {a: {FLEETHEALTH_MODE: repair}}}", {}, "settings begin with fleethealth_"),
    ],
)
def test_a_wrong_inventory_is_named(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text, **options)


def test_the_settings_page_is_current():
    page = execute(sys.executable, PROJECT / "scripts" / "settings_page.py").stdout
    assert page == (PROJECT / "docs" / "settings.md").read_text(), "run `make docs`"


def test_the_roles_name_only_real_settings_and_their_specs_are_current():
    generator = runpy.run_path(str(PROJECT / "scripts/argument_specs.py"))
    for role in generator["WITH_SETTINGS"]:
        named = re.findall(r"(?<!\w)fleethealth_(\w+)", (role / "tasks/main.yml").read_text())
        assert named and set(named) <= set(generator["FIELDS"]), role
        assert (role / "meta/argument_specs.yml").read_text() == generator["specs_of"](role), "run `make docs`"
    assert generator["TABLE"].read_text() == generator["table"](), "run `make docs`"
