"""The commands that only read the store."""

import json
import sys
import time

import click

from fleethealth.cli.options import NEEDS_PERSON, GetOptions, ansible_options, json_option, state_option
from fleethealth.control.inventory import Inventory, load_inventory
from fleethealth.core.engine import Engine
from fleethealth.core.status import describe
from fleethealth.presentation import date_and_time, event_line, status_lines
from fleethealth.store.database import Store, state_path


def _open(ansible: GetOptions, state: str | None) -> tuple[Store, Inventory | None]:
    if state:
        return Store.open(state_path(state), create=False), None
    inventory = load_inventory(ansible())
    path = inventory.configuration.state
    # Before the first run there is no store, and every machine is shown as not surveyed.
    return Store.open(path) if path.exists() else Store.scratch_copy(path), inventory


@click.command()
@ansible_options
@state_option
@json_option
def status(ansible: GetOptions, state: str | None, as_json: bool) -> None:
    """Show the fleet as it was last seen. With --state no inventory is loaded."""
    store, inventory = _open(ansible, state)
    with store.transaction(write=False) as records:
        fleet = records.load_fleet()
    report = describe(Engine(fleet, inventory.configuration.policy).fleet if inventory else fleet, time.time())
    if inventory and ansible().limit:
        report["machines"] = [machine for machine in report["machines"] if machine["name"] in inventory.selected]
    click.echo(json.dumps(report) if as_json else "\n".join(status_lines(report, time.time())))
    if any(machine["needs_person"] for machine in report["machines"]):
        sys.exit(NEEDS_PERSON)


@click.command()
@click.argument("subject", required=False)
@ansible_options
@state_option
@json_option
def events(ansible: GetOptions, subject: str | None, state: str | None, as_json: bool) -> None:
    """Print the journal, oldest first: all of it, or that of one machine, job or link."""
    store, inventory = _open(ansible, state)
    shown = set(inventory.selected) if inventory and ansible().limit else None
    for event in store.events(subject):
        if shown is None or event.details.get("machine", event.details.get("subject")) in shown:
            click.echo(json.dumps(event.as_json()) if as_json else event_line(event, date_and_time))
