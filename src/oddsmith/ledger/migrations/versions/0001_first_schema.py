"""Entries, views, budget reservations, and the files and rate limits that machines share."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "entries",
        sa.Column("seq", _SERIAL, primary_key=True, autoincrement=False),
        *(sa.Column(name, _KEY, nullable=False) for name in ("at", "kind")),
        sa.Column("cycle", _KEY, index=True),
        sa.Column("fund", _KEY),
        sa.Column("market", _KEY, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("body", "hash")),
    )
    for name in ("kind", "fund"):
        op.create_index(f"ix_entries_{name}", "entries", [name, "seq"])
    op.create_table(
        "views",
        *(sa.Column(name, _KEY, primary_key=True) for name in ("view", "key")),
        sa.Column("live", sa.Boolean, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("ix_views_live", "views", ["view", "live", "key"])
    op.create_table(
        "reservations",
        sa.Column("id", _SERIAL, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("day", "body")),
        sa.Column("holder", sa.Integer),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "files", sa.Column("name", _KEY, primary_key=True), sa.Column("content", sa.LargeBinary, nullable=False)
    )
    op.create_table(
        "paces", sa.Column("service", _KEY, primary_key=True), sa.Column("next_at", sa.Double, nullable=False)
    )
    if op.get_bind().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgresql()


def _guard_sqlite() -> None:
    refuse = "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
    op.execute(f"CREATE TRIGGER entries_no_update BEFORE UPDATE ON entries {refuse}")
    op.execute(f"CREATE TRIGGER entries_no_delete BEFORE DELETE ON entries {refuse}")
    # INSERT OR REPLACE deletes without firing the trigger above.
    op.execute(
        "CREATE TRIGGER entries_in_order BEFORE INSERT ON entries "
        f"WHEN NEW.seq IS NOT (SELECT coalesce(max(seq), 0) + 1 FROM entries) {refuse}"
    )


def _guard_postgresql() -> None:
    op.execute(
        """CREATE FUNCTION entries_guard() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
        BEGIN
            IF TG_OP = 'INSERT' AND NEW.seq = (SELECT coalesce(max(seq), 0) + 1 FROM entries) THEN
                RETURN NEW;
            END IF;
            RAISE integrity_constraint_violation USING MESSAGE = 'the ledger is append-only';
        END $$"""
    )
    guard = "EXECUTE FUNCTION entries_guard()"
    op.execute(f"CREATE TRIGGER entries_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON entries {guard}")
    op.execute(f"CREATE TRIGGER entries_in_order BEFORE INSERT ON entries FOR EACH ROW {guard}")
