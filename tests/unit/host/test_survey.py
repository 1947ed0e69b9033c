import json
import time
import tracemalloc

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.errors import HostError
from ansible_collections.fleethealth.gpu.plugins.module_utils.hardware import gpu_probe
from ansible_collections.fleethealth.gpu.plugins.module_utils.hardware.platforms import read_gpu_facts
from ansible_collections.fleethealth.gpu.plugins.module_utils.hardware.ports import (
    count_unlogged_flaps,
    read_links,
    with_lead,
)
from ansible_collections.fleethealth.gpu.plugins.module_utils.session.ledger import Session, Step
from ansible_collections.fleethealth.gpu.plugins.module_utils.system import journald
from fleethealth.control.answers import survey_from
from fleethealth.core.settings.policy import Policy
from support.hosts import Surveyor, host_of, install_tool, write_kmsg
from support.lines import CONTAINED, DOWN, OFF_BUS, UP, xid

PORT = "/sys/class/net/ens1f0np0"


@pytest.fixture
def surveyor(machine):
    made = Surveyor(machine, probe_seconds=5)
    assert (made.look(), made.result["problems"]) == ([], [])
    return made


@pytest.mark.parametrize(
    ("board", "platform", "driver", "release"),
    [
        ("thor", "thor", "nvidia", "L4T 38.2.0"),
        ("spark", "spark", "nvidia", "DGX OS 7.2.3"),
        ("orin", "orin", "nvgpu", "L4T 36.4.3"),
        ("server", "discrete", "nvidia", None),
    ],
)
def test_each_board_is_known(make_machine, board, platform, driver, release):
    facts = read_gpu_facts(host_of(make_machine(board)))
    assert (facts["platform"], facts["driver"], facts["release"], len(facts["gpus"])) == (platform, driver, release, 1)


def test_a_partners_spark_is_known_by_its_gpu(make_machine):
    machine = make_machine("spark")
    machine.write("/sys/class/dmi/id/product_name", "GX10")
    assert read_gpu_facts(host_of(machine))["platform"] == "spark"


def test_each_line_is_read_once_across_surveys_and_boots(machine, surveyor):
    machine.log([OFF_BUS])
    assert (surveyor.kinds(), surveyor.kinds()) == ([("off_bus", 1)], [])
    machine.boot()
    machine.log([OFF_BUS])  # under the same sequence number as before
    assert (surveyor.kinds(), surveyor.kinds()) == ([("off_bus", 1)], [])


def test_a_line_after_a_repair_is_a_new_incident(machine, surveyor):
    machine.log([OFF_BUS])
    treated = {"boot_id": surveyor.result["boot_id"], "log_time": time.monotonic()}
    machine.log([OFF_BUS])
    assert surveyor.kinds(treated=treated) == [("off_bus", 1), ("off_bus", 1)]
    machine.log([OFF_BUS])
    assert surveyor.kinds(treated=treated) == [("off_bus", 2)]


def test_an_overrun_is_reported_once(machine, surveyor):
    write_kmsg(machine, (500, time.monotonic(), OFF_BUS), mode="w")
    assert (surveyor.kinds(), "lost: 498" in surveyor.result["gaps"][0]) == ([("off_bus", 1)], True)
    assert (surveyor.kinds(), surveyor.result["gaps"]) == ([], [])


@pytest.mark.parametrize(("trust", "expected"), [(False, []), (True, [("off_bus", 1)])])
def test_user_space_lines_count_only_in_a_drill(machine, surveyor, trust, expected):
    write_kmsg(machine, (2, time.monotonic(), OFF_BUS, 12))
    assert surveyor.kinds(trust_user_lines=trust) == expected


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_log_that_cannot_be_read_is_an_error(machine, surveyor, spoil):
    spoil(machine.path("/dev/kmsg"))
    with pytest.raises(HostError, match=r"cannot be read.*run as root"):
        surveyor.look()


@pytest.mark.parametrize("line", [lambda number: xid(13), lambda number: xid(31, pid=number + 1)])
def test_a_storm_costs_bounded_memory_and_a_small_reply(machine, surveyor, line):
    write_kmsg(
        machine, *((2 + n, time.monotonic(), line(n)) for n in range(20_000)), (20_002, time.monotonic(), OFF_BUS)
    )
    tracemalloc.start()
    found = surveyor.kinds()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sum(count for _, count in found), found[-1]) == (20_001, ("off_bus", 1))
    assert peak < 2_000_000 and len(json.dumps(surveyor.result)) < 100_000


