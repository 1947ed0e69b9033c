"""A site's pattern that backtracks without end is named wherever it is matched, and hides no built-in fault."""

import json
import time
from types import SimpleNamespace

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.burn_in import gpu_check
from ansible_collections.fleethealth.gpu.plugins.module_utils.common import timed_patterns
from ansible_collections.fleethealth.gpu.plugins.module_utils.common.errors import HostError
from ansible_collections.fleethealth.gpu.plugins.module_utils.common.timed_patterns import PatternTimeout, TimedPattern
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel import live_classifier
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.live_classifier import LiveClassifier
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_lines import Classifier
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import LogOptions
from fleethealth.core.settings.policy import Policy
from fleethealth.errors import InputError
from support.commands import invoke
from support.hosts import Surveyor, act
from support.lines import OFF_BUS

SLOW_EVERYWHERE = r"^(\w+\s?)+ timeout$"
SLOW_ON_ONE_LINE, THAT_LINE = r"^smmu: (\w+\s?)+ timeout$", f"smmu: {'a' * 60}!"


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(timed_patterns, "MAX_SECONDS", 0.2)


def site(pattern):
    return [{"pattern": pattern, "kind": "gpu_hardware"}]


def test_the_settings_refuse_a_pattern_that_no_ordinary_line_gets_through():
    with pytest.raises(InputError) as refusal:
        Policy.from_variables({"a": {"patterns": site(SLOW_EVERYWHERE)}}, {})
    assert f"'{SLOW_EVERYWHERE}' in fleethealth_patterns takes too long" in str(refusal.value)


@pytest.mark.parametrize("pattern", ["a{99999999999999}", "(" * 2000 + "a" + ")" * 2000], ids=["count", "depth"])
def test_a_pattern_that_is_too_large_to_compile_is_refused(pattern):
    with pytest.raises(HostError, match="is not a regular expression"):
        Classifier(patterns=site(pattern))


@pytest.mark.parametrize(
    "pattern", [r".*CMD_SYNC.*timeout.*", r"^(\S+ )+timeout", r"(\d+,?)+ timeout", r"(?i)(cmd|evt)_\w+ (\w+ )*TIMEOUT"]
)
def test_an_ordinary_pattern_works_through_a_long_log(pattern):
    classify = Classifier(patterns=site(pattern)).classify
    log = ["usb 1-1: new high-speed USB device number 2 using xhci_hcd"] * 20_000 + ["smmu CMD_SYNC 12 timeout"]
    assert sum(classify(message) is not None for message in log) == 1


def test_a_pattern_that_is_a_little_slow_on_every_line_is_stopped_too():
    pattern = TimedPattern(r"^(a+)+$", "fleethealth_netboot_entry")
    with pytest.raises(PatternTimeout, match="fleethealth_netboot_entry"):
        for _line in range(100_000):
            pattern.search("a" * 16 + "!")


@pytest.mark.parametrize("pattern", [SLOW_ON_ONE_LINE, SLOW_EVERYWHERE])
def test_a_survey_reads_on_without_the_pattern_and_names_it(machine, pattern):
    surveyor, patterns = Surveyor(machine), [*site(pattern), *site("^own fault")]
    surveyor.look()
    machine.log([THAT_LINE, "a" * 60 + "!"] * 500 + [OFF_BUS, "own fault"])
    found = surveyor.look(classifier=LiveClassifier(patterns=patterns))
    assert [line for signal in found for line in signal["lines"]] == [OFF_BUS, "own fault"]
    assert [pattern in problem for problem in surveyor.result["problems"]] == [True]
    assert (surveyor.look(classifier=LiveClassifier(patterns=patterns)), surveyor.result["problems"]) == ([], [])


def test_a_dropped_pattern_silences_a_fault_unless_it_is_slow_on_that_too():
    silencer = LiveClassifier(patterns=[{"pattern": f"{SLOW_ON_ONE_LINE}|fallen off", "kind": "none"}])
    assert [silencer.classify(message) for message in (THAT_LINE, OFF_BUS)] == [None, None]
    assert silencer.problems
    assert LiveClassifier(patterns=[{"pattern": r"^(.+)+!", "kind": "none"}]).classify(OFF_BUS).kind == "off_bus"


def test_a_dropped_pattern_is_tried_again_later(monkeypatch):
    classify = LiveClassifier(patterns=site(SLOW_ON_ONE_LINE)).classify
    assert [classify(THAT_LINE), classify("smmu: a timeout")] == [None, None]
    later = time.monotonic() + live_classifier.RETRY_SECONDS
    monkeypatch.setattr(live_classifier, "time", SimpleNamespace(monotonic=lambda: later))
    assert classify("smmu: a timeout").kind == "gpu_hardware"


@pytest.mark.parametrize("start", [".*", ".*?", "(?i).*"])
def test_a_leading_wildcard_costs_nothing(start):
    classify = Classifier(patterns=site(rf"{start}\d.*timeout")).classify
    assert [classify("x" * 100_000), classify("queue 7: timeout").kind] == [None, "gpu_hardware"]


@pytest.mark.parametrize(
    ("logged", "outcome", "said"), [([], "inconclusive", SLOW_ON_ONE_LINE), ([OFF_BUS], "failed", "79")]
)
def test_a_burn_in_does_not_pass(cordoned, logged, outcome, said):
    mark = act(cordoned, "gpu_reset").details
    cordoned.log([THAT_LINE, *logged])
    log_options = LogOptions(LiveClassifier(patterns=site(SLOW_ON_ONE_LINE)), treated=mark)
    options = gpu_check.Options({}, 0, ["gpu-worker"])
    result = act(cordoned, lambda session: gpu_check.burn_in(session, log_options, options), treated=mark)
    assert (result.outcome, said in result.reason) == (outcome, True)


@pytest.mark.parametrize("pattern", [SLOW_ON_ONE_LINE, SLOW_EVERYWHERE])
def test_parse_names_the_pattern(tmp_path, pattern):
    hosts = {"a": {"fleethealth_patterns": site(pattern)}}
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    said = invoke("parse", "-i", tmp_path / "hosts.json", "-", stdin=f"[1.0] {THAT_LINE}\n", expect=2).stderr
    assert pattern in said
