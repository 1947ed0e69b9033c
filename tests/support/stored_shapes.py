"""Describes every shape in the state store, one fact to a line. No class is named, since the store names none."""

import json

from pydantic import TypeAdapter
from sqlalchemy import inspect

from fleethealth.core.advice import KINDS
from fleethealth.core.model import Alert, Fleet, Machine, Message, Repair, Severity, Signal
from fleethealth.core.spans import Recorder
from fleethealth.outreach.posting import payload
from fleethealth.store.backends import Sqlite
from fleethealth.store.database import Store

PROSE = ("title", "description")


def record_lines(name, record_type):
    schema = TypeAdapter(record_type).json_schema()
    definitions = schema.pop("$defs", {})

    def lines(path, node, enclosing):
        node = {key: value for key, value in node.items() if key not in PROSE}
        if reference := node.pop("$ref", "").rpartition("/")[2]:
            if reference in enclosing:
                yield f"{path}: as {enclosing[reference]}"
            else:
                yield from lines(path, definitions[reference], {**enclosing, reference: path})
        children = [(path, each) for each in node.pop("anyOf", ())]
        children += [(f"{path}.{key}", each) for key, each in node.pop("properties", {}).items()]
        children += [(f"{path}[{index}]", each) for index, each in enumerate(node.pop("prefixItems", ()))]
        for keyword, suffix in (("items", "[]"), ("additionalProperties", ".*"), ("propertyNames", ".<key>")):
            if isinstance(child := node.pop(keyword, None), dict):
                children.append((path + suffix, child))
        for child_path, child in children:
            yield from lines(child_path, child, enclosing)
        yield from (f"{path}.{key}: required" for key in node.pop("required", ()))
        yield from (f"{path}: may be {json.dumps(value)}" for value in node.pop("enum", ()))
        yield from (f"{path}: {keyword} {json.dumps(value)}" for keyword, value in node.items())

    return lines(name, schema, {})


def table_lines():
    with Store.open(Sqlite(None))._connection(write=False) as connection:
        database = inspect(connection)
        for table in database.get_table_names():
            for column in database.get_columns(table):
                yield f"table {table}.{column['name']}: {column['type']}{'' if column['nullable'] else ' NOT NULL'}"
            yield f"table {table}: primary key {database.get_pk_constraint(table)['constrained_columns']}"
            for index in database.get_indexes(table):
                yield f"table {table}: {'unique ' * index['unique']}index {index['name']} {index['column_names']}"


def outbox_lines():
    """These have no declared type, so the product makes one of each."""
    message = payload(Message(Alert("quarantine", "a", Severity.PAGE, "why", 1.0), "firing", 2.0), "ticket")
    fleet = Fleet({"a": Machine("a", repair=Repair(1, 1.0))})
    recorder = Recorder(fleet)
    fleet.machines["a"].repair = None
    (span,) = recorder.ended({}, 2.0)
    for name, body in (("message", message), ("span", span)):
        yield from (f"outbox {name}.{key}: {type(value).__name__}" for key, value in body.items())


def describe():
    records = [*record_lines("fleet", Fleet), *record_lines("signal", Signal), *record_lines("machine", Machine)]
    # Machines are stored in rows of their own.
    lines = [line for line in records if not line.startswith("fleet.machines")]
    # An older controller would close an alert of a kind that it does not know.
    lines += [f'fleet.alerts.*.kind: may be "{kind}"' for kind in KINDS]
    return "".join(f"{line}\n" for line in sorted({*lines, *table_lines(), *outbox_lines()}))


if __name__ == "__main__":
    print(describe(), end="")
