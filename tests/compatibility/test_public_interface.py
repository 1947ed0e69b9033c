"""Whatever a release offered can still be called as it was then."""

import json

import pytest

from compatibility import public_interface
from support.releases import CURRENT, RELEASES, Tree


def describe(tree, *earlier):
    return json.loads(tree.python(public_interface.__file__, *earlier).stdout)


@pytest.fixture(scope="module")
def breaks_in(released, tmp_path_factory):
    earlier, file = describe(released), tmp_path_factory.mktemp("interface") / "released.json"
    file.write_text(json.dumps(earlier))
    return lambda tree: list(public_interface.breaks(earlier, describe(tree, file)))


def test_nothing_that_was_public_is_broken(breaks_in):
    assert breaks_in(CURRENT) == []


# A file of the first release, its text, what replaces that (None removes the file), and what must be reported.
PLANTED = [
    ("src/fleethealth/outreach/otlp.py", "", None, "python fleethealth.outreach.otlp is gone"),
    ("src/fleethealth/outreach/courier.py", "REFUSALS", "MAX", "python fleethealth.outreach.courier:REFUSALS is gone"),
    ("src/fleethealth/text.py", "(number: int,", "(count: int,", "python fleethealth.text:counted has lost number"),
    ("src/fleethealth/text.py", "(seconds: float)", "(seconds, to)", "python fleethealth.text:duration requires to"),
    ("src/fleethealth/core/model.py", "    who: str\n", "    where: str\n    who: str\n", ":Decision has moved who"),
    ("src/fleethealth/core/model.py", "def covers(", "def includes(", ":Mark.covers is gone"),
    ("src/fleethealth/control/controller.py", "self.may_begin", "self.ready", ":Controller.may_begin is gone"),
    ("plugins/module_utils/values.py", "def listed(names", "def listed(*, names", "values:listed has moved names"),
    ("src/fleethealth/cli/main.py", '"replay": "replay",', "", "command fleethealth replay is gone"),
    ("src/fleethealth/cli/options.py", '"-l", ', "", "command fleethealth run has lost -l VALUE"),
    ("src/fleethealth/core/settings.py", " gpu_jobs:", " jobs:", "settings has lost fleethealth_gpu_jobs"),
    ("plugins/modules/drain.py", '"all", "ask",', '"all",', "code of module drain refuses ask for phase"),
    ("plugins/modules/drain.py", "\n  units:", "\n  services:", "module drain has lost units"),
    ("plugins/modules/controller.py", "\nnot_surveyed:", "\nmissed:", "module controller has lost not_surveyed"),
    ("plugins/modules/link_state.py", "", None, "module link_state is gone"),
    ("roles/drain/meta/argument_specs.yml", "_node_name:", "_node:", "drain main has lost fleethealth_node_name"),
    ("playbooks/pause.yml", "", None, "playbook pause is gone"),
]
ALIAS = """
import sys
from fleethealth.core import moved
sys.modules[__name__ + ".maintenance"] = maintenance = moved
"""


@pytest.fixture(scope="module")
def planted_breaks(release, breaks_in, tmp_path_factory):
    if release is not RELEASES[0]:
        pytest.skip("the breaks are planted in the first release")
    tree = Tree.of(release, tmp_path_factory.mktemp("planted"))
    for path, text, replacement, _report in PLANTED:
        file = tree.folder / path
        file.unlink() if replacement is None else file.write_text(file.read_text().replace(text, replacement))
    core = tree.folder / "src/fleethealth/core"
    (core / "maintenance.py").rename(core / "moved.py")
    (core / "__init__.py").write_text(ALIAS)
    return breaks_in(tree)


@pytest.mark.parametrize("report", [each[-1] for each in PLANTED])
def test_a_planted_break_is_reported(planted_breaks, report):
    assert [each for each in planted_breaks if each.endswith(report)]


def test_a_module_that_has_moved_and_left_an_alias_is_no_break(planted_breaks):
    assert [each for each in planted_breaks if "maintenance" in each] == []
