import gc
import json
import sys
from collections import Counter
from pathlib import Path

import click

from fleethealth.cli.options import json_option
from fleethealth.core.model import State
from fleethealth.display.presentation import event_line
from fleethealth.simulation.scenario import load_scenario
from fleethealth.simulation.simulator import Simulation
from fleethealth.text import printable


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def simulate(file: Path, as_json: bool) -> None:
    """Play a scenario through the real rules, on a virtual clock. No machine is touched."""
    gc.set_threshold(100_000)  # a large scenario is millions of objects, which the collector would walk again and again
    simulation, write = Simulation(load_scenario(file)), sys.stdout.write
    for event in simulation.events():
        if as_json and event.type == "signal":
            continue  # a program has the scenario itself
        if as_json:
            at = int(event.at) if event.at % 1 == 0 else event.at
            write(json.dumps({"at": at, "type": event.type, **event.details}) + "\n")
        elif event.type != "condition" and (event.type != "outcome" or event.details["result"] != "done"):
            write(event_line(event, lambda at: f"{at:>6.10g} s") + "\n")
    if not as_json:
        machines = simulation.engine.fleet.machines.values()
        healthy = Counter(machine.state for machine in machines)[State.HEALTHY]
        others = [f"{machine.name} {machine.state}" for machine in machines if machine.state is not State.HEALTHY]
        click.echo("\n" + printable(f"At the end: {', '.join([f'{healthy} healthy', *others])}."))
