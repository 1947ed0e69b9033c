"""The releases that later code must stay compatible with, and their code, taken from git."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.commands import PROJECT, execute

# Python runs this in every process, after it has put the installed project on its path. The collection is a namespace
# package, so the two copies would otherwise be merged.
HIDE_INSTALLED_PROJECT = """
import os, sys
sys.path[:] = [path for path in sys.path if os.path.realpath(path) not in {!r}]
"""


class Release(NamedTuple):
    version: str
    commit: str
    schema_revision: str


RELEASES = [Release("0.1.0", "e52e0fd", "0003")]


def extract(release, folder, *paths):
    """The release's files, or only those under `paths`."""
    archive = subprocess.run(["git", "-C", PROJECT, "archive", release.commit, *paths], capture_output=True)
    if archive.returncode:
        sys.exit(
            f"cannot read release {release.version} (commit {release.commit}); run `git fetch --unshallow`, "
            f"or clone the repository with its history. git said: {archive.stderr.decode().strip()}"
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


class Tree(NamedTuple):
    """A copy of the project, whose code runs in place of the installed code."""

    folder: Path

    @classmethod
    def of(cls, release, folder):
        extract(release, folder)
        installed = [str((PROJECT / part).resolve()) for part in ("src", ".dev")]
        (folder / "src/sitecustomize.py").write_text(HIDE_INSTALLED_PROJECT.format(installed))
        return cls(folder)

    def environment(self):
        paths = os.pathsep.join(str(self.folder / part) for part in ("src", ".dev", "tests"))
        return {**os.environ, "PYTHONPATH": paths}

    def python(self, *arguments, **options):
        return execute(sys.executable, *arguments, env=self.environment(), cwd=self.folder, **options)


CURRENT = Tree(PROJECT)
