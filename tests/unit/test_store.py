import sqlite3
import threading
import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from fleethealth.control.configuration import configure
from fleethealth.control.controller import Controller
from fleethealth.core.engine import Driver
from fleethealth.core.model import Outcome, Result
from fleethealth.errors import FleetHealthError
from fleethealth.store import schema
from fleethealth.store.database import Store
from fleethealth.store.records import Records
from support.commands import invoke
from support.fleet import Harness
from support.hosts import Surveyor
from support.lines import OFF_BUS, xid


def controller(tmp_path, names="a", driver="one", **settings):
    collected = {"settings": {name: {"mode": "repair", **settings} for name in names}, "folder": None}
    events = []
    made = Controller(configure(collected, str(tmp_path / "state.db")), Driver(driver, 30), events.append)
    made.events = events
    return made


def survey(made, machine, names="a"):
    starts, surveyor = made.survey_starts(names), Surveyor(machine)
    surveyor.cursor = starts[names[0]]["cursor"]
    surveyor.look(treated=starts[names[0]]["treated"])
    made.observe(starts, time.time(), {key: {**surveyor.result, "received_at": time.time()} for key in names})


def test_the_migrations_make_the_schema_that_the_code_expects(tmp_path):
    Store.open(tmp_path / "state.db")
    with create_engine(f"sqlite:///{tmp_path}/state.db").connect() as connection:
        context = MigrationContext.configure(connection)
        assert (compare_metadata(context, schema.metadata), context.get_current_revision()) == ([], schema.REVISION)


def test_a_fleet_in_mid_repair_reads_back_whole(tmp_path):
    fleet = Harness(links="switch")
    for kind in ("app_fault", "link_flap", "off_bus"):
        fleet.signal("a", kind, job="x'; DROP TABLE machines; --")
    fleet.settle(until="reboot", burn_in=["failed"])
    with Store.open(tmp_path / "state.db").transaction() as records:
        records.save_fleet(fleet.fleet)
    with Store.open(tmp_path / "state.db").transaction() as records:
        assert records.load_fleet() == fleet.fleet


@pytest.mark.parametrize("write", ["save_signals", "save_fleet", "append_events"])
def test_a_cursor_is_committed_with_its_signals_or_not_at_all(tmp_path, machine, monkeypatch, write):
    made = controller(tmp_path)
    machine.log([OFF_BUS])
    starts, surveyor = made.survey_starts("a"), Surveyor(machine)
    surveyor.look()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Records, write, lambda *_: 1 / 0)
        made.observe(starts, time.time(), {"a": {**surveyor.result, "received_at": time.time()}})
    assert made.survey_starts("a") == starts
    survey(made, machine)
    survey(made, machine)
    assert [event.type for event in made.events] == ["signal", "verdict"]


def test_an_incident_that_straddles_surveys_is_one_signal_and_keeps_its_job(tmp_path, machine):
    made = controller(tmp_path)
    machine.fault_in_job("train", [xid(13)])
    survey(made, machine)
    machine.stop_jobs()
    machine.log([xid(13)] * 2)
    survey(made, machine)
    with Store.open(tmp_path / "state.db").transaction() as records:
        assert [(signal.count, signal.job) for signal in records.latest_signals("a", 9)] == [(3, "train")]
    assert [event.type for event in made.events] == ["signal"]


def test_first_contact_shows_an_old_fault_and_does_not_act(tmp_path, machine):
    made = controller(tmp_path, first_contact_seconds=0)
    machine.log([OFF_BUS])
    survey(made, machine)
    machine.log([xid(45)])
    survey(made, machine)
    assert ("not acted on" in made.events[0].details["reason"], made.advance()) == (True, [])
    machine.log([OFF_BUS])
    survey(made, machine)
    assert len(made.advance()) == 1


def test_release_dismisses_only_what_the_person_could_have_seen(tmp_path, machine):
    made = controller(tmp_path, mode="observe")
    machine.log([xid(48)])
    survey(made, machine)
    machine.log([OFF_BUS])
    made.release("a", "someone")
    survey(made, machine)
    assert "Xid 79" in made.status()["machines"][0]["reason"]


def test_rival_controllers_never_share_a_step_or_overspend(tmp_path, machine):
    machine.log([OFF_BUS])
    survey(controller(tmp_path, "abcdef"), machine, "abcdef")
    claimed = []

    def work(name):
        made = controller(tmp_path, "abcdef", name)
        for _ in range(5):
            for step in made.advance():
                claimed.append((step.machine, step.action))
                if step.action == "cordon":
                    made.record(step, Outcome(Result.DONE))

    threads = [threading.Thread(target=work, args=[str(number)]) for number in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sorted(claimed) == sorted([*((name, "cordon") for name in "abcdef"), ("a", "drain"), ("b", "drain")])


def test_a_ticket_that_cannot_be_written_is_said_once_and_written_later(tmp_path, machine):
    (tmp_path / "tickets").write_text("in the way")
    made = controller(tmp_path, ladder=["gpu_reset"])
    machine.log([OFF_BUS])
    survey(made, machine)
    while steps := made.advance():
        made.record(steps[0], Outcome(Result.FAILED if steps[0].action == "burn_in" else Result.DONE, "\x1b[2Jwrong"))
    made.advance()
    assert ["ticket cannot" in event.details["reason"] for event in made.events].count(True) == 1
    (tmp_path / "tickets").unlink()
    made.advance()
    (ticket,) = (tmp_path / "tickets").iterdir()
    assert OFF_BUS in ticket.read_text() and "burn_in failed: \\x1b[2Jwrong" in ticket.read_text()


def newer(path):
    Store.open(path)
    sqlite3.connect(path, isolation_level=None).execute("UPDATE alembic_version SET version_num = '9999'")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "newer release"),
        (lambda path: path.write_text("not a database, but longer than a header" * 9), "not a database"),
        (lambda path: sqlite3.connect(path).execute("CREATE TABLE recipes (name)"), "another program's"),
    ],
)
def test_a_store_that_is_not_ours_to_use_is_refused_untouched(tmp_path, spoil, message):
    spoil(tmp_path / "state.db")
    before = (tmp_path / "state.db").read_bytes()
    with pytest.raises(FleetHealthError, match=message):
        Store.open(tmp_path / "state.db")
    assert (tmp_path / "state.db").read_bytes() == before


def test_a_report_makes_no_store(tmp_path):
    assert "there is no state at" in invoke("status", "--state", tmp_path / "typo.db", expect=2).stderr
    assert list(tmp_path.iterdir()) == []
