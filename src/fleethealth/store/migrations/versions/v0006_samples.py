"""The sensors' samples that led to a condition or ended one. The records' new fields all have defaults."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "samples",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("at", Double, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_index("samples_by_time", "samples", ["at"])