def test_a_journal_too_long_for_one_survey_is_read_on_by_the_next(machine, monkeypatch):
    machine.path("/dev/kmsg").unlink()
    entries = [
        {"MESSAGE": text, "__CURSOR": f"c{n}", "_SOURCE_MONOTONIC_TIMESTAMP": str(n)}
        for n, text in enumerate(["boot", OFF_BUS])
    ]
    printed = "\n".join(map(json.dumps, entries))
    install_tool(machine, "journalctl", f"case \"$*\" in *MESSAGE_ID=e9*) echo '{printed}'; sleep 30;; esac")
    monkeypatch.setattr(journald.entries, "__defaults__", (1,))
    surveyor = Surveyor(machine)
    assert (surveyor.kinds(), surveyor.cursor["journal_cursor"]) == ([("off_bus", 1)], "c1")


def test_times_do_not_depend_on_the_hosts_date_or_on_when_it_is_surveyed(machine, monkeypatch):
    """The same flap, seen now and by a survey a minute later."""
    machine.flap()
    times, uptime = [], time.monotonic()
    for delay in (0, 60):
        monkeypatch.setattr(type(host_of(machine)), "uptime", lambda _host, delay=delay: uptime + delay)
        surveyor = Surveyor(machine)
        surveyor.look()
        result = {**surveyor.result, "received_at": 5000 + delay}
        times.append(survey_from("a", result, None, 0, Policy.from_variables({"a": {}})).signals[0].flaps[0][0])
    assert times[0] == pytest.approx(times[1], abs=1e-3)


def test_a_flap_is_counted_once_whether_the_log_the_counter_or_both_show_it(machine, surveyor):
    machine.flap()
    assert surveyor.kinds() == [("link_flap", 1)]
    machine.write(f"{PORT}/carrier_up_count", "5")
    assert (surveyor.kinds(), surveyor.result["signals"][0]["untimed"]) == ([("link_flap", 3)], True)
    machine.log([DOWN, UP])  # between the reading of the counter and that of the log
    assert len(surveyor.look()) == 1
    machine.write(f"{PORT}/carrier_up_count", "6")
    assert surveyor.kinds() == []


def test_a_link_that_comes_up_at_boot_or_for_the_first_time_has_not_flapped(machine):
    write_kmsg(machine, (0, 5, DOWN), (1, 8, UP), mode="w")
    machine.write(f"{PORT}/carrier_up_count", "0")
    surveyor = Surveyor(machine)
    assert surveyor.look() == []
    machine.write(f"{PORT}/carrier_up_count", "1")
    assert surveyor.look() == []


def test_virtual_ports_are_ignored_unless_named(machine, surveyor):
    machine.write("/sys/class/net/veth1/type", "1")
    for name, kind in (("wlan0", "wlan"), ("usb0", "gadget")):
        for path, text in {"type": "1", "device/x": "", "uevent": f"DEVTYPE={kind}"}.items():
            machine.write(f"/sys/class/net/{name}/{path}", text)
    machine.log(["x 0:0 usb0: Link is Down", "x 0:0 usb0: Link is Up"])
    assert (surveyor.look(), [link["name"] for link in surveyor.result["links"]]) == ([], ["ens1f0np0"])
    assert len(read_links(host_of(machine), ["veth1"])) == 2


def test_a_declared_interface_that_is_absent_needs_a_person(surveyor):
    surveyor.look(interfaces=["eth7"])
    assert "no interface eth7" in surveyor.result["problems"][0]


def smi(machine, text, status=0):
    install_tool(machine, "nvidia-smi", f"cat <<'END'\n{text}\nEND\nexit {status}")


@pytest.mark.parametrize(
    ("text", "status", "expected"),
    [
        ("00000000:3B:00.0, [N/A], [N/A]", 0, []),
        ("00000000:3B:00.0, 0, Reset", 0, [("gpu_hardware", "0000:3b:00", False)]),
        ("00000000:3B:00.0, 0, None\n00000000:4B:00.0, 0, Reboot", 0, [("gpu_hardware", "0000:4b:00", True)]),
        ("00000000:3B:00.0, [GPU requires reset], [N/A]", 0, [("gpu_hardware", "0000:3b:00", False)]),
        ("00000000:3B:00.0, [GPU is lost], [GPU is lost]", 0, [("off_bus", "0000:3b:00", False)]),
        ("00000000:3B:00.0, 2, None", 0, [("memory_ecc", "0000:3b:00", False)]),
        (
            "Unable to determine the device handle for GPU0: 0000:3B:00.0: Unknown Error",
            6,
            [("off_bus", "0000:3b:00", False)],
        ),
    ],
)
def test_the_live_probe(machine, surveyor, text, status, expected):
    smi(machine, text, status)
    assert [(s["kind"], s["gpu"], s["demands_reboot"]) for s in surveyor.look()] == expected
    assert surveyor.result["problems"] == []


def test_an_old_driver_is_asked_again_without_the_field_that_it_lacks(machine, surveyor):
    install_tool(machine, "nvidia-smi", 'case "$1" in *recovery*) exit 2;; esac; echo "00000000:3B:00.0, 1"')
    assert surveyor.kinds() == [("memory_ecc", 1)]


