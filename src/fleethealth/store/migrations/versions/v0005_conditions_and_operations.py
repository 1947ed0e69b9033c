"""Conditions and operations become rows, and a machine's survey is stored apart from what was decided about it."""

from alembic import op
from sqlalchemy import Column, Double, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "controllers",
        Column("name", Text, primary_key=True),
        Column("expires_at", Double, nullable=False),
        Column("body", Text, nullable=False),
    )
