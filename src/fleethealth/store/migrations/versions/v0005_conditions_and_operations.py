"""A machine's verdict becomes one of its conditions, and its repair an operation. Both get a history.

Every machine is left due for review. The first transaction then moves its cursor and evidence to their own places.
"""

import json
from collections.abc import Iterator
from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Text,
    bindparam,
    select,
)

revision = "0005"
down_revision = "0004"

Record = dict[str, Any]

_RULES_BY_BLAME = {"job": ["T2"], "link": ["T4", "T6"], "port": ["T5"]}
# Until now, a wait was known by its sentence. The others are found again at the next decision.
_WAITS = {"no slot is free: ": "no_slot", "fleethealth_mode is ": "mode"}


def _key() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _machine_key() -> Column[str]:
    return Column("machine", Text, ForeignKey("machines.name", ondelete="CASCADE"), primary_key=True)


def _change_tables() -> None:
    def required(**types: Any) -> list[Column[Any]]:
        return [Column(name, kind, nullable=False) for name, kind in types.items()]

    added = {"position": Integer, "listing": Text, "evidence": Text, "is_retired": Boolean, "review_at": Double}
    for name, kind in added.items():
        op.add_column("machines", Column(name, kind))
    op.create_index("machines_by_review", "machines", ["review_at"])
    times = [Column(name, Double) for name in ("heard_at", "answered_at")]
    op.create_table("surveys", _machine_key(), *times, *required(is_controller=Boolean, body=Text))
    op.create_table("identities", _machine_key(), Column("key", Text, primary_key=True))
    op.create_index("identities_by_key", "identities", ["key"])
    op.create_table(
        "conditions", _key(), *required(subject=Text, is_about_a_machine=Boolean, ended_at=Double, body=Text)
    )
    op.create_index("conditions_by_subject", "conditions", ["subject", "id"])
    op.create_table("operations", _key(), *required(machine=Text, ended_at=Double, body=Text))
    op.create_index("operations_by_machine", "operations", ["machine", "id"])
    op.create_table("controllers", Column("name", Text, primary_key=True), *required(expires_at=Double, body=Text))


def _wait(sentence: str | None, state: str) -> Record | None:
    if not sentence:
        return None
    # A cordoned machine runs no drain, so only there can nobody's process have supplied the words.
    text = sentence.partition(": ")[2] if sentence.startswith("has waited ") else sentence
    for start, reason in _WAITS.items():
        if text.startswith(start) and (state == "cordoned" or text is sentence):
            return {"reason": reason, "detail": text.removeprefix(start)}
    return {"reason": "step", "detail": sentence}


def _operation(repair: Record, state: str) -> Record:
    waiting_for, paged_for = repair.pop("waiting_for", None), repair.pop("paged_for", "")
    operation = {**repair, "plan": "release" if repair.get("released") else "repair"}
    if repair.get("goal") == "quarantine":
        operation["failure"] = waiting_for or ""
    elif repair.get("rested"):
        operation["wait"] = {"reason": "hands_off", "detail": waiting_for or ""}
    else:
        operation["wait"] = _wait(waiting_for, state)
    operation["page"] = _wait(paged_for, state) if repair.get("needs_person") else None
    return operation


def _conditions(verdict: Record | None, repair: Record, kinds: dict[str, str]) -> Iterator[Record]:
    """`kinds` has the kind of each of the machine's signals, by its summary."""
    relapse = repair.get("relapse")
    is_the_same = verdict and relapse and (verdict["at"], verdict["reason"]) == (relapse["at"], relapse["reason"])
    for found in filter(None, [None if is_the_same else verdict, relapse]):
        condition = {**found, "is_relapse": found is relapse}
        if found["rule"] == "T1":
            kind = kinds.get(found["reason"].removeprefix("repeated "), "")
            condition["code"] = "row_remap_failed" if found.get("permanent") else kind
        elif found["rule"] == "person" and repair.get("released"):
            condition["code"] = "untested"
        elif found["blames"] == "port":
            condition["response"] = "cordon"
        yield condition


def _alerted(fleet: Record, blames: str) -> dict[str, Record]:
    """A blamed job, link or port had no verdict on record, only its alert, whose reason begins with the rule."""
    found = {}
    for alert in fleet.get("alerts", {}).values():
        if alert["kind"] == blames:
            rule, _colon, reason = alert["reason"].partition(": ")
            subject = alert["subject"]
            found[subject] = {
                "at": alert["since"],
                "blames": blames,
                "subject": subject,
                "rule": rule,
                "reason": reason,
            }
    return found


def _change_records(connection: Connection) -> None:
    metadata = MetaData()
    metadata.reflect(connection)
    documents, machines, signals = (metadata.tables[name] for name in ("documents", "machines", "signals"))
    fleet = json.loads(connection.scalar(select(documents.c.body).where(documents.c.name == "fleet")) or "{}")
    fleet["conditions"] = [*_alerted(fleet, "job").values(), *_alerted(fleet, "link").values()]
    lasts = fleet.get("blame_seconds", {})
    fleet["blame_seconds"] = {rule: seconds for what, seconds in lasts.items() for rule in _RULES_BY_BLAME[what]}
    connection.execute(documents.update().where(documents.c.name == "fleet").values(body=json.dumps(fleet)))

    ports, changed, keys, ended = _alerted(fleet, "port"), [], [], []
    for name, body in connection.execute(select(machines.c.name, machines.c.body)).all():
        machine = json.loads(body)
        verdict, repair = machine.pop("verdict", None), machine.pop("repair", None)
        own = connection.scalars(select(signals.c.body).where(signals.c.machine == name)) if verdict else ()
        kinds = {signal["summary"]: signal["kind"] for signal in map(json.loads, own)}
        machine["conditions"] = list(_conditions(verdict, repair or {}, kinds))
        if name in ports and not (verdict and verdict["blames"] == "port"):
            machine["conditions"].append(ports[name])
        machine["operation"] = _operation(repair, machine["state"]) if repair else None
        columns = {"position": machine.get("position"), "is_retired": machine["state"] == "retired", "review_at": 0}
        changed.append({"key": name, "body": json.dumps(machine), **columns})
        changed[-1]["listing"] = json.dumps([machine.get("groups", []), machine.get("links", [])])
        known = (machine.get("identity") or {}, (machine.get("look") or {}).get("identity") or {})
        own_keys = {key for each in known for key in (each.get("boot_id"), each.get("serial"), *each.get("macs", ()))}
        keys += [{"machine": name, "key": key} for key in own_keys if key]
        for past in machine.get("past_repairs", ()):
            reason = f"passed its burn-in after {past['rung']}"
            operation = {**past, "machine": name, "plan": "repair", "result": "healthy", "reason": reason}
            ended.append({"machine": name, "ended_at": past["ended_at"], "body": json.dumps(operation)})
    writes = {
        machines.update().where(machines.c.name == bindparam("key")): changed,
        metadata.tables["identities"].insert(): keys,
        metadata.tables["operations"].insert(): ended,
    }
    for statement, rows in writes.items():
        if rows:
            connection.execute(statement, rows)


def upgrade() -> None:
    _change_tables()
    _change_records(op.get_bind())