def test_a_contained_error_is_not_made_worse_by_its_counter(machine, surveyor):
    machine.log([CONTAINED])
    surveyor.look()
    write_kmsg(machine, (3, time.monotonic() + 900, "much later"))
    surveyor.cursor["incidents"]["open"].clear()
    smi(machine, "00000000:3B:00.0, 1, None")  # the counter is read before the log, so it can show a survey later
    assert (surveyor.look(), surveyor.look()) == ([], [])


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda m: smi(m, "Failed to initialize NVML: Driver/library version mismatch", 18), "different versions"),
        (lambda m: smi(m, "No devices were found", 6), "on the bus but not listed"),
        (lambda m: smi(m, "00000000:3B:00.0, [Unknown Error], [Unknown Error]"), "cannot read GPU"),
        (lambda m: smi(m, "00000000:3B:00.0, 0, None", 14), "exited with 14"),
        (lambda m: m.unload("nvidia"), "is not loaded"),
        (lambda m: install_tool(m, "nvidia-smi", "trap '' TERM; sleep 60"), "no answer in 0.5 s"),
        (lambda m: [m.write("/proc/9/comm", "nvidia-smi"), m.write("/proc/9/stat", "9 (n) D" + " 1" * 20)], "stuck"),
    ],
)
def test_a_broken_probe_or_driver_needs_a_person_and_blames_no_gpu(machine, spoil, problem, monkeypatch):
    monkeypatch.setattr(gpu_probe, "SETTLE_SECONDS", 0)
    surveyor = Surveyor(machine, probe_seconds=0.5 if "0.5" in problem else 20)
    spoil(machine)
    assert (surveyor.look(), problem in surveyor.result["problems"][0]) == ([], True)


@pytest.mark.parametrize("reboots", [False, True])
def test_a_gpu_that_has_left_the_bus(machine, surveyor, reboots):
    if reboots:
        machine.boot()
    machine.path("/sys/bus/pci/devices").rename(machine.path("/sys/bus/pci/gone"))
    assert [(signal["kind"], signal["gpu"]) for signal in surveyor.look()] == [("off_bus", "0000:3b:00")]


def test_a_board_that_is_first_seen_without_its_gpu_needs_a_person(make_machine):
    surveyor = Surveyor(make_machine("thor"))
    surveyor.machine.path("/sys/bus/pci/devices").rename(surveyor.machine.path("/sys/bus/pci/gone"))
    assert (surveyor.look(), "shows no GPU" in surveyor.result["problems"][0]) == ([], True)


def test_a_gpu_handed_to_a_virtual_machine_is_not_lost(machine, surveyor):
    machine.path("/sys/bus/pci/devices/0000:3b:00.0/driver").symlink_to("../../drivers/vfio-pci")
    assert (surveyor.look(), surveyor.result["problems"]) == ([], [])


def test_the_driver_is_not_probed_during_an_action(machine, surveyor):
    smi(machine, "00000000:3B:00.0, 0, Reset")
    assert Session(host_of(machine), Step(), False).perform(lambda _session: surveyor.look()) == []


def test_a_flap_that_a_follower_read_before_its_counter_rose_is_not_counted_again():
    tally = with_lead({"eth0": {"ups": 1, "ahead": 0}}, {"eth0": 1})
    for ups, expected in ((1, {}), (2, {}), (3, {"eth0": 1})):
        unlogged, tally = count_unlogged_flaps([{"name": "eth0", "carrier_up_count": ups}], {}, tally)
        assert unlogged == expected


@pytest.mark.parametrize(
    ("action", "is_fault"), [("Drain P2P", False), ("Recover IMEX Domain", False), ("Drain and Reset", True)]
)
def test_a_recovery_action_that_no_rung_helps_is_for_a_person(machine, action, is_fault):
    install_tool(machine, "nvidia-smi", f"echo 00000000:3B:00.0, 0, {action}")
    probe = gpu_probe.probe_gpus(host_of(machine), read_gpu_facts(host_of(machine)), {}, True)
    assert (len(probe.findings), len(probe.problems)) == (is_fault, not is_fault)


def test_a_survey_reads_each_gpus_uuid_with_an_old_driver_too(machine):
    surveyor = Surveyor(machine, 20)
    surveyor.look()
    (found,) = surveyor.result["gpu_uuids"].items()
    assert found[0] == "0000:3b:00" and found[1].startswith("GPU-")
    install_tool(
        machine, "nvidia-smi", f'case "$1" in *recovery*) exit 2;; esac; echo "00000000:3B:00.0, 0, {found[1]}"'
    )
    surveyor.look()
    assert (surveyor.result["gpu_uuids"], surveyor.result["signals"]) == (dict([found]), [])
