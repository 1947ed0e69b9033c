"""The inventory's reader takes shortcuts through Ansible, and must arrive where an untouched Ansible does."""

import json
import sys

import pytest

from fleethealth.control.ansible.inventory import AnsibleOptions, load_inventory
from fleethealth.core.settings.policy import Policy
from fleethealth.errors import InputError
from support.commands import BIN, execute

HOSTS = """
all:
  vars: {ansible_connection: local, site: north, number: 7, half: 0.5, switch: true, nothing: null, names: [x, y]}
  children:
    left:
      hosts:
        a.example.org: {ansible_host: 192.0.2.1, slot: 1}
        B: {ansible_host: "{{ inventory_hostname }}.{{ site }}", ansible_port: 2200, slot: 2, site: east}
    right:
      vars: {ansible_user: ops}
      hosts:
        a.example.net: {slot: !unsafe "{{ site }}"}
        B:
        c: {slot: "{{ number }}"}
"""
# The reader resolves whatever has the prefix, so these need not be settings.
VALUES = r"""
literal: {a: [1, 2.5, true, null, text], 3: x}
name: "{{ inventory_hostname }}"
joined: "bmc-{{ inventory_hostname_short }}.{{site}}:{{ slot }}"
digits: "{{ number }}{{ number }}"
kinds: "{{ number }} {{ switch }}"
fraction: "x{{ half }}"
number: "{{ number }}"
switch: "{{ switch }}"
nothing: "{{ nothing }}"
with_nothing: "x{{ nothing }}"
list: "{{ names }}"
with_list: "x{{ names }}"
nested: "{{ inner }}!"
trimmed: "a  {{- site -}}  b"
comment: "a{# b #}"
only_comment: "{# b #}"
raw: "{% raw %}{{ site }}{% endraw %}"
line: "{{ site }}\n"
backslash: 'a\n{{ site }}'
header: "#jinja2:variable_start_string:'[%', variable_end_string:'%]'\n[% site %]"
filtered: "{{ inventory_hostname | upper }}-{{ site | default('x') }}"
chosen: "{% if 'left' in group_names %}{{ slot }}{% else %}none{% endif %}"
looked_up: "{{ lookup('vars', 'site') }}"
grouped: "{{ groups['left'] | length }}"
unsafe: !unsafe "{{ site }}"
dated: 2026-01-02
secret: "{{ secret }}"
with_secret: "{{ site }}:{{ secret }}"
of_group: "{{ side }}"
"""
FILES = {
    "hosts.yml": HOSTS,
    "keyed.yml": "plugin: constructed\ngroups: {second: slot == 2}\n",
    "group_vars/all/inner.yml": "inner: '<{{ site }}>'\n",
    "group_vars/left.yml": "side: left\n",
    "group_vars/right.yaml": "side: right\n",
    "group_vars/second": "side: second\n",
    "host_vars/a.example.net.yml": "site: west\n",
    "host_vars/c/own.yml": "side: own\n",
}
PLAYBOOK = """
- hosts: c
  gather_facts: false
  tasks:
    - copy:
        content: "{{ {%s} | to_json(vault_to_text=true) }}"
        dest: "{{ playbook_dir }}/{{ item }}.json"
      loop: "{{ groups.all }}"
      vars: {ansible_python_interpreter: "{{ ansible_playbook_python }}"}
"""


@pytest.fixture
def site(tmp_path):
    for name, text in {**FILES, "group_vars/all/secret.yml": "secret: s3cret\n"}.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(text)
    return tmp_path / "site"


def test_every_value_is_what_a_playbook_gets(site, tmp_path):
    (tmp_path / "password").write_text("word")
    vault = f"--vault-password-file={tmp_path / 'password'}"
    encrypted = execute(BIN / "ansible-vault", "encrypt_string", vault, "--name=secret", "s3cret").stdout
    (site / "group_vars/all/secret.yml").write_text(encrypted)
    lines = VALUES.strip().splitlines()
    (site / "group_vars/all/values.yml").write_text("".join(f"fleethealth_{line}\n" for line in lines))
    names = [line.partition(":")[0] for line in lines]
    wanted = ", ".join(f"'{name}': hostvars[item].fleethealth_{name}" for name in names)
    (tmp_path / "show.yml").write_text(PLAYBOOK % wanted)
    execute(BIN / "ansible-playbook", "-i", site, vault, tmp_path / "show.yml")
    expected = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}

    request = {"arguments": ["-i", str(site), vault], "limit": None, "passwords": None}
    request |= {"public_settings": [], "vault_passwords": {}}
    reader = execute(sys.executable, "-m", "fleethealth.control.ansible.inventory_reader", input=json.dumps(request))
    # As text, in which 1 is not true.
    assert json.dumps(json.loads(reader.stdout.splitlines()[-1])["settings"], sort_keys=True) == json.dumps(
        expected, sort_keys=True
    )
    assert [expected[host]["of_group"] for host in ("a.example.org", "B", "c")] == ["left", "second", "own"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("x{{ absent }}", "'absent' is undefined"),
        ("{{ fleethealth_node_name }}", "Recursive loop"),
        ("x{{ site", "Syntax error"),
    ],
)
def test_a_template_that_fails_on_one_host_outside_the_limit_is_reported(site, text, said):
    (site / "host_vars/B.yml").write_text(f"fleethealth_node_name: '{text}'\n")
    with pytest.raises(InputError, match=f"fleethealth_node_name on B cannot be worked out: .*{said}"):
        load_inventory(AnsibleOptions(("-i", str(site)), limit="c"))


def test_hosts_that_share_some_connection_variables_keep_their_own(site):
    access = load_inventory(AnsibleOptions(("-i", str(site), "-e", "ansible_connection=ssh")), with_access=True).access
    found = {
        name: (each.host, [word for word in each.ssh if word.startswith(("-oPort", "-oUser"))])
        for name, each in access.items()
    }
    assert found == {
        "a.example.org": ("192.0.2.1", []),
        "B": ("B.east", ["-oPort=2200", '-oUser="ops"']),
        "a.example.net": ("a.example.net", ['-oUser="ops"']),
        "c": ("c", ['-oUser="ops"']),
    }


def test_hosts_share_their_checked_settings_and_their_mistakes():
    hosts = Policy.from_variables({"a": {"mode": "cordon"}, "b": {"mode": "cordon"}, "c": {}}).hosts
    assert hosts["a"] is hosts["b"] and hosts["c"].mode == "observe"
    with pytest.raises(InputError, match=r"fleethealth_tries is True: must be a number \(on b, c\)$"):
        Policy.from_variables({"a": {"tries": 1}, "b": {"tries": True}, "c": {"tries": True}})
