"""The tables as they are today. The migrations create them, and a test holds the two equal."""

import sqlalchemy as sa

REVISION = "0001"

metadata = sa.MetaData()

entries = sa.Table(
    "entries",
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("at", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("cycle", sa.Text, index=True),
    sa.Column("fund", sa.Text),
    sa.Column("market", sa.Text, index=True),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Index("ix_entries_kind", "kind", "seq"),
    sa.Index("ix_entries_fund", "fund", "seq"),
)

views = sa.Table(
    "views",
    metadata,
    sa.Column("view", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("ix_views_live", "view", "live", "key"),
)

reservations = sa.Table(
    "reservations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("day", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sqlite_autoincrement=True,
)
