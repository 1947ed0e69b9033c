"""A consistent copy of a store, into an empty one of either kind.

It goes by the tables that the source's own revision has, so it knows none of them by its columns.
"""

import contextlib
import os
import secrets
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, Integer, MetaData, StaticPool, Table, create_engine, func, inspect, select

from fleethealth.errors import InputError
from fleethealth.store import backends, schema
from fleethealth.store.backends import Backend, Postgres, Sqlite, StoreError
from fleethealth.store.database import Store, upgrade

PAGE_ROWS = 1000
_SNAPSHOT_PAGES = 1024
# The migration writes the first. The second would have the copy wait for controllers that never used it.
_NOT_COPIED = (schema.version.name, schema.controllers.name)


@dataclass
class CopyResult:
    revision: str
    # By table.
    rows: dict[str, int] = field(default_factory=dict)
    # Tables that someone else has put in the source.
    foreign_tables: list[str] = field(default_factory=list)
    # Values in which U+FFFD took the place of NUL, which PostgreSQL cannot hold. JSON escapes it, so no record does.
    replaced_nuls: int = 0


def copy_store(source: Backend, target: Backend) -> CopyResult:
    """The source is not written or migrated. The target gets all of it or nothing."""
    if not Store._is_made(source):
        raise InputError(f"there is no state at {source}; `fleethealth run` makes it, or name another by --state")
    if _is_same(source, target):
        raise InputError(f"{target} is the store itself; name a new file or an empty database with --to")
    _check_is_empty(target)
    original = Store(source, read_only=True)
    with _snapshot(original) as reader, _draft(target) as draft, Store(draft)._connection(write=True) as writer:
        _allow_pauses(writer)
        if inspect(writer).get_table_names():
            raise _not_empty(target)
        try:
            return _copy_tables(original, reader, writer)
        except UnicodeEncodeError as error:
            raise InputError(f"{target} cannot hold all of the text; create it with ENCODING 'UTF8'") from error


def _is_same(source: Backend, target: Backend) -> bool:
    if isinstance(source, Sqlite) and isinstance(target, Sqlite):
        return os.path.realpath(str(source)) == os.path.realpath(str(target))
    return source == target


def _not_empty(target: Backend) -> InputError:
    return InputError(f"{target} is not empty, and is left as it is; name a new file or an empty database with --to")


def _check_is_empty(target: Backend) -> None:
    if isinstance(target, Sqlite) and not os.path.exists(str(target)):
        return
    if isinstance(target, Sqlite) and not os.path.isfile(str(target)):
        raise InputError(f"{target} is a folder or a device; name a file with --to")
    try:
        with Store(target)._connection(write=False) as connection:
            if inspect(connection).get_table_names():
                raise _not_empty(target)
    except StoreError as error:
        if isinstance(target, Postgres):
            raise
        raise _not_empty(target) from error


def _allow_pauses(connection: Connection) -> None:
    """Each side waits while the other works, and the server would take that for a frozen controller."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10min'")


@contextlib.contextmanager
def _snapshot(store: Store) -> Iterator[Connection]:
    """The store at one moment, which can be read at leisure."""
    if isinstance(store.backend, Postgres):
        with store._connection(write=False) as connection:
            _allow_pauses(connection)
            yield connection
        return
    # With no name, SQLite makes a private file that goes with the process.
    with contextlib.closing(sqlite3.connect("")) as scratch:
        try:
            _back_up(store, scratch)
            (finding,) = scratch.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            is_full = error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
            fix = "set TMPDIR to a folder with room for it" if is_full else store.backend.fix_for(error)
            raise StoreError(f"cannot take a snapshot of {store.backend}: {error}; {fix}") from error
        if finding != "ok":
            said = " ".join(finding.split())
            raise StoreError(f"the state {store.backend} is damaged ({said}); restore it from a backup")
        with create_engine("sqlite://", creator=lambda: scratch, poolclass=StaticPool).connect() as connection:
            yield connection


def _back_up(store: Store, scratch: sqlite3.Connection) -> None:
    """A reader keeps SQLite's writers waiting, so it takes whole pages, and gives up before they would."""
    max_seconds = 0.75 * backends.LOCK_WAIT_SECONDS
    with store._connection(write=False) as connection:
        store._revision(connection)  # takes the lock, without which each write would start the backup again
        blocks_writers = connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal"
        deadline = time.monotonic() + max_seconds

        def check_time(_status: int, remaining: int, _total: int) -> None:
            if remaining and blocks_writers and time.monotonic() > deadline:
                raise StoreError(
                    f"{store.backend} could not be read within {max_seconds:g} s, and controllers cannot wait longer; "
                    "set TMPDIR to a faster disk, or stop them and copy the file"
                )

        database = cast(sqlite3.Connection, connection.connection.driver_connection)
        database.backup(scratch, pages=_SNAPSHOT_PAGES, progress=check_time)


