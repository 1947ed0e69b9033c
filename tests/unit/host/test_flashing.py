"""The flash host: one flash for a step, one at a time for a tree, and every check before the board is touched."""

import json
import threading
from collections import defaultdict

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.rungs import flashing, installers, jetson, reimaging
from ansible_collections.fleethealth.gpu.plugins.module_utils.session.ledger import Session, Step
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host
from fleethealth.lab import bench
from fleethealth.lab.machine import HOST_KEY, Machine
from support.commands import wait_until
from support.hosts import act, done, install_tool


class Flasher:
    def __init__(self, machine, root, kind, **settings):
        self.host, self.machine = Host(str(root)), machine
        self.settings, self.kind = defaultdict(lambda: None, settings), kind
        self.carried = {**act(machine, "reimage", epoch=None).details["carried"], "boot_id": "another"}

    def __call__(self, phase, token="t"):
        step = Step(token=token)
        flash = flashing.Flash(self.host, step, "/flashes", self.machine.name, self.kind(self.host, self.settings), 30)
        given = [self.carried] if phase == "arm" else []
        return Session(self.host, step, False).perform(lambda _session: getattr(flash, phase)(*given), False)


@pytest.fixture
def by_command(machine):
    install_tool(machine, "flash", f"echo >> '{machine.folder}/flashes'; sleep 1")
    return Flasher(machine, machine.root, installers.CommandInstaller, reimage_command=["flash"])


@pytest.fixture
def by_usb(make_machine, tmp_path):
    bench.create(tmp_path)

    def make(board="thor"):
        machine = make_machine(board)
        settings = {"jetson_bsp": bench.TREE, "jetson_usb_port": machine.usb_port, "login": "lab"}
        settings["boardctl_serial"] = machine.serial if board == "thor" else None
        return Flasher(machine, tmp_path / "bench", jetson.JetsonInstaller, **settings)

    return make


def test_a_second_asker_waits_for_the_flash_and_gets_its_result(machine, by_command):
    assert [by_command(phase).details["stage"] for phase in ("look", "run", "arm")] == ["new", "new", "armed"]
    first = threading.Thread(target=by_command, args=["run"])
    first.start()
    wait_until((machine.folder / "flashes").exists)
    again = by_command("run")
    first.join()
    assert (again.outcome, again.details["carried"]) == ("done", by_command.carried)
    assert (machine.folder / "flashes").read_text() == "\n"
    assert by_command("look", token="another repair").details["stage"] == "new"


def test_a_flash_that_was_cut_off_is_not_run_again(machine, by_command):
    by_command("arm")
    next(machine.path("/flashes").glob("*.json")).write_text(json.dumps({"stage": "begun"}))
    assert (by_command("run").outcome, (machine.folder / "flashes").exists()) == ("inconclusive", False)


def test_a_thor_is_flashed_by_port_beside_another_board_in_recovery_and_then_reset(by_usb, make_machine):
    flash, bystander = by_usb(), make_machine("orin")
    bystander.halt("recovery")
    flashed = [flash(phase) for phase in ("look", "arm", "run")][-1]
    assert (flashed.outcome, done(flash.machine), flash.machine.halted()) == ("done", ["reimage"], None)
    assert flashed.details["host_key"].startswith("ssh-ed25519 ") and flash.machine.path(HOST_KEY).exists()
    assert (bystander.halted(), flash.host.exists(f"{bench.TREE}/rootfs{HOST_KEY}")) == ("recovery", False)


def test_a_tree_that_is_in_use_is_waited_for_with_the_board_still_up(by_usb):
    flash = by_usb()
    with flash.host.lock(f"{bench.TREE}/.fleethealth.lock"):
        assert flash("look").outcome == "pending"


def wizard(flash):
    link = flash.machine.lab / f"bench{bench.TREE}/rootfs/etc/systemd/system/default.target"
    link.parent.mkdir(parents=True)
    link.symlink_to("/lib/systemd/system/nv-oem-config.target")


def old_script(flash):
    (flash.machine.lab / f"bench{bench.TREE}/tools/kernel_flash/l4t_initrd_flash.sh").write_text("#!/bin/sh\n")


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (wizard, "setup wizard"),
        (old_script, "takes no --usb-instance"),
        (lambda flash: flash.settings.update(jetson_bsp="/nowhere"), "set fleethealth_jetson_bsp"),
        (lambda flash: flash.settings.update(login="me"), "no user me"),
        (lambda flash: flash.settings.update(boardctl_serial="1"), "no debug board"),
        (lambda flash: flash.carried.update(serial="123"), "another board is on USB port"),
        (lambda flash: flash.settings.update(jetson_usb_port="9-9"), "not 9-9"),
        (lambda flash: flash.machine._show_on_usb(None), "jetson_trust_cable"),
        (lambda flash: flash.carried.update(compatible=["acme,carrier"]), "vendor's"),
        (lambda flash: flash.carried.update(platform="spark"), "no Thor or Orin"),
        (lambda flash: flash.host.remove(f"{bench.TREE}/jetson-agx-thor-devkit.conf"), "not for this board"),
    ],
)
def test_what_would_spoil_a_flash_is_found_first(by_usb, spoil, complaint):
    flash = by_usb()
    spoil(flash)
    refusal = next(result for result in map(flash, ("look", "arm")) if result.outcome != "done")
    assert (complaint in refusal.reason, flash.machine.halted(), done(flash.machine)) == (True, None, [])


def test_a_board_on_another_port_is_not_flashed_and_is_brought_back(by_usb, monkeypatch):
    monkeypatch.setattr(jetson, "RECOVERY_SECONDS", 0)
    flash = by_usb()
    flash.machine._show_on_usb(None)
    flash.settings.update(jetson_usb_port="9-9", jetson_trust_cable=True)
    assert [flash(phase).outcome for phase in ("arm", "run")] == ["done", "failed"]
    assert (flash.machine.halted(), done(flash.machine)) == (None, [])


def test_another_boards_debug_port_does_not_get_that_board_flashed(by_usb, tmp_path):
    flash, other = by_usb(), Machine.create(tmp_path, "other", "thor")
    flash("arm")
    flash.settings.update(jetson_usb_port=other.usb_port, boardctl_serial=other.serial)
    assert ("another board went" in flash("run").reason, done(other), other.halted()) == (True, [], None)


def test_the_users_tasks_count_as_run_only_once_they_have_ended(machine):
    flash = Flasher(machine, machine.root, installers.TasksInstaller)
    assert [flash(phase).details["stage"] for phase in ("arm", "run")] == ["armed", "begun"]
    assert [flash(phase).outcome for phase in ("look", "run", "end", "look")] == [*["inconclusive"] * 2, *["done"] * 2]


def test_a_refused_reboot_takes_the_network_boot_back(machine):
    carried = act(machine, lambda s: reimaging.prepare(s, "", reimaging.NETBOOT_ENTRY), epoch=None).details["carried"]
    install_tool(machine, "systemctl", "exit 1")
    assert act(machine, lambda s: reimaging.leave_for_installer(s, carried), epoch=None).outcome == "inconclusive"
    with machine.hardware() as hardware:
        assert (carried["boot_entry"], hardware["boot_next"]) == ("0002", None)
