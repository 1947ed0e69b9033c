"""One controller's part in dividing the fleet: it renews its lease, removes the dead, and works out its share.

The members are the rows that exist, so all agree on them. Two may watch a machine for a moment, which is as safe as
`run` beside `watch`: cursors and claims keep them apart.
"""

import contextlib
import time
from collections.abc import Callable, Sequence

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.lease import is_provably_dead
from fleethealth.control.division import divide, label
from fleethealth.store.backends import StoreError
from fleethealth.store.database import Store
from fleethealth.store.members import Member, Members, members_of
from fleethealth.text import counted, duration

MIN_LEASE_SECONDS = 5
SYNC_SECONDS = 1
# When the store has been away every lease has lapsed. The others get this long to find it back.
GRACE_SECONDS = 15
STANDBY_SECONDS = 600


class AutoSlice:
    def __init__(
        self, store: Store, driver: str, say: Callable[[str], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._store, self._driver, self._say, self._clock = store, driver, say, clock
        self.share: list[str] = []
        self._own = Member(driver, 0, MIN_LEASE_SECONDS, ())
        self._offered: Sequence[str] | None = None
        # Rows of ours that a newer one has replaced.
        self._outdated: list[str] = []
        self._members: dict[str, Member] = {}
        self._synced_at: float | None = None
        self._grace_until = self._standby_until = float("-inf")
        # Until when each lapsed row is left alone.
        self._spared: dict[str, float] = {}
        self._has_left = False

    def _is_silent_for(self, seconds: float) -> bool:
        return self._synced_at is not None and self._clock() - self._synced_at >= seconds

    @property
    def has_lapsed(self) -> bool:
        """Whether the others may have taken its machines."""
        return not self._has_left and self._is_silent_for(self._own.lease_seconds)

    def sync(self, machines: Sequence[str], lease_seconds: float) -> None:
        """Offers to watch `machines`, and brings `share` up to date. It costs little while that is the same object."""
        if self._has_left:
            if machines is not self._offered:
                self._offered, self.share = machines, sorted(set(self.share).intersection(machines))
            return
        now = self._clock()
        if not (self._update_offer(machines, lease_seconds) or self._is_silent_for(SYNC_SECONDS)):
            return
        if self._is_silent_for(self._own.lease_seconds / 2):
            self._grace_until = now + GRACE_SECONDS
        with members_of(self._store) as members:
            if not members.renew(self._own):
                members.add(self._own)
            for key in self._outdated:
                members.remove(key)
            found = self._remove_dead(members)
        self._synced_at, self._outdated = now, []
        if found.keys() != self._members.keys():
            self._divide(found)

    def _update_offer(self, machines: Sequence[str], lease_seconds: float) -> bool:
        own, seconds = self._own, max(lease_seconds, MIN_LEASE_SECONDS)
        is_standby = self._clock() < self._standby_until
        if machines is self._offered and (seconds, is_standby) == (own.lease_seconds, own.is_standby):
            return bool(self._outdated)
        self._outdated.append(own.key)
        self._offered, self._own = machines, Member(self._driver, own.number + 1, seconds, tuple(machines), is_standby)
        return True

    def _remove_dead(self, members: Members) -> dict[str, Member]:
        """Returns the rest."""
        found, spared = {self._own.key: self._own}, {}
        for key, lease in members.leases().items():
            if key in found:
                continue
            member = self._members.get(key) or members.get(key)
            is_dead = member is None or is_provably_dead(member.driver)
            if member and not lease.is_valid(member):
                # The first grace stands, or a controller that is always late would never remove anyone.
                spared[key] = self._spared.get(key, self._grace_until)
                is_dead = is_dead or self._clock() >= spared[key]
            is_removed = is_dead and members.remove(key, unless_renewed_since=lease)
            if member and not is_removed:
                found[key] = member
        self._spared = spared
        return found

    def _divide(self, members: dict[str, Member]) -> None:
        shares, before = divide(members.values()), {member.driver for member in self._members.values()}
        earlier, self._members, self.share = self.share, members, shares[self._driver]
        if set(earlier) == set(self.share) and before == shares.keys():
            return
        news = [f"{label(driver)} has joined; " for driver in sorted(shares.keys() - before) if before]
        news += [f"{label(driver)} has gone; " for driver in sorted(before - shares.keys())]
        everything = counted(sum(map(len, shares.values())), "machine")
        controllers = counted(len(shares), "controller")
        self._say(f"{''.join(news)}the fleet has {controllers}, and this one takes {len(self.share)} of {everything}")

    def stand_by(self) -> None:
        """For a controller that can read none of its machines. The trouble may be its own key or network."""
        has_others = any(member.driver != self._driver for member in self._members.values())
        if has_others and not (self._own.is_standby or self._clock() < self._standby_until):
            self._standby_until = self._clock() + STANDBY_SECONDS
            self._say(f"none of its machines can be read, so the others get them for {duration(STANDBY_SECONDS)}")

    def leave(self) -> None:
        """The others take over at their next turn. It keeps its share, to judge until it ends."""
        if not self._has_left:
            self._has_left = True
            with contextlib.suppress(StoreError), members_of(self._store) as members:  # then its lease lapses
                for key in (self._own.key, *self._outdated):
                    members.remove(key)
