"""Whatever a machine replies, the store stays readable, and a malformed reply is neither health nor a fault."""

import copy
import json
import time
from functools import reduce
from operator import getitem

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.naming import unnamed_faults, with_names
from fleethealth.control import replies
from fleethealth.control.answers import outcome_from
from fleethealth.control.job_orders import answer_from
from fleethealth.core.model import Result
from fleethealth.display.presentation import date_and_time, event_line
from fleethealth.notifications.metrics import metrics_text
from support.hosts import Surveyor, act
from support.lines import DOWN, OFF_BUS, UP, xid
from support.stored import StoredFleet

MISSING = object()
RANK = {"job": "a", "epoch": 1, "is_running": False, "status": 1, "seconds": 2.5, "last_words": "bye"}
MARKERS = {"hold": {"at": 1.5, "who": "ann", "why": "a demo"}, "cordon": {"owner": "bob", "is_out": True, "epoch": 3}}


def nested(depth):
    return reduce(lambda inner, _level: [inner], range(depth), [])


ODD_VALUES = [
    *(MISSING, None, True, 0, -1, 1.5, 2**63, 10**400, 1e18, -1e18, float("nan"), float("inf")),
    *("", "melted", "a\0b", "\udcff", "".join(map(chr, range(0x4E00, 0x6000)))),
    *([], [None], [[]], ["a"], {}, {"\0": 1}, {"a": None}, nested(300)),
]


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def changed(reply, path, value):
    reply = copy.deepcopy(reply)
    parent = reduce(getitem, path[:-1], reply)
    if value is MISSING:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return reply


def mutations(reply):
    # The controller sets the time itself.
    paths = [path for path in places(reply) if path != ("received_at",)]
    return st.builds(changed, st.just(reply), st.sampled_from(paths), st.sampled_from(ODD_VALUES))


@pytest.fixture
def survey(machine):
    machine.log([xid(31, pid=7), DOWN, UP, OFF_BUS])
    surveyor = Surveyor(machine)
    surveyor.look()
    return {**surveyor.result, "ranks": [RANK], "received_at": time.time()}


@pytest.fixture
def fleet(tmp_path):
    return StoredFleet(str(tmp_path / "state.db"))


def observe(fleet, reply):
    fleet.observe(fleet.survey_starts("a"), time.time(), {"a": replies.checked_survey(reply)})
    return fleet.status()["machines"][0]


def test_a_real_survey_passes_unchanged_with_keys_that_are_not_known(survey):
    assert replies.checked_survey({**survey, "new": {"key": 1}}) == {**survey, "new": {"key": 1}}


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        (["gaps"], None, "gaps: Input should be a valid list"),
        (["cursor"], MISSING, "cursor: Field required"),
        (["signals", 0, "kind"], "melted", "signals.0.kind"),
        (["signals", 0, "xid"], "79", "signals.0.xid"),
        (["signals", 0, "age"], 1e18, "signals.0.age"),
        (["signals", 0, "id"], "x" * 3000, "signals.0.id"),
        (["signals", 1, "job"], "kubernetes:a/b", "without job_source"),
        (["gpu", "model"], float("nan"), "NaN"),
        (["gpu", "model"], nested(300), "nested over 20 deep"),
        (["problems"], ["x" * (1 << 20)] * 17, "16 MiB"),
        (["problems"], [""] * 500_001, "500,000 values"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_malformed_survey_leaves_its_machine_unknown_and_says_why(survey, fleet, path, value, said):
    shown = observe(fleet, changed(survey, path, value))
    assert (shown["health"], shown["reachability"]) == ("unknown", "reachable")
    assert said in shown["reason"]


def test_text_that_no_store_takes_hides_no_fault(survey, state):
    for signal in survey["signals"]:
        signal.update(id=f"{signal['id']}\0\udcff", job="\0\udcff", job_source="process", lines=["\0\udcff"])
    assert observe(StoredFleet(state), survey)["health"] == "faulty"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_no_survey_breaks_the_controller_or_its_store(survey, fleet, data):
    reply = replies.checked_survey(data.draw(mutations({**survey, **MARKERS})))
    if "signals" in reply:
        unnamed_faults(reply)
    fleet.observe(fleet.survey_starts("a"), time.time(), {"a": reply})
    with fleet.store.transaction(write=False) as records:
        records.latest_signals("a", 100)
    shown = [metrics_text(fleet.status()), *(event_line(event, date_and_time) for event in fleet.events)]
    assert json.dumps([fleet.status(), shown], allow_nan=False, ensure_ascii=False).encode()
    assert (fleet.status()["machines"][0]["survey_error"] is None) == ("signals" in reply)


@pytest.fixture
def outcome(machine):
    result = act(machine, "cordon")
    more = {"patience": 5, "busy": False, "log": ["a line"], "boot_id": "b", "log_time": 1.5}
    more |= {"sequence": 7, "uptime": 2.5}
    return {**more, **result.details, "outcome": result.outcome, "msg": result.reason}


def test_a_real_outcome_passes_unchanged(outcome):
    assert replies.checked_outcome(outcome) == outcome


@pytest.mark.parametrize("word", ["done", "failed"])
def test_a_malformed_outcome_is_inconclusive(outcome, word):
    reply = replies.checked_outcome({**outcome, "outcome": word, "log_time": "late"})
    assert outcome_from(reply).result is Result.INCONCLUSIVE


def survives_the_store(value):
    adapter = TypeAdapter(type(value))
    return adapter.validate_json(adapter.dump_json(value, warnings="error")) == value


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_every_outcome_can_be_stored(outcome, data):
    assert survives_the_store(outcome_from(replies.checked_outcome(data.draw(mutations(outcome)))))


OFFER = {"model": "H100", "gpus": 8, "ports": {"eth0": {"address": None, "adapters": ["mlx5_0"]}}, "epoch": 0}


@given(mutations({"ranks": [RANK], "offer": OFFER}))
def test_every_answer_about_a_job_can_be_stored(reply):
    assert survives_the_store(answer_from(replies.checked_job_answer(reply), 1.0))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(data=st.data())
def test_no_answer_of_a_scheduler_spoils_a_survey(survey, data):
    answer = {"jobs": {survey["signals"][0]["id"]: {"job": "slurm:ann/train", "job_source": "scheduler"}}}
    named = with_names(survey, replies.checked_job_names(data.draw(mutations(answer))))
    assert replies.checked_survey(named) == named
