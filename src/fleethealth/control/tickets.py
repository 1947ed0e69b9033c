"""A ticket file for each quarantine, and for faults that keep coming with nobody to blame."""

import re
from datetime import UTC, datetime
from pathlib import Path

from fleethealth.core.engine import Engine
from fleethealth.core.model import Machine, Repair, State, Ticket
from fleethealth.store.records import Records
from fleethealth.text import printable

SIGNALS_SHOWN = 10


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _evidence(records: Records, machine: str) -> list[str]:
    lines = ["", "Latest signals:"]
    for signal in records.latest_signals(machine, SIGNALS_SHOWN):
        lines += [f"  {_time(signal.at)}  {signal}", *(f"      {line}" for line in signal.lines)]
    return lines


def _quarantine(machine: Machine, repair: Repair, records: Records) -> list[str]:
    lines = [f"{machine.name} is quarantined", "", f"When: {_time(machine.since)}", f"Why: {machine.reason}"]
    if machine.verdict:
        lines.append(f"Verdict: {machine.verdict.rule}, {machine.verdict.reason}")
    lines += ["", "Tried:"]
    lines += [f"  {_time(step.at)}  {step.action} {step.result}: {step.reason}" for step in repair.attempts]
    lines += [*_evidence(records, machine.name), "", "It stays cordoned and holds a slot of the budget.", ""]
    return [
        *lines,
        f"  fleethealth release -i INVENTORY {machine.name}    when it is mended; it must pass a burn-in",
        f"  fleethealth retire -i INVENTORY {machine.name}     to give it up and free its slot",
    ]


def _unexplained(ticket: Ticket, records: Records) -> list[str]:
    lines = [f"{ticket.machine} needs looking at", "", f"When: {_time(ticket.at)}", f"Why: {ticket.reason}"]
    lines += [*_evidence(records, ticket.machine), "", "No rule blames the machine, so it stays in service.", ""]
    return [*lines, f"  fleethealth repair -i INVENTORY {ticket.machine}    to reset and test it"]


def _write(engine: Engine, folder: Path, machine: str, at: float, lines: list[str], now: float) -> str | None:
    """A ticket that cannot be written stops nothing, and is tried again at the next change."""
    stamp = datetime.fromtimestamp(at, UTC).strftime("%Y%m%dT%H%M%SZ")
    safe_name = re.sub(r"[^\w.-]", "_", machine)
    path = folder / f"{safe_name}-{stamp}.txt"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{printable(line)}\n" for line in lines), "utf-8")
    except OSError as error:
        failure = f"its ticket cannot be written to {folder}: {error.strerror}; check fleethealth_ticket_dir"
        if engine.fleet.ticket_failure != failure:
            engine.journal.notice(now, machine, failure)
        engine.fleet.ticket_failure = failure
        return None
    engine.fleet.ticket_failure = None
    engine.journal.add(now, "ticket", machine=machine, path=str(path), reason=f"ticket written to {path}")
    return str(path)


def write_missing(engine: Engine, records: Records, folder: Path, now: float) -> None:
    fleet = engine.fleet
    for machine in fleet.machines.values():
        repair = machine.repair
        if machine.state is State.QUARANTINED and repair and not repair.ticket:
            repair.ticket = _write(
                engine, folder, machine.name, machine.since, _quarantine(machine, repair, records), now
            )
    fleet.unwritten_tickets = [
        ticket
        for ticket in fleet.unwritten_tickets
        if not _write(engine, folder, ticket.machine, ticket.at, _unexplained(ticket, records), now)
    ]
