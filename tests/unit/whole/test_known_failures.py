"""Ways in which other remediation systems have hurt their users, one test each."""

import time

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.burn_in import gpu_check
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import LogOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers import plain_host
from ansible_collections.fleethealth.gpu.plugins.module_utils.session.ledger import CORDON_FILE, HISTORY_FILE
from fleethealth.control.controller import Controller
from fleethealth.core.model import Outcome, Result
from support.fleet import FAILS, Harness, blamed, rungs
from support.hosts import Surveyor, act, done, install_tool, write_kmsg
from support.lines import OFF_BUS, xid
from support.stored import StoredFleet

DAY = 86400


def repair_all(fleet):
    while steps := fleet.advance():
        fleet.record(steps[0], Outcome(Result.DONE))


def burn_in(machine, script):
    install_tool(machine, "worker", script)
    return act(
        machine, lambda session: gpu_check.burn_in(session, LogOptions(), gpu_check.Options({}, 0, ["worker"]))
    ).outcome


def test_a_restart_does_not_reboot_a_machine_that_is_back_in_service(tmp_path, machine):
    """Reported in NVSentinel 1280."""
    fleet = StoredFleet(str(tmp_path / "state.db"), ladder=["reboot"])
    machine.log([OFF_BUS])
    fleet.survey(machine)
    repair_all(fleet)
    restarted = StoredFleet(str(tmp_path / "state.db"), driver="two")
    restarted.survey(machine)
    assert restarted.advance() == []


def test_a_cancelled_drain_does_not_count_as_finished(cordoned):
    """Reported in NVSentinel 121, draino 17."""
    assert act(cordoned, "drain").outcome == "done"
    cordoned.path(CORDON_FILE).unlink()
    cordoned.fault_in_job("train", [])
    assert (act(cordoned, "reboot").outcome, done(cordoned)) == ("inconclusive", [])


def test_resuming_after_days_does_not_act_on_a_backlog():
    """Reported in NVSentinel 450."""
    fleet = Harness()
    fleet.unread = [fleet.make("a", "app_fault", job=job) for job in "xyz"]
    fleet.look(3 * DAY)
    assert (fleet.verdicts(), fleet.settle()) == ([], [])
    fleet.person("pause")
    for job in "xyz":
        fleet.signal("a", "app_fault", job=job)
    fleet.now += 3 * DAY
    fleet.person("resume")
    assert (fleet.verdicts(), fleet.settle()) == ([("T3", "a")], [])


def test_a_restart_does_not_read_old_messages_again(tmp_path, machine):
    """Reported in node-problem-detector 304, 1259."""
    machine.log([xid(13)])
    controllers = [StoredFleet(str(tmp_path / "state.db")) for _ in range(2)]
    for controller in controllers:
        controller.survey(machine)
    assert [len(controller.events) for controller in controllers] == [1, 0]


def test_a_fault_early_in_boot_is_read_and_one_rotated_away_is_a_gap(machine):
    """Reported in NVSentinel 1532, 1417."""
    surveyor = Surveyor(machine)
    surveyor.look()
    machine.boot()
    write_kmsg(machine, (0, 0.5, OFF_BUS), mode="w")
    assert surveyor.kinds() == [("off_bus", 1)]
    write_kmsg(machine, (90, 99, "later"), mode="w")
    assert (surveyor.kinds(), len(surveyor.result["gaps"])) == ([], 1)


def test_a_flood_of_xids_is_collapsed_on_the_host(machine):
    """Reported in NVSentinel 1120."""
    write_kmsg(machine, *((2 + number, time.monotonic(), xid(13)) for number in range(5000)))
    assert Surveyor(machine).kinds() == [("app_fault", 5000)]


def test_recovery_does_not_lift_someone_elses_cordon(cordoned):
    """Reported in NVSentinel 1424."""
    cordoned.write(CORDON_FILE, "replacing a fan")
    assert (act(cordoned, "uncordon").outcome, cordoned.path(CORDON_FILE).exists()) == ("pending", True)


