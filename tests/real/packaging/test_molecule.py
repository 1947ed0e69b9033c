"""Every role on every platform, with its failures."""

import os

import pytest

from support.commands import BIN, PROJECT, execute

SCENARIOS = PROJECT / "molecule"


@pytest.mark.parametrize("scenario", sorted(path.parent.name for path in SCENARIOS.glob("*/molecule.yml")))
def test_the_molecule_scenario(tmp_path, scenario):
    environment = dict(os.environ, PATH=f"{BIN}:{os.environ['PATH']}", MOLECULE_EPHEMERAL_DIRECTORY=str(tmp_path))
    tested = execute(BIN / "molecule", "test", "-s", scenario, cwd=PROJECT, env=environment)
    plays = "".join(path.read_text() for path in (SCENARIOS / scenario).glob("*.yml"))
    checks = plays.count("case.yml") + plays.count("builtin.assert")
    assert (tested.stdout + tested.stderr).count("All assertions passed") == 4 * checks
