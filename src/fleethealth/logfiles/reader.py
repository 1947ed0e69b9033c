"""One saved log, folded into incidents."""

import re
from collections import Counter
from collections.abc import Iterator, Sized
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import BinaryIO

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.incidents import Incident, IncidentMerger
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.line_context import is_clue
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_lines import Classifier, Line
from fleethealth.errors import InputError
from fleethealth.logfiles import limits
from fleethealth.logfiles.decoding import Blocks
from fleethealth.logfiles.skimming import every_line, skim
from fleethealth.logfiles.wrappers import Entry, Unwrapper

INCIDENT_LIMIT = 5000
_BOOT = re.compile(r"linux version \d|-- (?:boot [0-9a-f]{32}|reboot) --", re.I)
_BUG_REPORT = (b"nvidia bug report log file", b"scanning kernel log files for nvidia")
_BUG_REPORT_SECTION = re.compile(r"\s*(?:\S*/var/log/\S+|journalctl -b \S+|\S*dmesg):\s*$")
_RELATIVE_TIME = re.compile(rb"^\[ *\+\d", re.M)
# As people retype it. Only in a saved log: on a machine, a program could name itself so.
_RETYPED_XID = re.compile(
    r"(?:NVRM:? )?Xid:? ?(?:\([^)]{0,40}\):? ?)?(\d{1,5})(?:[,:]| -| \(|$) ?(.*)", re.I | re.S | re.A
)
# How common messages begin, for logs with no wrapper at all, such as `dmesg -t` prints.
_BARE_KERNEL_MESSAGE = re.compile(
    r"NVRM|nvgpu:|nvidia[-_]\w+:|[\w-]+ (?:[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d|[0-9a-f]{6,}\.\w+|\d+-[\d.]+:)"
    r"|Linux version \d|ACPI: |audit: |EXT4-fs |IPv6: |\w+: port \d+\(|XFS \(|BTRFS[: ]|EDAC |mce: |cma: |nvme nvme\d"
    r"|blk_update_request: |(?:Buffer )?I/O error(?:,| on) dev|traps: |Out of memory: Kill",
    re.I,
)
# The kernel begins this with the program's name and pid, as syslog begins a program's own line.
_SEGFAULT = re.compile(r".{1,64}\[\d{1,10}\]: segfault at [0-9a-f]+ ip ", re.I)
_CUT_SHORT = re.compile(r"NVRM.{0,60}: 154,|NVRM:?(?: Xid.{0,40}| GPU \S+(?: \w+){0,5})?$|nvgpu:.*(?:\]|:\d+)$", re.I)
_LINES_SAMPLED = 200


@dataclass
class Found:
    incident: Incident
    host: str | None
    stamp: str | None
    section: int


@dataclass
class Report:
    found: list[Found] = field(default_factory=list)
    has_kernel_lines: bool = False
    links_left_down: list[str] = field(default_factory=list)
    out_of_memory_lines: int = 0
    user_space_faults: int = 0
    lines_cut: int = 0
    broken: str | None = None


def _require_at_most(limit: int, found: Sized, what: str) -> None:
    if len(found) > limit:
        raise InputError(f"it has more than {limit:,} {what}; split it")


