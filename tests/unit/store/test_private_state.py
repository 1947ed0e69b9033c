"""A password in the state's location is never shown, and what holds logs or secrets is closed to other users."""

import os
import stat
import time

import pytest

from fleethealth.errors import InputError
from fleethealth.store.backends import backend_for
from fleethealth.store.database import Store
from support.commands import invoke
from support.sites import Site

MISTAKES = [
    "host=127.0.0.1 port=1 password=hunter2",
    " Password = 'hunter2' dbname=fleet",
    "Server=127.0.0.1;Pwd=hunter2",
    "/srv/state.db?password=hunter2",
    "postgresql:/fleet:hunter2@127.0.0.1:1/fleet",
    "postgresql//fleet:hunter2@127.0.0.1:1/fleet",
    "postgres:fleet:hunter2",
    "fleet:hunter2@127.0.0.1:1/fleet",
    "//fleet:hunter2/x@127.0.0.1:1/fleet",
    "postgersql://fleet:hunter2@127.0.0.1:1/fleet",
    "postgresql://localhost:hunter2/x@127.0.0.1:1/fleet",
    "postgresql://127.0.0.1:1/hunter2@127.0.0.1:1/fleet",
    "postgresql://localhost:hunter2/fleet",
    "postgresql://host=127.0.0.1 password=hunter2",
    "postgresql://127.0.0.1:1/fleet password=hunter2",
    "postgresql://127.0.0.1:1/fleet&password=hunter2",
    "postgresql://127.0.0.1:1?password=hunter2@127.0.0.1:1",
]


@pytest.mark.parametrize("location", MISTAKES)
def test_a_mistaken_connection_string_is_refused_unshown(location):
    with pytest.raises(InputError, match=r"postgresql://|PostgreSQL URL") as refusal:
        backend_for(location)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("given_by", ["--state", "FLEETHEALTH_STATE"])
def test_a_run_makes_no_file_of_a_connection_string(tmp_path, monkeypatch, given_by):
    monkeypatch.chdir(tmp_path)
    if given_by == "FLEETHEALTH_STATE":
        monkeypatch.setenv(given_by, MISTAKES[0])
    flags = ["--state", MISTAKES[0]] if given_by == "--state" else []
    assert "hunter2" not in invoke("pause", *flags, expect=2).output
    with pytest.raises(InputError):
        Site(MISTAKES[0], tmp_path).fault()
    assert list(tmp_path.iterdir()) == []


def test_a_connection_string_without_its_quotes_is_not_echoed():
    assert "hunter2" not in invoke("status", "--state", "host=db", "password=hunter2", expect=2).output


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("postgres://fleet:hunter2@db:5433/fleet", "postgresql://db:5433/fleet"),
        ("postgresql://fleet:hunter2?x=y#z@db/fleet", "postgresql://db/fleet"),
        ("postgresql://a:1,[::1]:2/fleet?pass%77ord=hunter2&x", "postgresql://a:1,[::1]:2/fleet"),
        ("postgresql:///fleet?host=/run/db&sslpassword=a@hunter2", "postgresql:///fleet?host=/run/db"),
        ("/srv/a:b/me@example.org/state.db", "/srv/a:b/me@example.org/state.db"),
        ("postgres.db", "/srv/postgres.db"),
        ("./host=a/state.db", "/srv/host=a/state.db"),
    ],
)
def test_a_location_is_shown_without_its_secrets(tmp_path, location, shown):
    assert str(backend_for(location, tmp_path.joinpath("/srv"))) == shown


@pytest.fixture
def open_umask():
    earlier = os.umask(0)
    yield
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(folder):
    reachable = [path for path in sorted(folder.iterdir()) if mode(path) & 0o007]
    return [name for path in reachable for name in (open_to_others(path) if path.is_dir() else [path.name])]


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o755, 0o600), (0o2775, 0o660)])
def test_a_new_store_is_private_from_its_first_moment(tmp_path, open_umask, folder_mode, file_mode):
    tmp_path.chmod(folder_mode)
    with Store(backend_for("state.db", tmp_path)).transaction(write=False):
        assert mode(tmp_path / "state.db") == file_mode


@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_a_group_can_write_to_all_that_it_shares_whatever_the_umask(tmp_path, open_umask, umask):
    tmp_path.chmod(0o2775)
    os.umask(umask)
    site = Site(str(tmp_path / "fleet/state.db"), tmp_path)
    site.fault(), site.repair("failed"), site.deliver()
    invoke("retire", "a", "--state", site.state), site.controller().take_surveys([]), site.deliver()
    made = [path for path in tmp_path.rglob("*") if mode(path.parent) & 0o070]
    assert {"state.db", "alerts.log", "open", "closed"} <= {path.name for path in made}
    assert [path.name for path in made if mode(path) & 0o060 != 0o060] == []


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o640), (0o664, 0o660), (0o660, 0o660)])
def test_an_older_store_and_its_journal_are_closed_to_others_and_not_to_its_group(tmp_path, before, after):
    Store.open(backend_for("state.db", tmp_path))
    (tmp_path / "state.db").chmod(before)
    with Store.open(backend_for("state.db", tmp_path)).transaction() as records:
        records.note(time.time(), "a write")
        assert {path.name: mode(path) for path in tmp_path.iterdir()} == {"state.db": after, "state.db-journal": after}


def test_of_all_that_a_quarantine_leaves_only_the_metrics_are_for_everyone(tmp_path, open_umask):
    site = Site(str(tmp_path / "state.db"), tmp_path, metrics_file="fleet.prom")
    site.fault(), site.repair("failed"), site.deliver(), site.controller().write_metrics()
    assert open_to_others(tmp_path) == ["fleet.prom"]
    invoke("retire", "a", "--state", site.state), site.controller().take_surveys([]), site.deliver()
    assert open_to_others(tmp_path) == ["fleet.prom"]


def test_the_tickets_of_an_earlier_release_are_closed_to_others_and_nothing_else_is_touched(tmp_path):
    site = Site(str(tmp_path / "state.db"), tmp_path)
    for name in ("alerts.log", "b-20250102T030405Z.txt", "open/lost_b-0a1b2c.txt", "closed/lost_c-1.txt", "notes.txt"):
        (site.tickets / name).parent.mkdir(parents=True, exist_ok=True)
        (site.tickets / name).touch()
        (site.tickets / name).chmod(0o644)
    site.fault(), site.deliver()
    assert open_to_others(tmp_path) == ["notes.txt"]
