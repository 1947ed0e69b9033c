import contextlib
import functools
import json
import os
import signal
import sys
import time
from dataclasses import replace

import click

from ansible_collections.fleethealth.gpu.plugins.plugin_utils.lease import driver_name
from fleethealth.cli.options import GetOptions, ansible_options, auto_slice_option, json_option, state_option
from fleethealth.control.ansible.inventory import Inventory, load_inventory
from fleethealth.control.ansible.runner import Ansible
from fleethealth.control.controller import Controller
from fleethealth.core.engine import Driver
from fleethealth.core.model import Event
from fleethealth.display.presentation import date_and_time, event_line
from fleethealth.drivers.watch.output import Output
from fleethealth.store.backends import Sqlite
from fleethealth.store.database import Store
from fleethealth.text import counted, printable

# Each stream has a socket, and some a jump's too.
DESCRIPTORS = 65536


def _allow_many_sockets() -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(DESCRIPTORS, hard)), hard))


@click.command()
@click.option("--listen", metavar="[ADDRESS:]PORT", help="Serve the report and the metrics; by default on loopback.")
@auto_slice_option
@ansible_options
@state_option
@json_option
def watch(
    ansible: GetOptions, listen: str | None, part: tuple[int, int] | str | None, state: str | None, as_json: bool
) -> None:
    """Follow every machine's log live, and judge and repair without end. SIGHUP reloads the inventory."""
    from fleethealth.drivers.watch.auto_slice import AutoSlice
    from fleethealth.drivers.watch.watcher import Watcher

    def say(text: str) -> None:
        (stderr if as_json else stdout).print(printable(f"{date_and_time(time.time())}  {text}"))

    def on_loss(count: int) -> None:
        say(f"{counted(count, 'line')} could not be printed; `fleethealth events` has every event")

    def on_event(event: Event) -> None:
        stdout.print(json.dumps(event.as_json()) if as_json else event_line(event, date_and_time))

    @functools.lru_cache(maxsize=1)  # or each reload would repeat them
    def warn(warnings: str) -> None:
        for warning in warnings.splitlines():
            stderr.print(printable(warning))

    def load() -> Inventory:
        inventory = load_inventory(options, state, with_access=True)
        warn(inventory.warnings)
        return inventory

    stdout, stderr = Output(sys.stdout, on_loss), Output(sys.stderr, on_loss)
    for output in (stdout, stderr):
        click.get_current_context().call_on_close(output.close)
    options = replace(ansible(), part=part if isinstance(part, tuple) else None)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    _allow_many_sockets()
    inventory = load()
    store = Store.open(inventory.configuration.state)
    store.check()
    store.keep_connections()
    controller = Controller(store, inventory.configuration, Driver(driver_name(os.getpid())), on_event)
    auto_slice = AutoSlice(store, controller.driver.name, say) if part == "auto" else None
    if auto_slice and isinstance(store.backend, Sqlite):
        say("the store is a SQLite file, so only controllers on this computer can share the fleet")
    watcher = Watcher(controller, Ansible(options, inventory), inventory, say, load, auto_slice)
    signal.signal(signal.SIGHUP, lambda _number, _frame: watcher.reload())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda _number, _frame: watcher.interrupt())
    with contextlib.ExitStack() as stack:
        if listen:
            from fleethealth.drivers.watch.web import serving

            say(f"serving the report at {stack.enter_context(serving(listen, store))}")
        watcher.run()
