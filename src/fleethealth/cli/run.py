import json
import os
import signal
import sys
import time

import click

from fleethealth.cli.options import NEEDS_PERSON, GetOptions, ansible_options, json_option, state_option
from fleethealth.control.controller import Controller, driver_name
from fleethealth.control.inventory import load_inventory
from fleethealth.control.one_pass import Pass
from fleethealth.control.runner import Ansible
from fleethealth.core.engine import Driver
from fleethealth.core.model import Event
from fleethealth.errors import FleetHealthError
from fleethealth.presentation import clock_time, event_line, plan_lines, status_lines
from fleethealth.text import printable


def _show(line: str, to_stderr: bool) -> None:
    try:
        click.echo(line, err=to_stderr)
    except OSError:
        # A closed pipe or terminal must not end a repair in the middle.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if to_stderr else sys.stdout).fileno())


@click.command()
@click.option("-C", "--check", is_flag=True, help="Survey, judge and print the plan. Change nothing anywhere.")
@ansible_options
@state_option
@json_option
def run(ansible: GetOptions, check: bool, state: str | None, as_json: bool) -> None:
    """Survey the fleet, judge its faults, and carry every repair as far as it can go."""
    inventory = load_inventory(ansible(), state)
    for warning in inventory.warnings.splitlines():
        _show(printable(warning), True)
    events: list[Event] = []

    def on_event(event: Event) -> None:
        events.append(event)
        _show(event_line(event, clock_time), as_json)

    selected = frozenset(inventory.selected)
    driver = Driver(driver_name(), inventory.configuration.policy.fleet.claim_seconds, selected)
    controller = Controller(inventory.configuration, driver, on_event, check)
    one_pass = Pass(
        controller,
        Ansible(ansible(), inventory),
        inventory,
        lambda text: _show(printable(f"{clock_time(time.time())}  {text}"), as_json),
    )
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda _number, _frame: one_pass.interrupt())
    one_pass.run(repair=not check)
    if one_pass.interruptions:
        raise FleetHealthError("interrupted; the next run carries on from here")

    status, plan = controller.status(), controller.plan() if check else None
    if as_json:
        planned = {} if plan is None else {"plan": plan}
        _show(json.dumps({**status, "events": [event.as_json() for event in events], **planned}), False)
    else:
        _show(
            "\n".join(["", *([] if plan is None else [*plan_lines(plan), ""]), *status_lines(status, time.time())]),
            False,
        )
    blamed_other = any(event.type == "gap" or event.details.get("blames") in ("job", "link") for event in events)
    if blamed_other or any(machine["needs_person"] for machine in status["machines"] if machine["name"] in selected):
        sys.exit(NEEDS_PERSON)
