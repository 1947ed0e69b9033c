"""The controllers that divide the fleet, each with a lease by the database's own clock.

A row's body never changes, so it is read once. A controller that offers other machines writes a new row.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import ColumnElement, Connection, Double, literal_column, select

from fleethealth.store.backends import Postgres
from fleethealth.store.schema import controllers

if TYPE_CHECKING:
    from fleethealth.store.database import Store

_NOW = {
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS double precision)",
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
}


@dataclass(frozen=True)
class Member:
    # As in its claims.
    driver: str
    # It rises with each new row of one driver.
    number: int
    lease_seconds: float
    # Those that it could watch.
    machines: tuple[str, ...]
    # It takes only the machines that no other controller could.
    is_standby: bool = False

    @property
    def key(self) -> str:
        return f"{self.driver} {self.number}"


class Lease(NamedTuple):
    expires_at: float
    seconds_left: float

    def is_valid(self, member: Member) -> bool:
        """None is longer than its term, unless the database's clock has been set back."""
        return 0 < self.seconds_left <= member.lease_seconds + 1


_MEMBER = TypeAdapter(Member)


class Members:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._now: ColumnElement[float] = literal_column(_NOW[connection.dialect.name], Double)

    def renew(self, member: Member) -> bool:
        """False if it has no row."""
        change = controllers.update().where(controllers.c.name == member.key)
        return bool(self._connection.execute(change.values(expires_at=self._now + member.lease_seconds)).rowcount)

    def add(self, member: Member) -> None:
        row = {"name": member.key, "body": _MEMBER.dump_json(member).decode()}
        self._connection.execute(controllers.insert().values(**row, expires_at=self._now + member.lease_seconds))

    def remove(self, key: str, unless_renewed_since: Lease | None = None) -> bool:
        change = controllers.delete().where(controllers.c.name == key)
        if unless_renewed_since:
            change = change.where(controllers.c.expires_at == unless_renewed_since.expires_at)
        return bool(self._connection.execute(change).rowcount)

    def leases(self) -> dict[str, Lease]:
        query = select(controllers.c.name, controllers.c.expires_at, controllers.c.expires_at - self._now)
        return {key: Lease(expires_at, left) for key, expires_at, left in self._connection.execute(query)}

    def get(self, key: str) -> Member | None:
        """None if it has just left, or its row is damaged."""
        body = self._connection.scalar(select(controllers.c.body).where(controllers.c.name == key))
        try:
            return _MEMBER.validate_json(body or "")
        except ValidationError:
            return None

    def living(self) -> list[Member]:
        found = ((self.get(key), lease) for key, lease in self.leases().items())
        return [member for member, lease in found if member and lease.is_valid(member)]


@contextmanager
def members_of(store: "Store") -> Iterator[Members]:
    """On PostgreSQL each statement commits alone, so it waits for no writer and a frozen controller holds no lock."""
    if isinstance(store.backend, Postgres):
        with store._explaining(), store._engine.connect() as connection:
            yield Members(connection.execution_options(isolation_level="AUTOCOMMIT"))
    else:
        with store._connection(write=True) as connection:
            yield Members(connection)
