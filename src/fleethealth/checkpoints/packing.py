# SPDX-License-Identifier: Apache-2.0
"""Files and folders as streams with a checksum."""

from __future__ import annotations

import io
import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any, Callable, Iterator

from .backend import CHUNK_BYTES, Read, Write
from .errors import DamagedError, UsageError
from .index import Part
from .scratch import SCRATCH_PREFIX


class Sink(io.RawIOBase):
    def __init__(self, write: Write) -> None:
        self._write, self.size, self.crc32 = write, 0, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("the checkpoint has been closed")
        view = memoryview(data).cast("B") if memoryview(data).nbytes else b""
        for start in range(0, len(view), CHUNK_BYTES):
            chunk: Any = view[start : start + CHUNK_BYTES]
            self._write(chunk)
            self.size, self.crc32 = self.size + len(chunk), zlib.crc32(chunk, self.crc32)
        return len(view)


class Source(io.RawIOBase):
    def __init__(self, read: Read, part: Part) -> None:
        self._read, self._part, self._size, self._crc32 = read, part, 0, 0

    def read(self, size: int = -1) -> bytes:
        data = self._read(size)
        self._size, self._crc32 = self._size + len(data), zlib.crc32(data, self._crc32)
        return data

    def verify(self) -> None:
        while self.read(CHUNK_BYTES):
            pass
        if (self._size, self._crc32) != (self._part.size, self._part.crc32):
            raise DamagedError(f"part {self._part.name} does not match its checksum")


def _files_only(member: tarfile.TarInfo) -> tarfile.TarInfo:
    if not (member.isfile() or member.isdir()):
        raise UsageError(f"{member.name} is neither a file nor a folder; leave it out of the checkpoint")
    return member


def _never(_path: Path) -> bool:
    return False


def _walk(path: Path, is_store: Callable[[Path], bool], above: tuple[os.stat_result, ...] = ()) -> Iterator[Path]:
    yield path
    if not path.is_dir():
        return
    if is_store(path):
        raise UsageError(f"{path} leads to the store, which would be saved into itself; keep the two apart")
    if any(os.path.samestat(path.stat(), each) for each in above):
        raise UsageError(f"{path} leads back to a folder that holds it; leave that link out of the checkpoint")
    for child in sorted(path.iterdir()):
        if not (child.name.startswith(SCRATCH_PREFIX) and child.is_dir()):
            yield from _walk(child, is_store, (*above, path.stat()))


def pack(path: Path, sink: Sink, is_store: Callable[[Path], bool] = _never) -> int:
    """Returns how many bytes its files hold. Links are followed: what they lead to may not be on the next machine."""
    if not path.is_dir():
        with open(path, "rb") as file:
            shutil.copyfileobj(file, sink, CHUNK_BYTES)
        return sink.size
    members = list(_walk(path, is_store))
    with tarfile.TarFile(mode="w", fileobj=sink, dereference=True, copybufsize=CHUNK_BYTES) as archive:
        for member in members:
            name = "/".join([".", *member.relative_to(path).parts])
            archive.add(member, name, recursive=False, filter=_files_only)
        return sum(each.size for each in archive.getmembers())


def _unpack_folder(source: Source, folder: Path) -> None:
    with tarfile.open(mode="r|", fileobj=source, bufsize=1 << 16) as archive:
        for member in archive:
            name = PurePosixPath(member.name)
            if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir()):
                raise DamagedError(f"it holds {member.name!r}, which would not be a file within it")
            if any(each.startswith(SCRATCH_PREFIX) for each in (name if member.isdir() else name.parent).parts):
                continue
            if content := archive.extractfile(member):
                with open(folder / name, "xb") as file:
                    shutil.copyfileobj(content, file, 1 << 16)
                (folder / name).chmod(member.mode & 0o777)
            else:
                (folder / name).mkdir(exist_ok=True)


def unpack(source: Source, is_folder: bool, draft: Path) -> None:
    try:
        if is_folder:
            _unpack_folder(source, draft)
        else:
            with open(draft, "xb") as file:
                shutil.copyfileobj(source, file, CHUNK_BYTES)
    except (tarfile.TarError, OSError, ValueError):
        source.verify()  # damage explains it better
        raise
    source.verify()


def move_in(draft: Path, path: Path, is_store: Callable[[Path], bool] = _never) -> None:
    """Files of the same names are replaced. Nothing else that a folder holds is touched, and never the store."""
    if draft.is_dir() and path.is_dir():
        for name in os.listdir(draft):
            if not is_store(path / name):
                move_in(draft / name, path / name, is_store)
    else:
        os.replace(draft, path)
