"""The commands for the store as a whole."""

import json
import signal
from dataclasses import asdict

import click

from fleethealth.cli.options import GetOptions, ansible_options, json_option, state_option
from fleethealth.control.ansible.inventory import load_inventory
from fleethealth.errors import InputError
from fleethealth.store.backends import backend_for
from fleethealth.store.copying import copy_store
from fleethealth.text import counted, printable


@click.group()
def state() -> None:
    """Back up the store, or move it between SQLite and PostgreSQL."""


@state.command()
@click.option(
    "--to",
    required=True,
    type=click.Path(readable=False),
    metavar="PATH|URL",
    help="A new SQLite file, or an empty PostgreSQL database.",
)
@ansible_options
@state_option
@json_option
def copy(ansible: GetOptions, to: str, state: str | None, as_json: bool) -> None:
    """Copy the store as it is at one moment. Controllers may keep running."""
    if to in ("", "-"):
        raise InputError("a store cannot be printed; name a new file or an empty database with --to")
    if ansible().limit:
        raise InputError("a copy is of the whole store; leave out --limit")
    try:
        target = backend_for(to)
    except InputError as error:
        raise InputError(f"--to: {error}") from error
    source = backend_for(state) if state else load_inventory(ansible()).configuration.state
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is removed
    try:
        result = copy_store(source, target)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    if as_json:
        click.echo(json.dumps({"from": str(source), "to": str(target), **asdict(result)}))
        return
    lines = [f"Copied {counted(sum(result.rows.values()), 'row')} of schema {result.revision}, {source} to {target}."]
    if result.foreign_tables:
        lines.append(f"Left out, since they are not fleethealth's tables: {', '.join(result.foreign_tables)}.")
    if result.replaced_nuls:
        lines.append(f"PostgreSQL takes no NUL, so it became U+FFFD in {counted(result.replaced_nuls, 'value')}.")
    lines.append("Machines take the copy for the same store. Stop every controller of the original before you use it.")
    click.echo("\n".join(map(printable, lines)))
