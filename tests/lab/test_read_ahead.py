"""The first survey's Ansible starts before the inventory has been checked."""

import psutil
import pytest

from fleethealth.control.ansible.inventory import AnsibleOptions, load_inventory
from fleethealth.control.ansible.runner import Ansible, Plays
from support.commands import wait_until


@pytest.fixture
def counted(make_lab, tmp_path):
    """A lab, a further inventory source, and who has read that so far."""
    script, readers = tmp_path / "source.sh", tmp_path / "readers"
    script.write_text(f'#!/bin/sh\necho $PPID >> {readers}\necho \'{{"_meta": {{"hostvars": {{}}}}}}\'\n')
    script.chmod(0o755)
    return make_lab(2), script, lambda: list(map(int, readers.read_text().split()))


def test_it_parses_the_inventory_before_its_orders_and_surveys_only_those_named(counted):
    lab, script, readers = counted
    options = AnsibleOptions(("-i", str(lab.inventory), "-i", str(script)))
    plays = Plays(options)
    try:
        inventory = load_inventory(options, on_parsed=plays.read_ahead)
        wait_until(lambda: len(readers()) == 2)
        order = {"settings": inventory.configuration.public_settings["node-2"]}
        results = Ansible(options, inventory, plays).survey({"node-2": order}, 120)
    finally:
        plays.cancelled.set()
    assert list(results) == ["node-2"] and results["node-2"]["gpu"]["platform"] == "discrete"
    assert len(readers()) == 2


def test_it_ends_when_a_setting_turns_out_to_be_wrong(counted):
    lab, _script, _readers = counted
    lab.set("node-2", mode="mend")
    assert "fleethealth_mode" in lab.run(expect=(2,)).stderr
    commands = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert [command for command in commands if str(lab.inventory) in command] == []
