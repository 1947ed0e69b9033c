"""What differs between SQLite and PostgreSQL: connecting, locking, and what their errors mean."""

import contextlib
import os
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, Engine, NullPool, StaticPool, create_engine

from ansible_collections.fleethealth.gpu.plugins.plugin_utils import private_files
from fleethealth.errors import FleetHealthError, InputError
from fleethealth.store import locations

LOCK_WAIT_SECONDS = 20
# Checking a larger file would slow every run. Its damage is still found when a record is read.
CHECKED_BYTES = 64 << 20
_WRITER_LOCK = 0x666C6565


class StoreError(FleetHealthError):
    pass


def _with_foreign_keys(connection: sqlite3.Connection) -> sqlite3.Connection:
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


@dataclass(frozen=True)
class Sqlite:
    # None for a store in memory.
    path: Path | None

    def __str__(self) -> str:
        return str(self.path or "in memory")

    def exists(self) -> bool:
        if self.path and self.path.is_dir():
            raise InputError(f"the state {self.path} is a folder; name a file in it, such as {self.path / 'state.db'}")
        return self.path is not None and self.path.exists()

    def engine(self, read_only: bool = False, keeps_connections: bool = False) -> Engine:
        if self.path is None:
            memory = _with_foreign_keys(sqlite3.connect(":memory:", isolation_level=None))
            return create_engine("sqlite://", creator=lambda: memory, poolclass=StaticPool)
        if not self.exists():
            private_files.make_folder(self.path.parent)
        uri, file = self.path.as_uri() + ("?mode=ro" if read_only else ""), os.path.realpath(self.path)

        def connect() -> sqlite3.Connection:
            # SQLite would make it readable by all. Whatever else is wrong, SQLite will say.
            if not read_only:
                with contextlib.suppress(OSError):
                    os.close(private_files.create(file, os.O_CREAT | os.O_EXCL))
            return _with_foreign_keys(sqlite3.connect(uri, timeout=LOCK_WAIT_SECONDS, isolation_level=None, uri=True))

        return create_engine("sqlite://", creator=connect, poolclass=NullPool)

    def begin(self, connection: Connection, write: bool) -> None:
        if write and self.path:
            # A new journal takes the mode of its database.
            suffixes = ("", "-journal", "-wal", "-shm")
            private_files.close_to_others(Path(f"{self.path}{suffix}") for suffix in suffixes)
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def damage(self, connection: Connection) -> str | None:
        if self.path is None or self.path.stat().st_size > CHECKED_BYTES:
            return None
        finding = str(connection.exec_driver_sql("PRAGMA quick_check(1)").scalar())
        return None if finding == "ok" else " ".join(finding.split())

    def fix_for(self, error: BaseException) -> str:
        return {
            "SQLITE_BUSY": "another process is holding it; try again, or end that process",
            "SQLITE_FULL": "free some disk space",
            "SQLITE_IOERR_WRITE": "check that its disk has space",
            "SQLITE_NOTADB": "correct fleethealth_state, or restore the file from a backup",
            "SQLITE_CORRUPT": "restore the file from a backup",
        }.get(getattr(error, "sqlite_errorname", ""), "check the file, its folder and their owner")


@dataclass(frozen=True)
class Postgres:
    url: str = field(repr=False)

    def __str__(self) -> str:
        return locations.without_secrets(self.url)

    def exists(self) -> bool:
        return True

    def engine(self, read_only: bool = False, keeps_connections: bool = False) -> Engine:
        try:
            import psycopg
        except ImportError as error:
            raise InputError("a PostgreSQL state needs its driver: pip install 'psycopg[binary]'") from error
        try:
            given = psycopg.conninfo.conninfo_to_dict(self.url)
        except psycopg.Error:  # its message can quote the password
            given = None
        if given is None or "@" in str(given.get("host")):
            raise InputError(locations.INVALID_URL)
        wait = LOCK_WAIT_SECONDS
        # A server or network that has gone must give an error, not a hang.
        patience = {
            "connect_timeout": 10,
            "tcp_user_timeout": 1000 * wait,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
        }
        conninfo = psycopg.conninfo.make_conninfo("", **{**patience, **given})
        pool = (
            {"pool_size": 2, "max_overflow": -1, "pool_pre_ping": True}
            if keeps_connections
            else {"poolclass": NullPool}
        )
        return create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(conninfo), **pool)

    def begin(self, connection: Connection, write: bool) -> None:
        wait = LOCK_WAIT_SECONDS
        # After the lock, each statement must see what the last writer committed, whatever the server's default.
        isolation = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        # The last setting has the server throw out a controller that was frozen while it held the lock.
        connection.exec_driver_sql(
            f"SET TRANSACTION ISOLATION LEVEL {isolation}; SET LOCAL lock_timeout = '{wait}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{max(wait - 5, 5)}s'"
        )
        if write:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")

    def damage(self, connection: Connection) -> str | None:
        return None

    def fix_for(self, error: BaseException) -> str:
        return {
            "53100": "free some disk space on the server",
            "55P03": "another process is holding it; try again, or end that process",
            "42501": "grant the user the right to create and change tables",
            "25006": "name the server that takes writes",
        }.get(getattr(error, "sqlstate", None) or "", "check the server, the database and the URL")


Backend = Sqlite | Postgres


def backend_for(location: str, base: Path | None = None) -> Backend:
    scheme, separator, rest = location.partition("://")
    if not separator:
        locations.check_path(location)
        return Sqlite(((base or Path.cwd()) / os.path.expanduser(location)).absolute())
    if scheme.lower().partition("+")[0] not in ("postgres", "postgresql"):
        raise InputError("the state must be the path of a SQLite file, or a URL that begins with postgresql://")
    url = f"postgresql://{rest}"
    locations.check_url(url)
    return Postgres(url)
