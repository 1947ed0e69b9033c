"""A setting that was spelt with `least` or `most` works under either name, and the two may not differ."""

import json

import pytest

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.setting_readers import OLD_NAMES
from fleethealth.control.configuration import configure
from fleethealth.errors import InputError
from support.commands import BIN, execute


def configured(settings):
    return configure({"settings": {"a": settings}, "groups": {}, "folder": None})


@pytest.mark.parametrize(("name", "old"), OLD_NAMES.items())
def test_either_name_or_both_reach_the_role(name, old):
    for given in ({name: 0.5}, {old: 0.5}, {name: 0.5, old: "0.50"}):
        configuration = configured(given)
        assert configuration.role_settings("a")["a"][name] == 0.5
        assert getattr(configuration.policy.hosts["a"], old) == 0.5


@pytest.mark.parametrize(("name", "old"), OLD_NAMES.items())
def test_a_mistake_is_told_by_the_name_that_was_written(name, old):
    with pytest.raises(InputError, match=f"differ; remove fleethealth_{old}"):
        configured({name: 0.5, old: 0.6})
    with pytest.raises(InputError, match=f"^fleethealth_{old} is 'hot'"):
        configured({old: "hot"})


def test_a_role_and_the_module_by_hand(tmp_path):
    def show(name):
        return {"debug": {"msg": f"{name}={{{{ lookup('fleethealth.gpu.setting', 'fleethealth_burn_in_{name}') }}}}"}}

    given = {"least_mhz": 900, "min_share": 0.5, "least_share": "0.5", "max_celsius": 80, "most_celsius": 85}
    tasks = [*map(show, ("min_mhz", "min_share", "max_celsius"))]
    tasks.append({"fleethealth.gpu.burn_in": {"min_mhz": 1, "least_mhz": 2, "host_root": str(tmp_path)}})
    variables = {f"fleethealth_burn_in_{name}": value for name, value in given.items()}
    play = {"hosts": "localhost", "gather_facts": False, "ignore_errors": True, "vars": variables, "tasks": tasks}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    said = execute(BIN / "ansible-playbook", "--check", tmp_path / "play.yml").stdout
    assert "min_mhz=900" in said
    assert "min_share=0.5" in said
    assert "differ; remove fleethealth_burn_in_most_celsius" in said
    assert "differ; remove least_mhz" in said
