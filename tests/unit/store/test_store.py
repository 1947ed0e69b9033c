"""One suite for both kinds of store."""

import sqlite3
import threading
import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fleethealth.core.model import Event, Outcome, Result
from fleethealth.errors import FleetHealthError
from fleethealth.store import backends, schema
from fleethealth.store.backends import StoreError, backend_for
from fleethealth.store.database import Store
from fleethealth.store.records import Records
from support.commands import invoke
from support.fleet import Harness
from support.hosts import Surveyor
from support.lines import OFF_BUS, xid
from support.servers.postgres import PASSWORD
from support.stored import StoredFleet

DAY = 86400


def sql(state, statement):
    with Store(backend_for(state))._connection(write=True) as connection:
        connection.exec_driver_sql(statement)


def test_the_migrations_make_the_schema_that_the_code_expects(state):
    with Store.open(backend_for(state))._connection(write=False) as connection:
        context = MigrationContext.configure(connection)
        assert (compare_metadata(context, schema.metadata), context.get_current_revision()) == ([], schema.REVISION)


def test_an_older_store_is_migrated_whole_and_check_mode_leaves_it_as_it_is(state):
    old = Store(backend_for(state))
    old._migrate(to="0001")
    with old.transaction() as records:
        identity = records.identity()
        records.append_events([Event(1, "notice", {"machine": "a"})])
    with Store.scratch_copy(backend_for(state)).transaction() as records:
        assert records.identity() == identity
    with old._connection(write=False) as connection:
        assert old._revision(connection) == "0001"
    new = Store.open(backend_for(state))
    assert ([event.subject for event in new.events()], list(new.batches())) == (["a"], [])


def test_a_fleet_in_mid_repair_reads_back_whole(state):
    fleet = Harness(links="switch")
    for kind in ("app_fault", "link_flap", "off_bus"):
        fleet.signal("a", kind, job="x'; DROP TABLE machines; -- %s \0 \N{SNOWMAN}")
    fleet.settle(until="reboot", burn_in=["failed"])
    fleet.look(silent="b")
    fleet.person("hold", "c")
    with Store.open(backend_for(state)).transaction() as records:
        records.save_fleet(fleet.fleet)
        records.append_events(fleet.engine.journal)
    store = Store.open(backend_for(state))
    with store.transaction() as records:
        assert records.load_fleet() == fleet.fleet
    assert list(store.events()) == fleet.engine.journal


@pytest.mark.parametrize("write", ["save_signals", "save_fleet", "append_events"])
def test_a_cursor_is_committed_with_its_signals_or_not_at_all(state, machine, monkeypatch, write):
    fleet = StoredFleet(state)
    machine.log([OFF_BUS])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Records, write, lambda *_: 1 / 0)
        fleet.survey(machine)
    assert fleet.survey_starts("a")["a"]["cursor"] is None
    fleet.survey(machine)
    fleet.survey(machine)
    assert [event.type for event in fleet.events] == ["signal", "verdict"]


def test_an_incident_that_straddles_surveys_is_one_signal_and_keeps_its_job(state, machine):
    fleet = StoredFleet(state)
    machine.fault_in_job("train", [xid(13)])
    fleet.survey(machine)
    machine.stop_jobs()
    machine.log([xid(13)] * 2)
    fleet.survey(machine)
    with fleet.store.transaction() as records:
        assert [(signal.count, signal.job) for signal in records.latest_signals("a", 9)] == [(3, "train")]
    assert [event.type for event in fleet.events] == ["signal"]


def test_flaps_that_straddle_surveys_are_each_counted_once(state, machine):
    fleet, verdicts = StoredFleet(state), []
    for _ in range(3):
        machine.flap()
        fleet.survey(machine)
        verdicts.append([event.details["rule"] for event in fleet.events if event.type == "verdict"])
    assert verdicts == [[], [], ["T5"]]


