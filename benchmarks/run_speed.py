"""`fleethealth run` against Ansible's own floor, one repair, and `status` on a large store.

Name some of quiet, quiet_lab, start, scale, repair and status to run only those.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fleethealth.core.model import Event
from fleethealth.store.backends import backend_for
from fleethealth.store.database import Store
from support.commands import BIN, RunningLab, execute
from support.large_inventory import LIMIT, large_fleet, stores
from support.lines import OFF_BUS
from support.servers.openssh import OpenSshFleet

PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable
FORKS = "--forks=16"
BURN_IN_SECONDS = 0.2


def medians(rounds: int, *works: Callable[[], object]) -> list[float]:
    """They take turns, after one round that opens the connections."""
    seconds: list[list[float]] = [[] for _work in works]
    for _round in range(rounds + 1):
        for work, taken in zip(works, seconds, strict=True):
            began = time.perf_counter()
            work()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in seconds]


def ping(fleet: RunningLab, hosts: str = "all", forks: str = FORKS) -> Callable[[], object]:
    return lambda: execute(BIN / "ansible", "-i", fleet.inventory, forks, "-m", "ping", hosts)


def quiet(folder: Path) -> None:
    with OpenSshFleet(folder).start(64, python=PYTHON).lighten() as fleet:
        ours, floor = medians(3, lambda: fleet.run(FORKS), ping(fleet))
    print(f"run on 64 quiet hosts: {ours:.1f} s; {ours / floor:.2f} times the {floor:.1f} s of ansible -m ping")


def quiet_lab(folder: Path) -> None:
    fleet = RunningLab(folder, 32)
    try:
        ours, floor = medians(3, lambda: fleet.run("--forks=8"), ping(fleet, forks="--forks=8"))
    finally:
        fleet.down()
    print(f"run on 32 quiet lab hosts: {ours:.1f} s; {ours / floor:.2f} times the {floor:.1f} s of ansible -m ping")


def timed_run(fleet: RunningLab, state: str) -> tuple[float, float]:
    """The seconds until it begins to survey, and until it has ended."""
    began = time.perf_counter()
    with fleet.start_run(LIMIT, "--state", state) as process:
        said = [(time.perf_counter() - began, line) for line in process.stdout]
    assert process.returncode == 0 and any("surveyed 5 of 5" in line for _at, line in said), said[:20]
    return next(at for at, line in said if "surveying" in line), time.perf_counter() - began


def start(folder: Path) -> None:
    with large_fleet(folder, PYTHON) as fleet:
        (floor,) = medians(1, ping(fleet, "node-*"))
        for kind, state in stores(folder):
            for store in ("new", "filled"):
                started, ended = timed_run(fleet, state)
                print(
                    f"run --limit, 5 of 10,000, {store} {kind} store: surveys after {started:.1f} s, ends after "
                    f"{ended:.1f} s; {ended / floor:.2f} times the {floor:.1f} s of ansible -m ping on the five"
                )


def scale(folder: Path) -> None:
    seconds = {}
    for count in (25, 250):
        with OpenSshFleet(folder / str(count)).start(count, python=PYTHON).lighten() as fleet:
            fleet.set(ansible_ssh_args="-o ControlMaster=auto -o ControlPersist=10m")
            (seconds[count],) = medians(3, lambda: fleet.run(FORKS))
    print(
        f"run on 250 hosts: {seconds[250]:.1f} s; {seconds[250] / seconds[25]:.1f} times the {seconds[25]:.1f} s on 25"
    )


def repair(folder: Path) -> None:
    lab = RunningLab(folder, 3)
    try:
        for name in lab.layout():
            lab.inject(name, "--line", OFF_BUS)
            lab.run()
        (floor,) = medians(3, ping(lab, "node-1"))
    finally:
        lab.down()
    moves = lab.events("transition")
    began, ended = ([move["at"] for move in moves if move["to"] == state] for state in ("cordoned", "healthy"))
    seconds = statistics.median(end - start for start, end in zip(began, ended, strict=True)) - BURN_IN_SECONDS
    print(f"a reset repair, less its load: {seconds:.1f} s; {seconds / floor:.1f} times the {floor:.1f} s of one ping")


def status(folder: Path) -> None:
    lab = RunningLab(folder, 1)
    try:
        lab.run()
    finally:
        lab.down()
    (small,) = medians(5, lambda: execute(BIN / "fleethealth", "status", "--state", lab.state))
    with Store.open(backend_for(lab.state)).transaction() as records:
        fleet = records.load_fleet()
        fleet.machines = {
            f"m{n}": replace(fleet.machines["node-1"], name=f"m{n}", position=n + 1) for n in range(10_000)
        }
        records.save_fleet(fleet)
        records.append_events(
            Event(time.time(), "signal", {"machine": f"m{n % 10_000}", "kind": "info", "reason": "Xid 45"})
            for n in range(1_000_000)
        )
    (large,) = medians(5, lambda: execute(BIN / "fleethealth", "status", "--state", lab.state))
    print(
        f"status on 10,000 machines and a million events: {large:.1f} s; {large / small:.1f} times that on one machine"
    )


if __name__ == "__main__":
    for part in (quiet, quiet_lab, start, scale, repair, status):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
