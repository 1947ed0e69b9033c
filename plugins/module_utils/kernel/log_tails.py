# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ways of hearing at once that the kernel has logged something worth reading."""

from __future__ import annotations

import collections
import contextlib
import fcntl
import itertools
import os
import signal
import stat
from typing import Iterable, Iterator

from ..common.errors import HostError
from ..system import journald
from ..system.host import Host
from .log_lines import Classifier
from .log_sources import Record, open_kmsg, records_from

# So that a flood neither fills memory nor keeps a reading from ending.
HELD_RECORDS = 500
RECORDS_A_READING = 20000


class Tail:
    """For a log that cannot be followed, and is read at intervals."""

    # Ready when there may be news.
    descriptor: int | None = None
    # Whether there is more to read than the last reading took.
    is_behind = False

    def has_news(self) -> bool:
        return False

    def unread(self) -> Iterable[Record] | None:
        return None

    def clock_offset(self) -> float | None:
        return None

    def close(self) -> None:
        """Nothing is open."""


class KmsgTail(Tail):
    def __init__(self, host: Host, classifier: Classifier) -> None:
        self._host, self._classifier = host, classifier
        self.descriptor = open_kmsg(host)
        self._opened, self._records = [self.descriptor], records_from(self.descriptor)
        self._held: list[Record] = []
        self._stamps: collections.deque[tuple[float, float]] = collections.deque(maxlen=20)
        self._limit: int | None = None
        if stat.S_ISREG(os.fstat(self.descriptor).st_mode):
            self._notify_of_writes()

    def _notify_of_writes(self) -> None:
        """Under a host root the log can be a plain file, which is always ready to be read."""
        self.descriptor, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        folder = os.open(self._host.path("/dev"), os.O_RDONLY)
        self._opened += [folder, self.descriptor, bell]
        signal.signal(signal.SIGIO, lambda _number, _frame: None)
        signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        fcntl.fcntl(folder, fcntl.F_NOTIFY, fcntl.DN_MODIFY | fcntl.DN_MULTISHOT)

    def has_news(self) -> bool:
        if self.descriptor is not None and self.descriptor != self._opened[0]:
            with contextlib.suppress(BlockingIOError):
                os.read(self.descriptor, 1 << 16)
        new = list(itertools.islice(iter(self._records.__next__, None), HELD_RECORDS))
        if new:
            self._stamps.append((new[-1].microseconds / 1e6, self._host.uptime()))
        self._held += new
        return len(self._held) >= HELD_RECORDS or any(self._classifier.classify(each.message) for each in new)

    def unread(self) -> Iterator[Record]:
        """The first reading takes the whole log, since only that one is a first contact."""
        held, self._held, limit, self._limit = self._held, [], self._limit, RECORDS_A_READING
        yield from held
        count = 0
        for count, record in enumerate(itertools.islice(iter(self._records.__next__, None), limit), 1):  # noqa: B007
            yield record
        self.is_behind = count == limit

    def clock_offset(self) -> float | None:
        return journald.offset_of(self._stamps) if self._stamps else None

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        for descriptor in self._opened:
            os.close(descriptor)


class JournalTail(Tail):
    """It only says when to read. The reading goes by the journal's cursor, as a survey's does."""

    def __init__(self, host: Host, classifier: Classifier) -> None:
        self._classifier, self._unfinished = classifier, b""
        self._process = host.follow(["journalctl", "--dmesg", "--follow", "--lines=0", "--quiet", "--output=cat"])
        self.descriptor = self._process.stdout.fileno() if self._process.stdout else None

    def has_news(self) -> bool:
        chunk = b"" if self.descriptor is None else os.read(self.descriptor, 1 << 16)
        if not chunk:
            self.descriptor = None
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        return any(self._classifier.classify(line.decode("utf-8", "replace")) for line in lines)

    def close(self) -> None:
        with self._process:
            self._process.kill()


def tail_of(host: Host, classifier: Classifier) -> Tail:
    for kind in (KmsgTail, JournalTail):
        with contextlib.suppress(OSError, HostError):
            return kind(host, classifier)
    return Tail()
