"""`fleethealth simulate --json` on a large scenario and on one a tenth its size, each against reading the YAML."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

FLEETHEALTH = str(Path(sys.executable).with_name("fleethealth"))
KINDS = {"app_fault": 70, "link_flap": 20, "info": 9, "memory_ecc": 0.5, "off_bus": 0.5}
SECONDS = 30 * 86400
HEAD = f"duration: {SECONDS}\nsettings: {{budget: 5%}}\ntakes: {{drain: 600, repair: 120, burn_in: 300}}\nmachines:\n"


def write_scenario(path: Path, machines: int) -> None:
    """A month of 100 signals a machine. There are 20 machines to a switch, and each job faults about 35 times."""
    generator, signals = random.Random(1), 100 * machines
    with path.open("w") as file:
        file.write(HEAD)
        file.writelines(f"  - {{name: m{number}, link: s{number // 20}}}\n" for number in range(machines))
        file.write("signals:\n")
        for number, kind in enumerate(generator.choices(list(KINDS), list(KINDS.values()), k=signals)):
            job = f", job: j{number // 50 + generator.randrange(5)}" if kind == "app_fault" else ""
            at, machine = number * SECONDS / signals, generator.randrange(machines)
            file.write(f"  - {{at: {at:.1f}, machine: m{machine}, kind: {kind}{job}}}\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scenario, output = Path(folder, "scenario.yml"), Path(folder, "events")
        for machines in (1_000, 10_000):
            write_scenario(scenario, machines)
            started = time.perf_counter()
            with scenario.open("rb") as file:
                sum(1 for _event in yaml.parse(file, yaml.CBaseLoader))
            reading = time.perf_counter() - started
            with output.open("w") as events:
                argv = ["time", "-f", "%e %M", FLEETHEALTH, "simulate", "--json", str(scenario)]
                measured = subprocess.run(argv, stdout=events, stderr=subprocess.PIPE, check=True).stderr
            seconds, kilobytes = map(float, measured.split())
            drains = output.read_text().count('"to": "draining"')
            print(
                f"{machines:>6,} machines, {100 * machines:>9,} signals, {drains:,} drains: {seconds:.1f} s, "
                f"{kilobytes / 1024:.0f} MB; {seconds / reading:.1f} times the {reading:.1f} s of libyaml alone"
            )


if __name__ == "__main__":
    main()
