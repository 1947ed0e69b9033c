"""`fleethealth watch` against real OpenSSH servers: how soon it acts, and what it costs while idle.

Name some of verdict, kernel, start, cordon and idle to run only those.
"""

import itertools
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import pytest

from support.clusters import NODES
from support.commands import BIN, execute, invoke, wait_until
from support.large_inventory import LIMIT, large_fleet, stores
from support.lines import xid
from support.servers.guest import Guest, booted, image, inventory
from support.servers.kubernetes import CACHE, PROGRAMS, Kubernetes
from support.servers.openssh import OpenSshFleet
from support.watching import Watch

# As a host has it, and not the controller's own.
PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable
MEGABYTE = 1e6
SOAK_SECONDS = 600
GUEST_FAULTS = 100
# In the guest. It sends a packet to each port that it is given, and echoes an empty line.
SENDER = """
import socket, sys
sender = socket.socket(type=socket.SOCK_DGRAM)
for line in sys.stdin:
    sender.sendto(b"", ("127.0.0.1", int(line))) if line.strip() else print(flush=True)
"""


def fault(fleet: OpenSshFleet, name: str, gpu: int) -> float:
    machine, began = fleet.machine(name), time.perf_counter()
    machine.log([xid(79, "GPU has fallen off the bus.", gpu=f"0000:{gpu:02x}:00")])
    return began


def dismiss_all(fleet: OpenSshFleet) -> None:
    for name in fleet.ports:
        invoke("release", "--state", fleet.state, name)


def all_streamed(fleet: OpenSshFleet) -> None:
    wait_until(
        lambda: time.sleep(1) or sum(each["streamed"] for each in fleet.status().values()) == len(fleet.ports), 600
    )


def summary(seconds: list[float], baseline: list[float], of_what: str) -> str:
    median, base = statistics.median(seconds), statistics.median(baseline)
    worst = statistics.quantiles(seconds, n=100, method="inclusive")[98]
    return (
        f"median {median * 1000:.0f} ms, p99 {worst * 1000:.0f} ms, of {len(seconds)}; "
        f"{median / base:.2f} times the {base * 1000:.1f} ms of {of_what}"
    )


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def verdict(folder: Path) -> None:
    generator, delays = random.Random(1), []
    with OpenSshFleet(folder).start(64, python=PYTHON).lighten() as fleet, Watch(fleet.inventory) as watch:
        all_streamed(fleet)
        for gpu in range(4):
            for name in fleet.ports:
                time.sleep(generator.uniform(0.1, 0.5))
                seen, began = len(watch.lines), fault(fleet, name, gpu)
                watch.said(f"{name:12} BLAMED", seen)  # which it says once that is committed
                delays.append(time.perf_counter() - began)
            dismiss_all(fleet)
        ssh = ["ssh", "-F", folder / "ssh_config", "-p", str(fleet.ports["node-1"]), "127.0.0.1", "true"]
        logins = [timed(lambda: execute(*ssh)) for _each in range(9)]
    print(f"kernel line to stored verdict, 64 hosts: {summary(delays, logins, 'ssh HOST true')}")


def prepare_faults(guest: Guest) -> Iterator[int]:
    """Returns ports. For a packet to one, the guest's kernel itself logs a fault, each on another GPU."""
    ports = range(1000, 1001 + 2 * GUEST_FAULTS)  # for both stores
    lines = (xid(79, "GPU has fallen off the bus.", gpu=f"0000:{gpu:02x}:00") for gpu in range(len(ports)))
    rules = "".join(f'udp dport {port} log prefix "{line} "; ' for port, line in zip(ports, lines, strict=True))
    table = f"table ip t {{ chain c {{ type filter hook output priority 0; {rules}}}; }}"
    guest.ssh(f"echo {shlex.quote(table)} | nft -f -")
    return iter(ports)


