"""A hold or a cordon is noted on its machine, and binds any store until a person releases it."""

import shutil
import time

import pytest

from support.direct import DirectFleet
from support.hosts import act
from support.identity import OUR_FILES, WHOLE, quarantine, reimage
from support.lines import OFF_BUS


def new_store(fleet, tmp_path, **settings):
    """The old one has not been heard of for days."""
    for machine in fleet.hosts.values():
        shutil.rmtree(machine.path(f"{OUR_FILES}/stores"), ignore_errors=True)
    return DirectFleet(tmp_path / "new.db", fleet.hosts, **settings)


def test_a_hold_binds_a_new_store_until_it_is_released_there(fleet, one, tmp_path):
    fleet.person("hold", "a")
    fleet.run()
    other = new_store(fleet, tmp_path)
    one.log([OFF_BUS])
    assert other.run() == {}
    assert "held by ana: because" in other.shown("a")["reason"]
    other.person("release", "a")
    assert other.run() == {"a": WHOLE}
    assert not one.path(f"{OUR_FILES}/hold").exists()


def test_a_survey_from_before_a_release_does_not_bring_the_hold_back(fleet):
    for _again in range(2):
        fleet.person("hold", "a")
    late = fleet.read()
    fleet.person("hold", "a")
    fleet.person("release", "a")
    fleet.judge(late)
    assert not fleet.shown("a")["held"]


@pytest.mark.parametrize("text", ["", "[]", '{"at": "x", "who": 5, "identity": 7}'])
def test_a_hold_file_that_is_damaged_still_holds(fleet, one, text):
    one.write(f"{OUR_FILES}/hold", text)
    one.log([OFF_BUS])
    assert fleet.run() == {}
    fleet.person("release", "a")
    assert fleet.run() == {"a": WHOLE}


def test_in_observe_mode_a_hold_writes_nothing(state, one):
    fleet = DirectFleet(state, {"a": one}, mode="observe")
    fleet.person("hold", "a")
    fleet.run()
    assert not one.path(OUR_FILES).exists()


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_quarantine_binds_a_new_store_and_its_budget_until_it_is_released_there(fleet, machines, tmp_path, is_erased):
    quarantine(fleet, "a")
    if is_erased:
        reimage(machines[0])
        fleet.run()
    other = new_store(fleet, tmp_path, budget=1, cordon_cap="100%")
    for machine in machines[:2]:
        machine.log([OFF_BUS])
    assert other.run() == {"b": ["cordon"]}
    assert other.shown("a")["state"] == "cordoned"
    assert ("unknown_cordon", "a") in other.alerts()
    other.person("release", "a")
    assert other.run() == {"a": ["cordon", "drain", "burn_in", "uncordon"], "b": WHOLE[1:]}
    assert other.run() == {}
    assert other.alerts() == []


@pytest.mark.parametrize("mode", ["observe", "repair"])
def test_a_cordon_that_a_backup_of_the_store_does_not_know_is_not_healthy(machines, one, tmp_path, mode):
    fleet = DirectFleet(tmp_path / "state.db", {"a": one})
    fleet.run()
    shutil.copy(tmp_path / "state.db", tmp_path / "backup.db")
    quarantine(fleet, "a")
    restored = DirectFleet(tmp_path / "backup.db", {"a": one}, mode=mode)
    assert restored.run() == {}
    assert restored.shown("a")["state"] == "cordoned"
    assert restored.shown("a")["needs_person"]
    restored.person("release", "a")
    assert restored.run() == ({"a": ["cordon", "drain", "burn_in", "uncordon"]} if mode == "repair" else {})


def test_a_cordon_by_a_playbook_is_shown_and_pages_nobody(fleet, one):
    act(one, "cordon", owner="a playbook", epoch=None, reason="new driver")
    fleet.run()
    assert fleet.shown("a")["state"] == "cordoned"
    assert fleet.shown("a")["reason"] == "cordoned by a playbook: new driver"
    assert fleet.alerts() == []


def test_a_survey_from_before_our_own_uncordon_raises_no_alarm(fleet, one):
    one.log([OFF_BUS])
    fleet.survey()
    uncordon = fleet.repair(until="uncordon")
    late = fleet.read()
    fleet.controller.record(uncordon, fleet.perform(uncordon))
    fleet.judge(late)
    assert fleet.shown("a")["state"] == "healthy"
    assert fleet.alerts() == []


@pytest.mark.parametrize("skew", [0, 8 * 3600, -8 * 3600])
@pytest.mark.parametrize("is_retired", [False, True])
def test_no_clock_at_a_release_excuses_a_later_fault(fleet, one, skew, is_retired):
    quarantine(fleet, "a")
    if is_retired:
        fleet.person("retire", "a")
    fleet.skew = skew
    fleet.person("release", "a")
    fleet.skew = 0
    time.sleep(0.05)
    one.log([OFF_BUS])
    done = fleet.run()["a"]
    assert "gpu_reset" in done or fleet.shown("a")["state"] == "quarantined", done
