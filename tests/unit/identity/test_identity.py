"""A machine is known by what it is, not by its name."""

import shutil

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.identity import is_same_machine
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.identity import read_identity
from fleethealth.errors import InputError
from fleethealth.lab.machine import Machine
from support.direct import DirectFleet
from support.hosts import host_of
from support.identity import OUR_FILES, WHOLE, quarantine, reimage
from support.lines import OFF_BUS, xid

UUID, PORT = "/sys/class/dmi/id/product_uuid", "/sys/class/net/ens1f0np0"


@pytest.mark.parametrize("board", ["thor", "spark", "orin", "server"])
def test_each_board_keeps_its_identity_through_a_reimage(make_machine, board):
    machine = make_machine(board)
    before = read_identity(host_of(machine))
    reimage(machine)
    assert is_same_machine(before, read_identity(host_of(machine))) is True


@pytest.mark.parametrize(
    "files",
    [
        {UUID: "03000200-0400-0500-0006-000700080009", f"{PORT}/addr_assign_type": "1"},
        {UUID: "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF", f"{PORT}/address": "02:42:ac:11:00:02"},
        {UUID: "00000000-0000-0000-0000-000000000001", f"{PORT}/address": "00:00:00:00:00:00"},
        {UUID: "", "/proc/device-tree/serial-number": "0\0", f"{PORT}/address": "not an address"},
    ],
)
def test_what_many_machines_share_is_no_identity(machine, files):
    for path, text in files.items():
        machine.write(path, text)
    assert read_identity(host_of(machine)) == {"boot_id": host_of(machine).boot_id(), "serial": None, "macs": []}


def test_a_port_on_usb_is_no_part_of_a_machine(machine):
    machine.path(f"{PORT}/device/subsystem").symlink_to("../../../bus/usb")
    assert read_identity(host_of(machine))["macs"] == []


def test_a_bond_and_an_update_of_the_firmware_change_no_identity(machine):
    machine.write(UUID, "4c4c4544-0042-3510-8052-b4c04f4e4d32\n")
    before = read_identity(host_of(machine))
    machine.write(UUID, "44454C4C-4200-1035-8052-B4C04F4E4D32\n")
    for name, text in {
        "bonding_slave/perm_hwaddr": machine.mac_address,
        "address": "48:b0:1:2",
        "addr_assign_type": "3",
    }.items():
        machine.write(f"{PORT}/{name}", text)
    assert read_identity(host_of(machine)) == before


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        pytest.param({"serial": "s", "macs": ["m", "x"]}, True, id="one card of two replaced"),
        pytest.param({"macs": ["m", "n"]}, True, id="surveyed without root"),
        pytest.param({"boot_id": "1"}, True, id="only its boot is known"),
        pytest.param({"serial": "t", "macs": ["x"]}, False, id="another"),
        pytest.param({"boot_id": "1", "serial": "t", "macs": ["x"]}, False, id="cloned while it ran"),
        pytest.param({"serial": "s", "macs": ["x"]}, None, id="a maker that gives every board one UUID"),
        pytest.param({"serial": "t", "macs": ["m", "n"]}, None, id="its board replaced"),
        pytest.param({"macs": ["m", "x"]}, None, id="a card moved"),
        pytest.param({"boot_id": "2"}, None, id="nothing to go by"),
    ],
)
def test_when_two_identities_are_one_machine(other, expected):
    known = {"boot_id": "1", "serial": "s", "macs": ["m", "n"]}
    assert is_same_machine(known, other) is expected
    assert is_same_machine(other, known) is expected


@pytest.mark.parametrize("meanwhile", [lambda machine: None, Machine.boot, reimage], ids=["", "reboot", "reimage"])
def test_a_hold_follows_a_rename(fleet, machines, one, meanwhile):
    fleet.person("hold", "a")
    meanwhile(one)
    fleet.use({"renamed": one, "b": machines[1]})
    one.log([OFF_BUS])
    assert fleet.run() == {}
    assert fleet.shown("renamed")["held"]
    assert fleet.shown("renamed")["health"] == "faulty"
    with pytest.raises(InputError, match="a is now called renamed"):
        fleet.person("release", "a")
    fleet.person("release", "renamed")
    assert fleet.run() == {"renamed": WHOLE}


