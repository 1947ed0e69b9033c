"""A ticket file for each quarantine."""

import re
from datetime import UTC, datetime
from pathlib import Path

from fleethealth.core.engine import Engine
from fleethealth.core.model import Machine, Repair, Signal, State
from fleethealth.store.records import Records
from fleethealth.text import printable

SIGNALS_SHOWN = 10


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _text(machine: Machine, repair: Repair, signals: list[Signal]) -> str:
    lines = [f"{machine.name} is quarantined", "", f"When: {_time(machine.since)}", f"Why: {machine.reason}"]
    if machine.verdict:
        lines.append(f"Verdict: {machine.verdict.rule}, {machine.verdict.reason}")
    lines += ["", "Tried:"]
    lines += [f"  {_time(step.at)}  {step.action} {step.result}: {step.reason}" for step in repair.attempts]
    lines += ["", "Latest signals:"]
    for signal in signals:
        lines += [f"  {_time(signal.at)}  {signal}", *(f"      {line}" for line in signal.lines)]
    lines += ["", "It stays cordoned and holds a slot of the budget. When it is mended, run", ""]
    lines += [f"  fleethealth release -i INVENTORY {machine.name}", "", "and the next pass gives it a burn-in."]
    return "".join(f"{printable(line)}\n" for line in lines)


def write_missing(engine: Engine, records: Records, folder: Path, now: float) -> None:
    """A ticket that cannot be written stops nothing, and is tried again at the next change."""
    for machine in engine.fleet.machines.values():
        repair = machine.repair
        if machine.state is not State.QUARANTINED or repair is None or repair.ticket:
            continue
        stamp = datetime.fromtimestamp(machine.since, UTC).strftime("%Y%m%dT%H%M%SZ")
        safe_name = re.sub(r"[^\w.-]", "_", machine.name)
        path = folder / f"{safe_name}-{stamp}.txt"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(_text(machine, repair, records.latest_signals(machine.name, SIGNALS_SHOWN)), "utf-8")
        except OSError as error:
            failure = f"its ticket cannot be written to {folder}: {error.strerror}; check fleethealth_ticket_dir"
            if repair.waiting_for != failure:
                engine.journal.notice(now, machine.name, failure)
            repair.waiting_for = failure
        else:
            repair.ticket = str(path)
            engine.journal.add(now, "ticket", machine=machine.name, path=str(path), reason=f"ticket written to {path}")
