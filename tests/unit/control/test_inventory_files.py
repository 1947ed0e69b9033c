"""Which files of an inventory count, and what is said of broken and oversized ones."""

import pytest

from fleethealth.control.ansible import inventory_checks as checks
from fleethealth.control.ansible.inventory import AnsibleOptions, load_inventory
from fleethealth.errors import InputError
from support.commands import BIN, execute

HOSTS = "all:\n  hosts:\n    thor-1:\n"
PROTECTION = "fleethealth_mode: repair\nfleethealth_drain_waits_for: [vllm.service]\n"


def aliases(levels, width=10):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * width)}]\n" for n in range(levels)]
    return "".join(lines) + f"fleethealth_drain_units: *a{levels - 1}\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Into the working folder, where the inventory is the folder `site`."""
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    write_files({"site/hosts.yml": HOSTS})
    return write_files


def load(*arguments):
    return load_inventory(AnsibleOptions(("-i", "site", *arguments)), with_access=True)


def refusal(*arguments):
    with pytest.raises(InputError) as raised:
        load(*arguments)
    return str(raised.value)


def play(*arguments):
    return execute(
        BIN / "ansible-playbook", "-i", "site", *arguments, "-e", "ansible_ssh_executable=false", expect=(2,)
    ).stdout


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"group_vars/all.yml": PROTECTION}, "group_vars/all.yml would change fleethealth_drain_waits_for"),
        ({"host_vars/thor-1/a.yml": "fleethealth_state: other.db"}, "thor-1/a.yml would change fleethealth_state"),
        (
            {"site/group_vars/all": "fleethealth_state: '{{ db | default(1) }}'", "group_vars/all": "db: other.db"},
            "would change fleethealth_state",
        ),
        ({"site/group_vars/all": "fleethealth_mode: '{{ m }}'", "group_vars/all": "m: repair"}, "so move there"),
        ({"site/group_vars/all.YML": PROTECTION}, "does not read"),
        ({"site/group_vars/all.yml": PROTECTION, "site/group_vars/all/own.yml": "a: 1"}, "does not read"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(write, files, said):
    write(files)
    assert said in refusal()


def test_a_working_folder_that_changes_no_setting_is_no_obstacle_and_its_address_is_not_used(write):
    write({"site/group_vars/all.yml": PROTECTION, "group_vars/all.yml": PROTECTION + "ansible_host: elsewhere\n"})
    inventory = load()
    assert inventory.access["thor-1"].host == "thor-1"
    assert "ansible_host in " in inventory.warnings


def test_the_inventorys_own_folder_can_be_the_working_folder(write, monkeypatch):
    write({"site/group_vars/all.yml": PROTECTION + "ansible_user: me\n"})
    monkeypatch.chdir("site")
    inventory = load_inventory(AnsibleOptions(("-i", "hosts.yml")))
    assert inventory.configuration.policy.hosts["thor-1"].drain_waits_for == ("vllm.service",)
    assert inventory.warnings == ""


WRAPPER = "- import_playbook: fleethealth.gpu.remediate\n"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"plays/group_vars/all.yml": PROTECTION}, "plays/group_vars/all.yml would change"),
        ({"plays/fix.yml": WRAPPER + "  vars: {fleethealth_mode: cordon}"}, "own vars would change fleethealth_mode"),
        (
            {
                "plays/fix.yml": WRAPPER + "  vars: {kept: vllm}",
                "site/group_vars/all": "fleethealth_drain_waits_for: '{{ kept | default([]) }}'",
            },
            "own vars would change fleethealth_drain_waits_for",
        ),
        ({"site/host_vars/thor-1.yml": aliases(9)}, "thor-1.yml, line 7: this alias stands for more than"),
        ({"site/more.ini": "\ufeffthor-2\n"}, "more.ini has an invisible character"),
    ],
)
def test_the_playbook_remediate_refuses_the_same(write, tmp_path, monkeypatch, files, said):
    monkeypatch.setenv("FLEETHEALTH_STATE", str(tmp_path / "state.db"))
    write({"plays/fix.yml": WRAPPER, **files})
    assert said in play("plays/fix.yml")