def test_an_error_path_does_not_overwrite_an_admins_cordon(cordoned):
    """Reported in nhc 134."""
    install_tool(cordoned, "hook", f"echo mine > '{cordoned.path(CORDON_FILE)}'; exit 1")
    assert (
        act(cordoned, lambda session: plain_host.PlainHost(session, plain_host.Options(0, 0), ["hook"]).drain()).outcome
        == "inconclusive"
    )
    assert [act(cordoned, action).outcome for action in ("cordon", "uncordon")] == ["pending"] * 2
    assert cordoned.path(CORDON_FILE).read_text() == "mine\n"


def test_a_dry_run_writes_nothing(tmp_path, machine):
    """Reported in NVSentinel 193."""
    fleet = StoredFleet(str(tmp_path / "state.db"))
    machine.log([OFF_BUS])
    fleet.survey(machine)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    dry = Controller.open(fleet._configuration, fleet.driver, lambda _event: None, check=True)
    assert (len(dry.advance()), act(machine, "cordon", check=True).changed) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_verdict_can_be_cleared_and_a_reboot_leaves_its_reason(cordoned):
    """Reported in gpud 1072, NVSentinel 1688."""
    fleet = blamed(mode="observe")
    fleet.person("release", "a")
    act(cordoned, "reboot", reason="Xid 79")
    assert (fleet.fleet.machines["a"].verdict, "by us: Xid 79" in cordoned.path(HISTORY_FILE).read_text()) == (
        None,
        True,
    )


def test_resets_and_reboots_do_not_go_on_without_end():
    """Reported in NVSentinel 1543."""
    fleet, ran = Harness(), []
    for _ in range(50):
        fleet.signal("a", "off_bus", after=600)
        ran += rungs(fleet.settle())
    assert ran == ["gpu_reset", "reboot", "reboot"]


def test_a_failed_reboot_does_not_stay_in_progress_and_a_fault_in_mid_repair_is_not_dropped():
    """Reported in NVSentinel 1808, 1536."""
    fleet = blamed()
    uncordon_next = fleet.settle(until="burn_in")
    fleet.signal("a", "memory_ecc")
    fleet.record(uncordon_next)
    assert (fleet.settle(reboot=["failed"]), fleet.state("a")) == (["reboot"], "quarantined")


def test_alternating_errors_do_not_restart_the_timer():
    """Reported in eks-node-monitoring-agent 39."""
    fleet = blamed()
    for minute in range(61):
        fleet.record(fleet.settle(until="drain"), "pending", f"held by job {minute % 2}")
        fleet.signal("a", ("off_bus", "memory_ecc")[minute % 2], after=60)
    assert fleet.shown("a")["needs_person"]


def test_a_drain_that_cannot_finish_pages_and_no_rung_runs():
    """Reported in kured 78, 1169. The pod of the same name is in real/test_kubernetes.py."""
    fleet = blamed()
    fleet.settle(drain=["pending"])
    fleet.now += 3600
    assert (fleet.settle(drain=["pending"]), fleet.shown("a")["needs_person"]) == (["drain"], True)


def test_persistence_mode_does_not_block_a_reset_and_is_restored(cordoned):
    """Reported in NVSentinel 1690. The daemon is in test_reset.py."""
    assert (act(cordoned, "gpu_reset").outcome, done(cordoned)) == ("done", ["gpu_reset"])
    with cordoned.hardware() as hardware:
        assert hardware["persistence"]


def test_a_reboot_that_never_happened_is_not_assumed(cordoned):
    """Reported in self-node-remediation 258, NVSentinel 1402."""
    install_tool(cordoned, "systemctl", "true")
    assert {act(cordoned, "reboot", token="t").outcome for _ in range(3)} == {"pending"}


