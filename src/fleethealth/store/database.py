"""Opening the store, bringing its schema up to date, and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from pydantic import ValidationError
from sqlalchemy import Connection, Engine, NullPool, StaticPool, create_engine, inspect, text
from sqlalchemy.exc import DBAPIError

from fleethealth.core.model import Event
from fleethealth.errors import FleetHealthError, InputError
from fleethealth.store import schema
from fleethealth.store.records import Records

LOCK_WAIT_SECONDS = 20
EVENTS_PER_PAGE = 5000
_MIGRATIONS = Path(__file__).parent / "migrations"
_FIXES = {
    "SQLITE_BUSY": "another process is holding it; try again",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_NOTADB": "correct fleethealth_state, or restore the file from a backup",
    "SQLITE_CORRUPT": "restore the file from a backup",
}


class StoreError(FleetHealthError):
    pass


def state_path(location: str, base: Path | None = None) -> Path:
    if "://" in location:
        raise InputError("the state must be the path of a SQLite file; this release takes no database URL")
    return ((base or Path.cwd()) / Path(location).expanduser()).absolute()


class Store:
    def __init__(self, path: Path, engine: Engine) -> None:
        self.path, self._engine = path, engine

    @classmethod
    def open(cls, path: Path, create: bool = True) -> Self:
        try:
            if path.is_dir():
                raise InputError(f"the state {path} is a folder; name a file in it, such as {path / 'state.db'}")
            if not create and not path.exists():
                raise InputError(f"there is no state at {path}; `fleethealth run` makes it, or name another by --state")
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"cannot use the state {path}: {error.strerror}; check {error.filename}") from error

        def connect() -> sqlite3.Connection:
            return sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)

        store = cls(path, create_engine("sqlite://", creator=connect, poolclass=NullPool))
        store._migrate()
        return store

    @classmethod
    def scratch_copy(cls, path: Path) -> Self:
        """A copy in memory, for check mode. The file is not made, migrated or written."""
        memory = sqlite3.connect(":memory:", isolation_level=None)
        store = cls(path, create_engine("sqlite://", creator=lambda: memory, poolclass=StaticPool))
        with store._explaining():
            if path.exists():
                with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", LOCK_WAIT_SECONDS, uri=True)) as stored:
                    stored.execute("SELECT 1 FROM sqlite_master")  # `backup` would wait for a lock without end
                    stored.backup(memory)
        store._migrate()
        return store

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", error)
            fix = _FIXES.get(getattr(cause, "sqlite_errorname", ""), "check the file, its folder and their owner")
            raise StoreError(f"cannot use the state {self.path}: {cause}; {fix}") from error
        except ValidationError as error:
            raise StoreError(f"the state {self.path} holds a damaged record; restore it from a backup") from error

    @contextmanager
    def _connection(self, write: bool) -> Iterator[Connection]:
        with self._explaining(), self._engine.begin() as connection:
            # A writer locks before it reads, so that two controllers cannot both take the last slot.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[Records]:
        with self._connection(write) as connection:
            yield Records(connection)

    def events(self, subject: str | None = None) -> Iterator[Event]:
        """Oldest first. Read a page at a time, so that a slow reader holds up no controller."""
        after = 0
        while True:
            with self.transaction(write=False) as records:
                page = records.events(after, EVENTS_PER_PAGE, subject)
            if not page:
                return
            yield from page.values()
            after = max(page)

    def _revision(self, connection: Connection) -> str | None:
        tables = inspect(connection).get_table_names()
        if not tables:
            return None
        if not {"alembic_version", "machines"} <= set(tables):
            raise InputError(f"{self.path} is another program's database; correct fleethealth_state")
        return str(connection.scalar(text("SELECT version_num FROM alembic_version")))

    def _migrate(self) -> None:
        with self._connection(write=False) as connection:
            if self._revision(connection) == schema.REVISION:
                return
        # Alembic takes longer to import than a whole report takes to print.
        from alembic import command
        from alembic.config import Config

        with self._connection(write=True) as connection:
            revision = self._revision(connection)
            if revision is not None and revision > schema.REVISION:
                raise StoreError(
                    f"the state {self.path} is from a newer release (schema {revision}); upgrade fleethealth"
                )
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")
