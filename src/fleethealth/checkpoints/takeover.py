# SPDX-License-Identifier: Apache-2.0
"""A new epoch's first act: it fences the older ones, and clears away what they left half done."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from .backend import Backend
from .errors import NoSpaceError
from .gathering import clear_notes
from .index import Index
from .index_file import IndexFile


def _half_done(file: IndexFile, index: Index, epoch: int) -> set[str]:
    """What that epoch can clear away once it has fenced the others."""
    fenced = replace(index)
    fenced.fence(epoch)
    return file.leftovers(fenced, (epoch, 0))


def _make_room(backend: Backend, file: IndexFile, epoch: int) -> None:
    """For a store too full to take the fence. A leftover may be an upload about to count, so the fence comes first."""
    backend.clear_unfinished(epoch)
    index, _token, is_fallback = file.read()
    if index.revision and not is_fallback and backend.mark_epoch(index.identity, epoch):
        backend.void_tokens()
        file.discard(_half_done(file, file.read().content, epoch))


def take_over(backend: Backend, file: IndexFile, epoch: int, fence: Callable[[Index], object]) -> Index:
    file.keep_unlisted_if_in_doubt()
    try:
        index = file.update(fence)
    except NoSpaceError:
        _make_room(backend, file, epoch)
        index = file.update(fence)
    file.discard(file.leftovers(index, (epoch, 0)))
    clear_notes(backend, index.identity, (epoch, 0))
    backend.clear_unfinished(epoch)
    # Last, so that the next rank to open the store finishes what a killed one began.
    backend.mark_epoch(index.identity, epoch)
    return index


def can_make_room(backend: Backend, file: IndexFile, index: Index) -> bool:
    """Whether a new epoch would find something to clear away in a store that is full."""
    if backend.marked_epoch(index.identity) is None:
        return False
    return bool(_half_done(file, index, file.current_epoch(index) + 1) - set(backend.kept()))
