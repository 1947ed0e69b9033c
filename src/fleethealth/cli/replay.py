import json

import click

from fleethealth.cli.options import GetOptions, ansible_options, json_option, state_option
from fleethealth.cli.state import existing_store
from fleethealth.control.ansible.inventory import load_inventory
from fleethealth.core.replay import compare
from fleethealth.display.presentation import date_and_time
from fleethealth.text import counted, printable


@click.command()
@ansible_options
@state_option
@json_option
def replay(ansible: GetOptions, state: str | None, as_json: bool) -> None:
    """Judge the stored signals again under the inventory's settings and -e, and show which verdicts would change.

    For example: fleethealth replay -i INVENTORY -e fleethealth_gpu_jobs=2
    """
    inventory = load_inventory(ansible(), state)
    store = existing_store(inventory.configuration.state)
    history = list(store.events(types=("verdict", "transition", "decision")))
    verdicts = compare(store.batches(), history, inventory.configuration.policy, store.kept_samples())
    if ansible().limit:
        verdicts = [verdict for verdict in verdicts if verdict["subject"] in inventory.selected]
    changed = [verdict for verdict in verdicts if verdict["change"] != "none"]
    for verdict in changed:
        rule = verdict["rule"] + (" in shadow" if verdict.get("shadow") else "")
        what = f"{rule} blames {verdict['subject']}: {verdict['reason']}"
        line = f"{date_and_time(verdict['at'])}  {verdict['change']:<8} {what}"
        click.echo(json.dumps(verdict) if as_json else printable(line))
    click.echo(
        f"{counted(len(changed), 'verdict')} would change, and {len(verdicts) - len(changed)} would not.", err=as_json
    )
