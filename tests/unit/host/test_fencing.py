"""A controller that has lost its claim cannot act, and nothing runs twice."""

import json
import os
import subprocess
import sys

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers import plain_host
from ansible_collections.fleethealth.gpu.plugins.module_utils.session import other_stores
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import lease_clock
from ansible_collections.fleethealth.gpu.plugins.plugin_utils import lease
from support.commands import wait_until
from support.hosts import ACTIONS, act, done, host_of, install_tool


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("shift", [-100, 100])  # too late; after a reboot
def test_a_step_outside_its_lease_is_refused(cordoned, action, shift):
    now = lease_clock()
    result = act(cordoned, action, valid=[now + shift, now + shift + 30])
    assert (result.outcome, done(cordoned)) == ("pending", [])
    assert "raise fleethealth_claim_seconds" in result.reason


def test_a_process_is_dead_only_where_that_can_be_proven():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        name = lease.driver_name(process.pid)
        assert not lease.is_provably_dead(name)
        process.kill()
        wait_until(lambda: lease.is_provably_dead(name))  # as a zombie
    host, space, pid, started = name.split()
    assert lease.is_provably_dead(name)
    assert lease.is_provably_dead(f"{host} {space} {os.getpid()} {started}")  # its pid has been given out again
    assert not lease.is_provably_dead(f"{host} another-boot/1 {pid} {started}")


@pytest.mark.parametrize(
    ("left", "claims", "valid"), [(30, ["a 1"], True), (-1, ["a 1"], False), (30, ["a 2"], False), (None, [], False)]
)
def test_ansible_acts_only_on_a_lease_that_is_fresh_and_names_its_step(tmp_path, monkeypatch, left, claims, valid):
    monkeypatch.setattr(lease, "PATIENCE_SECONDS", 0)
    if left is not None:
        (tmp_path / "lease").write_text(json.dumps({"until": lease_clock() + left, "claims": claims}))
    terms = {"driver": lease.driver_name(os.getpid()), "file": str(tmp_path / "lease"), "claim": "a 1"}
    assert (lease.seconds_left(terms) is not None) == valid


def test_two_stores_on_one_machine_both_stop_until_one_is_forgotten(machine):
    host = host_of(machine)
    for store in ("us", "them"):
        other_stores.sign_in(host, store, f"{store}.db")
    assert ["them.db" in act(machine, "cordon").reason, "us.db" in act(machine, "cordon", owner="them").reason] == [
        True
    ] * 2
    for file in machine.path(other_stores.FOLDER).iterdir():
        os.utime(file, (0, 0))
    other_stores.sign_in(host, "us", "us.db")
    assert act(machine, "cordon").outcome == "done"


def test_a_forced_drain_asks_first_and_spares_daemons(cordoned):
    def drain(**step):
        return act(
            cordoned, lambda session: plain_host.PlainHost(session, plain_host.Options(0, 0), ["ask"]).drain(), **step
        )

    install_tool(cordoned, "ask", "true")
    for name in ("train", "Xorg"):
        cordoned.fault_in_job(name, [])
    assert [drain(force=True).outcome, drain().outcome] == ["pending", "pending"]
    assert ("ended train" in drain(force=True).reason, len(cordoned.jobs())) == (True, 1)