@pytest.mark.parametrize("meanwhile", [lambda machine: None, reimage], ids=["", "reimage"])
def test_a_quarantine_follows_a_rename_with_its_slot_its_history_and_its_page(fleet, machines, one, meanwhile):
    quarantine(fleet, "a")
    meanwhile(one)
    fleet.use({"renamed": one, "b": machines[1]})
    assert fleet.run() == {}
    status = fleet.controller.status()
    assert {row["name"]: row["state"] for row in status["machines"]} == {"renamed": "quarantined", "b": "healthy"}
    assert status["budget"]["used"] == 1
    assert fleet.alerts() == [("machine", "renamed"), ("quarantine", "renamed")]
    assert [event.details["rule"] for event in fleet.store.events("renamed", ("verdict",))] == ["T1"]
    fleet.person("release", "renamed")
    assert fleet.run() == {"renamed": ["cordon", "burn_in", "uncordon"]}


def test_a_repair_goes_on_under_a_new_name_and_repeats_nothing(fleet, one):
    one.log([OFF_BUS])
    fleet.survey()
    fleet.perform(fleet.repair(until="gpu_reset"))
    fleet.use({"renamed": one})
    assert fleet.run() == {}  # the step's controller may still be at it
    fleet.controller.keep_claims(False)
    fleet.controller.driver = type(fleet.controller.driver)("another", 30)
    assert fleet.run() == {"renamed": ["gpu_reset", "burn_in", "uncordon"]}
    assert one.path(f"{OUR_FILES}/history.log").read_text().count("gpu_reset") == 1


def test_a_fault_that_was_dismissed_does_not_come_back_with_a_new_name(state, one):
    fleet = DirectFleet(state, {"a": one}, mode="observe")
    one.log([OFF_BUS])
    fleet.run()
    fleet.person("release", "a")
    fleet.use({"renamed": one})
    fleet.run()
    assert fleet.shown("renamed")["health"] == "ok"


def test_what_was_counted_against_a_machine_follows_it(fleet, one):
    for name, job in (("a", "x"), ("c", "y"), ("d", "z")):
        fleet.use({name: one})
        one.fault_in_job(job, [xid(13)])
        fleet.survey()
    assert [(e.details["rule"], e.subject) for e in fleet.events if e.type == "verdict"] == [("T3", "d")]


@pytest.mark.parametrize("slices", [[None], [["a"], ["b"], ["a"]], [["b"], ["a"], ["b"]]], ids=str)
def test_two_machines_that_exchange_names_keep_their_own_states(fleet, machines, slices):
    quarantine(fleet, "a")
    fleet.use({"a": machines[1], "b": machines[0]})
    assert [fleet.run(names) for names in (*slices, None)] == [{}] * (len(slices) + 1)
    assert [fleet.shown(name)["state"] for name in "ab"] == ["healthy", "quarantined"]


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("kept", ["a", "a.example.org"])
def test_two_names_for_one_machine_stop_all_action_until_one_goes(fleet, one, is_held, kept):
    if is_held:
        fleet.person("hold", "a")
    fleet.use({"a.example.org": one, **fleet.hosts})
    one.log([OFF_BUS])
    assert fleet.run() == {}
    assert [fleet.shown(name)["other_names"] for name in fleet.hosts] == [["a"], ["a.example.org"], []]
    assert fleet.shown("a.example.org")["state"] == "unknown"
    assert fleet.shown("a.example.org")["needs_person"]
    assert (("identity", "a") in fleet.alerts()) is not is_held
    fleet.use({kept: one})
    assert fleet.run() == ({} if is_held else {kept: WHOLE})
    assert fleet.shown(kept)["held"] is is_held


