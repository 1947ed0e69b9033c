"""Runs each release's own unit tests against the present code. Its arguments go to pytest.

It is also the plugin that pytest loads there, which applies `expected_failures/VERSION.txt`.
"""

import fnmatch
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
REASONS = ("corrected result: ", "private name: ", "layout: ")
# What a user of the release would still have. The manual, the scripts and the roles are the present ones.
FROM_THE_RELEASE = ("tests", "examples", "inventories", "scenarios", "pyproject.toml")


def read_expected_failures(path):
    """Each test's id, in which * stands for any text, and its reason."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    entries = {test.strip(): reason.strip() for test, _, reason in (line.partition(" # ") for line in lines)}
    for test, reason in entries.items():
        if not reason.startswith(REASONS):
            raise pytest.UsageError(f"{path}: follow {test} with ' # ' and a reason that begins with one of {REASONS}")
    return entries


def pytest_addoption(parser):
    parser.addoption("--expected-failures", type=Path)


def pytest_sessionstart():
    import fleethealth.errors
    from ansible_collections.fleethealth.gpu.plugins.module_utils.system import host

    for module in (fleethealth.errors, host):
        if not Path(module.__file__).resolve().is_relative_to(PROJECT):
            raise pytest.UsageError(f"{module.__file__} is not the code of {PROJECT}; run `make .venv/test` there")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    path = config.getoption("expected_failures")
    for test, reason in read_expected_failures(path).items():
        matching = [item for item in items if fnmatch.fnmatchcase(item.nodeid, test.replace("[", "[[]"))]
        if not matching and config.args_source is not config.ArgsSource.ARGS:
            raise pytest.UsageError(f"{path} lists {test}, and there is no such test")
        for item in matching:
            item.add_marker(pytest.mark.xfail(reason=f"listed in {path.name}: {reason}", strict=True))


def run_pytest(folder, expected_failures, *arguments, **options):
    variables = {"CORPUS": str(PROJECT.parent / "shared/corpus"), **os.environ, "PYTHONPATH": str(HERE)}
    variables["XDG_STATE_HOME"] = str(folder / "user-state")
    plugin = ["-p", Path(__file__).stem, f"--expected-failures={expected_failures}"]
    argv = [sys.executable, "-m", "pytest", *plugin, "-o", "testpaths=tests/unit", *arguments]
    return subprocess.run(argv, cwd=folder, env=variables, **options)


def main():
    # Not at the top: where this file is the plugin, `support` is the release's.
    from support.releases import RELEASES, extract

    for release in RELEASES:
        with tempfile.TemporaryDirectory(prefix="fleethealth-released-") as name:
            folder = Path(name)
            extract(release, folder, *FROM_THE_RELEASE)
            for path in PROJECT.glob("[!.]*"):
                if path.name not in FROM_THE_RELEASE:
                    (folder / path.name).symlink_to(path)
            done = run_pytest(folder, HERE / f"expected_failures/{release.version}.txt", *sys.argv[1:])
            if done.returncode:
                sys.exit(f"the tests of {release.version} do not pass as listed; see docs/compatibility.md")


if __name__ == "__main__":
    main()
