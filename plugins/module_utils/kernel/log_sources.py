# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The three places from which kernel messages are read. Each raises HostError where it cannot be read."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from typing import Any, Generator, Iterator, Mapping, NamedTuple

from ..common.errors import HostError
from ..system import journald
from ..system.host import Host

_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
_DMESG = re.compile(rb"<(\d+)>\[ *(\d+)\.(\d{6})\](?:\[ *[TC]\d+\])? ?(.*)")
# The low three bits are the level. Any other bit is a facility, which only a write from user space has.
_KERNEL_PRIORITIES = 8
_JOURNAL_FIELDS = ("MESSAGE", "MESSAGE_ID", "SYSLOG_FACILITY", "SYSLOG_IDENTIFIER", "_SOURCE_MONOTONIC_TIMESTAMP")
_JOURNAL_MISSED_MESSAGES = "e9bf28e6e834481bb6f48f548ad13606"
DMESG_SECONDS = 30


class Record(NamedTuple):
    microseconds: int
    message: str
    from_kernel: bool
    sequence: int | None = None
    journal_cursor: str | None = None


class Loss(NamedTuple):
    """A source's own word that it missed messages."""

    description: str


def kmsg_record(raw: bytes) -> Record | None:
    """None for the KEY=value lines that follow a record."""
    header, _semicolon, message = raw.partition(b";")
    fields = header.split(b",")
    if len(fields) < 4 or not (fields[0].isdigit() and fields[1].isdigit() and fields[2].isdigit()):
        return None
    if b"\\" in message:
        message = _ESCAPE.sub(lambda match: bytes([int(match.group(1), 16)]), message)
    text = message.decode("utf-8", "replace")
    return Record(int(fields[2]), text, int(fields[0]) < _KERNEL_PRIORITIES, int(fields[1]))


def _chunks(descriptor: int) -> Iterator[bytes]:
    while True:
        try:
            chunk = os.read(descriptor, 1 << 16)
        except OSError as error:
            if error.errno == errno.EPIPE:  # overrun while reading; the sequence numbers show the gap
                continue
            if error.errno == errno.EAGAIN:
                return
            raise
        if not chunk:
            return
        yield chunk


def open_kmsg(host: Host) -> int:
    return os.open(host.path("/dev/kmsg"), os.O_RDONLY | os.O_NONBLOCK)


def records_from(descriptor: int) -> Iterator[Record | None]:
    """Without end. None each time that there is no more for now."""
    unfinished = b""
    while True:
        for chunk in _chunks(descriptor):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            yield from filter(None, map(kmsg_record, lines))
        yield None


def follow_kmsg(host: Host) -> Generator[Iterator[Record], None, None]:
    """Batches without end: first all that is there, and then each time what has come since."""
    descriptor = open_kmsg(host)
    records = records_from(descriptor)
    try:
        while True:
            yield iter(records.__next__, None)
    finally:
        os.close(descriptor)


def read_kmsg(host: Host) -> Iterator[Record]:
    try:
        with contextlib.closing(follow_kmsg(host)) as batches:
            yield from next(batches, ())
    except OSError as error:
        raise HostError(error.strerror) from error


def journal_record(entry: Mapping[str, Any]) -> Record:
    message = journald.text(entry, "MESSAGE")
    from_kernel = entry.get("SYSLOG_FACILITY", "0") == "0"
    identifier = journald.text(entry, "SYSLOG_IDENTIFIER")
    if not from_kernel and identifier:
        message = f"{identifier}: {message}"  # journald moves the first word of such a line into a field
    stamp = journald.number(entry, "_SOURCE_MONOTONIC_TIMESTAMP") or 0
    return Record(stamp, message, from_kernel, None, entry.get("__CURSOR"))


def read_journal(host: Host, boot_id: str, from_cursor: str | None = None) -> Iterator[Record | Loss]:
    """One boot's kernel messages. The entry at `from_cursor` comes first, if the journal still has it."""
    boot = journald.boot_match(boot_id)
    arguments = [boot, "_TRANSPORT=kernel", "+", boot, f"MESSAGE_ID={_JOURNAL_MISSED_MESSAGES}"]
    if from_cursor:
        arguments.append(f"--cursor={from_cursor}")
    for entry in journald.entries(host, arguments, _JOURNAL_FIELDS):
        if entry.get("MESSAGE_ID") == _JOURNAL_MISSED_MESSAGES:
            yield Loss(f"journald reports: {journald.text(entry, 'MESSAGE')}")
        else:
            yield journal_record(entry)


def read_dmesg(host: Host) -> Iterator[Record]:
    for match in filter(None, map(_DMESG.match, host.lines(["dmesg", "-r"], DMESG_SECONDS))):
        priority, seconds, fraction, message = match.groups()
        yield Record(int(seconds + fraction), message.decode("utf-8", "replace"), int(priority) < _KERNEL_PRIORITIES)