def test_a_second_name_is_found_by_a_run_that_is_limited_to_it(fleet, one):
    fleet.use({**fleet.hosts, "again": one})
    one.boot()
    one.log([OFF_BUS])
    assert fleet.run(["again"]) == {}
    assert "same machine as a" in fleet.shown("again")["reason"]


def test_one_machine_under_three_names_is_one_witness(state, one):
    fleet = DirectFleet(state, dict.fromkeys("abc", one), links="switch")
    fleet.run()
    one.fault_in_job("x", [xid(13)])
    one.flap()
    fleet.run()
    assert [event for event in fleet.events if event.type == "verdict"] == []


@pytest.mark.parametrize("has_hardware_ids", [True, False])
def test_clones_of_one_image_are_different_machines(state, machines, has_hardware_ids):
    for machine in () if has_hardware_ids else machines:
        machine.path(UUID).unlink()
        machine.path(f"{PORT}/address").unlink()
    fleet = DirectFleet(state, dict(zip("abc", machines, strict=True)))
    fleet.run()
    fleet.person("hold", "a")
    fleet.use({"b": machines[1], "c": machines[2]})
    machines[1].log([OFF_BUS])
    assert fleet.run() == {"b": WHOLE}


def test_a_clone_inherits_neither_the_hold_nor_the_epoch_of_its_original(fleet, machines, one):
    one.log([OFF_BUS])
    fleet.run()
    fleet.person("hold", "a")
    fleet.run()
    shutil.copytree(one.path(OUR_FILES), machines[2].path(OUR_FILES))
    fleet.use({**fleet.hosts, "clone": machines[2]})
    machines[2].log([OFF_BUS])
    assert fleet.run() == {"clone": WHOLE}


def test_a_new_machine_under_an_old_name_is_not_blamed_for_what_the_old_one_had(fleet, machines, one):
    for name, text in {"vendor": "0x10de", "class": "0x030200"}.items():
        one.write(f"/sys/bus/pci/devices/0000:5e:00.0/{name}", text)
    fleet.person("pause")
    one.log([OFF_BUS])
    fleet.run()
    fleet.person("resume")
    fleet.use({"a": machines[2]})
    assert fleet.run() == {}
    assert fleet.shown("a")["health"] == "ok"


@pytest.mark.parametrize("returns_as", ["a", "renamed"])
def test_a_verdict_outlasts_a_time_in_which_the_name_led_elsewhere(state, machines, one, returns_as):
    fleet = DirectFleet(state, {"a": one}, mode="observe")
    one.log([OFF_BUS])
    fleet.run()
    fleet.use({"a": machines[1]})
    fleet.run()
    assert fleet.alerts() == []
    one.boot()
    fleet.use({"a": machines[1], returns_as: one})
    fleet.run()
    assert "Xid 79" in fleet.shown(returns_as)["reason"]
    assert fleet.alerts() == [("machine", returns_as)]


def test_a_repair_does_not_go_on_with_another_machine_until_a_person_says_so(fleet, machines, one):
    one.log([OFF_BUS])
    fleet.survey()
    drain = fleet.repair(until="drain")
    shutil.copytree(one.path(OUR_FILES), machines[2].path(OUR_FILES))
    fleet.use({"a": machines[2]})
    outcome = fleet.perform(drain)
    assert outcome.reason == "its name now leads to another machine"
    fleet.controller.record(drain, outcome)
    fleet.skew = 60
    assert fleet.run() == {}
    assert ("identity", "a") in fleet.alerts()
    fleet.person("release", "a")
    assert fleet.run() == {"a": ["uncordon"]}
    assert fleet.alerts() == []


@pytest.mark.parametrize("is_surveyed_first", [False, True])
def test_one_release_returns_a_quarantined_machine_that_was_replaced(fleet, machines, is_surveyed_first):
    quarantine(fleet, "a")
    fleet.use({"a": machines[2]})
    if is_surveyed_first:
        fleet.run()
        assert fleet.shown("a")["state"] == "quarantined"
    fleet.person("release", "a")
    assert fleet.run() == {"a": ["cordon", "burn_in", "uncordon"]}


