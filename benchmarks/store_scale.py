"""What a decision costs with many machines in the store, against few, on SQLite and PostgreSQL.

Name surveys or watch to run only that.
"""

import gc
import json
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from fleethealth.control.configuration import Configuration
from fleethealth.control.controller import Controller
from fleethealth.core.engine import Driver
from fleethealth.core.model import Outcome, Result
from fleethealth.core.settings import FleetSettings, HostSettings
from fleethealth.core.settings.policy import Policy
from fleethealth.lab.machine import Machine
from fleethealth.store.backends import backend_for
from fleethealth.store.database import Store
from support.commands import invoke
from support.hosts import Surveyor
from support.large_inventory import LIMIT, large_fleet, stores
from support.lines import OFF_BUS, xid
from support.watching import Watch

PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable
BATCH = 1000
IDLE_SECONDS = 30


class Replies:
    """A lab server's real replies, quiet and with a fault, made over as those of any number of machines."""

    def __init__(self, folder: Path, machine: Machine | None = None) -> None:
        machine = machine or Machine.create(Path(tempfile.mkdtemp(dir=folder)), "server", "server")
        surveyor = Surveyor(machine, probe_seconds=20)
        surveyor.look(), surveyor.look()
        quiet = json.dumps(surveyor.result)
        machine.log([OFF_BUS])
        surveyor.look()
        self._texts, self._identity = (quiet, json.dumps(surveyor.result)), surveyor.result["identity"]

    def of(self, name: str, has_fault: bool = False) -> dict[str, Any]:
        text = self._texts[has_fault]
        for own in (self._identity["boot_id"], self._identity["serial"], *self._identity["macs"]):
            text = text.replace(own, f"{own}-{name}")
        reply = json.loads(text)
        reply["received_at"], reply["cursor"]["uptime"] = time.time(), time.monotonic()
        return reply


def controller_of(state: str, names: list[str]) -> Controller:
    policy = Policy(FleetSettings(), dict.fromkeys(names, HostSettings(mode="repair")))
    store = Store.open(backend_for(state))
    store.keep_connections()
    return Controller(store, Configuration(policy, store.backend, None), Driver("benchmark", 30), lambda _event: None)


def take_in(controller: Controller, names: list[str], replies: Replies, has_fault: bool = False) -> tuple[float, float]:
    """The controller's processor time, and the time on the clock, without that of making the replies."""
    used = passed = 0.0
    for first in range(0, len(names), BATCH):
        results = {name: replies.of(name, has_fault) for name in names[first : first + BATCH]}
        processor, clock = time.process_time(), time.perf_counter()
        answered = controller.observe(controller.survey_starts(results), time.time(), results)
        used, passed = used + time.process_time() - processor, passed + time.perf_counter() - clock
        assert answered == len(results)
    return used, passed


def step_seconds(controller: Controller, names: list[str], replies: Replies) -> float:
    """The median transaction of ten repairs."""
    seconds = []
    for name in names[:10]:
        take_in(controller, [name], replies, has_fault=True)
        while True:
            began = time.perf_counter()
            if not (steps := controller.advance()):
                break
            claimed = time.perf_counter()
            controller.record(steps[0], Outcome(Result.DONE))
            seconds += [claimed - began, time.perf_counter() - claimed]
    assert len(seconds) == 100
    return statistics.median(seconds)


def by_size(folder: Path, *sizes: int) -> Iterator[tuple[str, str, int]]:
    for size in sizes:
        (folder / str(size)).mkdir()
        yield from ((kind, state, size) for kind, state in stores(folder / str(size)))


def surveys(folder: Path) -> None:
    replies, rates, steps = Replies(folder), {}, {}
    for kind, state, size in by_size(folder, 100, 100_000):
        names = [f"machine-{number}" for number in range(size)]
        controller = controller_of(state, names)
        take_in(controller, names, replies)
        gc.freeze()  # as `watch` does with its inventory
        sample = random.Random(1).sample(names, min(size, 20_000))
        rounds = [take_in(controller, sample, replies) for _round in range(max(2000 // size, 1))]
        used, passed = (sum(each) / len(rounds) for each in zip(*rounds, strict=True))
        rates[kind, size], steps[kind, size] = len(sample) / used, step_seconds(controller, sample, replies)
        if size > 100:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            print(
                f"quiet surveys, {size:,} machines in {kind}: {rates[kind, size]:,.0f} a second of the controller's "
                f"processor time, {len(sample) / passed:,.0f} a second by the clock, in {peak:.0f} MB; "
                f"{rates[kind, size] / rates[kind, 100]:.2f} times the rate with 100\n"
                f"a repair's transaction there: {steps[kind, size] * 1000:.1f} ms; "
                f"{steps[kind, size] / steps[kind, 100]:.2f} times its cost with 100"
            )


def watch(folder: Path) -> None:
    replies, generator, medians = Replies(folder), random.Random(1), {}
    for kind, state, size in by_size(folder, 100, 10_000):
        with large_fleet(Path(tempfile.mkdtemp(dir=folder)), PYTHON, size) as fleet:
            with Watch(fleet.inventory, LIMIT, "--state", state):
                listed = json.loads(invoke("status", "--json", "--state", state).output)["machines"]
            names = [each["name"] for each in listed]
            take_in(controller_of(state, names), [name for name in names if name not in fleet.ports], replies)
            delays = []
            with Watch(fleet.inventory, LIMIT, "--state", state) as watching:
                for gpu in range(10):
                    for name in fleet.ports:
                        time.sleep(generator.uniform(0.1, 0.4))
                        seen, began = len(watching.lines), time.perf_counter()
                        fleet.machine(name).log([xid(79, "GPU has fallen off the bus.", gpu=f"0000:{gpu:02x}:00")])
                        watching.said(f"{name:12} BLAMED", seen)
                        delays.append(time.perf_counter() - began)
                    for name in fleet.ports:
                        invoke("release", "--state", state, name)
                process = psutil.Process(watching.process.pid)
                before = sum(process.cpu_times()[:2])
                time.sleep(IDLE_SECONDS)
                idle = (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS
            medians[kind, size] = statistics.median(delays)
            print(
                f"watch of five, {size:,} machines in {kind}: line to verdict {medians[kind, size] * 1000:.0f} ms, "
                f"{medians[kind, size] / medians[kind, 100]:.2f} times that with 100; idle {idle:.1%} of a core"
            )


if __name__ == "__main__":
    for part in (surveys, watch):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
