"""The sensors on a machine, against the forms that real ones have."""

import json

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.sensor_settings import checked_site_checks
from ansible_collections.fleethealth.gpu.plugins.module_utils.hardware.nvidia_smi import NvidiaSmi
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import LogOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring import survey
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.sensors.base import SensorOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.slow_probes import run_slow_probes
from support.commands import wait_until
from support.hosts import act, host_of, install_tool


def look(machine, cursor=None, seconds=0, checks=None, **options):
    sensors = SensorOptions(checks=checked_site_checks(checks or {}), **options)
    return json.loads(
        json.dumps(survey.take_survey(host_of(machine), cursor, LogOptions(), (), seconds, None, sensors))
    )


def write(machine, folder, **files):
    for name, text in files.items():
        machine.write(f"{folder}/{name}", f"{text}\n")


def calls_of_nvidia_smi(machine):
    """Returns a function that gives the first arguments of the calls since it was last called."""
    real, log = machine.path("/usr/bin/real-smi"), machine.folder / "calls"
    machine.path("/usr/bin/nvidia-smi").rename(real)
    install_tool(machine, "nvidia-smi", f'echo "$1" >> {log}; exec {real} "$@"')

    def since():
        calls = log.read_text().splitlines()
        log.unlink()
        return calls

    return since


def test_nvidia_smi_is_asked_once_a_survey_and_only_for_what_its_driver_has(machine):
    calls = calls_of_nvidia_smi(machine)
    cursor = look(machine, seconds=20)["cursor"]
    assert "--help-query-gpu" in calls()
    cursor = look(machine, cursor, 20)["cursor"]
    (query,) = calls()
    assert ("remapped_rows.pending" in query, "retired_pages.pending" in query) == (True, False)
    machine.break_parts(["version_drift"])
    look(machine, cursor, 20)
    assert "--help-query-gpu" in calls()


def test_a_slow_sensor_is_read_when_it_is_due_and_after_a_boot(machine):
    cursor = look(machine)["cursor"]
    assert "gids" not in look(machine, cursor)["readings"]
    assert "gids" in look(machine, cursor, slow_sensor_seconds=0)["readings"]
    machine.boot()
    assert "gids" in look(machine, cursor)["readings"]
    assert {"gids", "equipment"}.isdisjoint(look(machine, skip_sensors=["gids", "equipment"])["readings"])


def test_a_follower_goes_on_without_a_slow_check_and_takes_it_when_it_has_ended(machine):
    gate, jobs, state = machine.folder / "gate", {}, {}
    install_tool(machine, "slow", f"while [ ! -e {gate} ]; do sleep 0.05; done; echo late; exit 2")
    options = SensorOptions(checks=checked_site_checks({"slow": "slow"}))

    def readings():
        found = run_slow_probes(host_of(machine), state, 0, None, options, jobs)
        state.update(boot_id=host_of(machine).boot_id(), sensors=found.sensor_state)
        assert ("memory" in found.readings, found.sensor_errors) == (True, {})
        return found.readings.get("check:slow")

    assert (readings(), readings()) == (None, None)
    gate.touch()
    wait_until(lambda: readings() == {"slow": {"status": "critical", "output": "late"}})
    assert (readings(), jobs) == (None, {})


def test_a_reading_between_surveys_repeats_no_sample(machine):
    host, cursor = host_of(machine), look(machine)["cursor"]
    probes = run_slow_probes(host, cursor, 0, None)
    interim = survey.survey_since(host, cursor, LogOptions(), (), probes, is_interim=True)
    assert (bool(probes.readings), interim["readings"], interim["cursor"]["sensors"]) == (True, {}, cursor["sensors"])


_DCGM_TABLE = """+---------------------------+------------------------------+
| Health Monitor Report                                    |
+===========================+==============================+
| Overall Health            | {}                      |
| GPU                       |                              |
| -> 0                      | Detected 99 PCIe replays     |"""


@pytest.mark.parametrize(
    ("program", "script", "expected"),
    [
        ("check_x", "echo OK", ("ok", None)),
        ("check_x", "echo 'WARNING: {{ 6*7 }} | x=1'; echo more; exit 1", ("warning", "WARNING: {{ 6*7 }}")),
        ("check_x", "exit 2", ("critical", None)),
        ("check_x", "echo UNKNOWN; exit 3", "exited with 3: UNKNOWN"),
        ("check_x", "sleep 60", "did not finish in time"),
        ("nhc", 'echo "ERROR: nhc: offline=$MARK_OFFLINE" >&2; exit 1', ("critical", "ERROR: nhc: offline=0")),
        ("dcgmi", f"echo '{_DCGM_TABLE.format('Healthy')}'", ("ok", None)),
        (
            "dcgmi",
            f"echo '{_DCGM_TABLE.format('Failure')}'",
            ("critical", "Health Monitor Report Overall Health Failure GPU 0 Detected 99 PCIe replays"),
        ),
        (
            "dcgmi",
            """echo '{"Overall Health" : {"value" : "Warning"}}'""",
            ("warning", "Overall Health : value : Warning"),
        ),
        ("dcgmi", "echo 'Error: Health watches not enabled.'", "Health watches not enabled"),
        (None, "", "was not found"),
    ],
)
def test_a_sites_check(machine, program, script, expected):
    if program:
        install_tool(machine, program, script)
    timeout = 0.2 if "sleep" in script else 30
    found = look(machine, checks={"mine": {"command": [program or "absent"], "timeout_seconds": timeout}})
    if isinstance(expected, str):
        assert expected in found["sensor_errors"]["check:mine"]
    else:
        read = found["readings"]["check:mine"]["mine"]
        assert (read["status"], read.get("output")) == expected


