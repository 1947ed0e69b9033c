"""Which controller watches which machine under `--slice auto`.

Each works it out alone from the same rows, so a change to the result needs a new schema revision.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from fleethealth.store.members import Member

# How far above an even share a controller may go. With no slack, a change would move many machines between the others.
MAX_LOAD = Fraction(11, 10)


def label(driver: str) -> str:
    words = driver.split(" ")
    return f"{words[0]} (pid {words[2]})" if len(words) == 4 else driver


def _score(driver: str, machine: str) -> bytes:
    return hashlib.blake2b(f"{driver}\n{machine}".encode(errors="replace"), digest_size=8).digest()


def divide(members: Iterable[Member]) -> dict[str, list[str]]:
    """Each driver's machines, by rendezvous hashing with bounded loads among those that offer to watch a machine."""
    newest = {member.driver: member for member in sorted(members, key=lambda each: (each.driver, each.number))}
    offers: dict[str, list[str]] = {}
    for member in newest.values():
        for machine in member.machines:
            offers.setdefault(machine, []).append(member.driver)
    candidates = {
        machine: tuple([driver for driver in drivers if not newest[driver].is_standby] or drivers)
        for machine, drivers in offers.items()
    }
    even = dict.fromkeys(newest, Fraction(0))
    for drivers, count in Counter(candidates.values()).items():
        for driver in drivers:
            even[driver] += Fraction(count, len(drivers))
    limits = {driver: max(math.ceil(share), math.floor(share * MAX_LOAD)) for driver, share in even.items()}
    shares: dict[str, list[str]] = {driver: [] for driver in newest}
    # Those with the least choice go first.
    for machine in sorted(candidates, key=lambda name: (len(candidates[name]), name)):
        with_room = [driver for driver in candidates[machine] if len(shares[driver]) < limits[driver]]
        _best, owner = max((_score(driver, machine), driver) for driver in with_room or candidates[machine])
        shares[owner].append(machine)
    return shares


def describe_division(members: Iterable[Member]) -> list[dict[str, Any]]:
    return [{"name": label(driver), "machines": sorted(share)} for driver, share in divide(members).items()]
