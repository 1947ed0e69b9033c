"""A fleet that holds only the machines which need attention, and loads any other when it is asked for."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from fleethealth.core.model import Fleet, Listing, Machine
from fleethealth.store.machine_rows import MachineRows


class _Machines(dict[str, Machine]):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def is_loaded(self, name: object) -> bool:
        return super().__contains__(name)

    def __contains__(self, name: Any) -> bool:
        if not self.is_loaded(name):
            self._fleet.load([name])
        return self.is_loaded(name)

    def __missing__(self, name: str) -> Machine:
        if name not in self:
            raise KeyError(name)
        return self[name]

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name) if self.__contains__(name) else default

    # Copies, since a loop over them may load another machine.
    def values(self) -> Any:
        return list(super().values())

    def items(self) -> Any:
        return list(super().items())


class WorkingSet(Fleet):
    """It is of use only within its transaction."""

    def __init__(self, stored: Fleet, rows: MachineRows, now: float, is_writable: bool) -> None:
        vars(self).update(vars(stored))
        self._rows, self._is_writable = rows, is_writable
        self._listings: Mapping[str, Listing] | None = None
        self._absent: set[str] = set()
        self.machines = self._machines = _Machines(self)
        # What is counted on a machine can be pruned only while it is loaded.
        self.evidence.pruned_at = 0
        self._take(rows.load_due(self.evidence, now))

    def _take(self, machines: Iterable[Machine]) -> None:
        for machine in machines:
            self._list(machine)
            self.machines[machine.name] = machine

    def _list(self, machine: Machine) -> None:
        if self._listings is not None:
            self._listings.get(machine.name, Listing(None, machine.groups, machine.links)).apply(machine)

    def list_machines(self, listings: Mapping[str, Listing], digest: str) -> None:
        """Only an inventory that has changed costs in proportion to its size."""
        if digest == self.inventory_digest:
            return
        self._listings = listings
        for machine in self.machines.values():
            self._list(machine)
        if self._is_writable:
            self.inventory_digest = digest
            self.load(self._rows.list_all(listings))

    def load(self, names: Collection[str]) -> None:
        wanted = [name for name in dict.fromkeys(names) if not (self._machines.is_loaded(name) or name in self._absent)]
        self._take(self._rows.load_named(self.evidence, wanted))
        for name in wanted:
            if self._machines.is_loaded(name):
                continue
            if self._listings and name in self._listings:
                self._take([Machine(name)])
            else:
                self._absent.add(name)

    def load_unheard(self, since: float) -> None:
        self.load(self._rows.unheard(since))

    def load_remote(self, answered_since: float) -> None:
        self.load(self._rows.remote(answered_since))

    def load_identified(self, keys: Collection[str]) -> None:
        self.load(self._rows.names_with_keys(keys))
