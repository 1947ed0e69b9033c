import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.incidents import IncidentMerger
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_lines import Classifier
from support.lines import CONTAINED, DOUBLE_BIT, DOWN, OFF_BUS, UP, recovery, xid

classify = Classifier().classify


def collapse(timed, cuts=()):
    """With a new IncidentMerger from the old one's state at each cut, as between surveys."""
    collapser, found = IncidentMerger(), {}
    for number, (at, message) in enumerate(timed):
        collapser.add(classify(message), message, at, str(number))
        found.update({incident.id: incident for incident in collapser.incidents()})
        if number in cuts:
            collapser = IncidentMerger(json.loads(json.dumps(collapser.state(at))))
    return list(found.values())


@pytest.mark.parametrize(
    ("timed", "expected"),
    [
        ([(0, DOUBLE_BIT), (1, xid(63)), (299, OFF_BUS), (598, OFF_BUS)], [("memory_ecc", 4)]),
        ([(0, OFF_BUS), (301, OFF_BUS)], [("off_bus", 1), ("off_bus", 1)]),
        ([(0, OFF_BUS), (200, xid(45)), (400, OFF_BUS)], [("off_bus", 2), ("off_bus", 1)]),
        ([(0, xid(79)), (1, xid(79, gpu="0000:4b:00"))], [("off_bus", 1), ("off_bus", 1)]),
        ([(0, xid(31, pid=1)), (1, xid(62))], [("app_fault", 1), ("gpu_hardware", 1)]),
        ([(0, xid(13)), (1, xid(13)), (2, xid(43, pid=1))], [("app_fault", 3)]),
        ([(0, xid(31, pid=1)), (1, xid(31, pid=2)), (2, xid(31, pid=1))], [("app_fault", 2), ("app_fault", 1)]),
        ([(0, xid(31, pid=1)), (6, xid(31, pid=1))], [("app_fault", 1), ("app_fault", 1)]),
        ([(0, UP), (1, UP)], []),
        ([(0, DOWN), (1, DOWN), (2, UP), (3, UP), (4, DOWN), (5, UP), (6, DOWN)], [("link_flap", 2)]),
    ],
)
def test_lines_join_their_incident(timed, expected):
    assert [(incident.kind, incident.count) for incident in collapse(timed)] == expected


@pytest.mark.parametrize(
    ("messages", "severity"),
    [
        ([CONTAINED, xid(63), CONTAINED], "contained"),
        ([CONTAINED, recovery(4, "Drain and Reset")], None),
        ([DOUBLE_BIT, CONTAINED], None),
        ([xid(94, "Contained: CE. RST: Yes, D-RST: No")], None),
        ([CONTAINED, xid(64), DOUBLE_BIT], "permanent"),
    ],
)
def test_an_incident_is_as_grave_as_its_worst_line(messages, severity):
    (incident,) = collapse([(0, message) for message in messages])
    assert incident.severity == severity


def test_a_flap_is_timed_at_its_down_and_a_sparks_twin_interfaces_are_one_cable():
    def line(name, state):
        return f"mlx5_core 0000:01:00.0 {name}: Link {state}"

    names = ["enp1s0f0np0", "enP2p1s0f0np0"]
    (flap,) = collapse([*((10, line(name, "down")) for name in names), *((40, line(name, "up")) for name in names)])
    assert (flap.count, flap.downs) == (1, [10])


MESSAGES = [CONTAINED, DOUBLE_BIT, OFF_BUS, DOWN, UP, xid(13), xid(45), xid(43, pid=1), xid(31, pid=2), xid(999)]


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 4, 7, 290, 400]), st.sampled_from(MESSAGES))), st.sets(st.integers(0, 20))
)
def test_where_surveys_fall_makes_no_difference(steps, cuts):
    now, timed = 0, []
    for wait, message in steps:
        now += wait
        timed.append((now, message))
    assert collapse(timed, cuts) == collapse(timed)
