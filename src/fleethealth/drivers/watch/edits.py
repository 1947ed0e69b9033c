"""Notices edits to the inventory's files, at a cost that does not grow with the machines that others watch."""

import itertools
import os
import re
from collections.abc import Collection, Iterable

from fleethealth.control.ansible.inventory import Inventory
from fleethealth.control.ansible.stray_variables import modified_at

FILES_PER_CHECK = 200
_HOST_VARS = re.compile(r".*/host_vars/([^/]+)")


class Edits:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        # Those that have been read or refused.
        self._known: dict[str, int | None] = {}
        self._always: Iterable[str] = inventory.modified
        self._in_turn: Iterable[str] = ()

    def focus(self, watched: Collection[str]) -> None:
        """Where there are many files, the host_vars of other machines are checked a few at a time."""
        own = set(watched)

        def is_of_another(path: str) -> bool:
            match = _HOST_VARS.match(path)
            return match is not None and own.isdisjoint([match[1], os.path.splitext(match[1])[0]])

        in_turn = dict.fromkeys(filter(is_of_another, self._inventory.modified))
        if len(in_turn) > FILES_PER_CHECK:
            self._always = [path for path in self._inventory.modified if path not in in_turn]
            self._in_turn = itertools.cycle(in_turn)
        else:
            self._always, self._in_turn = self._inventory.modified, ()

    def mark_read(self) -> None:
        self._known = self._inventory.edited_files()

    def has_unread(self) -> bool:
        paths, loaded = [*self._always, *itertools.islice(self._in_turn, FILES_PER_CHECK)], self._inventory.modified
        return any(modified_at(path) != self._known.get(path, loaded[path]) for path in paths)