@pytest.mark.parametrize("by_a_rung", [True, False])
def test_a_reboot_is_a_gap_unless_a_rung_made_it(tmp_path, machine, by_a_rung):
    fleet = StoredFleet(str(tmp_path / "state.db"), ladder=["reboot"])
    machine.log([OFF_BUS] if by_a_rung else [])
    fleet.survey(machine)
    while steps := fleet.advance():
        fleet.record(steps[0], Outcome(Result.DONE))
    machine.boot()
    fleet.survey(machine)
    assert any(event.type == "gap" for event in fleet.events) != by_a_rung


def test_first_contact_shows_an_old_fault_and_does_not_act(state, machine):
    fleet = StoredFleet(state, first_contact_seconds=0)
    machine.log([OFF_BUS])
    fleet.survey(machine)
    machine.log([xid(45)])
    fleet.survey(machine)
    assert ("not acted on" in fleet.events[0].details["reason"], fleet.advance()) == (True, [])
    machine.log([OFF_BUS])
    fleet.survey(machine)
    assert len(fleet.advance()) == 1


def test_release_dismisses_only_what_the_person_could_have_seen(state, machine):
    fleet = StoredFleet(state, mode="observe")
    machine.log([xid(48)])
    fleet.survey(machine)
    machine.log([OFF_BUS])
    invoke("release", "a", "--state", state)
    fleet.survey(machine)
    assert "Xid 79" in fleet.status()["machines"][0]["reason"]


def test_rival_controllers_never_share_a_step_or_overspend(state, machine):
    machine.log([OFF_BUS])
    surveyor, claimed = Surveyor(machine), []
    surveyor.look()

    def work(name):
        fleet = StoredFleet(state, "abcdef", name, cordon_cap=6)  # all four also race to make the store
        fleet.observe(
            {n: {"cursor": None} for n in "abcdef"},
            0,
            {n: {**surveyor.result, "received_at": time.time(), "identity": {"serial": n}} for n in "abcdef"},
        )
        for _ in range(5):
            for step in fleet.advance():
                claimed.append((step.machine, step.action))
                if step.action == "cordon":
                    fleet.record(step, Outcome(Result.DONE))
        finished.append(name)

    finished = []
    threads = [threading.Thread(target=work, args=[str(number)]) for number in range(4)]
    for phase in ("start", "join"):
        for thread in threads:
            getattr(thread, phase)()
    assert sorted(claimed) == sorted([*((name, "cordon") for name in "abcdef"), ("a", "drain"), ("b", "drain")])
    assert len(finished) == 4


def test_the_journal_is_cleared_out_but_for_machines_that_are_still_blamed(state, machine, make_machine):
    fleet = StoredFleet(state, "ab", mode="observe", journal_seconds=5 * DAY)
    machine.log([xid(13)])
    fleet.survey(machine, "a")
    other = make_machine("spark")
    other.log([OFF_BUS])
    fleet.survey(other, "b")
    fleet.skew = 900 * DAY  # one reading of a clock that is wrong
    fleet.take_surveys([])
    assert {event.subject for event in fleet.store.events()} == {"a", "b"}
    for day in (0, 2, 4, 6, 8):
        fleet.skew = day * DAY
        fleet.take_surveys([])
    assert ({event.subject for event in fleet.store.events()} - {None}, list(fleet.store.batches())) == ({"b"}, [])


def test_a_ticket_that_cannot_be_written_is_said_once_and_written_later(state, tmp_path, machine):
    (tmp_path / "tickets").write_text("in the way")
    fleet = StoredFleet(state, ladder=["gpu_reset"], ticket_dir=str(tmp_path / "tickets"))
    machine.log([OFF_BUS])
    fleet.survey(machine)
    while steps := fleet.advance():
        fleet.record(steps[0], Outcome(Result.FAILED if steps[0].action == "burn_in" else Result.DONE, "\x1b[2Jwrong"))
    fleet.advance()
    assert ["ticket cannot" in event.details["reason"] for event in fleet.events].count(True) == 1
    (tmp_path / "tickets").unlink()
    fleet.advance()
    (ticket,) = (tmp_path / "tickets").glob("*.txt")
    assert OFF_BUS in ticket.read_text() and "burn_in failed: \\x1b[2Jwrong" in ticket.read_text()


