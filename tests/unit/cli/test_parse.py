import bz2
import gzip
import io
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import zstd

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_lines import Classifier
from fleethealth.logfiles import decoding
from fleethealth.logfiles.reader import LogReader
from support.commands import corpus, invoke, json_lines
from support.lines import DOUBLE_BIT, DOWN, OFF_BUS, UP, nvgpu, recovery, xid

# A fault, its repeat 2 s later, and another 60 s after that; then a flap.
STORY = [(1, xid(31, pid=7)), (3, xid(31, pid=7)), (63, xid(31, pid=7)), (70, DOWN), (72, UP), (80, OFF_BUS)]
TOLD = [("app_fault", 2), ("app_fault", 1), ("link_flap", 1), ("off_bus", 1)]
WRAPPERS = [
    "6,{s},{s}000000,-,caller=T1;{m}",
    "[{s:5d}.000001] {m}",
    "[{s:5d}.000001] [ T1946] {m}",
    "<4>[{s:5d}.000001][    C0] {m}",
    "[Sun Feb  2 16:{t} 2025] {m}",
    "[dim. févr. 23 16:{t} 2025] {m}",
    "2025-01-21T04:{t},283302+00:00 {m}",
    "kern  :warn  : [{s:5d}.000001] {m}",
    "Aug 10 15:{t} host1 kernel: {m}",
    "янв 10 15:{t} kernel: {m}",
    "8月 10 15:{t} host1 kernel: {m}",
    "2026-11-08T15:{t}+0200 host1 kernel: {m}",
    "Sun 2026-11-08 15:{t} UTC host1 kernel: {m}",
    "17945505{s:02d}.218046 host1 kernel: {m}",
    "[{s:5d}.000001] host1 kernel: {m}",
    '{{"__REALTIME_TIMESTAMP":"17945505{s:02d}000000","MESSAGE":"{m}","_TRANSPORT":"kernel"}}',
    "Apr  4 17:{t} host1 kernel: [{s:5d}.760289] {m}",
    "<4>Apr  4 17:{t} host1 kernel: {m}",
    "192.0.2.1: kern: warning: [2026-04-22T21:{t}.291660856Z]: {m}",
    "Sun Jul 11 10:{t} 2021 kern.info kernel: [{s}.674591] {m}",
    "19:{t}  {m}",
    "/var/log/kern.log:12:Apr  4 17:{t} host1 kernel: [{s:5d}.760289] {m}",
    "kern.log:Apr  4 17:{t} host1 kernel: {m}",
    "Tue 2024-07-02 18:{t} CEST host1 kernel: {m}",
    "[五 4月 20 19:{t} 2024] {m}",
    "Apr  4 17:{t} host1 kernel: message repeated 2 times: [ {m}]",
    "Apr  4 17:{t} host1 kernel: <4>[{s:5d}.760289] {m}",
    "node-7: [{s:5d}.000001] {m}",
    "> [{s:5d}.000001] {m}",
    "\x1b[32m[{s:5d}.000001] \x1b[0m\x1b[31m{m}\x1b[0m",
]


def story(wrapper=WRAPPERS[1]):
    return "".join(wrapper.format(s=s, t=f"{s // 60:02d}:{s % 60:02d}", m=message) + "\n" for s, message in STORY)


def parse(log, *options, expect=0):
    return invoke("parse", *options, "-", stdin=log if isinstance(log, bytes) else log.encode(), expect=expect)


def signals(log, *options):
    return [(signal["kind"], signal["count"]) for signal in json_lines(parse(log, "--json", *options).stdout)]


def test_the_corpus_lines():
    labelled = json_lines((corpus() / "lines.jsonl").read_text())
    found = json_lines(parse("\n".join(line["line"] for line in labelled), "--json", "--each-line").stdout)
    keys = ("kind", "xid", "pid", "process", "interface")
    pairs = [(line, answer) for line, answer in zip(labelled, found, strict=True) if line["sure"]]
    assert [line["line"] for line, answer in pairs if any(line[key] != answer[key] for key in keys)] == []


def test_the_corpus_incidents():
    for name, expected in json.loads((corpus() / "incidents" / "expected.json").read_text()).items():
        found = signals((corpus() / "incidents" / name).read_bytes())
        assert [kind for kind, _ in found if kind not in ("info", "link_flap")] == expected["faults"], name
        assert sum(count for kind, count in found if kind == "link_flap") == expected["flaps"], name


