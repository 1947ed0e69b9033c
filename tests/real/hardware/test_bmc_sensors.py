"""A BMC's sensors and event log, from the emulators and through Ansible."""

import json
import shutil

import pytest

from support.bmc_watch import BmcWatch
from support.commands import wait_until
from support.hosts import install_tool
from support.servers import bmcs
from support.servers.redfish_documents import serving, status
from support.watching import Watch

LOGIN = {"bmc_user": bmcs.USER, "bmc_password": bmcs.PASSWORD}
BROKEN = {
    "Fan2": 3,
    "Fan Redundancy": 0b10,
    "PS2 Status": 0b11,
    "PS Redundancy": 0b10,
    "CMOS Battery": 0b101,
    "CPU1 Status": 0b1010_0000,
    "Riser 1": 0b1,
}
STATES = ["battery_low", "board_fault", "board_fault", "fan_failed", "fan_redundancy_lost"]
STATES += ["power_redundancy_lost", "power_supply_failed"]
EVENTS = ["bmc_event", "bus_error_corrected"]
MACHINE_CHECK, BUS_CORRECTABLE = 11, 7
AT_ONCE = {"bad_readings": 1, "good_readings": 1, "flash_host_root": None, "mode": "observe"}


@pytest.mark.parametrize("way", ["ask", "survey"])
def test_ipmi_sim(machine, tmp_path, way):
    with bmcs.ipmi(machine, tmp_path) as settings:
        # There is no kernel device to the simulator, so the machine's own ipmitool is led to its port.
        login = f"-I lanplus -C 3 -H 127.0.0.1 -p {settings['bmc_address'].rpartition(':')[2]} -U {bmcs.USER}"
        install_tool(machine, "ipmitool", f'exec {shutil.which("ipmitool")} {login} -P {bmcs.PASSWORD} "$@"')
        bmcs.log_event(settings, "CPU1 Status", 0)
        wait_until(lambda: "Fully Redundant" in bmcs.ipmitool(settings, "sdr", "type", "Power Unit"))
        watch = BmcWatch(machine, **settings, **LOGIN)
        read = getattr(watch, way)
        assert (read(3), watch.result["sensor_errors"]) == ([], {})
        for name, value in BROKEN.items():
            bmcs.set_sensor(tmp_path, name, value)
        bmcs.log_event(settings, "CPU1 Status", MACHINE_CHECK)
        bmcs.log_event(settings, "RAID Card", BUS_CORRECTABLE)
        wait_until(lambda: read() == sorted(STATES + EVENTS), 30)
        for name in BROKEN:
            bmcs.set_sensor(tmp_path, name, bmcs.SENSORS[name][-1])
        bmcs.ipmitool(settings, "sel", "clear")
        watch.now += 86400
        wait_until(lambda: read() == [], 30)
        assert sorted(watch.raised) == sorted(STATES + EVENTS)


def test_ipmi_sim_with_the_machine_off_and_with_a_wrong_password(machine, tmp_path):
    with bmcs.ipmi(machine, tmp_path) as settings:
        bmcs.set_sensor(tmp_path, "Fan2", 0)
        machine.switch_off()
        watch = BmcWatch(machine, **settings, **LOGIN)
        assert (watch.ask(3), watch.result["is_off"]) == ([], True)
        watch.configure(bmc_password="mistaken")
        assert (watch.ask(), watch.result["refused"]) == ([], True)


def test_sushy_which_has_only_fans(machine, tmp_path):
    with bmcs.redfish(machine, tmp_path) as settings:
        watch = BmcWatch(machine, **settings, **LOGIN)
        assert watch.ask(3) == []
        shown = {name: list(values) for name, values in watch.result["readings"]["bmc"].items() if values}
        assert shown == {"fans": ["BaseBoard System Fan", "BaseBoard System Fan Backup"]}


def codes(lab, name="node-1"):
    return sorted(each["code"] for each in lab.status()[name]["conditions"])


def test_run_remediate_and_doctor_read_it_both_ways(make_lab):
    lab = make_lab(2)
    lab.machine("node-1").path("/usr/bin/ipmitool").unlink()
    with serving() as bmc:
        lab.set(**AT_ONCE)
        lab.set("node-1", **bmc.settings)
        bmc.fans["Fan {{ 6*7 }}"] = status("Critical")
        lab.inject("node-2", "--break", "power_supply_failed")
        said = [lab.run("--check", "--json", expect=(0, 3))]
        assert "fan_failed" in said[0].stdout
        said.append(lab.play("fleethealth.gpu.remediate", "-vvv"))
        assert (codes(lab), codes(lab, "node-2")) == (["fan_failed"], ["power_supply_failed"])
        assert lab.status()["node-1"]["conditions"][0]["component"] == "Fan {{ 6*7 }}"
        bmc.fans["Fan {{ 6*7 }}"] = status()
        lab.inject("node-2", "--mend")
        said.append(lab.run(expect=(0, 3)))
        assert (codes(lab), codes(lab, "node-2")) == ([], [])
        said.append(lab.command("doctor", "--json", expect=(0, 3)))
    machines = json.loads(said[-1].stdout)["machines"]
    assert [each["found"] for name in sorted(machines) for each in machines[name] if each["check"] == "bmc"] == [
        "watched by redfish from localhost: fans, power supplies, event log",
        "watched on the machine: fans, power supplies, event log",
    ]
    assert not any(bmcs.PASSWORD in each.stdout + each.stderr for each in said)
    files = (path for path in lab.folder.rglob("*") if path.is_file() and path.parent.name != "host_vars")
    assert [path for path in files if bmcs.PASSWORD.encode() in path.read_bytes()] == []


def test_under_watch_a_bmc_that_hangs_holds_up_no_other(make_lab):
    lab = make_lab(2)
    with serving() as hung, serving(is_new=True) as bmc:
        lab.set(**AT_ONCE, survey_seconds=1)
        for name, each in (("node-1", hung), ("node-2", bmc)):
            lab.machine(name).path("/usr/bin/ipmitool").unlink()
            lab.set(name, **each.settings)
        hung.answers.clear()
        bmc.supplies["PSU 2"] = status("Critical", "UnavailableOffline")
        with Watch(lab.inventory) as watch:
            watch.said("PSU 2")
            assert (codes(lab), codes(lab, "node-2")) == ([], ["power_supply_failed"])
            bmc.supplies["PSU 2"] = status()
            watch.said("has cleared")
            assert (codes(lab), codes(lab, "node-2")) == ([], [])
