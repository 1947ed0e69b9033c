"""Reading and writing the core's records within one transaction."""

import json
from collections.abc import Iterable
from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import Connection, Table, select

from fleethealth.core.model import Event, Fleet, Machine, Signal
from fleethealth.store import schema

_MACHINE, _FLEET, _SIGNAL = TypeAdapter(Machine), TypeAdapter(Fleet), TypeAdapter(Signal)


class Records:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._loaded: dict[tuple[Table, str], str] = {}

    def _bodies(self, table: Table) -> dict[str, str]:
        bodies: dict[str, str] = {row.name: row.body for row in self._connection.execute(select(table))}
        self._loaded.update({(table, name): body for name, body in bodies.items()})
        return bodies

    def _put(self, table: Table, name: str, body: str) -> None:
        stored = self._loaded.get((table, name))
        if stored is None:
            self._connection.execute(table.insert().values(name=name, body=body))
        elif stored != body:
            self._connection.execute(table.update().where(table.c.name == name).values(body=body))
        self._loaded[table, name] = body

    def identity(self) -> str:
        """Machines know a store's cordons and epochs by this."""
        query = select(schema.documents.c.body).where(schema.documents.c.name == "identity")
        return f"fleethealth store {json.loads(self._connection.execute(query).scalar_one())}"

    def load_fleet(self) -> Fleet:
        fleet = _FLEET.validate_json(self._bodies(schema.documents).get("fleet", "{}"))
        fleet.machines = {name: _MACHINE.validate_json(body) for name, body in self._bodies(schema.machines).items()}
        return fleet

    def save_fleet(self, fleet: Fleet) -> None:
        """Write what has changed since `load_fleet`."""
        self._put(schema.documents, "fleet", _FLEET.dump_json(replace(fleet, machines={})).decode())
        for name, machine in fleet.machines.items():
            self._put(schema.machines, name, _MACHINE.dump_json(machine).decode())

    def stored_signal(self, signal: Signal) -> Signal | None:
        """The same incident, as an earlier survey saw it."""
        table = schema.signals
        query = select(table.c.body).where(table.c.machine == signal.machine, table.c.id == signal.id)
        body = self._connection.scalar(query)
        return None if body is None else _SIGNAL.validate_json(body)

    def save_signals(self, signals: Iterable[Signal]) -> None:
        table = schema.signals
        for signal in signals:
            self._connection.execute(table.delete().where(table.c.machine == signal.machine, table.c.id == signal.id))
            body = _SIGNAL.dump_json(signal).decode()
            self._connection.execute(
                table.insert().values(machine=signal.machine, id=signal.id, at=signal.at, body=body)
            )

    def latest_signals(self, machine: str, count: int) -> list[Signal]:
        table = schema.signals
        query = select(table.c.body).where(table.c.machine == machine).order_by(table.c.at.desc()).limit(count)
        return [_SIGNAL.validate_json(body) for body in self._connection.scalars(query)][::-1]

    def append_events(self, events: Iterable[Event]) -> None:
        rows = [
            {
                "at": event.at,
                "type": event.type,
                "subject": event.details.get("machine", event.details.get("subject")),
                "body": json.dumps(event.details),
            }
            for event in events
        ]
        if rows:
            self._connection.execute(schema.events.insert(), rows)

    def events(self, after: int, count: int, subject: str | None = None) -> dict[int, Event]:
        table = schema.events
        query = select(table).where(table.c.id > after).order_by(table.c.id).limit(count)
        if subject is not None:
            query = query.where(table.c.subject == subject)
        return {row.id: Event(row.at, row.type, json.loads(row.body)) for row in self._connection.execute(query)}
