"""From what a BMC says to conditions: on the machine by ipmitool, and over the network by Redfish."""

import pytest

from fleethealth.core.settings import HostSettings
from fleethealth.doctor import diagnose_bmc
from support.bmc_watch import BmcWatch
from support.hosts import install_tool
from support.servers.redfish_documents import serving, status

DAY = 86400
STATES = {
    "fan_failed": "fan_failed",
    "fan_missing": "fan_missing",
    "fan_redundancy_lost": "fan_redundancy_lost",
    "power_supply_failed": "power_supply_failed",
    "power_supply_missing": "power_supply_missing",
    "power_redundancy_lost": "power_redundancy_lost",
    "battery_low": "battery_low",
    "cpu_configuration_error": "board_fault",
    "riser_fault": "board_fault",
}
MACHINE_CHECK = "Processor CPU1 | Uncorrectable machine check exception | Asserted"
RISER = "Cable / Interconnect Riser 2 | Config Error"
HARMLESS = """section Fan
Fan1A            | 30h | ok  |  7.1 | 5040 RPM
Fan1 Status      | 3Eh | ok  |  7.1 |
FAN5             | 34h | ns  |  7.1 | No Reading
Fan 6 Presence   | 35h | ok  |  7.1 | Device Absent
Fan 7            | 36h | ok  |  7.1 | Predictive Failure Deasserted
TOTAL_FAN        | 37h | ucr |  7.1 | 90000 RPM
Fan Redundancy   | 78h | ns  |  7.1 | Disabled
section Power Supply
Status           | 85h | ok  | 10.1 | Presence detected
Status           | 86h | ok  | 10.2 |
PSU Alert        | 34h | ns  | 208.1 | Event-Only
PS Redundancy    | 77h | ok  |  7.1 | Non-Redundant: Sufficient from Redundant
section Battery
ROMB Battery     | 88h | ns  | 11.2 | Disabled
section Voltage
12V              | 20h | lcr |  7.1 | 10.20 Volts
section Processor
Status           | 82h | ok  |  3.2 |
section Cable / Interconnect
Riser Config Err | 6Fh | ok  |  7.1 | Connected
"""


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """Loading the system's would be most of each request."""
    monkeypatch.setenv("SSL_CERT_FILE", "/dev/null")


@pytest.fixture
def watch(machine):
    return BmcWatch(machine)


@pytest.fixture(params=[False, True], ids=["thermal and power", "subsystems"])
def bmc(request):
    with serving(request.param) as documents:
        yield documents


def show(machine, *log, sensors=HARMLESS):
    """Each entry of the log is a second of the BMC's clock, and the rest of its line."""
    lines = (f"{at:4x} |  Pre-Init  |{at:010}| {text}\n" for at, text in log)
    (machine.folder / "answers/ipmitool").write_text(f"{sensors}section log\n{''.join(lines)}")


def findings(answer, outside=None, **settings):
    return [tuple(each)[1:] for each in diagnose_bmc(HostSettings(**settings), {"survey": answer}, outside)]


@pytest.mark.parametrize(("fault", "code"), STATES.items())
def test_a_state_is_a_ticket_after_three_readings_and_clears_after_three(watch, machine, fault, code):
    assert watch.survey() == []
    machine.break_parts([fault])
    assert (watch.survey(2), watch.survey()) == ([], [code])
    assert watch.conditions()[0]["response"] == "ticket"
    machine.break_parts([], mend=True)
    assert (watch.survey(2), watch.survey(), watch.raised) == ([code], [], [code])


@pytest.mark.parametrize(
    ("fault", "code"), [("bmc_machine_check", "bmc_event"), ("bus_correctable_error", "bus_error_corrected")]
)
def test_an_event_is_history_at_first_contact_and_a_new_one_is_raised_once(watch, machine, fault, code):
    machine.break_parts([fault])
    assert watch.survey(2) == []
    machine.break_parts([fault])
    assert (watch.survey(), watch.survey(3)) == ([code], [code])
    watch.now += DAY
    assert (watch.survey(2), watch.raised) == ([], [code])


def test_an_event_is_seen_across_a_reboot_a_failed_reading_and_a_flood(watch, machine):
    show(machine)
    watch.survey()
    (machine.folder / "answers/ipmitool").write_text("")
    assert (watch.survey(), list(watch.result["sensor_errors"])) == ([], ["bmc"])
    machine.boot()
    show(machine, (1, MACHINE_CHECK), *((at, "System Event | Timestamp Clock Sync | Asserted") for at in range(2, 300)))
    assert watch.survey() == ["bmc_event"]


def test_harmless_sensors_and_entries_and_a_log_that_wraps_or_is_cleared(watch, machine):
    old = [(5, MACHINE_CHECK), (9, MACHINE_CHECK)]
    harmless = [
        (10, "Processor CPU1 | IERR | Deasserted"),
        (11, "Processor CATERR | State Deasserted | Asserted"),
        (12, "Processor CPU1 | Correctable machine check error | Asserted"),
        (13, "Memory DIMM1 | Correctable ECC | Asserted"),
        (14, f"{RISER} | Asserted"),
        (15, f"{RISER} | Deasserted"),
    ]
    for log in (old, [*old, *harmless], [old[1], *harmless], [], old, harmless[:1]):
        show(machine, *log)
        watch.survey()
    assert (watch.raised, watch.result["sensor_errors"]) == ([], {})
    show(machine, (1, f"{RISER} | Asserted"))
    assert watch.survey() == ["bmc_event"]


