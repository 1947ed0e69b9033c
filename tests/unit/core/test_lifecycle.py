import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleethealth.core.engine import Driver
from fleethealth.core.model import Action, Survey, SurveyStatus
from fleethealth.errors import InputError
from support.fleet import FAILS, REIMAGE, Harness, blamed, rungs

DAY = 86400


@pytest.mark.parametrize(("mode", "steps", "state"), [("observe", [], "healthy"), ("cordon", ["cordon"], "cordoned")])
def test_lesser_modes_stop_short_and_the_verdict_waits(mode, steps, state):
    fleet = blamed(mode=mode)
    assert (fleet.settle(), fleet.state("a")) == (steps, state)
    assert (fleet.shown("a")["needs_person"], fleet.shown("a")["health"]) == (True, "faulty")
    fleet.now += 9 * DAY
    fleet.configure(mode="repair")
    assert fleet.settle()[-4:] == ["drain", "gpu_reset", "burn_in", "uncordon"]


def test_the_mode_is_checked_again_before_each_rung():
    fleet = blamed()
    burn_in = fleet.settle(until="burn_in")
    fleet.configure(mode="cordon")
    fleet.record(burn_in, "failed")
    assert (fleet.settle(), fleet.shown("a")["needs_person"]) == ([], True)


@pytest.mark.parametrize(
    ("settings", "results", "expected", "state"),
    [
        ({}, {}, ["gpu_reset"], "healthy"),
        ({}, {"burn_in": FAILS}, ["gpu_reset", "reboot"], "quarantined"),
        (REIMAGE, {"burn_in": FAILS}, ["gpu_reset", "reboot", "reimage"], "quarantined"),
        ({"reimage_command": ["flash"]}, {"burn_in": FAILS}, ["gpu_reset", "reboot"], "quarantined"),
        (REIMAGE, {"gpu_reset": ["skipped"], "reboot": ["failed"]}, ["gpu_reset", "reboot"], "quarantined"),
        ({}, {"gpu_reset": ["skipped"]}, ["gpu_reset", "reboot"], "healthy"),
        ({"ladder": ["reboot"]}, {}, ["reboot"], "healthy"),
    ],
)
def test_the_ladder(settings, results, expected, state):
    fleet = blamed(**settings)
    assert (rungs(fleet.settle(**results)), fleet.state("a")) == (expected, state)


@pytest.mark.parametrize("ladder", [[], ["power_cycle"], ["reimage"]])
def test_with_no_usable_rung_it_is_cordoned_and_not_drained(ladder):
    fleet = blamed(ladder=ladder, **REIMAGE)
    assert fleet.settle() + fleet.settle() == ["cordon"]
    assert (len(fleet.events("notice")), fleet.shown("a")["needs_person"]) == (1, True)


def test_a_rung_that_the_survey_ruled_out_is_skipped():
    fleet = blamed()
    fleet.engine.observe(
        [Survey("a", fleet.now, SurveyStatus(fleet.now, unable={Action.GPU_RESET: "an Orin"}))], fleet.now
    )
    assert rungs(fleet.settle()) == ["reboot"]


def test_the_driver_can_demand_a_reboot_after_the_verdict():
    fleet = blamed()
    fleet.signal("a", "gpu_hardware", demands_reboot=True)
    assert rungs(fleet.settle()) == ["reboot"]


@pytest.mark.parametrize("burn_ins", [[], FAILS])
def test_a_failed_row_remap_ends_in_quarantine_and_is_never_reimaged(burn_ins):
    fleet = Harness(**REIMAGE)
    fleet.signal("a", "memory_ecc", severity="permanent")
    assert (rungs(fleet.settle(burn_in=burn_ins)), fleet.state("a")) == (["gpu_reset"], "quarantined")


def test_a_failed_row_remap_that_the_reset_itself_logged_is_not_lost():
    fleet = blamed()
    fleet.settle()
    fleet.signal("a", "memory_ecc", ago=100, severity="permanent")
    fleet.settle()
    assert fleet.state("a") == "quarantined"


def test_relapses_start_higher_and_the_fourth_verdict_quarantines():
    fleet, climbed = Harness(**REIMAGE), []
    for _ in range(4):
        fleet.signal("a", "off_bus", after=3600)
        climbed.append(rungs(fleet.settle()))
    assert (climbed, fleet.state("a")) == ([["gpu_reset"], ["reboot"], ["reboot"], []], "quarantined")


