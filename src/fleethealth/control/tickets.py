"""A ticket file for each quarantine, with its evidence, and for faults that keep coming with nobody to blame."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.plugin_utils import evidence, private_files
from fleethealth.control.configuration import Configuration
from fleethealth.core.engine import Engine
from fleethealth.core.model import (
    Machine,
    Operation,
    State,
)
from fleethealth.notifications.wording import render
from fleethealth.store.records import Records
from fleethealth.text import printable

SIGNALS_SHOWN = 10
SIGNALS_SAVED = 200
OPERATIONS_SAVED = 50


def _text(lines: list[str]) -> str:
    return "".join(f"{printable(line)}\n" for line in lines)


def _bundle(machine: Machine, repair: Operation, records: Records) -> dict[str, str]:
    """It is made from the store, so a machine that never came back has one too."""
    documents = {
        "facts": {"machine": machine.name, **(asdict(machine.look) if machine.look else {})},
        "repair": {
            "started_at": repair.started_at,
            "verdict": asdict(machine.verdict) if machine.verdict else None,
            "attempts": list(map(asdict, repair.attempts)),
            "quarantined_because": machine.reason,
            "past_repairs": list(map(asdict, machine.past_repairs)),
            "conditions": list(map(asdict, machine.conditions)),
            "history": list(map(asdict, records.history.operations(machine.name, OPERATIONS_SAVED))),
        },
        "signals": list(map(asdict, records.latest_signals(machine.name, SIGNALS_SAVED))),
    }
    files = {f"{name}.json": json.dumps(document, indent=1) + "\n" for name, document in documents.items()}
    return files | {f"kernel-at-{action}.log": _text(lines) for action, lines in repair.logs.items()}


def _write(
    engine: Engine,
    folder: Path,
    machine: str,
    at: float,
    text: str,
    now: float,
    bundles: Mapping[Path, Mapping[str, str]],
) -> str | None:
    """A ticket that cannot be written stops nothing, and is tried again at the next change."""
    path = folder / f"{evidence.file_stem(machine, at)}.txt"
    try:
        private_files.make_folder(folder)
        for bundle, files in bundles.items():
            evidence.save(bundle, files)
        private_files.write(path, f"{text}\n")
    except OSError as error:
        failure = f"its ticket cannot be written to {folder}: {error.strerror}; check fleethealth_ticket_dir"
        if engine.fleet.ticket_failure != failure:
            engine.journal.notice(now, machine, failure)
        engine.fleet.ticket_failure = failure
        return None
    engine.fleet.ticket_failure = None
    engine.journal.add(now, "ticket", machine=machine, path=str(path), reason=f"ticket written to {path}")
    return str(path)


def write_missing(engine: Engine, records: Records, configuration: Configuration, now: float) -> None:
    fleet, folder = engine.fleet, configuration.tickets or Path()

    def worded(machine: str, **values: Any) -> str:
        signals = records.latest_signals(machine, SIGNALS_SHOWN)
        blank: dict[str, Any] = {"verdict": None, "conditions": [], "attempts": [], "evidence": None}
        return render(configuration.templates, "ticket.j2", machine=machine, signals=signals, **{**blank, **values})

    for machine in fleet.machines.values():
        name, repair = machine.name, machine.operation
        if machine.state is State.QUARANTINED and repair and not repair.ticket:
            bundle = evidence.folder_of(folder, name, repair.started_at)
            known: dict[str, Any] = {"verdict": machine.verdict, "attempts": repair.attempts, "evidence": str(bundle)}
            known["conditions"] = machine.conditions
            text = worded(name, kind="quarantine", at=machine.since, reason=machine.reason, **known)
            repair.ticket = _write(
                engine, folder, name, machine.since, text, now, {bundle: _bundle(machine, repair, records)}
            )
    for ticket in list(fleet.unwritten_tickets):
        text = worded(ticket.machine, kind="unexplained", at=ticket.at, reason=ticket.reason)
        if _write(engine, folder, ticket.machine, ticket.at, text, now, {}):
            fleet.unwritten_tickets.remove(ticket)
