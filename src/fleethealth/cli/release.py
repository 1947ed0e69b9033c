import getpass
import json

import click

from fleethealth.cli.options import GetOptions, ansible_options, json_option, state_option
from fleethealth.control.controller import Controller, driver_name
from fleethealth.control.inventory import load_inventory
from fleethealth.core.engine import Driver
from fleethealth.core.model import Event
from fleethealth.presentation import clock_time, event_line


@click.command()
@click.argument("host")
@ansible_options
@state_option
@json_option
def release(ansible: GetOptions, host: str, state: str | None, as_json: bool) -> None:
    """Dismiss a machine's verdict. The next run returns it to service, after a burn-in if it was quarantined."""

    def show(event: Event) -> None:
        click.echo(json.dumps(event.as_json()) if as_json else event_line(event, clock_time))

    Controller(load_inventory(ansible(), state).configuration, Driver(driver_name()), show).release(
        host, getpass.getuser()
    )
