"""Entries, views and budget reservations."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "entries",
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("at", "kind")),
        sa.Column("cycle", sa.Text, index=True),
        sa.Column("fund", sa.Text),
        sa.Column("market", sa.Text, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("body", "hash")),
    )
    for name in ("kind", "fund"):
        op.create_index(f"ix_entries_{name}", "entries", [name, "seq"])
    op.create_table(
        "views",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("view", "key")),
        sa.Column("live", sa.Boolean, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("ix_views_live", "views", ["view", "live", "key"])
    op.create_table(
        "reservations",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("day", "body")),
        sqlite_autoincrement=True,
    )
    refuse = "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
    op.execute(f"CREATE TRIGGER entries_no_update BEFORE UPDATE ON entries {refuse}")
    op.execute(f"CREATE TRIGGER entries_no_delete BEFORE DELETE ON entries {refuse}")
    # INSERT OR REPLACE deletes without firing the trigger above.
    op.execute(
        "CREATE TRIGGER entries_in_order BEFORE INSERT ON entries "
        f"WHEN NEW.seq IS NOT (SELECT coalesce(max(seq), 0) + 1 FROM entries) {refuse}"
    )