def test_a_step_by_hand_refuses_settings_in_the_working_folder(write):
    write({"group_vars/all.yml": PROTECTION})
    assert "would change fleethealth_drain_waits_for" in play("fleethealth.gpu.drain", "--limit", "thor-1")


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("hosts.yml", HOSTS + "      foo: a: b\n", "line 4: mapping values"),
        ("hosts.yml", HOSTS.encode("utf-16"), "line 1: it is not UTF-8"),
        ("hosts.yml", HOSTS + "  fleethealth_drain_waits_for: [s3cret]\n", "line 4: Ansible would skip"),
        ("more.ini", "\ufeffthor-2\n", "line 1: Ansible takes its byte-order mark"),
        ("more.ini", "thor-2\n".encode("utf-16"), "line 1: it is not UTF-8"),
        ("more", "[gpu]\nthor-2 ansible_password = s3cret\n", "line 2: Expected key=value"),
        ("more.ini", "[gpu]\nthor-2\nthor-3 ansible_password='s3cret\n", "line 3: Error parsing host definition"),
        ("group_vars/all.yml", "fleethealth_bmc_password: s3cret\nfoo: a: b\n", "line 2: mapping values"),
        ("group_vars/all.yml", "a: 1\nfleethealth_bmc_password: !s3cret\n", "line 2: could not determine"),
        ("group_vars/all.yml", "# mine\nfleethealth_bmc_password=s3cret\n", "line 2: it is not a mapping"),
        ("host_vars/thor-1.yml", "a: 1\n# café\n".encode("latin-1"), "line 2: it is not UTF-8"),
        ("group_vars/all.yml", "a:\xa01\nb: 2\n", "line 1: YAML takes a no-break space"),
        ("more.YML", HOSTS, "line 1: it looks like YAML"),
        ("more.ini", "a\n[all:vars]\nfleethealth_state=s3cret.db # ours\n", "line 3: Ansible takes the comment"),
        ("group_vars/all.yml", aliases(9), "line 7: this alias stands for more than 500,000 values"),
        ("hosts.yml", aliases(9) + HOSTS, "line 7: this alias stands for"),
    ],
    ids=range(16),
)
def test_a_broken_file_is_named_with_its_line_and_is_not_quoted(write, name, text, said):
    write({f"site/{name}": text})
    message = refusal()
    assert f"site/{name}, {said}" in message
    assert "s3cret" not in message


def test_a_setting_can_use_a_filter_of_another_collection(write, tmp_path, monkeypatch):
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(tmp_path))
    plugin = "class FilterModule:\n    def filters(self):\n        return {'twice': lambda n: 2 * n}\n"
    write({"ansible_collections/my/own/plugins/filter/twice.py": plugin})
    assert load("-e", "fleethealth_budget='{{ 2 | my.own.twice }}'").configuration.policy.slots == 4


def test_extra_variables_have_the_same_limits(write):
    write({"extra.yml": aliases(9)})
    assert "extra.yml, line 7" in refusal("-e", "@extra.yml")


def test_a_warning_of_ansibles_keeps_its_place_and_loses_its_quotation(write):
    write({"site/group_vars/all.yml": "fleethealth_bmc_password: s3cret\nfleethealth_bmc_password: s3cret2\n"})
    warnings = load().warnings
    assert "all.yml:2" in warnings
    assert "s3cret" not in warnings


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: " + "[" * 200 + "]" * 200, "nested more than 50"),
        (aliases(60, width=1), "nested more than 50"),
        ("a: &a [*a]", "inside its own anchor"),
        (aliases(5) + "b: [" + "*a4, " * 100 + "]", "more than 10,000,000 values"),
        ("0: &0 {x: 1}\n" + "".join(f"{n + 1}: &{n + 1} {{<<: [*{n}, *{n}]}}\n" for n in range(40)), "stands for"),
    ],
    ids=range(5),
)
def test_yaml_past_a_limit(text, said):
    with pytest.raises(InputError, match=said):
        checks.check_yaml_limits("f", text)


