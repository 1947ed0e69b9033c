from dataclasses import replace
from unittest import mock

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.session import ledger
from ansible_collections.fleethealth.gpu.plugins.plugin_utils.sequences import power_cycle, reimage
from fleethealth.core.engine import Engine
from fleethealth.core.model import LogPosition
from fleethealth.core.operations import drain_deadline
from fleethealth.core.operations.admission import Admission
from fleethealth.core.operations.lifecycle import Lifecycle
from fleethealth.core.rules import verdicts
from support.mayhem import BrokenPromiseError, play

SEEDS = 200  # `make test-soak` plays 10,000
COVERS, REIMAGE, POWER_CYCLE = LogPosition.covers, reimage.reimage, power_cycle.power_cycle


def by_stamps(mark, signal):
    return COVERS(replace(mark, sequence=None, uptime=None if signal.sequence else mark.uptime), signal)


def trusting_an_earlier_check(run):
    is_armed = run("look").get("stage") == "armed"
    return REIMAGE(lambda phase, **given: {"carried": {}} if is_armed and phase == "prepare" else run(phase, **given))


def without_the_scheduler(run):
    return POWER_CYCLE(lambda phase, **given: {"outcome": "done"} if phase == "gate" else run(phase, **given))


@pytest.mark.parametrize("part", range(4))
def test_every_promise_is_kept(part):
    assert set(play(range(part, SEEDS, 4))) >= {"gpu_reset", "reboot", "power_cycle", "reimage"}


@pytest.mark.parametrize(
    ("owner", "method", "bug", "broken", "first_seed"),
    [
        (Admission, "spent", lambda *_: None, "drained at once", 0),
        (ledger.Step, "is_older_than", lambda *_: False, "obeyed an older step", 34),
        (
            Engine,
            "is_current",
            lambda engine, step: bool(engine.fleet.machines[step.machine].repair),
            "untested|burn-in",
            0,
        ),
        (Lifecycle, "_hands_off", lambda _: None, "was held|never settles", 18),
        (ledger.Session, "began_earlier", lambda _: False, "ran twice", 0),
        (ledger.Session, "require_empty", ledger.Session.require_cordon, "under a job", 0),
        (LogPosition, "covers", lambda mark, signal: signal.latest <= mark.at, "unanswered", 60),
        (LogPosition, "covers", by_stamps, "unanswered", 18),
        (verdicts, "_is_past_rung", lambda machine: machine.state == "validating", "unanswered", 8),
        (drain_deadline, "review", lambda *_: None, "into its drain", 0),
        (reimage, "reimage", trusting_an_earlier_check, "reimage ran on . under a job", 0),
        (reimage, "_after_leaving", lambda record: record, "left in recovery mode", 0),
        (power_cycle, "power_cycle", without_the_scheduler, "power_cycle ran on . under a job", 38),
    ],
)
def test_a_planted_bug_is_caught(owner, method, bug, broken, first_seed):
    """The search begins where it is known to end soon."""
    with mock.patch.object(owner, method, bug), pytest.raises(BrokenPromiseError, match=broken):
        play(range(first_seed, 1000))
