# SPDX-License-Identifier: Apache-2.0
"""Reads and swaps one job's index, and deletes the parts that it no longer needs.

The index alone says what may be deleted, so nothing is deleted on the word of one that may be out of date.
"""

from __future__ import annotations

import contextlib
import logging
import random
import time
from typing import Callable, Iterable, Iterator, NamedTuple

from .backend import Backend
from .errors import CheckpointError, DamagedError
from .index import PART_NAME, SUMMARY_BYTES, Index, Summary, is_whole, place_of

SWAP_SECONDS = 600
_log = logging.getLogger(__package__)


def retries(where: str) -> Iterator[None]:
    """Yields for each try, with a growing wait between them, and raises when the time is up."""
    deadline, wait = time.monotonic() + SWAP_SECONDS, 0.005
    while time.monotonic() < deadline:
        yield
        time.sleep(random.SystemRandom().uniform(0, wait))  # the job's own generator must not be moved on
        wait = min(2 * wait, 2)
    raise CheckpointError(f"{where} was too busy to be written for {SWAP_SECONDS} s; save less often")


class Reading(NamedTuple):
    content: Index
    token: object
    # The newest revision is damaged, and this is the one before.
    is_fallback: bool


class IndexFile:
    def __init__(self, backend: Backend, where: str, identity: str | None) -> None:
        """With an identity, no other store is taken for the job's, and none is made."""
        self._backend, self._where, self.identity = backend, where, identity

    def _require_identity(self, found: str) -> None:
        if self.identity not in (None, found):
            raise CheckpointError(
                f"{self._where} is not the store that the job was started with; "
                "check its path or endpoint, and that it is mounted"
            )

    def read(self) -> Reading:
        verdicts: list[bool] = []

        def judge(body: bytes) -> bool:
            verdicts.append(is_whole(body))
            return verdicts[-1]

        body, token = self._backend.read_index(judge)
        if body is None and any(map(PART_NAME.fullmatch, self._backend.parts())):
            body, token = self._backend.read_index(judge)  # a first writer may have made both since
            if body is None:
                raise DamagedError(
                    f"{self._where} has parts and no index; restore that, or remove them to start afresh"
                )
        index = Index() if body is None else Index.parse(body, self._where)
        self._require_identity(index.identity)
        return Reading(index, token, not all(verdicts))

    def stored_summary(self) -> Summary | None:
        """Costs the same however long the index is. A short one has none."""
        summary = Summary.parse(self._backend.read_index_end(SUMMARY_BYTES))
        if summary:
            self._require_identity(summary.identity)
        return summary

    def current_epoch(self, found: Index | Summary) -> int:
        return max(found.epoch, self._backend.marked_epoch(found.identity) or 0)

    def update(self, change: Callable[[Index], object]) -> Index:
        """`change` may be called again on an index that already has its effect."""
        tries = retries(self._where)
        while True:
            next(tries)
            index, token, is_fallback = self.read()
            if is_fallback:
                self._keep(self._unlisted(index))
            held = index.part_names()
            change(index)
            index.revision += 1
            if self._backend.swap_index(token, index.dump()):
                self.discard(held - index.part_names())
                return index

    def _unlisted(self, index: Index) -> set[str]:
        return set(filter(PART_NAME.fullmatch, self._backend.parts())) - index.complete_part_names()

    def _keep(self, parts: set[str]) -> None:
        parts = parts - set(self._backend.kept())
        for part in sorted(parts):
            self._backend.keep(part)
        if parts:
            _log.warning("the index of %s may be out of date: %s", self._where, self.describe_unlisted(parts))

    def keep_unlisted_if_in_doubt(self) -> None:
        """An index that names a part which is gone may be an old one, as from a backup."""
        before, stored = self.read().content, set(self._backend.parts())
        if missing := before.complete_part_names() - stored:
            now = self.read().content
            if missing & now.complete_part_names():  # so it was not just pushed out
                self._keep(self._unlisted(now))

    def possibly_lost(self, reading: Reading) -> set[str]:
        """Parts that the index lacks, and that may have made up a checkpoint."""
        if reading.is_fallback:
            return self._unlisted(reading.content)
        return set(filter(PART_NAME.fullmatch, self._backend.kept())) - reading.content.part_names()

    @staticmethod
    def describe_unlisted(parts: set[str]) -> str:
        steps = ", ".join(str(step) for _epoch, step in sorted(set(filter(None, map(place_of, parts)))))
        return f"it does not list the parts of step {steps}, which are kept; `checkpoint put` can store them again"

    def discard(self, parts: Iterable[str]) -> None:
        with contextlib.suppress(CheckpointError):  # the next epoch clears them away
            unwanted = set(parts)
            for part in unwanted - set(self._backend.kept() if unwanted else ()):
                with contextlib.suppress(CheckpointError):
                    self._backend.delete(part)

    def leftovers(self, index: Index, below: tuple[int, int]) -> set[str]:
        """The parts from before that epoch and step which the index does not name."""
        unnamed = set(self._backend.parts()) - index.part_names()
        return {name for name in unnamed if (place := place_of(name)) and place < below}
