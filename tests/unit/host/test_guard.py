"""The guard's own program, on a stand-in machine."""

import json
import os
import sys
import time
from contextlib import contextmanager

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring import guard_service
from ansible_collections.fleethealth.gpu.plugins.module_utils.session import ledger
from support.commands import wait_until
from support.hosts import Surveyor, act, host_of, install_tool, write_kmsg
from support.lines import OFF_BUS, xid
from support.servers.bmcs import running


def install(machine, **settings):
    given = {"xid_classes": {}, "patterns": [], "trust_user_lines": False, "scheduler": None, "node": "n1"}
    given |= {"kubernetes": {}, "environment": {}, "host_root": str(machine.root), **settings}
    install_tool(machine, "systemctl", "echo ActiveState=active")
    return act(machine, lambda session: guard_service.install(session, given), on_the_machine=False, epoch=None)


@contextmanager
def guarding(machine):
    files = map(machine.path, (guard_service.PROGRAM, guard_service.SETTINGS))
    with running([sys.executable, "-I", "-S", *files], machine.folder) as process:
        yield
        assert process.poll() is None, (machine.folder / "servers.log").read_text()


def cordon_of(machine):
    return ledger.read_cordon(host_of(machine))


def test_only_a_new_hardware_fault_of_the_kernels_cordons_and_a_restart_does_not_find_it_again(machine):
    machine.log([xid(48)])
    assert [install(machine).changed, install(machine).changed] == [True, False]
    with guarding(machine):
        write_kmsg(machine, (90, time.monotonic(), xid(119), 12))
        machine.log([xid(31), xid(94), OFF_BUS])
        wait_until(lambda: cordon_of(machine))
        assert (cordon_of(machine)["owner"], "79" in cordon_of(machine)["reason"]) == (ledger.GUARD, True)
        time.sleep(0.5)
    assert act(machine, "uncordon", epoch=None).changed
    with guarding(machine):
        machine.log([xid(120)])
        wait_until(lambda: cordon_of(machine))
    assert "120" in cordon_of(machine)["reason"]


def test_a_pattern_that_takes_too_long_on_one_line_does_not_stop_it(machine):
    install(machine, patterns=[{"pattern": r"^slow (\w+\s?)+ timeout$", "kind": "info"}])
    machine.log([f"slow {'word' * 30}!"] * 100 + [OFF_BUS])
    with guarding(machine):
        wait_until(lambda: cordon_of(machine))
    assert "takes too long" in (machine.folder / "servers.log").read_text()


def test_it_keeps_trying_a_scheduler_that_is_down(machine):
    script = f"""cd '{machine.folder}'; [ -e up ] || {{ touch up; exit 1; }}
        [ $1 = show ] && echo '   State=IDLE' || echo "$*" > told"""
    install(machine, scheduler="slurm"), install_tool(machine, "scontrol", script)
    with guarding(machine):
        machine.log([OFF_BUS])
        wait_until(lambda: (machine.folder / "told").exists() and (machine.folder / "told").read_text())
    assert (
        (machine.folder / "told")
        .read_text()
        .startswith("update NodeName=n1 State=DRAIN Reason=fleethealth(guard): NVRM")
    )


@pytest.fixture
def caught(machine):
    machine.write(
        ledger.CORDON_FILE, json.dumps({"owner": ledger.GUARD, "reason": OFF_BUS, "kind": "off_bus", "since": 1})
    )
    return machine


def test_its_cordon_is_a_signal_though_the_line_has_gone_and_the_controller_takes_it_over(caught):
    assert Surveyor(caught).kinds() == [("off_bus", 1)]
    assert (act(caught, "uncordon").changed, act(caught, "cordon").changed) == (False, True)
    assert (cordon_of(caught)["owner"], Surveyor(caught).kinds()) == ("us", [])


def test_removing_it_leaves_nothing_but_its_cordon(caught):
    before = {path for path in caught.root.rglob("*") if path.is_file()}
    install(caught)
    assert [act(caught, guard_service.remove, on_the_machine=False).changed for _ in range(2)] == [True, False]
    assert {path for path in caught.root.rglob("*") if path.is_file()} == before


def test_its_settings_are_for_root_alone_even_where_an_earlier_release_wrote_them(machine):
    settings = machine.path(guard_service.SETTINGS)
    install(machine, environment={"SLURM_JWT": "hunter2"})
    assert settings.stat().st_mode & 0o777 == 0o600
    settings.chmod(0o644)
    assert install(machine, environment={"SLURM_JWT": "hunter2"}).changed
    assert settings.stat().st_mode & 0o777 == 0o600


def test_a_private_file_is_private_before_anything_is_written_to_it(machine, monkeypatch):
    modes = []
    monkeypatch.setattr(os, "fchmod", lambda descriptor, _mode: modes.append(os.fstat(descriptor).st_mode & 0o777))
    host_of(machine).write("/etc/secret", "hunter2", mode=0o600)
    assert modes == [0o600]
