"""`fleethealth parse` against grep, on ordinary kernel logs with a few faults in them."""

import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

FLEETHEALTH = str(Path(sys.executable).with_name("fleethealth"))
GREP = ["grep", "-ciE", "xid|nvrm|nvgpu|link|carrier"]
RUNS = 5
# With their weights. None has one of grep's words, which is the case that grep is quickest at.
QUIET_MESSAGES = {
    'audit: type=1400 audit(1700000000.{n}:{n}): apparmor="STATUS" operation="profile_load" name="docker-default"': 20,
    "[UFW BLOCK] IN=eth0 OUT= SRC=192.0.2.7 DST=192.0.2.1 LEN=40 TTL=242 ID={n} PROTO=TCP SPT={n} DPT=22": 20,
    "docker0: port 1(veth{n}) entered forwarding state": 20,
    "usb 1-1: new high-speed USB device number {n} using xhci_hcd": 10,
    "EXT4-fs (nvme0n1p2): mounted filesystem with ordered data mode. Quota mode: none.": 10,
    "python3[{n}]: segfault at 0 ip 00007f3c1a2b{n} sp 00007ffd error 4 in libc.so.6": 17,
}
# About one line in thirty has one.
MESSAGES = {
    **QUIET_MESSAGES,
    "IPv6: ADDRCONF(NETDEV_CHANGE): veth{n}: link becomes ready": 2,
    "NVRM: GPU0 rpcRmApiControl_dce: NVRM_RPC_DCE: Failed RM ctrl call cmd:0x{n} result 0xffff": 1,
}
FAULT = "NVRM: Xid (PCI:0000:01:00): 31, pid={n}, name=python3, channel 0x00000008"
LINES_PER_FAULT = 100_000


def write_log(path: Path, lines: int, weights: dict[str, int] = MESSAGES) -> None:
    generator = random.Random(1)
    with path.open("w") as log:
        for start in range(0, lines, LINES_PER_FAULT):
            messages = [FAULT, *generator.choices(list(weights), list(weights.values()), k=LINES_PER_FAULT - 1)]
            for number, message in enumerate(messages, start):
                log.write(f"[{number / 10:12.6f}] {message.format(n=number % 9973 + 1)}\n")


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(argv: list[str]) -> tuple[float, float, bytes]:
    """Processor seconds, peak megabytes and output. The peak is GNU time's, since a child inherits this process's."""
    before = _children_seconds()
    done = subprocess.run(
        ["time", "-f", "%M", *argv], capture_output=True, check=True, env=dict(os.environ, LC_ALL="C")
    )
    return _children_seconds() - before, int(done.stderr.split()[-1]) / 1024, done.stdout


def compare(log: Path, lines: int) -> str:
    pairs = [(measure([*GREP, str(log)]), measure([FLEETHEALTH, "parse", "--json", str(log)])) for _ in range(RUNS)]
    if any(len(ours[2].splitlines()) != lines // LINES_PER_FAULT for _grep, ours in pairs):
        sys.exit("parse did not find every planted fault")
    grep, parse = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    peak = max(ours[1] for _grep, ours in pairs)
    return f"parse {parse:.2f} s, grep {grep:.2f} s, ratio {parse / grep:.1f}, {peak:.0f} MB"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "kern.log")
        for name, weights in (("3% match", MESSAGES), ("only faults match", QUIET_MESSAGES)):
            for lines in (1_000_000, 10_000_000):
                write_log(log, lines, weights)
                print(f"{name:>17}, {lines:>10,} lines: {compare(log, lines)}")


if __name__ == "__main__":
    main()
