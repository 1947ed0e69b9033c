"""Picks out the few lines of a log that may mean something, in one pass and without splitting the rest.

It may pick too many and must never pick too few: a new pattern in the parser needs its phrase here, and the parser's
tests hold the two together.
"""

import functools
from collections.abc import Iterator
from itertools import pairwise

import hyperscan

# Regular expressions, in any letter case. A space stands for any run of blanks. Each costs about a millisecond at
# start-up, and more if it has counted repeats.
_PHRASES = (
    *("xid", "nvgpu", "mlx5_core"),
    # The NVIDIA driver prints much else, on healthy machines too.
    *("fallen", "rminit", "subsystem error", "secure boot p", "api mismatch", "nv_err_(?:gpu_is|reset|no_mem)"),
    *("global fatal", "postrxdet", "rx detect", "firmware (?:image|load for)", "vbios", "probe routine"),
    *("region (?:assigned|failed)", "is 0m @", "re-allocate bar", "to resize", "to map reg", "enable device"),
    *("interrupts of any", "receiving interrupts", "(?:find an|to get) irq", "request_irq", "power cables"),
    *("installed in this", "cma_alloc", "vmap allocation"),
    # One of its lines that a paste has broken in two.
    r"nvrm:?(?: gpu \S+[\w\x20\t]*)?[^\S\n]*\n",
    *("link (?:is )?(?:up|down|change|lost|active)", "carrier o", "adapter removed"),
    *("edac ", r"hardware error\]", "memory (?:error|failure)", "mce 0x", "machine check"),
    *("severity=unc", "recovery failed", "containment event", "can't recover", "aer-aware"),
    *("error, dev", "i/o error", "medium error", "nvme nvme", "no available path", "md/(?:raid|linear)"),
    *("ext4-fs error", "filesystem read-only", "last fsck", "aborting journal", "corruption", "crc error"),
    *("log error", "btrfs:? (?:error|critical)", "forced readonly"),
    *("usb disconnect", "attached scsi", "scsi cache"),
    *("linux version", "-- (?:re)?boot"),
    # The journal's JSON, where a message is given as bytes.
    r'"message"\s*:\s*\[',
)

# A line, and the one after it, in case a paste has broken the first in two.
Pair = tuple[bytes, bytes]


@functools.cache
def _database() -> hyperscan.Database:
    database = hyperscan.Database()
    expressions = [phrase.replace(" ", r"[^\S\n]+").encode() for phrase in _PHRASES]
    database.compile(expressions, flags=hyperscan.HS_FLAG_CASELESS)
    return database


def every_line(block: bytes, next_line: bytes = b"") -> Iterator[Pair]:
    return pairwise((block + next_line).split(b"\n"))


def skim(block: bytes, next_line: bytes) -> Iterator[Pair]:
    """The block must end with a newline. `next_line` is the first of the next block."""
    places: list[int] = []
    _database().scan(block, lambda _phrase, _start, end, _flags, _context: places.append(end - 1))
    end = -1
    for at in sorted(places):
        if at > end:
            start, end = block.rfind(b"\n", 0, at) + 1, block.index(b"\n", at)
            yield block[start:end], block[end + 1 : block.find(b"\n", end + 1) + 1] or next_line


def likely_lines(block: bytes, lowered: bytes, next_line: bytes) -> Iterator[Pair]:
    """`skim`, for callers that pass the block in lower case too."""
    return skim(block, next_line)