# For each report's number, its kinds other than `info`, and what the explanation must say.
REPORTS = {
    "01": ({"setup_error"}, "could not get the memory"),
    "02": ({"setup_error"}, "firmware file ga10b/"),
    "03": ({"setup_error"}, "VBIOS"),
    "04": ({"setup_error"}, "PCI address space"),
    "05": ({"gpu_hardware"}, "GPU hardware fault on"),
    "06": ({"gpu_hardware"}, "reset the GPU"),
    "07": ({"gpu_hardware"}, "GPU hardware fault"),
    "08": ({"gpu_hardware"}, "demands a reboot"),
    "09": ({"nic_fault"}, "firmware has stopped"),
    "10": ({"nic_fault", "nic_lost"}, "overheated"),
    "11": ({"host_fault"}, "the host's memory"),
    "12": ({"host_fault"}, "disk errors"),
    "13": ({"memory_ecc"}, "test it before trusting it"),
    "14": ({"gpu_hardware", "app_fault"}, "a consequence of the hardware fault"),
    "15": (set(), "No faults found"),
}


@pytest.mark.parametrize("number", REPORTS)
def test_the_corpus_reports(number):
    (path,) = (corpus() / "reports").glob(f"{number}-*.log")
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    kinds, said = {kind for kind, _ in signals(path.read_bytes())} - {"info"}, parse(path.read_bytes()).stdout
    assert bool(kinds & {"memory_ecc", "off_bus", "gpu_hardware"}) == expected["machine_blamed"]
    assert ("No faults found" not in said) == expected["must_report"]
    assert kinds == REPORTS[number][0]
    assert REPORTS[number][1] in said and "bug in the program" not in said


@pytest.mark.parametrize("wrapper", [*WRAPPERS, "{m}"])
def test_every_wrapper_gives_the_faults_of_the_host(wrapper):
    messages = [
        "I/O error, dev sda, sector 8 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 0",
        "md/raid1:md0: Disk failure on sdb1, disabling device.",
        "mce: [Hardware Error]: CPU 4: Machine Check: 0 Bank 7: b200000000070005",
        "{1}[Hardware Error]:  Error 0, type: recoverable",
        "{1}[Hardware Error]:   section_type: memory error",
        "XFS (dm-0): log I/O error -5",
    ]
    log = "".join(wrapper.format(s=10, t="00:10", m=message) + "\n" for message in messages)
    found = json_lines(parse(log, "--json").stdout)
    assert {(signal["kind"], signal["host"]) for signal in found} == {("host_fault", found[0]["host"])}
    assert [(signal["cause"], signal["component"]) for signal in found] == [
        ("disk", "sda"),
        ("disk", "sdb1"),
        ("cpu", None),
        ("memory", None),
        ("filesystem", "dm-0"),
    ]


@pytest.mark.parametrize(
    "message",
    [
        "NVRM: API mismatch: 1 and 2",
        "NVRM: The NVIDIA probe routine failed for 1 device(s).",
        "nvidia 0000:01:00.0: Direct firmware load for nvidia/570.1/gsp_ga10x.bin failed with error -2",
        "{1}[Hardware Error]: event severity: fatal",
    ],
)
def test_a_note_that_needs_a_person_does_not_pass_for_clean(message):
    said = parse(f"[5.0] {message}").stdout
    assert "a person should look" in said and "No faults found" not in said


@pytest.mark.parametrize(("severity", "kind"), [("Fatal", "gpu_hardware"), ("Non-fatal", "info")])
def test_an_sxid_is_named(severity, kind):
    log = f"[5.0] nvidia-nvswitch1: SXid (PCI:0000:05:00.0): 20034, {severity}, Link 3"
    (signal,) = json_lines(parse(log, "--json").stdout)
    assert (signal["kind"], signal["sxids"], signal["xid"]) == (kind, [20034], None)
    assert "(SXid 20034) on 0000:05:00" in parse(log).stdout


@pytest.mark.parametrize("wrapper", [*WRAPPERS, "{m}"])
def test_a_log_of_segfaults_is_a_kernel_log_and_blames_nobody(wrapper):
    crash = "Xid 79, x[4242]: segfault at 0 ip 00007f3c sp 00007ffd error 4 in libc.so.6[7f3c+1000]"
    assert "No faults found" in parse(wrapper.format(s=10, t="00:10", m=crash)).stdout