def test_faults_days_apart_start_from_the_bottom():
    fleet = Harness()
    for _ in range(6):
        fleet.signal("a", "off_bus", after=3 * DAY)
        assert rungs(fleet.settle()) == ["gpu_reset"]


def test_a_t3_repair_that_passed_at_once_is_not_held_against_the_machine():
    fleet = Harness()
    for round_number in range(5):
        for job in "xyz":
            fleet.signal("a", "app_fault", job=f"{job}{round_number}")
        assert rungs(fleet.settle()) == ["gpu_reset"]


def test_an_inconclusive_burn_in_is_retried_and_never_climbs():
    fleet, ran = blamed(), []
    for _ in range(5):
        ran += fleet.settle(burn_in=["inconclusive"])
        fleet.now += 60
    assert (rungs(ran), ran.count("burn_in"), fleet.state("a")) == (["gpu_reset"], 3, "quarantined")
    assert fleet.engine.next_retry(fleet.driver, fleet.now) is None


def test_a_skipped_burn_in_is_no_pass():
    fleet = blamed()
    assert "uncordon" not in fleet.settle(burn_in=["skipped"])


def test_an_unfinished_drain_pages_once_and_keeps_waiting():
    fleet, ran = blamed(), []
    for _ in range(5):
        ran += fleet.settle(drain=["pending"])
        fleet.now += 1800
    assert (rungs(ran), len(fleet.events("notice")), fleet.shown("a")["needs_person"]) == ([], 1, True)
    assert rungs(fleet.settle()) == ["gpu_reset"]


def test_a_machine_whose_cordon_failed_is_not_drained_and_holds_up_no_other():
    fleet = blamed("a b", budget=1)
    assert fleet.settle(cordon=["inconclusive"]).count("drain") == 1
    assert (fleet.state("a"), fleet.state("b")) == ("cordoned", "healthy")


def test_what_a_rung_logged_is_no_new_fault_however_late_it_is_heard_of():
    fleet = blamed()
    fleet.record(fleet.settle(until="gpu_reset"), boot_id="1", log_time=50.0)
    fleet.settle()
    fleet.signal("a", "off_bus", after=5, boot_id="1", log_time=50.0)
    assert fleet.settle() == []
    fleet.signal("a", "off_bus", boot_id="1", log_time=50.001)
    assert rungs(fleet.settle()) == ["reboot"]


def test_a_fault_during_the_burn_in_overrules_its_pass():
    fleet = blamed()
    burn_in = fleet.settle(until="burn_in")
    fleet.signal("a", "gpu_hardware")
    fleet.record(burn_in)
    assert fleet.settle() == ["reboot", "burn_in", "uncordon"]


def test_a_fault_after_an_uncordon_of_unknown_outcome_is_no_ground_for_a_reimage():
    fleet = blamed(ladder=["gpu_reset", "reimage"], **REIMAGE)
    fleet.record(fleet.settle(until="uncordon"), "pending")
    fleet.signal("a", "off_bus", after=4000)
    assert fleet.settle()[:4] == ["uncordon", "cordon", "drain", "gpu_reset"]


def test_a_fault_during_the_uncordon_starts_a_new_repair():
    fleet = blamed()
    uncordon = fleet.settle(until="uncordon")
    fleet.signal("a", "gpu_hardware")
    fleet.record(uncordon)
    assert fleet.settle()[:3] == ["cordon", "drain", "reboot"]


def test_the_longest_wait_goes_first_and_ties_go_by_the_inventory():
    fleet = blamed("d c", budget=1)
    first, second = fleet.advance()
    fleet.record(second)
    assert fleet.advance() == []  # c's cordon is slower, and c still goes first
    fleet.record(first)
    fleet.signal("a", "off_bus")
    fleet.settle()
    assert [move["machine"] for move in fleet.events("transition") if move["to"] == "draining"] == ["c", "d", "a"]
    assert [event["machine"] for event in fleet.events("blocked")] == ["d", "a"]


def test_quarantine_holds_its_slot_and_a_spent_budget_pages():
    fleet = blamed("a b", budget=1)
    fleet.settle(burn_in=FAILS)
    assert not fleet.shown("b")["needs_person"]
    fleet.now += 30 * DAY
    assert (fleet.settle(), fleet.state("b"), fleet.shown("b")["needs_person"]) == ([], "cordoned", True)


