"""Plays seeds, one after another on one store."""

import contextlib
import time
from types import SimpleNamespace
from unittest import mock

from ansible_collections.fleethealth.gpu.plugins.module_utils.burn_in import gpu_check
from ansible_collections.fleethealth.gpu.plugins.module_utils.rungs import (
    power,
    reimaging,
)
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers import plain_host
from ansible_collections.fleethealth.gpu.plugins.module_utils.session import ledger
from fleethealth.core.model import Kind
from fleethealth.store import schema
from fleethealth.store.backends import Sqlite

from .machine import Machine
from .promises import CrashError
from .world import DAY, TURNS, CrashingStore, World


def play(seeds):
    """Returns every rung that ran. A broken promise names its seed."""
    store, done, world = CrashingStore.open(Sqlite(None)), [], None
    with (
        mock.patch.object(ledger, "lease_clock", lambda: world.now),
        mock.patch.object(power, "time", SimpleNamespace(time=time.time, sleep=lambda _seconds: None)),
        mock.patch.object(plain_host, "excerpt", lambda _host: []),
        mock.patch.object(reimaging, "excerpt", lambda _host, _count: []),
        mock.patch.object(ledger, "end_of_log", Machine.end_of_log),
        mock.patch.object(gpu_check, "end_of_log", Machine.end_of_log),
    ):
        for seed in seeds:
            with store._connection(write=True) as connection:
                for table in reversed(schema.metadata.sorted_tables):
                    rows = table.delete()
                    connection.execute(rows.where(table.c.name != "identity") if table is schema.documents else rows)
            world = World(store, seed)
            try:
                world.disturb(world.processes[0])
                for machine in world.random.sample(list(world.machines.values()), 2):
                    machine.fault(Kind.OFF_BUS, wrong_by=world.random.choice([0, DAY]))
                    machine.repairs_needed, machine.busy = world.random.randrange(5), True
                    machine.stubborn = world.random.random() < 0.15
                with contextlib.suppress(CrashError):
                    world.survey(world.processes[0])
                for _turn in range(TURNS):
                    world.turn()
                world.judge(world.settle())
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
            done += world.done
    return done
