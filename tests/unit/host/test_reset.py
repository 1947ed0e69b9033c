"""What a reset stops, what it leaves alone, and when it may reload the driver."""

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.rungs import resetting
from ansible_collections.fleethealth.gpu.plugins.module_utils.system import systemd_units
from support.hosts import act, done, host_of, install_tool


def reset(machine, driver_reload=None, has_power=False, **step):
    return act(machine, lambda s: resetting.gpu_reset(s, driver_reload, 20, has_power), **{"epoch": None, **step})


@pytest.mark.parametrize(
    ("driver_reload", "has_power", "outcome"),
    [(None, False, "skipped"), (None, True, "done"), (False, True, "skipped"), (True, False, "done")],
)
def test_a_reload_is_on_by_default_only_where_power_can_end_a_hang(make_machine, driver_reload, has_power, outcome):
    assert reset(make_machine("orin"), driver_reload, has_power).outcome == outcome


def test_a_board_that_refuses_keeps_its_desktop(make_machine):
    spark = make_machine("spark")
    before = spark.path("/proc/900/comm").stat().st_mtime_ns
    assert (reset(spark).outcome, spark.path("/proc/900/comm").stat().st_mtime_ns) == ("skipped", before)


def test_a_daemon_that_was_not_running_is_not_started(machine):
    machine.end_process(machine.service("nvidia-dcgm.service")["pid"])
    assert reset(machine).reason.endswith("stopped and restarted nvidia-persistenced.service")
    assert not machine.service("nvidia-dcgm.service")["active"]


@pytest.mark.parametrize(
    ("name", "cgroup"),
    [("nvidia-smi", "/system.slice/trainer.service"), ("dcgm-exporter", "/system.slice/containerd.service")],
)
@pytest.mark.parametrize("board", ["server", "orin"])
def test_a_holder_in_someone_elses_unit_is_named_and_that_unit_runs_on(make_machine, board, name, cgroup):
    machine = make_machine(board)
    machine.start_process(77, name, cgroup)
    result = reset(machine, driver_reload=board == "orin")
    assert (result.outcome, f"{name} (pid 77)" in result.reason, done(machine)) == ("skipped", True, [])
    assert all(machine.service(unit)["active"] for unit in machine.board.daemons)


def test_a_quiesced_nvgpu_is_not_unloaded(make_machine):
    orin = make_machine("orin")
    orin.log(["nvgpu: 17000000.gpu nvgpu_sw_quiesce:170 [ERR]  SW quiesce requested"])
    assert (reset(orin, True).outcome, done(orin)) == ("skipped", [])


def test_units_that_stop_with_a_daemon_are_found(machine):
    answers = "a) echo RequiredBy=b c;; b) echo BoundBy=a d;; c) echo ActiveState=inactive;;"
    install_tool(machine, "systemctl", f"echo ActiveState=active; case $4 in {answers} esac")
    assert systemd_units.stopped_with(host_of(machine), "a") == ["d", "b", "a"]


def test_a_reset_that_may_only_be_finished_does_not_begin(cordoned):
    result = reset(cordoned, epoch=6, token="t", adopted=True, finish_only=True)
    assert (result.outcome, done(cordoned)) == ("pending", [])


def test_a_reset_that_was_cut_off_and_cannot_be_put_back_has_failed(cordoned):
    def die(session):
        session.begin_rung("gpu_reset")
        session.will_undo(["modprobe", "gone"])
        raise SystemExit

    with pytest.raises(SystemExit):
        act(cordoned, die, token="t")
    result = reset(cordoned, epoch=6, token="t")
    assert (result.outcome, "modprobe gone" in result.reason) == ("failed", True)


def test_the_display_module_is_unloaded_for_a_reset_that_it_blocks(machine):
    module = machine.path("/sys/module/nvidia_drm")
    module.mkdir(exist_ok=True)
    verdict = f"if [ -e {module} ]; then echo In use by another client; exit 255; fi; echo successfully reset"
    install_tool(machine, "nvidia-smi", f'[ "$1" = --gpu-reset ] || exit 0; {verdict}')
    install_tool(machine, "rmmod", f"/bin/rm -r {module}")
    install_tool(machine, "modprobe", f"/bin/mkdir {module}")
    assert (reset(machine).outcome, module.exists()) == ("done", True)
