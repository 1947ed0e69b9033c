"""The commands that only read the store."""

import json
import sys
import time

import click

from fleethealth.cli.options import NEEDS_PERSON, GetOptions, ansible_options, json_option, state_option
from fleethealth.control.inventory import Inventory, load_inventory
from fleethealth.core.engine import enrol
from fleethealth.core.status import describe
from fleethealth.errors import InputError
from fleethealth.presentation import date_and_time, event_line, status_lines
from fleethealth.store.backends import Backend, Sqlite, backend_for
from fleethealth.store.database import Store


def existing_store(state: str | Backend) -> Store:
    backend = backend_for(state) if isinstance(state, str) else state
    store = Store.find(backend)
    if store is None:
        raise InputError(f"there is no state at {backend}; `fleethealth run` makes it, or name another by --state")
    return store


def _open(ansible: GetOptions, state: str | None) -> tuple[Store, Inventory | None]:
    if state:
        return existing_store(state), None
    inventory = load_inventory(ansible())
    # Before the first run there is no store, and every machine is shown as not surveyed.
    return Store.find(inventory.configuration.state) or Store.open(Sqlite(None)), inventory


@click.command()
@ansible_options
@state_option
@json_option
def status(ansible: GetOptions, state: str | None, as_json: bool) -> None:
    """Show the fleet as it was last seen. With --state no inventory is loaded."""
    store, inventory = _open(ansible, state)
    with store.transaction(write=False) as records:
        fleet = records.load_fleet()
    if inventory:
        enrol(fleet, inventory.configuration.policy)
    report = describe(fleet, time.time())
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
        if shown is None or event.subject in shown:
            click.echo(json.dumps(event.as_json()) if as_json else event_line(event, date_and_time))