def test_ten_thousand_hosts_that_share_an_anchor_are_within_the_limits():
    shared = "shared: &shared {" + ", ".join(f"v{n}: [1, 2]" for n in range(100)) + "}\n"
    hosts = "".join(f"n{n}: {{<<: *shared, ansible_host: h{n}}}\n" for n in range(10_000))
    assert checks.check_yaml_limits("f", shared + hosts) is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("all:\n  hosts:\n    - a\n", "line 2: `hosts` is a list"),
        ("all:\n  hosts:\n    a: x=1\n", "line 3: a host's variables go below it"),
        ("all:\n  hosts: {a: }\n  var:\n    fleethealth_mode: repair\n", "line 3: Ansible would skip"),
        ("all:\n  hosts: {a: }\nfleethealth_mode: repair\n", "line 3: Ansible would skip"),
        ("all:\n  children:\n    gpu:\n      hosts:\n        n[1:9999][1:9999]:\n", "line 5: this range"),
    ],
)
def test_a_yaml_inventory_of_the_wrong_shape(text, said):
    with pytest.raises(InputError, match=said):
        checks.check_yaml_inventory("f", text)


@pytest.mark.parametrize(
    ("line", "said"),
    [("fleethealth_mode=repair", "among the hosts"), ("n[1:999999999]", "this range"), ("a\u200b", "invisible")],
)
def test_an_ini_line_that_is_no_host(line, said):
    with pytest.raises(InputError, match=f"line 4: .*{said}"):
        checks.check_ini_inventory("f", ["[all:vars]", "fleethealth_mode=repair", "[gpu]", line])


@pytest.mark.parametrize("value", ["2 # two", "['a'] # one", "sh -c 'a ; b # c'", "http://a/#b", "{# c #}a"])
def test_an_ini_value_that_keeps_no_comment_is_taken(value):
    assert checks.check_ini_inventory("f", ["[all:vars]", f"fleethealth_x={value}"]) is None


def test_a_file_that_is_too_large_is_not_read(write, tmp_path):
    with open(tmp_path / "site/more.ini", "w") as sparse:
        sparse.truncate(checks.MAX_FILE_BYTES + 1)
    assert "more.ini is over 64 MiB" in refusal()


def test_an_edit_or_a_new_file_is_noticed(write, tmp_path):
    inventory = load()
    assert inventory.edited_files() == {}
    write({"site/hosts.yml": HOSTS + "    thor-2:\n", "site/host_vars/thor-1.yml": PROTECTION})
    assert set(inventory.edited_files()) == {
        str(tmp_path / name) for name in ("site", "site/hosts.yml", "site/host_vars")
    }


def test_a_new_source_and_an_edited_script_are_noticed(write, tmp_path):
    write({"site/cloud": '#!/bin/sh\necho \'{"_meta": {"hostvars": {}}}\'\n'})
    (tmp_path / "site/cloud").chmod(0o755)
    inventory = load()
    assert (inventory.edited_files(), load().digest) == ({}, inventory.digest)
    write({"site/more.yml": HOSTS})
    (tmp_path / "site/cloud").touch()
    assert set(inventory.edited_files()) == {str(tmp_path / "site"), str(tmp_path / "site/cloud")}


def test_a_setting_that_differs_at_each_reading_is_not_blamed_on_the_working_folder(write):
    token = "fleethealth_bmc_password: \"{{ lookup('pipe', 'date +%N') }}\"\n"
    write({"site/group_vars/all.yml": token, "group_vars/all.yml": "ntp_server: clock\n"})
    assert load().digest != load().digest
    write({"group_vars/all.yml": "fleethealth_bmc_password: fixed\n"})
    assert "would change fleethealth_bmc_password" in refusal()


def test_the_working_folder_can_be_one_of_several_inventories(write):
    write({"hosts.yml": HOSTS, "group_vars/all.yml": PROTECTION, "site/group_vars/all.yml": "fleethealth_mode: cordon"})
    host = load_inventory(AnsibleOptions(("-i", "hosts.yml", "-i", "site"))).configuration.policy.hosts["thor-1"]
    assert (host.mode, list(host.drain_waits_for)) == ("cordon", ["vllm.service"])


@pytest.mark.parametrize("shared", ["x: &d\n  fleethealth_mode: repair\n", "x:\n  y: &d {fleethealth_mode: repair}\n"])
def test_settings_may_stand_apart_for_an_alias_to_name(write, shared):
    write({"site/hosts.yml": f"{shared}{HOSTS}      <<: *d\n"})
    assert load().configuration.policy.hosts["thor-1"].mode == "repair"
    write({"site/hosts.yml": shared + HOSTS})
    assert "would skip the settings" in refusal()