def kernel(folder: Path) -> None:
    try:
        image()
    except pytest.skip.Exception as reason:
        print(f"a real kernel's line to stored verdict: not measured: {reason}")
        return
    ssh = ["ssh", "-F", folder / "ssh_config", "root@guest", f"python3 -c {shlex.quote(SENDER)}"]
    with (
        booted(folder) as guest,
        subprocess.Popen(ssh, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as sender,
    ):
        generator, ports = random.Random(1), prepare_faults(guest)

        def round_trip() -> None:
            sender.stdin.write(b"\n")
            assert sender.stdout.readline() == b"\n"

        sender.stdin.write(b"%d\n" % next(ports))  # so that the first store too begins with a fault in the log
        round_trip()
        for kind, state in stores(folder):
            delays, trips = [], []
            with Watch(inventory(guest, ["root"], state=state, repeat_verdicts=3 * GUEST_FAULTS)) as watch:
                watch.said("1 of them streamed")
                watch.said("BLAMED")
                for port in itertools.islice(ports, GUEST_FAULTS):
                    invoke("release", "--state", state, "root")
                    time.sleep(generator.uniform(0.5, 0.8))  # any closer is a flood, which the follower paces
                    trips.append(timed(round_trip))
                    seen, began = len(watch.lines), time.perf_counter()
                    sender.stdin.write(b"%d\n" % port)
                    watch.said(f"{'root':12} BLAMED", seen)
                    delays.append(time.perf_counter() - began)
            print(f"a real kernel's line to stored verdict, {kind}: {summary(delays, trips, 'an SSH round trip')}")


def start(folder: Path) -> None:
    with large_fleet(folder, PYTHON) as fleet:
        floor = timed(lambda: execute(BIN / "ansible", "-i", fleet.inventory, "--list-hosts", "node-*"))
        for kind, state in stores(folder):
            for store in ("new", "filled"):
                began = time.perf_counter()
                with Watch(fleet.inventory, LIMIT, "--state", state):
                    seconds = time.perf_counter() - began
                print(
                    f"watch --limit, 5 of 10,000, {store} {kind} store: watching after {seconds:.1f} s; "
                    f"{seconds / floor:.2f} times the {floor:.1f} s of ansible --list-hosts"
                )


def cordon(folder: Path) -> None:
    if not (PROGRAMS / "kube-apiserver").exists():
        print(f"kernel line to cordon: not measured, since .ci/run has not put Kubernetes' servers in {CACHE}")
        return
    delays, by_hand = [], []
    with Kubernetes(folder) as cluster, OpenSshFleet(folder / "fleet").start(len(NODES), python=PYTHON) as fleet:
        cluster.start()

        def closed(node: str) -> float:
            while not cluster.node(node)["spec"].get("unschedulable"):
                time.sleep(0.01)
            return time.perf_counter()

        fleet.set(mode="cordon", cordon_cap="100%", scheduler="kubernetes", scheduler_environment=cluster.environment)
        with Watch(fleet.lighten().inventory) as watch:
            for gpu in range(5):
                for node in NODES:
                    seen, began = len(watch.lines), fault(fleet, node, gpu)
                    delays.append(closed(node) - began)
                    watch.said("cordon done", seen)
                dismiss_all(fleet)
                wait_until(lambda: all(each["state"] == "healthy" for each in fleet.status().values()))
        for verb in ("cordon", "uncordon") * 5:
            by_hand.append(timed(lambda: cluster.kubectl(f"{verb} node-1")))  # noqa: B023
    print(f"kernel line to cordon: {summary(delays, by_hand, 'kubectl cordon')}")


def cost(processes: list[psutil.Process], seconds: float) -> tuple[float, float]:
    """Each one's mean share of a core, with the commands that it ran, and its mean resident megabytes."""
    before = sum(sum(each.cpu_times()[:4]) for each in processes)
    time.sleep(seconds)
    used = sum(sum(each.cpu_times()[:4]) for each in processes) - before
    return used / seconds / len(processes), statistics.mean(each.memory_info().rss for each in processes) / MEGABYTE


def soak(fleet: OpenSshFleet, controller: psutil.Process) -> None:
    generator, marks = random.Random(1), []
    for second in range(SOAK_SECONDS + 1):
        if second % 120 == 0:
            marks.append(f"{controller.memory_info().rss / MEGABYTE:.0f} MB, {controller.num_fds()} files")
        fleet.cut(generator.choice(list(fleet.ports)))
        time.sleep(1)
    wait_until(lambda: all(map(fleet.followers, fleet.ports)))
    print(f"a connection cut each second; every two minutes: {'; '.join(marks)}")


def idle(folder: Path) -> None:
    sizes = {}
    for count in (25, 250):
        with (
            OpenSshFleet(folder / str(count)).start(count, python=PYTHON).lighten() as fleet,
            Watch(fleet.inventory) as watch,
        ):
            all_streamed(fleet)
            controller = psutil.Process(watch.process.pid)
            share, sizes[count] = cost([controller], 60)
            print(f"watch idle, {count} hosts: {share:.1%} of a core, {sizes[count]:.0f} MB")
            if count == 25:
                share, size = cost([each for name in fleet.ports for each in fleet.followers(name)], 90)
                with subprocess.Popen([PYTHON, "-I", "-S", "-c", "input()"], stdin=subprocess.PIPE) as bare:
                    _share, least = cost([psutil.Process(bare.pid)], 1)
                    bare.communicate(b"\n")
                print(f"follower: {share:.2%} of a core, {size:.1f} MB; {size / least:.1f} times a bare Python")
            else:
                print(f"each further host: {(sizes[250] - sizes[25]) / 225:.2f} MB")
                soak(fleet, controller)


if __name__ == "__main__":
    for part in (verdict, kernel, start, cordon, idle):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