def test_a_renamed_fan_is_no_loss_and_a_loss_can_be_accepted(watch, machine):
    show(machine)
    watch.survey()
    show(machine, sensors=HARMLESS.replace("Fan1A", "Fan1B"))
    assert watch.survey(3) == []
    show(machine, sensors=HARMLESS.replace("Fan1A", "Fan1B").replace("ok  |  7.1 | 5040 RPM", "ns  |  7.1 | Disabled"))
    assert watch.survey(3) == ["fan_missing"]
    assert "no longer Fan1B" in watch.conditions()[0]["reason"]
    watch.accept_loss()
    assert watch.survey(4) == []


@pytest.mark.parametrize(
    ("complaint", "status", "key"),
    [
        ("Get SEL Info command failed: Invalid command", 1, "readings"),
        ("Get SEL Info command failed: Timeout", 1, "sensor_errors"),
        ("Error obtaining SDR info: Node busy", 0, "sensor_errors"),
        ("Get SEL Entry 2a command failed\nGet SEL Entry 2a command failed", 0, "sensor_errors"),
        ("Could not open device at /dev/ipmi0 or /dev/ipmi/0 or /dev/ipmidev/0", 1, "unwatched"),
    ],
)
def test_a_list_that_was_cut_short_is_no_reading(watch, machine, complaint, status, key):
    install_tool(machine, "ipmitool", f"echo section log; echo '{complaint}' >&2; exit {status}")
    watch.survey()
    assert [each for each in ("readings", "sensor_errors", "unwatched") if "bmc" in watch.result[each]] == [key]


def test_doctor_says_whether_it_is_watched(watch, machine):
    watch.survey()
    assert findings(watch.result) == [("ok", "watched on the machine: fans, power supplies, event log", "")]
    machine.path("/usr/bin/ipmitool").unlink()
    assert watch.survey(3) == []
    assert findings(watch.result) == [("warn", "not watched: it has a BMC and no ipmitool", "install ipmitool")]
    machine.path("/dev/ipmi0").unlink()
    assert watch.survey(3) == []
    assert findings(watch.result)[0][:2] == ("ok", "not watched: the machine shows none")
    assert findings(watch.result, {"msg": "no route"})[0][::2] == ("fail", "check fleethealth_power_host")


def test_redfish_shows_faults_which_stand_while_the_machine_is_off(machine, bmc):
    for _old in range(4):
        bmc.add_entry("Processor", "CPU 1 machine check error detected.")
    watch = BmcWatch(machine, **bmc.settings)
    assert watch.ask(3) == []
    bmc.fans["Fan 2"], bmc.supplies["PSU 2"] = status("Critical"), status(None, "Absent")
    bmc.redundancy["PowerSupplies"] = bmc.battery = status("Critical")
    bmc.power = "Off"
    assert watch.ask(3) == []
    bmc.power = "On"
    bmc.add_entry("Processor", "CPU 1 machine check error detected.")
    bmc.add_entry("Critical Interrupt", "A bus correctable error was detected.", "Deassert")
    faults = ["battery_low"] * (not bmc.is_new) + ["bmc_event", "fan_failed"]
    faults += ["power_redundancy_lost", "power_supply_missing"]
    assert watch.ask(3) == faults
    bmc.power = "Off"
    assert (watch.ask(4), sorted(watch.raised)) == (faults, faults)


def test_redfish_resources_that_come_and_go_raise_nothing(machine, bmc):
    bmc.add_entry("Processor", "IERR")
    watch, all_of_them = BmcWatch(machine, **bmc.settings), {"Logs", "Thermal", "Power", "Fans", "PowerSupplies"}
    for bmc.lacks in (all_of_them, set(), all_of_them):
        assert (watch.ask(3), watch.result["sensor_errors"]) == ([], {})


def test_a_refused_login_is_tried_once_an_hour(machine):
    with serving() as bmc:
        watch = BmcWatch(machine, **{**bmc.settings, "bmc_password": "mistaken"})
        assert (watch.ask(12), bmc.refusals) == ([], 1)
        assert (watch.ask(13), bmc.refusals) == (["sensor_failed"], 3)
        watch.configure(**bmc.settings)
        assert watch.ask(14) == []


def test_the_network_is_used_only_while_the_machine_does_not_read_its_own(machine):
    with serving() as bmc:
        watch = BmcWatch(machine, **bmc.settings)
        bmc.fans["Fan 1"] = status("Critical")
        assert (watch.ask(3), watch.controller.bmc_orders(["a"])) == (["fan_failed"], {})
        assert (watch.survey(4), watch.controller.bmc_orders(["a"])) == ([], {})
        watch.now += 3600
        assert list(watch.controller.bmc_orders(["a"])) == ["a"]
        watch.configure(skip_sensors=["bmc"])
        assert watch.controller.bmc_orders(["a"]) == {}
