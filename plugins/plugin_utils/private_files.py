# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Files that hold logs or secrets, which other users must not read."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path


def _is_shared(path: str | Path) -> bool:
    """A set-group-ID folder is how a group shares what is in it."""
    return bool(Path(path).parent.stat().st_mode & stat.S_ISGID)


def create(path: str | Path, flags: int) -> int:
    """An opener. The group may use a new file only in a shared folder, and there whatever the umask is."""
    if not _is_shared(path):
        return os.open(path, flags, 0o600)
    is_new = not os.path.exists(path)
    descriptor = os.open(path, flags, 0o660)
    if is_new:
        with contextlib.suppress(OSError):  # not every file system has modes
            os.fchmod(descriptor, 0o660)
    return descriptor


def make_folder(path: Path, mode: int = 0o777) -> None:
    """With its parents. In a shared folder the group may write to it."""
    if path.is_dir():
        return
    if not path.parent.exists():
        make_folder(path.parent)
    path.mkdir(mode, exist_ok=True)
    if _is_shared(path):
        with contextlib.suppress(OSError):
            path.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXG)


def write(path: Path, text: str, append: bool = False) -> None:
    close_to_others([path])
    with open(path, "a" if append else "w", encoding="utf-8", errors="backslashreplace", opener=create) as file:
        file.write(text)


def is_open_to_others(path: Path) -> bool:
    return path.exists() and bool(path.stat().st_mode & stat.S_IRWXO)


def close_to_others(paths: Iterable[Path]) -> None:
    """What the group may do stays, since someone may have chosen it."""
    for path in paths:
        with contextlib.suppress(OSError):  # it may be another user's
            if is_open_to_others(path):
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~stat.S_IRWXO)