def test_a_sites_check_is_not_run_on_a_drained_machine(cordoned):
    assert "check:site" in look(cordoned, checks={"site": "site-check"})["readings"]
    act(cordoned, "drain")
    assert "check:site" not in look(cordoned, checks={"site": "site-check"})["readings"]


def test_a_nic_behind_a_switch_is_held_to_what_both_ends_of_each_link_offer(machine):
    chain = {"0000:80:01.0": (16, 8), "0000:81:00.0": (16, 8), "0000:82:00.0": (8, 8), "0000:83:00.0": (16, 8)}
    onboard = {"0000:00:1c.0": (4, 1), "0000:02:00.0": (4, 1)}
    for devices in (chain, onboard):
        path = "/sys/devices/pci0000:80"
        for index, (address, (most, now)) in enumerate(devices.items()):
            path, is_last = f"{path}/{address}", index == len(devices) - 1
            write(machine, path, max_link_width=most, current_link_width=now, vendor="0x8086")
            write(machine, path, aer_dev_fatal=f"DLP 0\nTOTAL_ERR_FATAL {index}", **{"class": "0x0200" * is_last})
            machine.path(f"/sys/bus/pci/devices/{address}").symlink_to(f"../../..{path[4:]}")
    read = look(machine)["readings"]["pcie"]
    assert read["0000:83:00.0"] == {"kind": "NIC", "lanes": 8, "max_lanes": 8, "fatal_errors": 5}
    assert read["0000:81:00.0"] == {"kind": "switch", "lanes": 8, "max_lanes": 16, "fatal_errors": 1}
    assert read["0000:02:00.0"] == {"kind": "NIC", "lanes": 1, "fatal_errors": 1}


def test_a_zone_is_held_to_its_throttling_trip_and_one_that_is_powered_down_is_unknown(make_machine):
    orin = make_machine("orin")
    write(orin, "/sys/class/thermal/thermal_zone1", type="cv0-thermal", temp=-256000)
    write(orin, "/sys/class/thermal/thermal_zone2", type="gpu-thermal")
    orin.path("/sys/class/thermal/thermal_zone2/temp").mkdir()  # which refuses to be read
    zone = {"celsius": 48, "throttles_at": 99, "shuts_down_at": 104.5}
    assert look(orin)["readings"]["thermal"] == {"cv0-thermal": {}, "gpu-thermal": {}, "cpu-thermal": zone}


def test_only_the_machines_own_filesystems_are_read_and_each_once(machine):
    mounts = [
        "1 0 259:1 / / ro,relatime - ext4 /dev/nvme0n1p1 rw",
        "2 1 259:1 /var/x /bound rw - ext4 /dev/nvme0n1p1 rw",
        r"3 1 8:1 / /my\040data rw shared:2 master:1 - ext4 /dev/sda1 rw,emergency_ro",
        "4 1 7:0 / /snap/core/1 ro - squashfs /dev/loop0 ro",
        "5 1 8:17 / /var/lib/kubelet/pods/1/volumes/v rw - xfs /dev/sdb1 rw",
        "6 1 8:33 / /media/ana/stick rw - ext4 /dev/sdc1 ro",
        "7 1 0:50 / /home rw - nfs4 server:/home rw",
    ]
    machine.write("/proc/self/mountinfo", "\n".join(mounts))
    machine.write("/etc/fstab", "# /dev/x / ext4 defaults\n/dev/sda1\t/my\\040data/  ext4  defaults 0 2\n")
    read = look(machine)["readings"]["filesystems"]
    assert {path: (each["writable"], each["writable_in_fstab"]) for path, each in read.items()} == {
        "/": (1, 0),
        "/my data": (0, 1),
    }


def test_the_nvlinks_of_each_gpu_are_counted_in_each_form(machine):
    said = [
        "GPU 0: Tesla V100 (UUID: GPU-a)\n\t Link 0: 25.781 GB/s\n\t Link 1: <inactive>\n\t Link 2: 25.781 GB/s",
        "GPU 1: NVIDIA B200 (UUID: GPU-b)\nNVML: Unable to retrieve NVLink information as all links are inActive",
    ]
    (machine.folder / "answers/nvlink --status").write_text("\n".join(said))
    assert sum(NvidiaSmi(host_of(machine), 20).active_nvlinks()) == 2
