"""`state copy`, between both kinds of store."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading

import pytest
from sqlalchemy import MetaData, select

from fleethealth.core.model import Event
from fleethealth.store import backends, copying, schema
from fleethealth.store.backends import backend_for
from fleethealth.store.database import Store
from support.commands import PROJECT, invoke
from support.lines import OFF_BUS
from support.servers.postgres import PASSWORD
from support.stored import StoredFleet

ODD = "x'; DROP TABLE machines; -- %s :a \\ \t\r\n \N{SNOWMAN} \U0001f525"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.real)])
def target(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "backups/copy.db")
    return request.getfixturevalue("postgres").new_database()


def contents(state):
    with Store(backend_for(state))._connection(write=False) as connection:
        metadata = MetaData()
        metadata.reflect(connection)
        return {name: set(map(tuple, connection.execute(select(table)))) for name, table in metadata.tables.items()}


def sql(state, statement):
    with Store(backend_for(state))._connection(write=True) as connection:
        connection.exec_driver_sql(statement)


def note(store, *subjects):
    with store.transaction() as records:
        records.append_events(
            [Event(1.1, "notice", {"machine": subject, "reason": "\0\udcff"}) for subject in subjects]
        )


def copy(state, target, *more, expect=0):
    said = invoke("state", "copy", "--state", state, "--to", target, *more, expect=expect).output
    assert PASSWORD not in said
    return said


def test_a_repair_and_an_unsent_page_carry_on_in_the_copy(state, target, machine, monkeypatch):
    monkeypatch.setattr(copying, "PAGE_ROWS", 2)
    fleet = StoredFleet(state)
    fleet.survey(machine)
    machine.log([OFF_BUS])
    fleet.survey(machine)
    note(fleet.store, ODD)
    with fleet.store.transaction() as records:
        records.outbox.add([("pager", {"reason": f"{ODD}\0"})], 1)
    before = contents(state)
    sql(state, "INSERT INTO controllers VALUES ('one', 1e12, '{}')")

    assert "Stop every controller of the original" in copy(state, target)
    assert contents(target) == before
    moved = StoredFleet(target)
    assert [(step.machine, step.action) for step in moved.advance()] == [("a", "cordon")]
    note(moved.store, "later")
    with moved.store.transaction() as records:
        records.outbox.add([("pager", {})], 2)
        assert records.outbox.claim("pager", 3, 1).body == {"reason": f"{ODD}\0"}
    assert list(moved.store.events())[-1].subject == "later"


def test_a_released_store_is_copied_there_and_back_and_not_migrated(target, tmp_path):
    old, back = str(tmp_path / "old.db"), str(tmp_path / "back.db")
    with contextlib.closing(sqlite3.connect(old)) as database:
        database.executescript((PROJECT / "tests/released/0.1.0/state.sql").read_text())
    before = contents(old)
    assert json.loads(copy(old, target, "--json"))["revision"] == "0003"
    copy(target, back)
    assert before == contents(old) == contents(target) == contents(back)
    assert os.stat(back).st_mode & 0o777 == 0o600


def test_what_is_written_meanwhile_is_neither_held_up_nor_copied(state, target, monkeypatch):
    store, pages = Store.open(backend_for(state)), copying._pages
    note(store, "before")
    before = contents(state)
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 1)

    def write_between(*arguments):
        for page in pages(*arguments):
            note(store, "meanwhile")
            yield page

    monkeypatch.setattr(copying, "_pages", write_between)
    copy(state, target)
    assert before == contents(target) != contents(state)


def test_a_busy_sqlite_store_is_copied_at_one_moment(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_SNAPSHOT_PAGES", 1)
    state, done = str(tmp_path / "state.db"), threading.Event()
    store = Store.open(backend_for(state))

    def write():
        while not done.wait(0.005):
            with store.transaction() as records:
                records.note(1, "a" * 5000)
                records.outbox.add([("pager", {})], 1)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        counts = [json.loads(copy(state, tmp_path / f"{number}.db", "--json"))["rows"] for number in range(5)]
    finally:
        done.set()
        writer.join()
    assert [rows["events"] for rows in counts] == [rows["outbox"] for rows in counts]
    assert counts[0]["events"] < counts[-1]["events"]


def test_it_gives_up_before_sqlites_writers_would(tmp_path, monkeypatch):
    state = str(tmp_path / "state.db")
    Store.open(backend_for(state))
    with contextlib.closing(sqlite3.connect(state)) as database:
        database.execute("PRAGMA journal_mode = DELETE")
    monkeypatch.setattr(copying, "_SNAPSHOT_PAGES", 1)
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 0)
    assert "controllers cannot wait longer" in copy(state, tmp_path / "copy.db", expect=1)
    assert not list(tmp_path.glob("copy*"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
def test_a_copy_that_is_cut_short_leaves_no_store_and_can_be_made_again(target, tmp_path, number):
    state = str(tmp_path / "state.db")
    note(Store.open(backend_for(state)), *["a" * 2000] * 2000)
    program = f"""
