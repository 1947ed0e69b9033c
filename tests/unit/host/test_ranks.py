"""Ranks as real processes on a stand-in machine."""

import sys

import psutil
import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.errors import HostError
from ansible_collections.fleethealth.gpu.plugins.module_utils.occupancy.rank_records import OUTPUT, Rank
from ansible_collections.fleethealth.gpu.plugins.module_utils.training import rank_control
from support.commands import wait_until
from support.hosts import Surveyor, act, host_of


@pytest.fixture
def start(machine, monkeypatch, tmp_path):
    monkeypatch.delenv("SUDO_USER", raising=False)

    def start_rank(script, epoch=1):
        order = {"job": "j", "epoch": epoch, "command": ["python3", "-c", script], "environment": {}, "user": None}
        started = rank_control.start(host_of(machine), {**order, "folder": str(tmp_path)}, [])
        return started and Rank(host_of(machine), "j", epoch)

    yield start_rank
    machine.end_ranks()


def stop(machine, epoch, seconds=60):
    return rank_control.stop(host_of(machine), {"job": "j", "epoch": epoch, "seconds": seconds})


def test_what_a_crashed_rank_leaves_in_another_session_ends_with_it(start):
    rank = start(
        "import os, time\nif not os.fork(): os.setsid(); print(os.getpid()); time.sleep(300)\ntime.sleep(1); exit(3)"
    )
    wait_until(lambda: not rank.is_running())
    orphan = int(rank.describe()["last_words"])
    assert rank.describe()["status"] == 3
    wait_until(lambda: not psutil.pid_exists(orphan) or psutil.Process(orphan).status() == "zombie", 10)


@pytest.mark.parametrize(("handler", "status"), [("signal.signal(signal.SIGUSR1, lambda *_: exit(75))", 75), ("", -15)])
def test_only_a_rank_that_handles_the_checkpoint_signal_gets_it(machine, start, handler, status):
    rank = start(f"import signal, time\n{handler}\nprint('ready'); time.sleep(300)")
    wait_until(lambda: rank.host.read(rank.path(OUTPUT)))
    assert stop(machine, 1)
    wait_until(lambda: not rank.is_running())
    assert (rank.describe()["status"], rank.describe()["was_stopped"]) == (status, True)


SLOW_SAVER = """
import signal, time
signal.signal(signal.SIGUSR1, lambda *_: (time.sleep(2), print('saved'), exit(75)))
print('ready'); time.sleep(300)
"""


@pytest.mark.parametrize(
    ("wrapper", "status"),
    [("trap : EXIT; $0 -u saver.py; exit $?", 75), ("trap exit USR1; $0 -u saver.py & wait", 138)],
)
def test_a_worker_has_its_time_to_save_whatever_its_wrapper_does(machine, start, tmp_path, wrapper, status):
    (tmp_path / "saver.py").write_text(SLOW_SAVER)
    rank = start(f"import os; os.execv('/bin/bash', ['bash', '-c', {wrapper!r}, {sys.executable!r}])")
    wait_until(lambda: rank.host.read(rank.path(OUTPUT)))
    stop(machine, 1)
    wait_until(lambda: not rank.is_running())
    assert (rank.describe()["last_words"], rank.describe()["status"]) == ("saved", status)


def test_no_rank_starts_twice_after_its_stop_or_after_a_later_epoch(machine, start):
    rank = start("pass", 2)
    wait_until(lambda: not rank.is_running())
    assert not start("pass", 2)
    with pytest.raises(HostError, match="epoch 2"):
        start("pass", 1)
    assert (stop(machine, 3), start("pass", 3)) == (False, False)


def test_a_record_that_cannot_be_read_is_neither_a_drained_machine_nor_a_rank_that_has_gone(cordoned):
    lock = cordoned.path("/var/lib/fleethealth/jobs/j/1/lock")
    lock.parent.mkdir(parents=True)
    lock.symlink_to("lock")
    surveyor = Surveyor(cordoned)
    surveyor.look()
    assert (act(cordoned, "drain").outcome, surveyor.result["ranks"]) == ("inconclusive", None)