def test_one_of_two_names_cannot_be_retired(fleet, one):
    fleet.use({**fleet.hosts, "a.example.org": one})
    fleet.run()
    for name in ("a", "a.example.org"):
        with pytest.raises(InputError, match="take all but one name out"):
            fleet.person("retire", name)


def test_a_release_under_either_name_lifts_the_hold(fleet, one):
    hosts = fleet.hosts
    fleet.use({**hosts, "a2": one})
    fleet.run(), fleet.person("hold", "a2"), fleet.run(), fleet.run()
    assert fleet.shown("a")["held"]
    fleet.person("release", "a2"), fleet.use(hosts), fleet.run()
    assert not fleet.shown("a")["held"]


def test_a_fault_that_only_the_second_name_saw_is_not_lost(fleet, one):
    fleet.use({**fleet.hosts, "a2": one})
    fleet.run(), one.log([OFF_BUS]), fleet.run(["a2", "b"]), one.boot()
    fleet.use({"a2": one, "b": fleet.hosts["b"]})
    assert fleet.run() == {"a2": WHOLE}


def test_a_retired_record_follows_its_machine_and_frees_its_name(fleet, machines):
    quarantine(fleet, "a"), fleet.person("retire", "a")
    fleet.use({"a": machines[2], "b": machines[1], "a-broken": machines[0]})
    assert (fleet.run(), fleet.run()) == ({}, {})
    assert [fleet.shown(name)["state"] for name in ("a", "a-broken")] == ["healthy", "retired"]
    assert fleet.alerts() == []


def test_a_machine_that_takes_a_retired_ones_address_is_still_watched(fleet, machines):
    fleet.person("retire", "a")
    fleet.use({"a": machines[1], "b": machines[0]})
    machines[1].log([OFF_BUS])
    assert fleet.run() == {"a": WHOLE}
    assert fleet.shown("b")["state"] == "retired"


def test_a_retired_machine_under_two_names_stays_put_and_untouched(fleet, one):
    fleet.person("retire", "a")
    fleet.use({**fleet.hosts, "a2": one})
    fleet.run(), one.log([OFF_BUS])
    assert [fleet.run() for _pass in range(3)] == [{}] * 3
    assert sum("was" in event.details for event in fleet.events) == 1


@pytest.mark.parametrize("line", [xid(48), xid(64)])
def test_a_strangers_fault_is_not_charged_to_a_repair(state, machines, line):
    fleet = DirectFleet(state, {"a": machines[0]}, ladder=["gpu_reset", "reboot"])
    machines[0].log([OFF_BUS]), fleet.survey()
    burn_in = fleet.repair(until="burn_in")
    fleet.person("pause"), fleet.controller.record(burn_in, fleet.perform(burn_in))
    fleet.use({"a": machines[2]}), fleet.run(), machines[2].log([line]), fleet.run()
    fleet.use({"a": machines[0]}), fleet.person("resume")
    assert fleet.run() == {"a": ["uncordon"]}


def test_a_machine_that_is_replaced_after_its_release_can_be_released(state, machines):
    fleet = DirectFleet(state, {"a": machines[0]}, mode="cordon")
    machines[0].log([OFF_BUS]), fleet.run()
    fleet.use({"a": machines[2]}), fleet.person("release", "a"), fleet.run()
    assert fleet.alerts().count(("identity", "a")) == 1
    fleet.person("release", "a"), fleet.run()
    assert (fleet.shown("a")["state"], fleet.alerts()) == ("healthy", [])


def test_history_follows_a_rename(fleet, one):
    one.log([OFF_BUS]), fleet.run()
    fleet.use({"x": one, "b": fleet.hosts["b"]}), fleet.run()
    with fleet.store.transaction(write=False) as records:
        assert [(each.machine, each.rung) for each in records.history.operations("x", 9)] == [("x", "gpu_reset")]
        assert [(each.subject, each.code) for each in records.history.conditions("x", 9)] == [("x", "off_bus")]
        assert records.history.operations("a", 9) == []
