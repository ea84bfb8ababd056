"""The tables as they are today. The migrations create them, and a test holds the two equal."""

import sqlalchemy as sa

REVISION = "0001"

metadata = sa.MetaData()


class _Escaped(sa.TypeDecorator[str]):
    """PostgreSQL cannot store a NUL, which a venue may put in an id. This escape keeps both the text and its order."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\1", "\1\2").replace("\0", "\1\1")

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\1\1", "\0").replace("\1\2", "\1")


# Sorted by code point on either database. Bodies need no escape, being JSON.
_KEY = sa.Text().with_variant(_Escaped(collation="C"), "postgresql")
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

entries = sa.Table(
    "entries",
    metadata,
    sa.Column("seq", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("at", _KEY, nullable=False),
    sa.Column("kind", _KEY, nullable=False),
    sa.Column("cycle", _KEY, index=True),
    sa.Column("fund", _KEY),
    sa.Column("market", _KEY, index=True),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Index("ix_entries_kind", "kind", "seq"),
    sa.Index("ix_entries_fund", "fund", "seq"),
)

views = sa.Table(
    "views",
    metadata,
    sa.Column("view", _KEY, primary_key=True),
    sa.Column("key", _KEY, primary_key=True),
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("ix_views_live", "view", "live", "key"),
)

reservations = sa.Table(
    "reservations",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True),
    sa.Column("day", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("holder", sa.Integer),  # the process that is making the call
    sqlite_autoincrement=True,
)

# Only PostgreSQL uses these two. Beside SQLite, files are in the home and rate limits in memory.
files = sa.Table(
    "files",
    metadata,
    sa.Column("name", _KEY, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

paces = sa.Table(
    "paces",
    metadata,
    sa.Column("service", _KEY, primary_key=True),
    sa.Column("next_at", sa.Double, nullable=False),
)
