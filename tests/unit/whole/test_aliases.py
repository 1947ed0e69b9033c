"""The paths and names of earlier releases lead to today's objects, and the product itself uses none of them."""

import ast
import json
import runpy
import sys
from importlib import import_module
from importlib.util import resolve_name

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.compat import aliases as host_aliases
from fleethealth.compat import aliases as controller_aliases
from support.commands import BIN, PROJECT, execute

PLUGINS = "ansible_collections.fleethealth.gpu.plugins"
HOST = f"{PLUGINS}.module_utils"
TABLES = {HOST: host_aliases, "fleethealth": controller_aliases}
OWN_MODULE = f"""
from ansible.module_utils.basic import AnsibleModule
from {HOST} import incidents
from {HOST}.errors import HostError
from {HOST}.installers import method_of
from {HOST}.kernel.incidents import IncidentMerger
from {HOST}.log_lines import HARDWARE_KINDS, Classifier

try:
    Classifier({{"x": "info"}})
except HostError:
    found = [incidents.Collapser is IncidentMerger, HARDWARE_KINDS[0], method_of({{"reimage_tasks": "t"}})]
    AnsibleModule({{}}).exit_json(found=found, packed=".zip" in incidents.__file__)
"""


@pytest.mark.parametrize("package", TABLES)
def test_an_old_path_is_the_new_module(package):
    for old, new in TABLES[package].MOVED.items():
        assert import_module(f"{package}.{old}") is import_module(f"{package}.{new}"), old


def test_an_old_module_can_be_imported_from_its_old_package():
    """In a new process, since an import by the whole path leaves the name in the package."""
    paths = [f"{package}.{old}".rpartition(".") for package, table in TABLES.items() for old in table.MOVED]
    execute(sys.executable, "-c", "\n".join(f"from {parent} import {name}" for parent, _, name in paths))


@pytest.mark.parametrize("package", TABLES)
def test_an_old_name_is_the_new_object(package):
    for path, names in TABLES[package].RENAMED.items():
        module = import_module(f"{package}.{path}")
        for old, target in names.items():
            (owner, _, member), (home, _, new) = old.rpartition("."), target.rpartition(":")
            if not owner:
                assert getattr(module, old) is getattr(import_module(f"{package}.{home}") if home else module, new), old
            elif new in (members := vars(getattr(module, owner))):
                assert members[member] is members[new], old
            else:
                assert members[member].fget(type("Instance", (), {new: old})) == old


def test_ansibles_redirects_are_current():
    script = runpy.run_path(str(PROJECT / "scripts/module_redirects.py"))
    assert script["FILE"].read_text() == script["text"](), "run `make docs`"


def test_somebodys_own_module_runs_with_old_paths_and_names(tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODULE)
    said = execute(BIN / "ansible", "localhost", "-c", "local", "-M", tmp_path, "-m", "own").stdout
    result = json.loads(said.partition("=>")[2])
    assert result["found"] == [True, "memory_ecc", "tasks"]
    assert result["packed"]


def names_imported(file, package):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{each.name}" for each in node.names))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_ansible_packs_each_module_to_which_a_name_has_gone():
    homes = {new.rpartition(":")[0] for names in host_aliases.RENAMED.values() for new in names.values()} - {""}
    file = PROJECT / "plugins/module_utils/compat/old_names/__init__.py"
    assert {f"{HOST}.{home}" for home in homes} <= set(names_imported(file, f"{HOST}.compat.old_names"))


def test_the_product_imports_nothing_by_an_old_name():
    old = set()
    for package, table in TABLES.items():
        old |= {f"{package}.{path}" for path in table.MOVED}
        old |= {f"{package}.{table.MOVED.get(at, at)}.{name}" for at, names in table.RENAMED.items() for name in names}
    used = [
        f"{file}: {name}"
        for folder, root in ((PROJECT / "src/fleethealth", "fleethealth"), (PROJECT / "plugins", PLUGINS))
        for file in folder.rglob("*.py")
        for name in old.intersection(names_imported(file, ".".join((root, *file.parent.relative_to(folder).parts))))
    ]
    assert used == []