import os
from fleethealth.cli.main import main
from fleethealth.store import copying
def cut_short(store, reader, table, pages=copying._pages):
    yield from pages(store, reader, table)
    if table.name == "events":
        os.kill(os.getpid(), {int(number)})
copying._pages = cut_short
main()
"""
    ended = subprocess.run([sys.executable, "-c", program, "state", "copy", "--state", state, "--to", target])
    assert ended.returncode == (-number if number == signal.SIGKILL else 1)
    drafts = list(tmp_path.glob("backups/*.partial-????????"))
    assert not os.path.exists(target) and (number == signal.SIGKILL or not drafts)
    for left in (target, *drafts):
        assert "there is no state" in invoke("status", "--state", left, expect=2).output
    copy(state, target)
    assert contents(target) == contents(state)


def test_a_target_that_holds_anything_is_left_as_it_is(state, target):
    Store.open(backend_for(state))
    assert "the store itself" in copy(state, state, expect=2)
    sql(target, "CREATE TABLE theirs (a TEXT)")
    assert "is not empty" in copy(state, target, expect=2)
    assert contents(target) == {"theirs": set()}


def test_wrong_calls_are_refused_and_write_nothing(tmp_path):
    state, text, new = str(tmp_path / "state.db"), tmp_path / "notes.txt", tmp_path / "new.db"
    assert "there is no state" in copy(state, new, expect=2)
    Store.open(backend_for(state))
    text.write_text("notes" * 100)
    (tmp_path / "link.db").symlink_to(state)
    os.mkfifo(tmp_path / "pipe")
    before = sorted(tmp_path.iterdir())
    for wrong, status, said in [
        (text, 2, "is not empty"),
        (tmp_path / "link.db", 2, "the store itself"),
        (tmp_path, 2, "a folder or a device"),
        (tmp_path / "pipe", 2, "a folder or a device"),
        ("-", 2, "cannot be printed"),
        (f"host=db password={PASSWORD}", 2, "--to: "),
        (text / "copy.db", 1, "notes.txt"),
    ]:
        assert said in copy(state, wrong, expect=status)
    assert "whole store" in copy(state, new, "--limit", "a", expect=2)
    sql(state, "ALTER TABLE events ADD COLUMN theirs TEXT")
    assert "the table events" in copy(state, new, expect=1)
    sql(state, "UPDATE alembic_version SET version_num = '9999'")
    assert "newer release" in copy(state, new, expect=1)
    assert (sorted(tmp_path.iterdir()), text.read_text()) == (before, "notes" * 100)


def test_a_damaged_store_makes_no_backup(tmp_path):
    state = tmp_path / "state.db"
    note(Store.open(backend_for(str(state))), *["a" * 100] * 500)
    with contextlib.closing(sqlite3.connect(state)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with state.open("r+b") as file:
        file.seek(-3 * 4096, os.SEEK_END)
        file.write(b"\xff" * 8192)
    assert "from a backup" in copy(state, tmp_path / "copy.db", expect=1)
    assert not list(tmp_path.glob("copy*"))


def test_what_cannot_be_carried_is_said(target, tmp_path):
    state = str(tmp_path / "state.db")
    note(Store.open(backend_for(state)), "a\0b")
    sql(state, "CREATE TABLE theirs (a TEXT)")
    said, is_postgres = copy(state, target), "://" in target
    assert ("tables: theirs" in said, "U+FFFD in 1 value" in said) == (True, is_postgres)
    assert [event.subject for event in Store.open(backend_for(target)).events()] == ["a\0b"]
    assert contents(target)[schema.version.name] == {(schema.REVISION,)}
