import time

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.errors import HostError
from ansible_collections.fleethealth.gpu.plugins.module_utils.rungs import reimaging, resetting
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers import plain_host
from ansible_collections.fleethealth.gpu.plugins.module_utils.session import ledger
from ansible_collections.fleethealth.gpu.plugins.module_utils.session.ledger import CORDON_FILE
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host
from fleethealth.control.answers import outcome_from
from support.hosts import ACTIONS, Surveyor, act, done, host_of, install_tool
from support.lines import xid

DISRUPTIVE = ["gpu_reset", "reload", "reboot", "power_cycle", "reimage", "burn_in"]


@pytest.mark.parametrize("action", ["drain", *DISRUPTIVE])
def test_nothing_runs_while_a_job_holds_the_gpu(cordoned, action):
    cordoned.fault_in_job("train", [])
    result = act(cordoned, action)
    assert (result.outcome, "train (pid" in result.reason, done(cordoned)) == ("pending", True, [])


@pytest.mark.parametrize("action", ACTIONS)
def test_an_older_epoch_is_refused(cordoned, action):
    assert (act(cordoned, action, epoch=4).outcome, done(cordoned)) == ("inconclusive", [])


@pytest.mark.parametrize("marker", ["", "mine, hands off", '{"owner": "another store"}'])
@pytest.mark.parametrize("action", ACTIONS)
def test_someone_elses_cordon_is_left_alone(machine, action, marker):
    machine.write(CORDON_FILE, marker)
    assert (act(machine, action).outcome, done(machine)) == ("pending", [])
    assert machine.path(CORDON_FILE).read_text() == marker


@pytest.mark.parametrize("action", ["drain", *DISRUPTIVE])
def test_nothing_runs_once_a_person_has_lifted_our_cordon(cordoned, action):
    cordoned.path(CORDON_FILE).unlink()
    assert (act(cordoned, action).outcome, done(cordoned)) == ("inconclusive", [])


@pytest.mark.parametrize("action", ACTIONS)
def test_check_mode_writes_nothing(machine, action):
    before = sorted(machine.lab.rglob("*"))
    assert act(machine, action, check=True, epoch=None).outcome in ("done", "skipped")
    assert sorted(machine.lab.rglob("*")) == before


def test_one_action_at_a_time(cordoned, monkeypatch):
    monkeypatch.setattr(ledger, "LOCK_WAIT_SECONDS", 0)
    assert act(cordoned, lambda _session: act(cordoned, "reboot")).outcome == "pending"


def test_daemons_do_not_hold_up_a_drain_but_a_mapping_does(cordoned):
    cordoned.fault_in_job("nvidia-persiste", [])
    assert act(cordoned, "drain").outcome == "done"
    cordoned.write("/proc/77/maps", "7f00-7f01 rw-s 00000000 00:05 812    /dev/nvidia-uvm\n")
    assert act(cordoned, "drain").outcome == "pending"


def test_a_process_that_cannot_be_seen_is_not_taken_for_absent(cordoned, monkeypatch):
    cordoned.fault_in_job("train", [])

    def refuse(_host, path):
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr(Host, "link_target", refuse)
    assert act(cordoned, "drain").outcome == "inconclusive"


def test_the_resume_command_runs_only_after_the_drain_command(cordoned):
    install_tool(cordoned, "resume", f"echo >> '{cordoned.folder}/resumed'")

    def uncordon():
        act(cordoned, lambda session: plain_host.PlainHost(session, command=["resume"]).uncordon())
        return (cordoned.folder / "resumed").exists()

    assert not uncordon()
    act(cordoned, "cordon"), act(cordoned, "stop jobs")
    assert uncordon()


@pytest.mark.parametrize(
    ("board", "action", "outcome"),
    [
        ("server", "gpu_reset", "done"),
        *((board, "gpu_reset", "skipped") for board in ("thor", "spark", "orin")),
        *((board, "reload", "done") for board in ("thor", "spark", "orin")),
    ],
)
def test_a_reset_on_each_board_puts_back_what_it_changed(make_machine, board, action, outcome):
    machine = make_machine(board)
    before = sorted(machine.path("/sys/module").rglob("*"))
    assert act(machine, action, epoch=None).outcome == outcome
    assert done(machine) == (["gpu_reset"] if outcome == "done" else [])
    assert sorted(machine.path("/sys/module").rglob("*")) == before
    with machine.hardware() as hardware:
        assert (hardware["persistence"], hardware["power_mode_set"] or board != "orin") == (
            machine.board.persistence,
            True,
        )
    assert all(machine.service(unit)["active"] for unit in machine.board.daemons)


