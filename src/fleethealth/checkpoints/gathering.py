# SPDX-License-Identifier: Apache-2.0
"""Collects the parts of a step of many ranks, so that one rank writes the index and not each of them.

The ranks are the leaves of a binary tree. Whoever is first at a node leaves a note there with the parts that it
carries, and is done. The second adds those to its own and climbs on, so the last rank reaches the root with them all.
Nobody waits, and a note is not consumed, so a rank that was killed on its way up can climb again.

A rank on 0.1.0 leaves no notes. So the ranks first climb empty-handed, as they open the store, and until that has
reached the root each also enters its own part in the index.
"""

from __future__ import annotations

import contextlib
import json
import re
from typing import NamedTuple

from .backend import Backend
from .errors import CheckpointError, DamagedError
from .index import Part, as_json, is_whole, with_checksum
from .index_file import retries

# IDENTITY-EPOCH-STEP-RANKS-NODE
_NOTE_NAME = re.compile(r"(\w+)-(\d+)-(\d+|open)-\d+-[\w.]+", re.A)


class Climb(NamedTuple):
    # It has left its parts for a later rank to carry on.
    is_handed_over: bool
    # Every rank's part, if it has reached the root.
    parts: dict[int, Part] | None = None


class Gathering:
    def __init__(self, backend: Backend, where: str, identity: str, epoch: int, rank: int, ranks: int) -> None:
        self._backend, self._where, self._rank, self._ranks = backend, where, rank, ranks
        self._prefix, self._has_all_ranks = f"{identity}-{epoch}", False

    def _name(self, step: int | str, node: str) -> str:
        return f"{self._prefix}-{step}-{self._ranks}-{node}"

    def _meet(self, name: str, own: bytes) -> bytes:
        """The note that is there, which is its own if it came first."""
        tries = retries(self._where)
        while True:
            next(tries)
            if (found := self._backend.read_note(name)) is not None:
                return found
            if self._backend.add_note(name, own):
                return own

    def climb(self, step: int | str, part: Part | None) -> Climb:
        parts = {self._rank: part} if part else {}
        for level in range((self._ranks - 1).bit_length()):
            branch = self._rank >> level
            if (branch ^ 1) << level >= self._ranks:
                continue  # there are no ranks on the other side
            name = self._name(step, f"{level}.{branch >> 1}")
            own = with_checksum(as_json({"branch": branch, "parts": parts}))
            found = self._meet(name, own)
            if not is_whole(found):
                raise DamagedError(f"the note {name} of {self._where} is damaged; save another step")
            note = json.loads(found.partition(b"\n")[0])
            if note["branch"] == branch:
                return Climb(is_handed_over=found == own)  # if not, this rank has saved the step before
            parts.update({int(rank): Part(**each) for rank, each in note["parts"].items()})
        return Climb(False, parts)

    def join(self) -> None:
        with contextlib.suppress(CheckpointError):  # the ranks then write the index themselves
            if not self.has_all_ranks() and self.climb("open", None).parts is not None:
                self._backend.add_note(self._name("open", "all"), b"")

    def has_all_ranks(self) -> bool:
        """Whether every rank has joined, so that whichever comes last will carry the others' parts."""
        self._has_all_ranks = self._has_all_ranks or self._backend.read_note(self._name("open", "all")) is not None
        return self._has_all_ranks


def clear_notes(backend: Backend, identity: str, below: tuple[int, int]) -> None:
    """Those from before that epoch and step. The notes of a job's opening last as long as their epoch."""
    with contextlib.suppress(CheckpointError):  # the next epoch clears them away
        for match in filter(None, map(_NOTE_NAME.fullmatch, backend.notes())):
            step = below[1] if match[3] == "open" else int(match[3])
            if match[1] != identity or (int(match[2]), step) < below:
                backend.delete_note(match[0])
