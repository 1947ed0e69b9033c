"""A site's pattern that backtracks without end gives an error that names it, wherever it is matched."""

import json

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.burn_in import gpu_check
from ansible_collections.fleethealth.gpu.plugins.module_utils.common import timed_patterns
from ansible_collections.fleethealth.gpu.plugins.module_utils.common.errors import HostError
from ansible_collections.fleethealth.gpu.plugins.module_utils.common.timed_patterns import PatternTimeout, TimedPattern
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


def test_a_survey_ends_in_the_error_and_passes_over_no_line(machine):
    surveyor = Surveyor(machine)
    surveyor.look()
    machine.log([OFF_BUS, THAT_LINE])
    with pytest.raises(PatternTimeout) as error:
        surveyor.look(classifier=Classifier(patterns=site(SLOW_ON_ONE_LINE)))
    assert SLOW_ON_ONE_LINE in str(error.value)
    assert surveyor.kinds() == [("off_bus", 1)]


def test_a_burn_in_is_inconclusive(cordoned):
    mark = act(cordoned, "gpu_reset").details
    cordoned.log([THAT_LINE])
    log_options = LogOptions(Classifier(patterns=site(SLOW_ON_ONE_LINE)), treated=mark)
    options = gpu_check.Options({}, 0, ["gpu-worker"])
    result = act(cordoned, lambda session: gpu_check.burn_in(session, log_options, options), treated=mark)
    assert result.outcome == "inconclusive"
    assert SLOW_ON_ONE_LINE in result.reason


def test_parse_names_the_pattern(tmp_path):
    hosts = {"a": {"fleethealth_patterns": site(SLOW_ON_ONE_LINE)}}
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
    said = invoke("parse", "-i", tmp_path / "hosts.json", "-", stdin=f"[1.0] {THAT_LINE}\n", expect=2).stderr
    assert SLOW_ON_ONE_LINE in said
