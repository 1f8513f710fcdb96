"""The tables as they are now. `migrations/` brings a database to this state; a test holds the two together."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

REVISION = "0001"

metadata = MetaData()

sessions = Table(
    "sessions",
    metadata,
    # The short key that steps carry. It is never used twice, so a late step cannot land in a stranger's session.
    Column("key", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("spec", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("prior_rows", BigInteger, nullable=False),
    Column("stopped", Boolean, nullable=False),
    Column("deleted", Boolean, nullable=False),
    sqlite_autoincrement=True,
)

steps = Table(
    "steps",
    metadata,
    Column("session", Integer, ForeignKey("sessions.key", ondelete="CASCADE"), primary_key=True),
    Column("t", BigInteger, primary_key=True),
    Column("x", LargeBinary, nullable=False),
    Column("applied", LargeBinary),
    Column("gap", Boolean, nullable=False),
    Column("plant_time", Double),
    Column("server_time", Double, nullable=False),
    Column("stopped", Boolean, nullable=False),
    Column("u", LargeBinary, nullable=False),
    Column("status", String, nullable=False),
    Column("relative_error", Double),
    Column("notice", Text),
    Column("environment", Integer),
    sqlite_with_rowid=False,
)

blobs = Table(
    "blobs",
    metadata,
    Column("key", String().with_variant(String(collation="C"), "postgresql"), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", String, primary_key=True),
    Column("kind", String, nullable=False),
    Column("state", String, nullable=False, index=True),
    Column("progress", Double, nullable=False),
    Column("request", Text, nullable=False),
    Column("error", Text),
    Column("created", Double, nullable=False),
    Column("started", Double),
    Column("finished", Double),
    Column("heartbeat", Double),
    Column("attempts", Integer, nullable=False),
)

uploads = Table(
    "uploads",
    metadata,
    Column("id", String, primary_key=True),
    Column("description", Text, nullable=False),
    Column("created", Double, nullable=False),
)
