"""Takes off what dmesg, journalctl, syslog and their kin put around a kernel message."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_sources import journal_record, kmsg_record
from ansible_collections.fleethealth.gpu.plugins.module_utils.system import journald

_DAY = 86400
_NOT_HOSTS = ("kernel", "nvgpu", "nvrm", "kern", "mce")
_TIME_OF_DAY = r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d{1,9})?))?"
# Months and weekdays may be in any language, so they are only told apart, not understood.
_NAME = r"(?:[^\W\d]{2,12}\.?|\d{1,2}[月월]|[^\x00-\x7f])"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.I)


_KMSG = _compile(r"\d{1,4},\d{1,19},\d{1,19},[^; ]{1,60};")
_PRIORITY = _compile(r"<(\d{1,3})>(?:1 (?=\d{4}-))? ?")
_FACILITY = _compile(r"(?:(\S{1,64}): )?(kern|user|daemon|syslog|auth) ?[:.] ?[a-z]{3,7} ?:? ")
_UPTIME = _compile(r"\[ ?(\+)?(\d{1,12}[.,]\d{1,9}) ?(?:< ?[\d.]{1,20}>)?\] ?")
_CALLER = _compile(r"\[ ?[TC]\d{1,10}\] ?")
_ISO = _compile(
    r"\[?(?:[a-z]{3} )?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?)"
    r"(Z|[+-]\d\d:?\d\d|(?-i: (?!NVRM)[A-Z]{3,5}(?= \S+ kernel)))?\]?:? ?"
)
_DATED = _compile(
    rf"\[?(?:{_NAME} )?(?P<month>{_NAME}) ?(?P<day>\d{{1,2}}) {_TIME_OF_DAY}(?: (?P<year>\d{{4}})\b)?\]? ?"
)
_UNIX = _compile(r"(\d{9,10}\.\d{1,9}) ")
_CLOCK = _compile(rf"\[?{_TIME_OF_DAY}\]? ")
_KERNEL_TAG = _compile(r"(?:(\S{1,64}) )??(?:(?:[a-z]{4,7}|kern\.[a-z]+) )?(?:kernel(?:\[0\])?: ?|kernel - - - )")
_PROGRAM_TAG = _compile(r"(?:\S{1,64} ){0,2}?\S{1,64}\[\d{1,10}\]: ")
_HOST_AND_TAG = _compile(r"[^\s:]{1,64} [a-z][\w./-]{0,40}: ")
_GPU_DRIVER = _compile(r"\b(?:NVRM:? |nvgpu: |nvidia-nvswitch\d)")
# Where a wrapper can begin after a prefix that we do not know, such as grep's, pdsh's or a quotation's.
_LATER_WRAPPER = _compile(r"(?<=[ :>|\"'`,;])(?:\[ ?\d{1,12}\.\d{6}\]|\[\w{3} \w{3} \d|kernel: )")
_PREFIX_LIMIT = 160
# grep's file name and line number, or the host that pdsh and its kin print.
_SOURCE = _compile(
    r"(?:(?P<host>[a-z][\w.-]{0,63}): (?=\[|<\d|[a-z]{3} \d)"
    r"|\S{0,200}[./]\S{0,60}?:(?:\d{1,9}:)?(?=\[|[a-z]{3} \d|\d{4}-))"
)
_AFTER_KERNEL_TAG = _compile(r"message repeated \d+ times: \[ ?|<[0-7]>|: ")


@dataclass(slots=True)
class Entry:
    message: str
    # On the log's own clock; good only for telling how far apart lines are.
    seconds: float | None = None
    # The time as the log wrote it.
    stamp: str | None = None
    host: str | None = None
    # "kernel"; "user" for what user space wrote into the kernel log; "program" for a line of another log; None if
    # the line does not say.
    origin: str | None = None


def _seconds_of_day(match: re.Match[str]) -> float:
    return int(match["hour"]) * 3600 + int(match["minute"]) * 60 + float((match["second"] or "0").replace(",", "."))


def _from_json(line: str) -> Entry | None:
    try:
        fields = json.loads(line.rstrip(", "))
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or "MESSAGE" not in fields:
        return None
    record = journal_record(fields)
    origin = "program" if fields.get("_TRANSPORT", "kernel") != "kernel" else "kernel" if record.from_kernel else "user"
    microseconds = journald.number(fields, "__REALTIME_TIMESTAMP")
    seconds = None if microseconds is None else microseconds / 1e6
    stamp = None if seconds is None else f"{seconds:.6f}"
    return Entry(record.message, seconds, stamp, journald.text(fields, "_HOSTNAME") or None, origin)


class Unwrapper:
    """Reads one file's lines in order, since a time can be relative to the line before."""

    def __init__(self) -> None:
        # For each month, the number of the day before its first.
        self._months: dict[str, int] = {}
        self._latest_day = 0
        self._last_seconds = 0.0

    def unwrap(self, line: str) -> Entry:
        line = " ".join(line.split())
        entry = _from_json(line) if line.startswith("{") else None
        if entry is None:
            entry = Entry(line)
            if (source := _SOURCE.match(line)) and (source["host"] or "").lower() not in _NOT_HOSTS:
                entry.message, entry.host = line[source.end() :], source["host"]
            self._peel(entry)
            if entry.origin != "program":
                self._skip_unknown_prefix(entry)
            entry.message = entry.message.replace("#012", "\n")
        if entry.seconds is not None:
            self._last_seconds = entry.seconds
        return entry

    def _skip_unknown_prefix(self, entry: Entry) -> None:
        if entry.origin is None and (later := _LATER_WRAPPER.search(entry.message, 0, _PREFIX_LIMIT)):
            if _PROGRAM_TAG.search(entry.message, 0, later.start() + 1):
                entry.origin = "program"
                return
            entry.message = entry.message[later.start() :]
            self._peel(entry)
        driver = _GPU_DRIVER.search(entry.message, 0, _PREFIX_LIMIT)
        if driver and driver.start() and entry.origin is None:
            before = entry.message[: driver.start()]
            # `echo "NVRM: ..."` and `grep NVRM: ...` in a pasted terminal session are commands, not reports.
            if _PROGRAM_TAG.search(before) or re.search(r"\b(?:echo|printf|e?grep|logger)\b", before):
                entry.origin = "program"
            else:
                entry.message = entry.message[driver.start() :]

    def _peel(self, entry: Entry) -> None:
        record = kmsg_record(entry.message.encode()) if _KMSG.match(entry.message) else None
        if record:
            entry.message, entry.origin = record.message, "kernel" if record.from_kernel else "user"
            entry.seconds, entry.stamp = record.microseconds / 1e6, f"{record.microseconds / 1e6:.6f}"
            return
        if match := self._take(entry, _PRIORITY):
            entry.origin = "kernel" if int(match[1]) < 8 else "user"
        self._take_facility(entry)
        is_bracketed = entry.message.startswith("[")
        is_syslog = self._take_date(entry) and not is_bracketed
        if is_bracketed and entry.stamp:
            entry.origin = entry.origin or "kernel"
        self._take_uptime(entry)
        if match := self._take(entry, _KERNEL_TAG):
            entry.host, entry.origin = entry.host or match[1], entry.origin or "kernel"
            self._take_uptime(entry)
            if self._take(entry, _AFTER_KERNEL_TAG):
                self._take_uptime(entry)
        elif _PROGRAM_TAG.match(entry.message) or (is_syslog and self._names_program(entry.message)):
            entry.origin = "program"

    @staticmethod
    def _names_program(message: str) -> bool:
        """After a syslog time, `host tag:` is a program's line. `driver interface:` looks the same, and is not."""
        match = _HOST_AND_TAG.match(message)
        return match is not None and not re.match(r"(?:NIC )?link |carrier o", message[match.end() :], re.I)

    @staticmethod
    def _take(entry: Entry, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(entry.message)
        if match:
            entry.message = entry.message[match.end() :]
        return match

    def _take_facility(self, entry: Entry) -> None:
        if match := self._take(entry, _FACILITY):
            entry.host, entry.origin = match[1] or entry.host, "kernel" if match[2].lower() == "kern" else "user"

    def _take_uptime(self, entry: Entry) -> None:
        if match := self._take(entry, _UPTIME):
            seconds = float(match[2].replace(",", "."))
            entry.seconds = self._last_seconds + seconds if match[1] else seconds
            entry.stamp, entry.origin = entry.stamp or (match[1] or "") + match[2], entry.origin or "kernel"
        self._take(entry, _CALLER)

    def _take_date(self, entry: Entry) -> bool:
        if match := self._take(entry, _ISO):
            try:
                moment = datetime.fromisoformat(
                    match[1].upper() + ("" if (match[2] or " ")[0] == " " else match[2].upper())
                )
                entry.seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            except (ValueError, OverflowError):
                entry.seconds = None
        elif match := self._take(entry, _DATED):
            month = match["month"].lower()
            if len(self._months) < 100:
                self._months.setdefault(month, self._latest_day)
            day = self._months.get(month, 0) + int(match["day"])
            self._latest_day, entry.seconds = max(day, self._latest_day), day * _DAY + _seconds_of_day(match)
        elif match := self._take(entry, _UNIX):
            entry.seconds = float(match[1])
        elif match := self._take(entry, _CLOCK):
            entry.seconds = _seconds_of_day(match)
        else:
            return False
        entry.stamp = match[0].strip(" []:")
        return True
