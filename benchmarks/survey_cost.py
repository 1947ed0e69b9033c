"""What the sensors add to a quiet survey: in `run`, in the controller, and on the machine.

Each figure is a ratio to the commit before the sensors, which is taken from git and run in turn with this one.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support.commands import BIN, PROJECT, execute
from support.hosts import host_of, install_tool

BEFORE_SENSORS = "dd99781"
PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable
HOSTS, ROUNDS = 16, 5


def environment(tree: Path) -> dict[str, str]:
    paths = (tree / "src", tree / ".dev", PROJECT / "tests", PROJECT / "benchmarks")
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}


def ratio(what: str, unit: str, old: Callable[[], float], new: Callable[[], float]) -> None:
    """They take turns, after one round that warms them."""
    rounds = [(old(), new()) for _round in range(ROUNDS + 1)][1:]
    before, now = (statistics.median(each) for each in zip(*rounds, strict=True))
    print(f"{what}: {now:.2f} {unit}; {now / before:.2f} times the {before:.2f} before the sensors")


def answer_from_files(machine: Any) -> None:
    """The lab's nvidia-smi is a Python program, whose cost would hide the survey's own."""
    from ansible_collections.fleethealth.gpu.plugins.module_utils.hardware import nvidia_smi
    from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.sensors.gpu import FIELDS

    answers, few = machine.folder / "answers", nvidia_smi.NvidiaSmi(host_of(machine), 60)
    (answers / "few").write_text(few.status().ended.stdout)
    (answers / "many").write_text(nvidia_smi.NvidiaSmi(host_of(machine), 60, FIELDS).status().ended.stdout)
    script = 'case "$1" in *temperature*) set many;; --query*) set few;; esac'
    install_tool(machine, "nvidia-smi", f'{script}\nexec cat "{answers}/$*"')


def in_run(folder: Path, old: Path) -> None:
    from support.servers.openssh import OpenSshFleet

    def timed(tree: Path) -> float:
        state, began = folder / f"{tree.name}.db", time.perf_counter()
        execute(BIN / "fleethealth", "run", "-i", fleet.inventory, "--state", state, "-f8", env=environment(tree))
        return time.perf_counter() - began

    with OpenSshFleet(folder / "fleet").start(HOSTS, python=PYTHON) as fleet:
        for name in fleet.ports:
            answer_from_files(fleet.machine(name))
        ratio(f"run on {HOSTS} quiet hosts", "s", lambda: timed(old), lambda: timed(PROJECT))


def _controller_milliseconds(root: str) -> float:
    from store_scale import Replies, controller_of, take_in

    from fleethealth.lab.machine import Machine

    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(Path(root).parent, f"{folder}/machines/copy", symlinks=True)
        names, replies = [f"machine-{number}" for number in range(1000)], Replies(copy, Machine(Path(folder), "copy"))
        controller = controller_of(f"{folder}/state.db", names)
        take_in(controller, names, replies)
        return min(take_in(controller, names, replies)[0] for _round in range(3))


def _machine_milliseconds(root: str) -> float:
    from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import LogOptions
    from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.survey import take_survey
    from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host

    def used() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    cursor = take_survey(Host(root), None, LogOptions())["cursor"]
    began = used()
    for _round in range(50):
        cursor = take_survey(Host(root), cursor, LogOptions())["cursor"]
    return (used() - began) * 1000 / 50


def in_each_part(folder: Path, old: Path) -> None:
    from fleethealth.lab.machine import Machine

    def measured(tree: Path, part: str) -> Callable[[], float]:
        return lambda: json.loads(execute(sys.executable, __file__, part, machine.root, env=environment(tree)).stdout)

    for gpus in (1, 8):
        machine = Machine.create(folder, f"gpus-{gpus}", "server", gpus)
        answer_from_files(machine)
        for part in ("controller", "machine"):
            what = f"the {part}'s processor time for a survey of {gpus} GPUs"
            ratio(what, "ms", measured(old, part), measured(PROJECT, part))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print({"controller": _controller_milliseconds, "machine": _machine_milliseconds}[sys.argv[1]](sys.argv[2]))
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "before")
        tree.mkdir()
        archive = subprocess.run(["git", "-C", PROJECT, "archive", BEFORE_SENSORS], capture_output=True, check=True)
        subprocess.run(["tar", "-xC", tree], input=archive.stdout, check=True)
        execute(sys.executable, "-m", "compileall", "-q", tree / "src", tree / "plugins")
        for measure in (in_run, in_each_part):
            if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
                measure(Path(scratch), tree)
