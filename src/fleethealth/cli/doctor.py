import json
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

import click

from fleethealth.cli.options import NEEDS_PERSON, GetOptions, ansible_options, json_option, state_option
from fleethealth.control import bmcs
from fleethealth.control.ansible.inventory import load_inventory
from fleethealth.control.ansible.runner import Ansible
from fleethealth.control.configuration import Configuration
from fleethealth.core.model import Alert, Message, Severity
from fleethealth.core.settings import HostSettings
from fleethealth.doctor import (
    FAIL,
    OK,
    Finding,
    diagnose_bmc,
    diagnose_controller,
    diagnose_host,
    diagnose_identities,
    reads_its_own_bmc,
)
from fleethealth.errors import FleetHealthError
from fleethealth.notifications.posting import payload
from fleethealth.text import counted, printable

_ON_THE_HOST = ("drain_command", "resume_command", "burn_in_command", "burn_in_check_command")


def _order(host: HostSettings) -> dict[str, Any]:
    commands = {name: getattr(host, name)[0] for name in _ON_THE_HOST if getattr(host, name)}
    return {"commands": commands, "rungs": [rung.value for rung in host.ladder if rung not in host.not_set_up()]}


def _read_bmcs(
    ansible: Ansible, configuration: Configuration, answers: Mapping[str, Mapping[str, Any]]
) -> dict[str, Mapping[str, Any]]:
    """Those that a pass would read over the network."""
    hosts = configuration.policy.hosts
    orders = {
        name: {**bmcs.order_for(hosts[name]), "settings": configuration.role_settings(name)}
        for name, answer in answers.items()
        if bmcs.protocol_of(hosts[name]) and not reads_its_own_bmc(answer)
    }
    results: dict[str, Mapping[str, Any]] = {}
    if orders:
        ansible.read_bmcs(orders, results.__setitem__)
    return results


def _send_tests(configuration: Configuration) -> Iterator[Finding]:
    alert = Alert("notice", None, Severity.INFO, "this is a test, sent by `fleethealth doctor`", time.time())
    for channel in (each for each in configuration.channels[1:] if not each.takes_spans):
        try:
            channel.send(payload(Message(alert, "notice", alert.since)))
        except FleetHealthError as error:
            yield Finding("test message", FAIL, f"{channel.label}: {error}", "check its URL, and the way to it")
        else:
            yield Finding("test message", OK, f"{channel.label} took it")


def _lines(findings: Mapping[str, list[Finding]]) -> Iterator[str]:
    """Hosts of which the same is to be said are said together."""
    alike: dict[tuple[Finding, ...], list[str]] = {}
    for name, found in findings.items():
        alike.setdefault(tuple(found), []).append(name)
    for shared, names in alike.items():
        yield ", ".join(names)
        for each in shared:
            yield f"  {each.level.upper() if each.level == FAIL else each.level:5} {each.check:14} {each.found}"
            if each.fix:
                yield f"{'':23}fix: {each.fix}"
        yield ""


@click.command()
@click.option("--notify", is_flag=True, help="Also send a test message to each receiver.")
@ansible_options
@state_option
@json_option
def doctor(ansible: GetOptions, notify: bool, state: str | None, as_json: bool) -> None:
    """Say what each machine has, what would fail, and the fix. It changes nothing."""
    inventory = load_inventory(ansible(), state)
    configuration, policy = inventory.configuration, inventory.configuration.policy
    for warning in inventory.warnings.splitlines():
        click.echo(printable(warning), err=True)
    click.echo(f"Looking at {counted(len(inventory.selected), 'machine')}.", err=True)
    answers: dict[str, Mapping[str, Any]] = {}
    seconds = 300 + sum(policy.hosts[name].survey_limit_seconds for name in inventory.selected)
    orders = {name: _order(policy.hosts[name]) for name in inventory.selected}
    runner = Ansible(ansible(), inventory)
    runner.steps(orders, seconds, answers.__setitem__, playbook="doctor")
    hosts = {name: list(diagnose_host(name, policy, answers[name])) for name in inventory.selected}
    outside = _read_bmcs(runner, configuration, answers)
    for name in inventory.selected:
        hosts[name] += diagnose_bmc(policy.hosts[name], answers[name], outside.get(name))
    for name, finding in diagnose_identities(configuration, answers):
        hosts[name].append(finding)
    own = [*diagnose_controller(configuration), *(_send_tests(configuration) if notify else ())]
    failures = sum(each.level == FAIL for found in (own, *hosts.values()) for each in found)
    if as_json:
        machines = {name: [each._asdict() for each in found] for name, found in hosts.items()}
        click.echo(json.dumps({"controller": [each._asdict() for each in own], "machines": machines}))
    else:
        ending = f"{counted(failures, 'thing')} would fail." if failures else "Nothing that was checked would fail."
        click.echo("\n".join(map(printable, [*_lines(hosts), *_lines({"The controller": own}), ending])))
    sys.exit(NEEDS_PERSON if failures else 0)
