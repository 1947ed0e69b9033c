"""Dividing the fleet, on both kinds of store."""

import json
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.lease import driver_name
from fleethealth.control.division import divide
from fleethealth.drivers.watch.auto_slice import GRACE_SECONDS, STANDBY_SECONDS, AutoSlice
from fleethealth.store import backends
from fleethealth.store.backends import backend_for
from fleethealth.store.database import Store
from fleethealth.store.members import Member
from support.commands import invoke

FLEET = [f"node-{number}" for number in range(12)]


@given(st.lists(st.tuples(st.sets(st.sampled_from(FLEET)), st.booleans()), min_size=1, max_size=6))
def test_each_machine_has_one_controller_that_offered_to_watch_it(offers):
    members = [Member(str(n), 1, 30, tuple(machines), is_standby) for n, (machines, is_standby) in enumerate(offers)]
    shares = divide(members)
    assert sorted(name for share in shares.values() for name in share) == sorted(set().union(*(m for m, _ in offers)))
    assert all(set(shares[member.driver]) <= set(member.machines) for member in members)
    assert divide(reversed(members)) == shares


@pytest.mark.parametrize("count", [1, 2, 5, 10])
def test_shares_are_even_and_few_machines_move_when_one_joins(count):
    machines = tuple(f"node-{number}" for number in range(2000))
    before, after = (divide(Member(f"c{n}", 1, 30, machines) for n in range(size)) for size in (count, count + 1))
    moved = sum(len(set(share) - set(after[driver])) for driver, share in before.items())
    assert max(map(len, after.values())) <= 1.1 * 2000 / (count + 1)
    assert moved <= 1.25 * 2000 / (count + 1)


class Controllers:
    """Time passes for the store by moving the leases back, and each controller's clock starts somewhere else."""

    def __init__(self, state):
        self.store, self.now, self.said = Store.open(backend_for(state)), 0, []
        self.store.keep_connections()
        self.slices, self.offers = {}, {}

    def start(self, name, machines=FLEET):
        offset, self.offers[name] = 1e6 * len(self.slices), machines
        self.slices[name] = AutoSlice(self.store, name, self.said.append, lambda: self.now + offset)
        self.slices[name].sync(machines, 30)

    def move_leases(self, seconds):
        with self.store._connection(write=True) as connection:
            connection.exec_driver_sql(f"UPDATE controllers SET expires_at = expires_at + {seconds}")

    def run(self, seconds, *names):
        """Returns the shares of those that ran."""
        for _turn in range(seconds // 5):
            self.now += 5
            self.move_leases(-5)
            for name in names:
                self.slices[name].sync(self.offers[name], 30)
        return [self.slices[name].share for name in names]


def sizes(shares, fleet=FLEET):
    assert sorted(name for share in shares for name in share) == sorted(fleet)
    return list(map(len, shares))


@pytest.fixture
def three(state):
    controllers = Controllers(state)
    for name in "abc":
        controllers.start(name)
    assert sizes(controllers.run(5, *"abc")) == [4, 4, 4]
    return controllers


def test_the_silent_lose_their_share_when_their_lease_ends_and_get_it_back(three, state, monkeypatch):
    shares = three.run(5, *"abc")
    shown = json.loads(invoke("status", "--json", "--state", state).output)["controllers"]
    assert shown == [{"name": name, "machines": sorted(share)} for name, share in zip("abc", shares, strict=True)]
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 86400)
    assert three.run(15, *"ab") == shares[:2] and not three.slices["c"].has_lapsed
    assert sizes(three.run(15, *"ab")) == [6, 6] and three.slices["c"].has_lapsed
    assert three.said[-1] == "c has gone; the fleet has 2 controllers, and this one takes 6 of 12 machines"
    assert three.run(10, *"abc") == shares and not three.slices["c"].has_lapsed


def test_one_that_leaves_or_is_provably_dead_is_replaced_at_once(three):
    three.slices["c"].leave()
    assert sizes(three.run(5, *"abc")[:2]) == [6, 6]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        three.start(name := driver_name(process.pid))
        assert sizes(three.run(5, "a", "b", name)) == [4, 4, 4]
    assert sizes(three.run(5, *"ab")) == [6, 6]


def test_after_an_outage_of_the_store_the_first_back_waits_for_the_others(three):
    shares = three.run(5, *"abc")
    three.run(60)
    assert three.run(10, "a") == shares[:1]
    assert sizes(three.run(GRACE_SECONDS, *"ab")) == [6, 6]


def test_one_that_is_always_late_still_removes_the_dead(three):
    for _turn in range(4):
        three.run(15)
        shares = three.run(5, "a")
    assert sizes(shares) == [12]


def test_a_clock_that_is_set_back_keeps_no_dead_controller_alive(three):
    three.move_leases(86400)
    assert sizes(three.run(10, *"ab")) == [6, 6]


def test_different_inventories_leave_no_machine_unwatched(three):
    three.offers |= {"a": [*FLEET, "new"], "b": FLEET[:2]}
    shares = three.run(10, *"abc")
    assert sizes(shares, [*FLEET, "new"]) and "new" in shares[0] and set(shares[1]) <= set(FLEET[:2])
    with three.store.transaction(write=False) as records:
        assert len(records.members.leases()) == 3


def test_one_on_standby_keeps_only_what_no_other_offers_and_comes_back(three):
    three.offers["a"] = [*FLEET, "only"]
    three.slices["a"].stand_by()
    assert three.run(10, *"abc")[0] == ["only"]
    three.now += STANDBY_SECONDS
    assert sizes(three.run(10, *"abc"), three.offers["a"]) == [5, 4, 4]


def test_a_damaged_row_is_replaced(three):
    with three.store._connection(write=True) as connection:
        connection.exec_driver_sql("UPDATE controllers SET body = '[' WHERE name = 'c 1'")
    three.start("d")
    assert sizes(three.run(10, *"abcd")) == [3, 3, 3, 3]


@pytest.mark.real
def test_renewing_waits_for_no_writer(postgres, monkeypatch):
    monkeypatch.setattr(backends, "LOCK_WAIT_SECONDS", 1)
    controllers = Controllers(postgres.new_database())
    with controllers.store.transaction():
        controllers.start("a")
    assert controllers.slices["a"].share == sorted(FLEET)
    with controllers.store._connection(write=True) as connection:
        assert not connection.connection.driver_connection.autocommit


def test_only_watch_takes_auto():
    assert "only `watch`" in invoke("run", "--slice", "auto", expect=2).output
    assert "or as auto" in invoke("watch", "--slice", "Auto", expect=2).output