@contextlib.contextmanager
def _draft(target: Backend) -> Iterator[Backend]:
    """Where to write. A file gets its name only once it is whole; a server's transaction does as much."""
    if isinstance(target, Postgres):
        yield target
        return
    path = Path(os.path.realpath(str(target)))
    draft = path.with_name(f"{path.name}.partial-{secrets.token_hex(4)}")
    try:
        yield Sqlite(draft)
        # Someone may have come meanwhile. And opening it removes a deleted store's journal, which would damage ours.
        with Store(target)._connection(write=False) as connection:
            if inspect(connection).get_table_names():
                raise _not_empty(target)
        draft.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise StoreError(f"{target} cannot be written: {error.strerror}; name another file with --to") from error
    finally:
        for suffix in ("", "-journal", "-wal", "-shm"):
            with contextlib.suppress(OSError):
                os.unlink(f"{draft}{suffix}")


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _tables(connection: Connection) -> dict[str, Table]:
    """Each comes after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(connection)
    return {table.name: table for table in metadata.sorted_tables if table.name not in _NOT_COPIED}


def _pages(store: Store, reader: Connection, table: Table) -> Iterator[list[dict[str, Any]]]:
    with store._explaining():  # or the target would be blamed
        rows = reader.execute(select(table), execution_options={"yield_per": PAGE_ROWS})
        names = list(rows.keys())
        for page in rows.partitions(PAGE_ROWS):
            yield [dict(zip(names, row, strict=True)) for row in page]


def _copy_tables(original: Store, reader: Connection, writer: Connection) -> CopyResult:
    with original._explaining():
        result, sources = CopyResult(str(original._revision(reader))), _tables(reader)
    upgrade(writer, result.revision)
    targets, is_postgres = _tables(writer), writer.dialect.name == "postgresql"
    result.foreign_tables = sorted(sources.keys() - targets.keys())
    for name, table in reversed(targets.items()):
        if name not in sources or set(sources[name].c.keys()) != set(table.c.keys()):
            raise StoreError(
                f"the table {name} of {original.backend} is not as schema {result.revision} has it; "
                "undo what was done to it, or restore the state from a backup"
            )
        writer.execute(table.delete())  # the migration has made up an identity
    for name, table in targets.items():
        result.rows[name] = 0
        for page in _pages(original, reader, sources[name]):
            if is_postgres:
                result.replaced_nuls += _replace_nuls(page)
            writer.execute(table.insert(), page)
            result.rows[name] += len(page)
        if is_postgres:
            _set_sequences(writer, table)
    return result


def _replace_nuls(page: list[dict[str, Any]]) -> int:
    found = [(row, key) for row in page for key, value in row.items() if isinstance(value, str) and "\0" in value]
    for row, key in found:
        row[key] = row[key].replace("\0", "\N{REPLACEMENT CHARACTER}")
    return len(found)


def _set_sequences(writer: Connection, table: Table) -> None:
    """A row that comes with its id does not move the sequence on."""
    quoted = writer.dialect.identifier_preparer.format_table(table)
    for column in (column for column in table.c if isinstance(column.type, Integer)):
        if sequence := writer.scalar(select(func.pg_get_serial_sequence(quoted, column.name))):
            writer.execute(select(func.setval(sequence, func.max(column))))
