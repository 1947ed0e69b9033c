"""The releases that later code must stay compatible with, and their code, taken from git."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from support.commands import PROJECT, execute


class Release(NamedTuple):
    version: str
    commit: str
    schema_revision: str


RELEASES = [Release("0.1.0", "e52e0fd", "0003")]


def extract(release, folder, *paths):
    """The release's files, or only those under `paths`."""
    archive = subprocess.run(["git", "-C", PROJECT, "archive", release.commit, *paths], capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"needs commit {release.commit} (release {release.version}); clone the repository with its history, "
            f"or run `git fetch --unshallow`. git said: {archive.stderr.decode().strip()}"
        )
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Tree(folder)


class Tree(NamedTuple):
    """A copy of the project, whose code runs in place of the installed code."""

    folder: Path

    def environment(self):
        paths = os.pathsep.join(str(self.folder / part) for part in ("src", ".dev", "tests"))
        return {**os.environ, "PYTHONPATH": paths}

    def python(self, *arguments, **options):
        # Without -P, what lies beside a script would come first on its path.
        return execute(sys.executable, "-P", *arguments, env=self.environment(), **options)


CURRENT = Tree(PROJECT)