def test_a_set_up_error_explains_nothing_in_the_next_boot():
    start = "NVRM: GPU 0000:01:00.0: RmInitAdapter failed! ({}:0xffff:1)"
    log = f"[5.0] {start.format('0x30')}\n[0.0] Linux version 6.8\n[5.0] {start.format('0x62')}"
    assert signals(log) == [("setup_error", 1), ("gpu_hardware", 1)]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_every_wrapper_gives_the_message_and_its_time(wrapper):
    assert signals(story(wrapper)) == TOLD


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: bz2.compress(text.encode()),
        lambda text: zstd.compress(text.encode()),
        lambda text: bytes(4096) + text.encode(),
        lambda text: ("x" + "\N{FIRE}" * 200 + "\n" + text).encode("utf-16"),
        lambda text: text.replace("[", "\x1b[32m[").replace("\n", "\x1b[0m\r\n").encode("utf-16-le"),
        lambda text: b"\xe9\n" + text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        lambda text: lzma.compress(text.encode("utf-16")),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: b"\xff\xc3(\n\0\0\0" + text.encode().replace(b"channel", b"\xe9hannel"),
        lambda text: text.replace(" ", "\t "),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: "$ sudo dmesg\n\n" + text.replace("\n", "  \n\n    ").rstrip(),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode("utf-16-le"),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode("utf-16"),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode("latin-1"),
        str.upper,
        str.lower,
    ],
)
@pytest.mark.parametrize("block_bytes", [7, 1 << 18])
def test_every_way_of_saving_reads_the_same(save, block_bytes, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(decoding, "_SNIFF_BYTES", 64)
    assert signals(save(story())) == TOLD


def test_relative_times_add_up_over_ordinary_lines():
    log = f"[Feb 1 21:56] {xid(31)}\n[  +4.000000] usb 1-1: new device\n[  +4.000000] {xid(31)}\n"
    assert signals(log) == [("app_fault", 1)] * 2


def test_a_journal_message_in_bytes():
    assert signals(json.dumps({"MESSAGE": list(OFF_BUS.encode() + b"\xff"), "_TRANSPORT": "kernel"})) == [
        ("off_bus", 1)
    ]


@pytest.mark.parametrize(
    ("message", "before", "kind"),
    [
        (OFF_BUS, " 79", "off_bus"),
        (OFF_BUS, "b:00)", "off_bus"),
        (recovery(2, "Node Reboot Required"), " to 0x2", "gpu_hardware"),
        ("NVRM: GPU 0000:01:00.0: GPU has fallen off the bus.", " off", "off_bus"),
        (nvgpu("sm_lrf_ecc_uncorrected"), "  sm_", "memory_ecc"),
    ],
)
def test_a_line_that_a_paste_broke_in_two(message, before, kind):
    assert signals("[1.000000] " + message.replace(before, "\n" + before, 1)) == [(kind, 1)]


def test_a_retyped_line():
    assert signals("NVRM: Xid 79, GPU has fallen off the bus") == [("off_bus", 1)]


@pytest.mark.parametrize(
    "line",
    [
        f"Aug 10 15:36:05 host1 gpud[12]: saw {OFF_BUS}",
        f"Aug 10 15:36:05 host1 gpud[12]: [ 1.000000] {OFF_BUS}",
        f"Aug 10 15:36:05 host1 sudo: me : COMMAND=/bin/grep {OFF_BUS}",
        f"Aug 10 15:36:05 host1 {OFF_BUS}",
        "Xid 79 means that the GPU fell off the bus",
        f"$ echo '{OFF_BUS}' > /dev/kmsg",
        json.dumps({"MESSAGE": OFF_BUS, "_TRANSPORT": "stdout"}),
    ],
)
def test_another_programs_words_are_no_fault(line):
    assert signals(f"[0.100000] usb 1-1: new device\n{line}") == []


@pytest.mark.parametrize("wrapper", ["12,1,1,-;", "<11>[ 1.000000] ", "user  :warn  : [ 1.000000] "])
def test_lines_from_user_space_count_only_when_asked(wrapper):
    assert "--trust-user-lines" in parse(wrapper + OFF_BUS).stderr
    assert (signals(wrapper + OFF_BUS), signals(wrapper + OFF_BUS, "--trust-user-lines")) == ([], [("off_bus", 1)])


def test_a_bug_report_tells_each_fault_once():
    sections = {"  /var/log/kern.log:": WRAPPERS[16], "  journalctl -b -0:": WRAPPERS[8], "dmesg:": WRAPPERS[1]}
    report = "Start of NVIDIA bug report log file.\n" + "".join(f"\n{name}\n{story(w)}" for name, w in sections.items())
    assert signals(gzip.compress(report.encode())) == TOLD


@pytest.mark.parametrize("boundary", ["-- Boot " + "0" * 32 + " --", "-- Reboot --", "[0.000000] Linux version 6.8"])
def test_nothing_joins_across_a_boot(boundary):
    assert signals(f"[5.0] {OFF_BUS}\n[6.0] {DOWN}\n{boundary}\n[7.0] {UP}\n[8.0] {OFF_BUS}") == [("off_bus", 1)] * 2


def test_an_incident_runs_on_over_the_end_of_a_month():
    assert signals(f"Apr 30 23:59:59 kernel: {OFF_BUS}\nMay  1 00:00:01 kernel: {OFF_BUS}") == [("off_bus", 2)]


def test_links_at_boot_and_at_the_end():
    log = f"[0.0] Linux version 6.8\n[5.0] {DOWN}\n[8.0] {UP}\n[900.0] {DOWN}\n[901.0] NVRM: API mismatch: 1 and 2"
    assert signals(log) == [("info", 1)]
    assert "still down: ens1f0np0" in parse(log).stdout and "redo its installation" in parse(log).stdout


@pytest.mark.parametrize(
    "prefix", ["Aug 10 15:36:05 {} kernel: ", "{}: [1.000000] ", "kern.log:Aug 10 15:36:05 {} kernel: "]
)
def test_hosts_of_a_shared_log_are_kept_apart(prefix):
    found = json_lines(parse("".join(f"{prefix.format(host)}{OFF_BUS}\n" for host in "aba"), "--json").stdout)
    assert [(signal["host"], signal["count"]) for signal in found] == [("a", 2), ("b", 1)]


def test_faults_are_explained_and_text_stays_text():
    said = parse(
        f"[5.0] {xid(119, pid=9, name=chr(7) + 'x')}\n[6.0] {xid(500)}\n[7.0] {recovery(2, 'Node Reboot Required')}"
    ).stdout
    for words in (
        "NVIDIA's advice: reset the GPU",
        "Xid 500: not in the catalog",
        "\\x07x (pid 9)",
        "demands a reboot",
    ):
        assert words in said


def test_a_clean_log_is_told_from_no_log():
    said = parse("[1.000000] NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY]").stdout
    assert "No faults found" in said and "ran out of memory" in said and "journalctl -k -b -1" in said
    assert "No faults found" in parse("usb 1-1: new high-speed USB device number 2 using xhci_hcd").stdout
    for other in ("", "-- No entries --", "dmesg: read kernel buffer failed: Operation not permitted", "a,b\n1,2"):
        assert "no kernel log lines" in parse(other, expect=2).stderr


def test_a_long_line_is_cut_with_a_note():
    result = parse(f"[1.0] {DOUBLE_BIT} {'x' * 900_000}\n[900.0] {OFF_BUS}\n", "--json")
    assert (len(json_lines(result.stdout)), "Cut 1 line of more than 64 KiB" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "save"), [("plain.gz", bytes), ("packed.log", gzip.compress), ("x.gz", lzma.compress)]
)
def test_a_files_name_does_not_decide_how_it_is_read(tmp_path, name, save):
    (tmp_path / name).write_bytes(save(story().encode()))
    assert len(json_lines(invoke("parse", "--json", tmp_path / name).stdout)) == len(TOLD)