def test_the_next_action_finishes_an_interrupted_ones_undo(cordoned):
    def die(session):
        session.will_undo(["modprobe", "nvidia_uvm"])
        cordoned.unload("nvidia_uvm")
        raise SystemExit

    with pytest.raises(SystemExit):
        act(cordoned, die)
    act(cordoned, "drain")
    assert cordoned.path("/sys/module/nvidia_uvm").exists()


def test_a_reset_that_is_asked_for_twice_runs_once(cordoned):
    assert [act(cordoned, "gpu_reset", token="t", epoch=epoch).outcome for epoch in (6, 7)] == ["done", "done"]
    assert done(cordoned) == ["gpu_reset"]


@pytest.mark.parametrize("script", ["exit 0", "echo 'GPU is lost'; exit 15", "sleep 30"])
def test_a_reset_is_done_only_when_nvidia_smi_says_so(cordoned, script):
    install_tool(cordoned, "nvidia-smi", script)
    assert act(cordoned, lambda session: resetting.gpu_reset(session, False, 0.5)).outcome == "failed"


def test_a_reboot_is_logged_first_and_proven_by_a_new_boot_id(cordoned):
    assert [act(cordoned, "reboot", token="t", reason="Xid 79").outcome for _ in range(2)] == ["pending"] * 2
    assert "reboot by us: Xid 79" in cordoned.path(ledger.HISTORY_FILE).read_text()
    cordoned.boot()
    assert (act(cordoned, "reboot", token="t").outcome, done(cordoned)) == ("done", ["reboot"])


@pytest.mark.parametrize("action", ["reboot", "power_cycle", "reimage", "reload"])
def test_the_controller_spares_its_own_machine(make_machine, action):
    machine = make_machine("spark")
    result = act(machine, action, epoch=None, controller_boot_id=host_of(machine).boot_id())
    assert (result.outcome, done(machine)) == ("skipped", [])


def test_a_reimage_is_proven_by_a_new_root_filesystem_and_never_begun_twice(cordoned):
    carried = act(cordoned, "reimage").details["carried"]

    def confirm():
        return act(cordoned, lambda session: reimaging.confirm(session, carried)).outcome

    assert [act(cordoned, lambda s, by=by: reimaging.prepare(s, by), token="t").outcome for by in "aab"] == [
        "done",
        "done",
        "inconclusive",
    ]
    assert confirm() == "pending"
    cordoned.boot()
    assert confirm() == "failed"
    cordoned.install()
    cordoned.write("/proc/mounts", "/cow / overlay rw 0 0\n")
    assert confirm() == "pending"  # an installer that lets us in
    cordoned.write("/proc/mounts", "/dev/nvme0n1p2 / ext4 rw 0 0\n")
    assert (confirm(), cordoned.path(CORDON_FILE).exists()) == ("done", True)


def test_a_new_store_is_told_which_faults_were_already_repaired(cordoned):
    cordoned.log([xid(79)])
    act(cordoned, "gpu_reset")
    assert [signal.get("repaired") for signal in Surveyor(cordoned).look()] == [None]
    act(cordoned, "uncordon")
    cordoned.log([xid(79)])
    assert [signal["repaired"] for signal in Surveyor(cordoned).look()] == [True, False]


@pytest.mark.parametrize(
    ("result", "outcome"),
    [({}, "inconclusive"), ({"failed": True, "outcome": "done"}, "inconclusive"), ({"unreachable": True}, "pending")],
)
def test_ansibles_own_trouble_is_neither_success_nor_a_faulty_gpu(result, outcome):
    assert outcome_from(result).result == outcome


@pytest.mark.parametrize("command", ["sh", "/bin/sh", "../../../../../../../../bin/sh", "linked"])
def test_commands_resolve_only_inside_the_host_root(machine, command):
    machine.path("/usr/bin/linked").symlink_to("/bin/sh")
    with pytest.raises(HostError, match="was not found under"):
        host_of(machine).run([command, "-c", "true"], 5)


def test_the_environment_confines_the_host_root(machine, monkeypatch):
    monkeypatch.setenv("FLEETHEALTH_HOST_ROOT", str(machine.root))
    assert Host().root == str(machine.root)
    with pytest.raises(HostError, match="is outside"):
        Host("/")


def test_a_command_past_its_deadline_is_ended_with_its_children(machine):
    install_tool(machine, "slow", f"(sleep 1; echo > '{machine.folder}/late') & wait")
    assert host_of(machine).run(["slow"], 0.2).status is None
    time.sleep(1.3)
    assert not (machine.folder / "late").exists()
