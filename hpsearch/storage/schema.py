"""Our tables, beside Optuna's. They are keyed by a study's UUID, since SQLite reuses Optuna's ids."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, MetaData, String, Table, Text

FORMAT = 1

metadata = MetaData()


version = Table(
    "hpsearch_version", metadata, Column("format", Integer, primary_key=True, autoincrement=False)
)

definitions = Table(
    "hpsearch_studies",
    metadata,
    Column("study", String(32), primary_key=True),
    Column("definition", Text, nullable=False),
)

# A row for each running trial. Times are seconds on the database's clock.
leases = Table(
    "hpsearch_leases",
    metadata,
    Column("study", String(32), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("owner", String(32)),  # none: paused, or handed over
    Column("epoch", Integer, nullable=False),
    Column("expires", Double, nullable=False),
    Column("needs", BigInteger, nullable=False),  # left to a worker with this capacity, while one lives
    Column("history", Text, nullable=False),
)

workers = Table(
    "hpsearch_workers",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("study", String(32), nullable=False, index=True),
    Column("host", Text, nullable=False),
    Column("pid_space", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("device", Text, nullable=False),
    Column("capacity", BigInteger, nullable=False),
    Column("trial", Integer),
    Column("activity", Text, nullable=False),
    Column("seen", Double, nullable=False),
    Column("stop", Boolean, nullable=False),
)
