"""Records gain their machine's identity, and marks its uptime. The other new fields have defaults."""

import json
from typing import Any

from alembic import op
from sqlalchemy import Text, column, select, table

revision = "0004"
down_revision = "0003"

_MACHINES = table("machines", column("name", Text), column("body", Text))


def _upgraded(machine: dict[str, Any]) -> dict[str, Any]:
    look, cursor, treated = machine.get("look"), machine.get("cursor") or {}, machine.get("treated")
    # Until its next survey, a machine is known by its boot.
    if look and look.get("boot_id"):
        machine["identity"] = look["identity"] = {"boot_id": look["boot_id"]}
    # This shows up a mark whose line was stamped ahead, which would excuse later faults.
    is_in_this_boot = treated and treated.get("log_time") is not None and treated["boot_id"] == cursor.get("boot_id")
    if treated and is_in_this_boot and cursor.get("microseconds", -1) / 1e6 >= treated["log_time"]:
        treated["uptime"] = cursor.get("uptime")
    return machine


def upgrade() -> None:
    connection = op.get_bind()
    for name, body in connection.execute(select(_MACHINES)).all():
        upgraded = json.dumps(_upgraded(json.loads(body)))
        connection.execute(_MACHINES.update().where(_MACHINES.c.name == name).values(body=upgraded))
