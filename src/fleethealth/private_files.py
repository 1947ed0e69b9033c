"""Files that hold logs or secrets, which other users must not read."""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path


def create(path: str | Path, flags: int) -> int:
    """An opener. Only in a set-group-ID folder, which is how a group shares one, may the group use a new file."""
    is_shared = Path(path).parent.stat().st_mode & stat.S_ISGID
    return os.open(path, flags, 0o660 if is_shared else 0o600)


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
