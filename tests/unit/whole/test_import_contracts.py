"""The contracts in pyproject.toml notice an import that breaks them."""

import shutil
import site
import sys

from support.commands import BIN, PROJECT, execute

PLUGINS = "ansible_collections.fleethealth.gpu.plugins"
# Each module, with what is planted in it.
PLANTED = {
    f"{PLUGINS}.module_utils.system.host": "requests",
    f"{PLUGINS}.module_utils.kernel.incidents": "ansible",
    f"{PLUGINS}.module_utils.burn_in.cuda.driver": "a_package_that_nobody_has_listed",
    f"{PLUGINS}.modules.survey": "yaml",
    f"{PLUGINS}.plugin_utils.setting_readers": f"{PLUGINS}.module_utils.system.host",
    "fleethealth.checkpoints.store": "boto3",
    "fleethealth.checkpoints.index": "fleethealth.errors",
    # The core imports this one.
    "fleethealth.errors": f"{PLUGINS}.module_utils.system.host",
}


def test_each_planted_import_is_reported(tmp_path):
    shutil.copytree(PROJECT / "src/fleethealth", tmp_path / "fleethealth")
    shutil.copytree(PROJECT / "plugins", tmp_path / PLUGINS.replace(".", "/"))
    for module, imported in PLANTED.items():
        with open(tmp_path / f"{module.replace('.', '/')}.py", "a") as file:
            file.write(f"\n\ndef planted():\n    import {imported}\n")
    # Without `site`, which would merge the installed collection with the copy.
    paths = f"PYTHONPATH={':'.join([str(tmp_path), *site.getsitepackages()])}"
    linter = (sys.executable, "-S", BIN / "lint-imports", "--no-cache")
    said = execute("env", paths, "COLUMNS=500", *linter, cwd=PROJECT, expect=(1,)).stdout
    assert [module for module, imported in PLANTED.items() if f"{module} -> {imported}" not in said] == []