def test_the_budget_counts_machines_outside_the_limit_and_the_inventory():
    fleet = blamed(budget=1)
    fleet.settle(burn_in=FAILS)
    fleet._names.remove("a")
    fleet.configure()
    fleet.driver = Driver("test", limit={"b"})
    fleet.signal("b", "off_bus")
    fleet.signal("c", "off_bus")
    assert (fleet.settle(), fleet.state("c")) == (["cordon"], "healthy")


def test_a_lapsed_claim_is_adopted_and_its_late_outcome_refused():
    fleet = blamed()
    fleet.driver, other = Driver("first", 30), Driver("second", 30)
    stale = fleet.settle(until="gpu_reset")
    fleet.now += 29
    fleet.configure()
    assert fleet.advance(other) == []
    fleet.now += 2
    (adopted,) = fleet.advance(other)
    assert (adopted.token, adopted.epoch) == (stale.token, stale.epoch + 1)
    assert (fleet.record(stale), fleet.record(adopted)) == (False, True)


def test_an_adopted_reimage_keeps_its_token_even_while_the_machine_is_being_flashed():
    fleet = blamed(**REIMAGE)
    first = fleet.settle(until="reimage", burn_in=FAILS)
    fleet.now += DAY
    fleet.person("pause")
    fleet.advance(Driver("second"))
    fleet.look(silent="a")
    fleet.person("resume")
    assert [(step.action, step.token) for step in fleet.advance(Driver("second"))] == [("reimage", first.token)]


def test_a_waiting_reimage_stops_when_its_opt_in_is_taken_back():
    fleet = blamed(**REIMAGE)
    fleet.settle(burn_in=FAILS, reimage=["pending"])
    fleet.configure(allow_reimage=False)
    fleet.now += 60
    assert (fleet.settle(), fleet.state("a")) == ([], "quarantined")


@pytest.mark.parametrize(("burn_ins", "state"), [([], "healthy"), (FAILS, "quarantined")])
def test_a_released_machine_must_pass_a_burn_in_and_climbs_no_more(burn_ins, state):
    fleet = blamed(**REIMAGE)
    fleet.settle(burn_in=FAILS)
    fleet.person("release", "a")
    ran = fleet.settle(burn_in=burn_ins)
    assert (ran[:2], rungs(ran), fleet.state("a")) == (["cordon", "burn_in"], [], state)


def test_release_dismisses_a_verdict_that_nothing_has_acted_on():
    fleet = blamed(mode="cordon")
    fleet.settle()
    fleet.person("release", "a")
    assert (fleet.settle(), fleet.state("a")) == (["uncordon"], "healthy")
    with pytest.raises(InputError, match="no verdict"):
        fleet.person("release", "a")


def test_a_survey_from_an_outdated_cursor_is_not_taken_twice():
    fleet = Harness()

    def survey():
        return Survey("a", 0, SurveyStatus(0), [fleet.make("a", "off_bus")], cursor={"boot_id": "1", "sequence": 7})

    assert [len(fleet.engine.observe([survey()], fleet.now)) for _ in range(2)] == [1, 0]


RESULTS = st.sampled_from(["done"] * 4 + ["pending", "skipped", "failed", "inconclusive"])


@given(st.integers(1, 3), st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(0, 9), RESULTS), max_size=150))
def test_any_order_of_faults_and_outcomes_keeps_the_promises(budget, happenings):
    fleet = Harness(budget=budget, **REIMAGE)
    running, past = [], {}
    for name, choice, result in happenings:
        fleet.now += 11
        if choice == 0 or not running:
            fleet.signal(name, "off_bus")
        else:
            step = running.pop(choice % len(running))
            fleet.record(step, result)
            past.setdefault((step.machine, step.token.split(":")[0]), []).append((step.action, result))
        for step in fleet.advance():
            before = past.get((step.machine, step.token.split(":")[0]), [])
            assert step.machine not in [other.machine for other in running]
            if rungs([step.action]):
                assert ("drain", "done") in before
            if step.action == "reimage":
                assert fleet.fleet.machines[step.machine].repair.failed_burn_ins
                assert {outcome for action, outcome in before if action == "reimage"} <= {"pending"}
            if step.action == "uncordon":
                assert [outcome for action, outcome in before if action == "burn_in"][-1] == "done"
            running.append(step)
        assert sum(fleet.state(name) not in ("healthy", "cordoned") for name in "abcdef") <= budget
