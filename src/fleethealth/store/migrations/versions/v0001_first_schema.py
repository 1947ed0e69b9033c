"""The first schema."""

import json
import secrets

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    documents = op.create_table(
        "documents", Column("name", Text, primary_key=True), Column("body", Text, nullable=False)
    )
    op.bulk_insert(documents, [{"name": "identity", "body": json.dumps(secrets.token_hex(6))}])
    op.create_table("machines", Column("name", Text, primary_key=True), Column("body", Text, nullable=False))
    op.create_table(
        "signals",
        Column("machine", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("at", Double, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "events",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("at", Double, nullable=False),
        Column("type", Text, nullable=False),
        Column("subject", Text),
        Column("body", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("events_by_subject", "events", ["subject", "id"])