def test_cordons_cannot_stall_the_whole_fleet():
    """Reported in draino 89."""
    assert blamed("a b c d e f", mode="cordon", cordon_cap="50%").settle() == ["cordon"] * 3


def test_the_cap_blocks_no_return_and_leaves_a_small_fleet_room():
    """Reported in NVSentinel 1686, 1228."""
    fleet = Harness("a b", budget=1, cordon_cap="50%")
    for name in "ab":
        fleet.signal(name, "off_bus")
    ran = fleet.settle()
    assert (ran[:2], ran.count("uncordon")) == (["cordon"] * 2, 2)


def test_a_slot_never_expires_and_retire_frees_it():
    """Reported in kured 137."""
    fleet = blamed("a b", budget=1)
    fleet.settle(burn_in=FAILS)
    fleet.now += 365 * DAY
    assert fleet.settle() == []
    fleet.person("retire", "a")
    assert fleet.settle()[0] == "drain"


def test_a_broken_probe_condemns_no_machine(cordoned):
    """Reported in containers-roadmap 2555."""
    install_tool(cordoned, "nvidia-smi", "echo cannot connect; exit 12")
    surveyor = Surveyor(cordoned, probe_seconds=20)
    assert (surveyor.look(), len(surveyor.result["problems"]), burn_in(cordoned, "exit 1")) == ([], 1, "inconclusive")


@pytest.mark.parametrize(("ups", "flags", "down"), [(0, "0x1003", []), (1, "0x1002", []), (1, "0x1003", ["ens1f0np0"])])
def test_an_unused_port_condemns_no_machine(machine, ups, flags, down):
    """Reported in NVSentinel 1361."""
    for name, value in {"carrier": 0, "carrier_up_count": ups, "flags": flags}.items():
        machine.write(f"/sys/class/net/ens1f0np0/{name}", str(value))
    surveyor = Surveyor(machine)
    assert (surveyor.look(), surveyor.result["ports_down"]) == ([], down)


def test_one_xid_31_cordons_nothing_and_many_jobs_faults_do():
    """Reported in NVSentinel 911, eks-node-monitoring-agent 272."""
    fleet = Harness()
    fleet.signal("a", "app_fault", job="x", xid=31)
    assert fleet.settle() == []
    for job in "yz":
        fleet.signal("a", "app_fault", job=job, xid=43)
    assert rungs(fleet.settle()) == ["gpu_reset"]


def test_many_bad_machines_are_one_switch():
    """Reported in NVSentinel 367."""
    fleet = Harness(per_host={name: {"links": "switch"} for name in "abcde"}, cordon_on_port=True)
    for name in "abcde" * 4:
        fleet.signal(name, "link_flap")
    assert (fleet.verdicts(), fleet.settle()) == ([("T4", "switch")], [])


def test_a_fault_with_no_xid_is_read_though_the_driver_hangs(machine):
    """Reported in NVSentinel 155, 1574; open-gpu-kernel-modules 1358. Memory: real/test_cuda.py."""
    install_tool(machine, "nvidia-smi", "sleep 60")
    machine.log(["NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."])
    assert Surveyor(machine, probe_seconds=0.3).kinds() == [("off_bus", 1)]


@pytest.mark.parametrize("script", ["echo 'GPU 0: OK'", """echo '{"result": "pass", "gpus": []}'"""])
def test_a_burn_in_that_exits_0_with_no_work_does_not_pass(cordoned, script):
    """Reported in gpu-burn 12, 14."""
    assert burn_in(cordoned, script) == "inconclusive"


def test_a_rebooted_machine_stays_out_until_it_is_tested(cordoned):
    """Reported in nhc 81. Slurm's side is in real/test_slurm.py."""
    act(cordoned, "reboot", token="t")
    cordoned.boot()
    assert (act(cordoned, "reboot", token="t").outcome, cordoned.path(CORDON_FILE).exists()) == ("done", True)
