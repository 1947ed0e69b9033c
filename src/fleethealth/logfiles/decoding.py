"""From a file in any usual compression and encoding to blocks of whole UTF-8 lines, in bounded memory."""

import codecs
import contextlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO, cast

import charset_normalizer
from xopen import xopen

from fleethealth.errors import InputError
from fleethealth.logfiles import limits

BLOCK_BYTES = 1 << 18
LINE_LIMIT = 1 << 16
_SNIFF_BYTES = 2048
# No code page is among them: it would be chosen for UTF-8 with one bad byte, and spoil every other letter.
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
# Half the usual, or UTF-8 can pass for Chinese in UTF-16. The opposite mistake leaves NULs, which are dropped.
_MAX_MESS = 0.1
_NOT_TEXT = {
    b"LPKSHHRH": "a binary journal; read it with `journalctl --file FILE _TRANSPORT=kernel`",
    b"PK\x03\x04": "a zip archive; unpack it",
    b"%PDF-": "a PDF; save the log as plain text",
    b"{\\rtf": "rich text; save the log as plain text",
}
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]|\x1b\(B")
_LINE_END = re.compile(rb"\r{1,3}\n|\r")


class _Counted(io.RawIOBase):
    """Counts what is read of a file. It has no name, since xopen would trust that over the content."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.bytes_read = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self.bytes_read += size
        return size


def _whole_characters(head: bytes) -> bytes:
    """A sample that ends inside a character is valid in no encoding."""
    end = len(head) - len(head) % 4
    while end > 4 and not head[end - 4 : end].isascii():
        end -= 4
    return head[:end]


def _as_utf8(head: bytes, rest: Iterable[bytes]) -> Iterable[bytes]:
    chunks = chain([head], rest)
    found = charset_normalizer.from_bytes(
        _whole_characters(head), threshold=_MAX_MESS, cp_isolation=["utf_8", *_WIDE_ENCODINGS]
    ).best()
    if found and found.encoding in _WIDE_ENCODINGS:
        return map(str.encode, codecs.iterdecode(chunks, found.encoding, "replace"))
    return chunks


def _check_size(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > limits.MAX_BYTES:
        raise InputError(f"it is larger than {limits.MAX_BYTES >> 30} GiB; split it")
    if unpacked_bytes > max(limits.ANY_RATIO_BYTES, limits.MAX_COMPRESSION_RATIO * packed_bytes):
        raise InputError(
            f"it unpacks to over {limits.MAX_COMPRESSION_RATIO} times its size; if it is a log, unpack it first"
        )


class Blocks:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.lines_cut = 0
        # Why the file could not be read to its end, if it could not.
        self.broken: str | None = None

    def _unpacked(self) -> Iterator[bytes]:
        with contextlib.suppress(OSError):  # what is no file is measured as it is read
            size = os.fstat(self._file.fileno()).st_size
            _check_size(size, size)
        try:
            packed, unpacked_bytes = _Counted(self._file), 0
            # With threads it would run other programs, which cannot read a Python object.
            with xopen(io.BufferedReader(packed), "rb", threads=0) as stream:
                while chunk := cast(io.BufferedIOBase, stream).read1(BLOCK_BYTES if unpacked_bytes else _SNIFF_BYTES):
                    unpacked_bytes += len(chunk)
                    _check_size(unpacked_bytes, packed.bytes_read)
                    yield chunk
        except InputError:
            raise
        except Exception as error:  # each decompressor has errors of its own, with no common class
            self.broken = str(error)

    def _chunks(self) -> Iterable[bytes]:
        unpacked = self._unpacked()
        head = next(unpacked, b"")
        for signature, description in _NOT_TEXT.items():
            if head.startswith(signature):
                raise InputError(f"it is {description}")
        return _as_utf8(head, unpacked)

    def _cut_long_lines(self, block: bytes) -> bytes:
        stride = LINE_LIMIT // 2
        if all(block.find(b"\n", start, start + stride) >= 0 for start in range(0, len(block), stride)):
            return block
        lines = block.split(b"\n")
        self.lines_cut += sum(len(line) > LINE_LIMIT for line in lines)
        return b"\n".join(line[:LINE_LIMIT] for line in lines)

    def _clean(self, block: bytes) -> bytes:
        if b"\0" in block:  # a crash leaves runs of them in a log
            block = block.replace(b"\0", b"")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n") if b"\r\r" not in block else block
            block = _LINE_END.sub(b"\n", block) if b"\r" in block else block
        if b"\x1b" in block:
            block = _COLOUR.sub(b"", block)
        if not block.isascii():
            # The last is a no-break space in Latin-1.
            text = block.decode(errors="surrogateescape").replace("\ufeff", "").replace("\xa0", " ")
            block = text.replace("\udca0", " ").encode(errors="surrogateescape")
        return self._cut_long_lines(block)

    def __iter__(self) -> Iterator[bytes]:
        """Each block ends with a newline."""
        unfinished, line_bytes = b"", 0
        for chunk in self._chunks():
            # A final CR may be half of a CRLF.
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, len(chunk) - 1) + 1
            line_bytes = 0 if end else line_bytes + len(chunk)
            if line_bytes > limits.MAX_BYTES_WITHOUT_LINE_END:
                raise InputError(
                    f"it has {limits.MAX_BYTES_WITHOUT_LINE_END >> 20} MiB with no line end; "
                    "if it is a log that is padded with NULs, use `tr -d '\\0' < FILE | fleethealth parse -`"
                )
            if end:
                yield self._clean(unfinished + memoryview(chunk)[:end])
                unfinished = b""
            unfinished = (unfinished + chunk[end:].translate(None, b"\0"))[: LINE_LIMIT + 1]
        if unfinished:
            yield self._clean(unfinished + b"\n")
