"""The Python package of one release with the collection of another stops, and says why."""

import pytest

from fleethealth import RELEASE
from support.commands import BIN, execute
from support.releases import CURRENT, RELEASES


@pytest.fixture(params=["older collection", "older package"])
def mixed(request, release, released, tmp_path):
    """The package's environment, the folder of the collection that outranks its own, and what must be said."""
    halves = [(CURRENT, RELEASE), (released, release.version)]
    (package, ours), (collection, theirs) = halves if request.param == "older collection" else reversed(halves)
    path = tmp_path / "galaxy"
    path.mkdir()
    (path / "ansible_collections").symlink_to(collection.folder / ".dev/ansible_collections")
    said = (
        f"fleethealth is {ours}, but the collection in {path}/ansible_collections/fleethealth/gpu is {theirs}; remove"
    )
    return package.environment(), str(path), said


@pytest.mark.parametrize("playbook", ["status", "remediate"])
def test_a_playbook_names_the_cause_and_the_fix(mixed, playbook, tmp_path):
    environment, path, said = mixed
    environment.update(ANSIBLE_COLLECTIONS_PATH=path, FLEETHEALTH_STATE=str(tmp_path / "state.db"))
    arguments = ("-i", "a,", "-e", "ansible_ssh_executable=false", f"fleethealth.gpu.{playbook}")
    ended = execute(BIN / "ansible-playbook", *arguments, env=environment, cwd=tmp_path, expect=(2,))
    assert said in ended.stdout


def test_a_command_does_where_python_finds_the_other_collection(mixed):
    environment, path, said = mixed
    environment["PYTHONPATH"] = f"{path}:{environment['PYTHONPATH']}"
    assert said in execute(BIN / "fleethealth", "parse", "-", env=environment, expect=(2,)).stderr


def test_the_present_code_does_not_pass_for_a_release():
    assert RELEASE not in [release.version for release in RELEASES], "see 'After a release' in docs/compatibility.md"
