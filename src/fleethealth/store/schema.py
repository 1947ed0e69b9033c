"""The tables as this release has them. A change here needs a migration, and REVISION set to it."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text

REVISION = "0001"

metadata = MetaData()

# The store's identity, and the parts of the fleet's state that belong to no one machine, as JSON.
documents = Table(
    "documents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("body", Text, nullable=False),
)
machines = Table(
    "machines",
    metadata,
    Column("name", Text, primary_key=True),
    Column("body", Text, nullable=False),
)
signals = Table(
    "signals",
    metadata,
    Column("machine", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("body", Text, nullable=False),
)
events = Table(
    "events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("at", Double, nullable=False),
    Column("type", Text, nullable=False),
    Column("subject", Text),
    Column("body", Text, nullable=False),
    Index("events_by_subject", "subject", "id"),
    sqlite_autoincrement=True,
)
