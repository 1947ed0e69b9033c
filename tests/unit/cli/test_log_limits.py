"""A saved log costs time in proportion to its size, and one that is past a limit is refused."""

import bz2
import gzip
import lzma

import pytest
from xopen import zstd

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.incidents import IncidentMerger
from fleethealth.logfiles import limits
from support.commands import invoke, json_lines
from support.lines import OFF_BUS

HOSTS = 300


def refusal(log):
    return invoke("parse", "-", stdin=log, expect=2).stderr


def syslog(host, message):
    return f"Aug 10 15:00:00 node-{host} kernel: {message}\n"


@pytest.mark.parametrize("boot", [syslog("{}", "Linux version 6.8"), "-- Reboot --\n"], ids=["named", "of no host"])
def test_a_boot_visits_only_the_hosts_that_it_can_change(monkeypatch, boot):
    class Counting(IncidentMerger):
        def __getattribute__(self, name):
            visits.append(name)
            return super().__getattribute__(name)

    visits = []
    monkeypatch.setattr("fleethealth.logfiles.reader.IncidentMerger", Counting)
    log = "".join(syslog(host, OFF_BUS) + boot.format(host) for host in range(HOSTS))
    invoke("parse", "--json", "-", stdin=log)
    assert visits.count("close_until") == HOSTS


def test_a_boot_ends_the_incidents_of_its_own_host_alone():
    faults = syslog(1, OFF_BUS) + syslog(2, OFF_BUS)
    found = json_lines(invoke("parse", "--json", "-", stdin=faults + syslog(1, "Linux version 6.8") + faults).stdout)
    assert [(each["host"], each["count"]) for each in found] == [("node-1", 1), ("node-2", 2), ("node-1", 1)]


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd], ids=lambda module: module.__name__)
def test_a_compressed_bomb_is_refused(monkeypatch, module):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", 1 << 20)
    assert "over 200 times its size" in refusal(module.compress((b"a" * 99 + b"\n") * 10_000) * 1000)


def test_a_log_that_compresses_as_real_ones_do_is_read(monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", 1 << 10)
    log = "".join(f"[{number / 997:.6f}] {OFF_BUS}\n" for number in range(5000))
    assert json_lines(invoke("parse", "--json", "-", stdin=gzip.compress(log.encode())).stdout)[0]["count"] == 5000


@pytest.mark.parametrize("options", [[], ["--each-line"]])
def test_a_line_without_end_is_refused(monkeypatch, options):
    monkeypatch.setattr(limits, "MAX_BYTES_WITHOUT_LINE_END", 1 << 20)
    assert "1 MiB with no line end" in invoke("parse", *options, "/dev/zero", expect=2).stderr


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with open(tmp_path / "sparse.log", "wb") as log:
        log.truncate(limits.MAX_BYTES + 1)
    assert "larger than 64 GiB" in invoke("parse", tmp_path / "sparse.log", expect=2).stderr


@pytest.mark.parametrize(
    ("limit", "line", "said"),
    [
        ("MAX_HOSTS", syslog("{}", OFF_BUS), "more than 5 hosts"),
        ("MAX_INCIDENTS", f"[{{}}000.0] {OFF_BUS}\n", "more than 5 incidents"),
        ("MAX_DEVICES_OF_A_HOST", "[500.0] igb 0000:01:00.0 eth{}: Link down\n", "more than 5 GPUs and interfaces"),
    ],
    ids=["hosts", "incidents", "devices"],
)
def test_too_many_of_anything_are_refused(monkeypatch, limit, line, said):
    monkeypatch.setattr(limits, limit, 5)
    invoke("parse", "-", stdin="".join(map(line.format, range(5))))
    assert said in refusal("".join(map(line.format, range(6))))
