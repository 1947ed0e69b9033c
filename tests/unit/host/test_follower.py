"""The pace of a follower's reports."""

from types import SimpleNamespace

import pytest

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_sources import Record
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_tails import Tail
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring import follower
from fleethealth.core.settings import HostSettings
from fleethealth.drivers.watch.feed import follower_settings
from support.lines import xid


class Flood(Tail):
    """Each reading finds the faults of 200 new processes."""

    is_behind, sequence, now = True, 1000, 100.0

    def __init__(self, reading_seconds):
        self.reading_seconds = reading_seconds

    def unread(self):
        self.now += self.reading_seconds
        for _line in range(200):
            self.sequence += 1
            yield Record(self.sequence * 1000, xid(31, pid=self.sequence), True, self.sequence)


@pytest.mark.parametrize(
    ("reading_seconds", "lull_seconds", "later_size"),
    [(0, 0.25, 2), (0.75, 0, 3), (0, 1, 4), (0, 5, 20), (0, 60, 100)],
    ids=["steady", "slow host", "in bursts", "with pauses", "after it has ended"],
)
def test_a_flood_stays_folded_until_it_has_ended(machine, monkeypatch, reading_seconds, lull_seconds, later_size):
    sizes, flood = [], Flood(reading_seconds)
    monkeypatch.setattr(follower, "time", SimpleNamespace(monotonic=lambda: flood.now))
    monkeypatch.setattr(follower, "tail_of", lambda *_: flood)
    monkeypatch.setattr(follower, "_keep_scanning", lambda _tenants: None)
    monkeypatch.setattr(follower, "_send", lambda survey, **_: sizes.append(len(survey["signals"])))
    settings = {**follower_settings(HostSettings(), 600), "host_root": str(machine.path("/"))}
    following = follower.Follower(settings)
    following.begin({"cursor": None, "number": 1, "store": None, "treated": None})
    while len(sizes) < 5:
        reports = len(sizes)
        following.wait(0.05)
        flood.now += lull_seconds * (len(sizes) - reports)
    assert sizes[1:] == [100, later_size, later_size, later_size]