@pytest.fixture
def blamed(state, machine):
    fleet = StoredFleet(state)
    machine.log([OFF_BUS])
    fleet.survey(machine)
    return fleet


def test_a_locked_store_starts_nothing_and_loses_nothing(blamed, monkeypatch):
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 1)
    with blamed.store.transaction(), pytest.raises(StoreError, match="another process is holding it"):
        blamed.advance()
    assert [step.action for step in blamed.advance()] == ["cordon"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "newer release"),
        ("UPDATE machines SET body = '{\"name\": '", "damaged record"),
        ("DROP TABLE events", "events"),
    ],
)
def test_a_store_that_changes_under_a_controller_starts_nothing(blamed, state, statement, message):
    sql(state, statement)
    with pytest.raises(StoreError, match=message):
        blamed.advance()
    with pytest.raises(StoreError, match=message):
        StoredFleet(state).advance()


def test_another_programs_database_is_refused(state):
    sql(state, "CREATE TABLE recipes (name TEXT)")
    with pytest.raises(FleetHealthError, match="another program's"):
        Store.open(backend_for(state))


def test_a_report_makes_no_store(state):
    for _ in range(2):
        said = invoke("status", "--state", state, expect=2).stderr
        assert "there is no state at" in said and PASSWORD not in said


@pytest.mark.parametrize("start", [0, 4096 * 3])
def test_a_damaged_file_is_refused_untouched(tmp_path, start):
    path = tmp_path / "state.db"
    StoredFleet(str(path)).advance()
    damaged = bytearray(path.read_bytes())
    damaged[start : start + 8192] = b"\xff" * 8192
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match="from a backup"):
        StoredFleet(str(path))
    assert path.read_bytes() == damaged


def test_a_full_file_starts_nothing_and_loses_nothing(tmp_path, machine, monkeypatch):
    fleet, connect = StoredFleet(str(tmp_path / "state.db")), sqlite3.connect

    def with_no_room(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")  # no more than it has
        return connection

    machine.log([xid(79, "x" * 300, gpu=f"0000:{bus:02x}:00") for bus in range(40)])
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="free some disk space"):
        patch.setattr(sqlite3, "connect", with_no_room)
        fleet.survey(machine)
    assert fleet.advance() == []
    fleet.survey(machine)
    assert len(fleet.advance()) == 1


@pytest.mark.real
def test_postgresql_errors_name_their_cause_and_never_the_password(postgres):
    url = postgres.new_database()
    for wrong, status, cause in [
        (url.replace(PASSWORD, "hunter2"), 1, "password authentication failed"),
        (url + "x", 1, "does not exist"),
        (url.replace(PASSWORD, "hunter2%zz"), 2, "not a valid PostgreSQL URL"),
        (url.replace(PASSWORD, "hunter2@home"), 2, "not a valid PostgreSQL URL"),
        (url.replace("postgresql", "mysql"), 2, "begins with postgresql://"),
    ]:
        said = invoke("status", "--state", wrong, expect=status).stderr
        assert cause in said and "hunter2" not in said and PASSWORD not in said


@pytest.mark.real
def test_postgresql_throws_out_a_controller_that_froze_with_the_lock(postgres, monkeypatch):
    store = Store.open(backend_for(postgres.new_database()))
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 10)
    with pytest.raises(StoreError), store.transaction() as frozen:
        with store.transaction() as rival:
            rival.append_events([Event(1, "notice", {"machine": "rival"})])
        frozen.append_events([Event(1, "notice", {"machine": "frozen"})])
    assert [event.subject for event in store.events()] == ["rival"]
