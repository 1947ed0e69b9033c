"""From a file in any usual compression and encoding to blocks of whole UTF-8 lines, in bounded memory."""

import codecs
import contextlib
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, Protocol

from fleethealth.errors import InputError
from fleethealth.logfiles import limits

BLOCK_BYTES = 1 << 18
LINE_LIMIT = 1 << 16
_SNIFF_BYTES = 512
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"LPKSHHRH": "a binary journal; read it with `journalctl --file FILE _TRANSPORT=kernel`",
    b"PK\x03\x04": "a zip archive; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; use `zstdcat FILE | fleethealth parse -`",
    b"%PDF-": "a PDF; save the log as plain text",
    b"{\\rtf": "rich text; save the log as plain text",
}
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]|\x1b\(B")
_LINE_END = re.compile(rb"\r{1,3}\n|\r")


class _Readable(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


class _Rewound:
    """A stream with what was already read from it put back, since a pipe cannot seek."""

    def __init__(self, stream: _Readable) -> None:
        self._stream = stream
        self.head = self._unread = stream.read(_SNIFF_BYTES)
        self.bytes_read = len(self.head)

    def read(self, size: int = -1, /) -> bytes:
        if not self._unread:
            data = self._stream.read(size)
            self.bytes_read += len(data)
            return data
        size = len(self._unread) if size < 0 else size
        data, self._unread = self._unread[:size], self._unread[size:]
        return data


def _decompressed(stream: _Rewound) -> _Rewound:
    if stream.head.startswith(b"\x1f\x8b"):
        import gzip

        return _Rewound(gzip.GzipFile(fileobj=stream))  # type: ignore[call-overload]
    if stream.head.startswith(b"\xfd7zXZ\0"):
        import lzma

        return _Rewound(lzma.LZMAFile(stream))  # type: ignore[arg-type]
    if re.match(rb"BZh[1-9]1AY&SY", stream.head):
        import bz2

        return _Rewound(bz2.BZ2File(stream))  # type: ignore[call-overload]
    return stream


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) * 0.4 and min(even, odd) < len(head) * 0.05:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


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

    def _chunks(self) -> Iterator[bytes]:
        with contextlib.suppress(OSError):  # what is no file is measured as it is read
            size = os.fstat(self._file.fileno()).st_size
            _check_size(size, size)
        try:
            packed = _Rewound(self._file)
            stream = _decompressed(packed)
            for signature, description in _NOT_TEXT.items():
                if stream.head.startswith(signature):
                    raise InputError(f"it is {description}")
            encoding = _wide_encoding(stream.head)
            decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
            while chunk := stream.read(BLOCK_BYTES):
                _check_size(stream.bytes_read, packed.bytes_read)
                yield decoder.decode(chunk).encode() if decoder else chunk
        except InputError:
            raise
        except Exception as error:  # each decompressor has errors of its own, with no common class
            self.broken = str(error)

    def _cut_long_lines(self, block: bytes) -> bytes:
        stride = LINE_LIMIT // 2
        if all(block.find(b"\n", start, start + stride) >= 0 for start in range(0, len(block), stride)):
            return block
        lines = block.split(b"\n")
        self.lines_cut += sum(len(line) > LINE_LIMIT for line in lines)
        return b"\n".join(line[:LINE_LIMIT] for line in lines)

    def _clean(self, block: bytes) -> bytes:
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n") if b"\r\r" not in block else block
            block = _LINE_END.sub(b"\n", block) if b"\r" in block else block
        if b"\x1b" in block:
            block = _COLOUR.sub(b"", block)
        if b"\0" in block:  # a crash leaves runs of them in a log
            block = block.replace(b"\0", b"")
        if not block.isascii():
            block = block.replace(codecs.BOM_UTF8, b"").replace("\N{NO-BREAK SPACE}".encode(), b" ")
        return self._cut_long_lines(block)

    def __iter__(self) -> Iterator[bytes]:
        """Each block ends with a newline."""
        unfinished, line_bytes = b"", 0
        for chunk in self._chunks():
            data = unfinished + chunk
            # A final CR may be half of a CRLF.
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, len(data) - 1) + 1
            line_bytes = 0 if end else line_bytes + len(chunk)
            if line_bytes > limits.MAX_BYTES_WITHOUT_LINE_END:
                raise InputError(
                    f"it has {limits.MAX_BYTES_WITHOUT_LINE_END >> 20} MiB with no line end; "
                    "if it is a log that is padded with NULs, use `tr -d '\\0' < FILE | fleethealth parse -`"
                )
            unfinished = data[end:].translate(None, b"\0")[: LINE_LIMIT + 1]
            if end:
                yield self._clean(data[:end])
        if unfinished:
            yield self._clean(unfinished + b"\n")