class LogReader:
    def __init__(self, classifier: Classifier, trust_user_lines: bool = False) -> None:
        self._classifier, self._trust_user_lines = classifier, trust_user_lines
        self._unwrapper = Unwrapper()
        self.report = Report()
        self._collapsers: dict[tuple[int, str | None], IncidentMerger] = {}
        # By host, those that have taken a line since it last booted. A boot need close no others.
        self._unclosed: dict[str | None, set[IncidentMerger]] = {}
        self._devices: dict[str | None, set[str | None]] = {}
        self._stamps: dict[str, str | None] = {}
        self._is_bug_report = self._has_boot = False
        self._section, self._taken, self._seconds = 0, 0, 0.0

    def _classify(self, message: str) -> Line | None:
        line = self._classifier.classify(message)
        retyped = None if line else _RETYPED_XID.match(message)
        if retyped and not _SEGFAULT.match(message):
            line = self._classifier.xid_line(int(retyped[1]), None, retyped[2])
        return None if line is None or line.kind == "none" else line

    def _judge(self, entry: Entry, following: bytes = b"") -> Line | None:
        if entry.origin == "program":
            return None
        line = self._classify(entry.message)
        if (line is None or line.kind == "info") and following.strip() and _CUT_SHORT.match(entry.message):
            rest = Unwrapper().unwrap(following.decode("utf-8", "replace"))
            if rest.stamp is None and not _BARE_KERNEL_MESSAGE.match(rest.message):
                for joined in (f"{entry.message} {rest.message}", entry.message + rest.message):
                    if (whole := self._classify(joined)) and (line is None or whole.kind != "info"):
                        line, entry.message = whole, joined
                        break
        if line and entry.origin == "user" and not self._trust_user_lines:
            self.report.user_space_faults += 1
            return None
        return line

    def each_line(self, file: BinaryIO) -> Iterator[Line | None]:
        blocks = Blocks(file)
        for block in blocks:
            for raw, _following in every_line(block):
                yield self._judge(self._unwrapper.unwrap(raw.decode("utf-8", "replace")))
        self.report.lines_cut, self.report.broken = blocks.lines_cut, blocks.broken

    def messages(self, file: BinaryIO) -> Iterator[str]:
        """What the kernel printed, without its wrappers."""
        for block in Blocks(file):
            for raw, _following in every_line(block):
                entry = self._unwrapper.unwrap(raw.decode("utf-8", "replace"))
                if entry.message and entry.origin in (None, "kernel"):
                    yield entry.message

    def read(self, file: BinaryIO) -> Report:
        blocks = Blocks(file)
        needs_every_line = bool(self._classifier.patterns)
        for number, (block, next_block) in enumerate(pairwise(chain(blocks, [b""]))):
            next_line = next_block[: max(next_block.find(b"\n"), 0)]
            if number < 2:
                lowered = block.lower()
                self._is_bug_report |= any(mark in lowered for mark in _BUG_REPORT)
                needs_every_line |= self._is_bug_report or _RELATIVE_TIME.search(block) is not None
            if not self.report.has_kernel_lines:
                self._look_for_kernel_lines(block, block.lower())
            lines = every_line(block, next_line) if needs_every_line else skim(block, next_line)
            for raw, following in lines:
                self._take(raw.decode("utf-8", "replace"), following)
        self.report.lines_cut, self.report.broken = blocks.lines_cut, blocks.broken
        self.report.found = self._found()
        down = (name for collapser in self._collapsers.values() for name in collapser.links_left_down())
        self.report.links_left_down = sorted(set(down))
        return self.report

    def _look_for_kernel_lines(self, block: bytes, lowered: bytes) -> None:
        at = lowered.find(b"kernel")
        sample = block.split(b"\n", _LINES_SAMPLED)[:_LINES_SAMPLED]
        if at >= 0:
            sample += block[lowered.rfind(b"\n", 0, at) + 1 :].split(b"\n", _LINES_SAMPLED)[:_LINES_SAMPLED]
        entries = (Unwrapper().unwrap(raw.decode("utf-8", "replace")) for raw in sample)
        self.report.has_kernel_lines = any(
            entry.origin == "kernel"
            or (entry.origin is None and _BARE_KERNEL_MESSAGE.match(entry.message))
            or _SEGFAULT.match(entry.message)
            for entry in entries
        )

    def _take(self, text: str, following: bytes) -> None:
        if self._is_bug_report and _BUG_REPORT_SECTION.match(text):
            self._section += 1
            return
        entry = self._unwrapper.unwrap(text)
        self._seconds = self._seconds if entry.seconds is None else entry.seconds
        if _BOOT.match(entry.message):
            self._take_boot(entry.host)
        line = self._judge(entry, following)
        if line is None:
            self.report.out_of_memory_lines += entry.origin != "program" and "[nv_err_no_memory]" in text.lower()
            is_trusted = entry.origin in (None, "kernel") or (entry.origin == "user" and self._trust_user_lines)
            if is_trusted and is_clue(entry.message):
                self._collapser_for(entry.host, Line("none")).note(entry.message, self._seconds)
            return
        self.report.has_kernel_lines = True
        collapser = self._collapser_for(entry.host, line)
        if self._has_boot and collapser.is_first_training(line, self._seconds):
            return
        self._taken += 1
        begun = collapser.add(line, entry.message, self._seconds, str(self._taken))
        if begun:
            self._stamps[begun.id] = entry.stamp
            _require_at_most(limits.MAX_INCIDENTS, self._stamps, "incidents")

    def _take_boot(self, host: str | None) -> None:
        """One that names no host is every host's."""
        self._has_boot = True
        if host is None:
            booted, self._unclosed = set().union(*self._unclosed.values()), {}
        else:
            booted = self._unclosed.pop(host, set())
        for collapser in booted:
            collapser.close_until()
            collapser.forget_links()
            collapser.forget_context()

    def _collapser_for(self, host: str | None, line: Line) -> IncidentMerger:
        key = (self._section, host)
        if key not in self._collapsers:
            self._collapsers[key] = IncidentMerger(limit=INCIDENT_LIMIT)
            _require_at_most(limits.MAX_HOSTS, self._collapsers, "hosts")
        devices = self._devices.setdefault(host, set())
        devices.add(line.gpu or line.interface)
        _require_at_most(limits.MAX_DEVICES_OF_A_HOST, devices, "GPUs and interfaces on one host")
        self._unclosed.setdefault(host, set()).add(self._collapsers[key])
        return self._collapsers[key]

    def _found(self) -> list[Found]:
        found = [
            Found(incident, host, self._stamps[incident.id], section)
            for (section, host), collapser in self._collapsers.items()
            for incident in collapser.incidents()
        ]
        found.sort(key=lambda item: int(item.incident.id))
        # A bug report has the same lines from kern.log, the journal and dmesg, each with a clock of its own.
        kept: Counter[tuple[object, ...]] = Counter()
        seen: Counter[tuple[object, ...]] = Counter()
        unique = []
        for item in found:
            identity = (item.incident.kind, item.incident.pid, item.incident.lines[0])
            seen[item.section, identity] += 1
            if seen[item.section, identity] > kept[identity]:
                kept[identity] += 1
                unique.append(item)
        return unique