def test_a_broken_archive_never_reads_as_clean():
    result = parse(gzip.compress(story().encode())[:-12], expect=2)
    assert "could not be read to its end" in result.stderr and "No faults" not in result.stdout


def test_a_broken_archive_loses_only_its_last_block():
    ordinary = "".join(f"[{n}.0] usb 1-{n}: new device\n" for n in range(5000))
    assert "fallen off" in parse(gzip.compress((ordinary + story() + ordinary).encode())[:-100], expect=2).stdout


def test_one_bad_file_does_not_stop_the_others(tmp_path):
    (tmp_path / "good").write_text(story())
    (tmp_path / "journal").write_bytes(b"LPKSHHRH" + bytes(200))
    result = invoke("parse", "--json", tmp_path / "absent", tmp_path, tmp_path / "journal", tmp_path / "good", expect=2)
    assert len(json_lines(result.stdout)) == len(TOLD)
    assert all(cause in result.stderr for cause in ("No such file", "Is a directory", "journalctl --file"))


def test_an_inventorys_classes_and_patterns(tmp_path):
    settings = {
        "fleethealth_xid_classes": {31: "info"},
        "fleethealth_patterns": [{"pattern": "smmu", "kind": "off_bus"}],
    }
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"a": settings}}}))
    log = f"[1.0] {xid(31)}\n[2.0] arm-smmu-v3: timeout"
    assert signals(log, "-i", tmp_path / "hosts.json") == [("info", 1), ("off_bus", 1)]


PIECES = [piece.encode() for wrapper in WRAPPERS for piece in story(wrapper).split(" ")] + [b" ", b"\n", b"9" * 5000]


@given(st.lists(st.one_of(st.sampled_from(PIECES), st.binary(max_size=8))), st.sampled_from([b"", b" "]))
def test_no_input_crashes_the_parser(pieces, glue):
    log = b"[1.0] start\n" + glue.join(pieces) + f"\n[9.0] {OFF_BUS}\n".encode()
    found = LogReader(Classifier()).read(io.BytesIO(log)).found
    assert any(79 in item.incident.xids for item in found) or log.count(0) > 10
