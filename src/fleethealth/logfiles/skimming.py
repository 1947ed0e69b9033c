"""Picks out the few lines of a log that may mean something, without splitting the rest.

It may pick too many and must never pick too few: a new pattern in the parser needs its word here, and the parser's
tests hold the two together.
"""

import ctypes
import re
from collections.abc import Iterator
from itertools import pairwise

# How far into the next line the rest of a broken one is looked for.
_REACH = 80
# Each word, in lower case, and what must hold of the text from there on, if anything.
_WORDS = {
    b"xid": None,
    b"nvgpu": None,
    b"mlx5_core": None,
    b"removed": None,
    b"link": re.compile(rb"link\s+(?:is\s+)?(?:up|down|change|lost|active)").match,
    b"carrier": re.compile(rb"carrier\s+o").match,
    b"linux": re.compile(rb"linux\s+version").match,
    b"boot": re.compile(rb"boot\s+(?:[0-9a-f]{32}\s+)?--").match,
    b'"message"': re.compile(rb'"message"\s*:\s*\[').match,
    # The driver prints much else, on healthy machines too.
    b"nvrm": re.compile(rb"fallen|rminit|subsystem|secure|mismatch|nv_err_(?:gpu_is|reset|no_mem)").search,
}

# The C library's search is vectorised, and about ten times as quick as `bytes.find` on words this short.
_strstr = ctypes.CDLL(None).strstr
_strstr.argtypes, _strstr.restype = [ctypes.c_void_p, ctypes.c_char_p], ctypes.c_void_p

# A line, and the one after it, in case a paste has broken the first in two.
Pair = tuple[bytes, bytes]


def every_line(block: bytes, next_line: bytes = b"") -> Iterator[Pair]:
    return pairwise((block + next_line).split(b"\n"))


def _places(lowered: bytes) -> Iterator[int]:
    base = _strstr(lowered, b"")
    for word, confirm in _WORDS.items():
        found = _strstr(base, word)
        while found:
            at = found - base
            reach = lowered.index(b"\n", at) + _REACH
            # At the block's end, the rest of a broken line is out of sight.
            if confirm is None or reach > len(lowered) or confirm(lowered, at, reach):
                yield at
                found = base + reach - _REACH
            elif word == b"nvrm":
                found = base + reach - _REACH  # the whole line has been searched
            found = _strstr(found + 1, word)


def likely_lines(block: bytes, lowered: bytes, next_line: bytes) -> Iterator[Pair]:
    """The block must hold no NUL, and end with a newline. `next_line` is the first of the next block."""
    end = -1
    for at in sorted(_places(lowered)):
        if at > end:
            start, end = block.rfind(b"\n", 0, at) + 1, block.index(b"\n", at)
            yield block[start:end], block[end + 1 : block.find(b"\n", end + 1) + 1] or next_line
