"""Signals as they were judged, for a replay, and indexes by time, for the retention."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "batches",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("at", Double, nullable=False),
        Column("body", Text, nullable=False),
    )
    for table in ("batches", "events", "signals"):
        op.create_index(f"{table}_by_time", table, ["at"])
