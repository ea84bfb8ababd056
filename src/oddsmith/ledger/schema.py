"""The tables as they are today. A new ledger is made from these, and the migrations bring an older one to them."""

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

# A trigger adds a row when anything but Oddsmith changes the views.
edits = sa.Table("edits", metadata, sa.Column("name", sa.Text, nullable=False))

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

# Alembic's own table. Making it here spares a first run the import.
revisions = sa.Table("alembic_version", metadata, sa.Column("version_num", sa.String(32), primary_key=True))

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
_NEXT = "(SELECT coalesce(max(seq), 0) + 1 FROM entries)"
_GUARD = "EXECUTE FUNCTION entries_guard()"
_NOTE = "INSERT INTO edits SELECT 'views' WHERE NOT EXISTS (SELECT 1 FROM edits)"
_GUARDS = {
    "sqlite": (
        f"CREATE TRIGGER entries_no_update BEFORE UPDATE ON entries {_REFUSE}",
        f"CREATE TRIGGER entries_no_delete BEFORE DELETE ON entries {_REFUSE}",
        # INSERT OR REPLACE deletes without firing the trigger above.
        f"CREATE TRIGGER entries_in_order BEFORE INSERT ON entries WHEN NEW.seq IS NOT {_NEXT} {_REFUSE}",
        *(
            f"CREATE TRIGGER views_{change} AFTER {change} ON views BEGIN {_NOTE}; END"
            for change in ("insert", "update", "delete")
        ),
    ),
    "postgresql": (
        f"""CREATE FUNCTION entries_guard() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
        BEGIN
            IF TG_OP = 'INSERT' AND NEW.seq = {_NEXT} THEN
                RETURN NEW;
            END IF;
            RAISE integrity_constraint_violation USING MESSAGE = 'the ledger is append-only';
        END $$""",
        f"CREATE TRIGGER entries_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON entries {_GUARD}",
        f"CREATE TRIGGER entries_in_order BEFORE INSERT ON entries FOR EACH ROW {_GUARD}",
        f"""CREATE FUNCTION views_guard() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
        BEGIN {_NOTE}; RETURN NULL; END $$""",
        """CREATE TRIGGER views_edited AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON views
        WHEN (current_setting('oddsmith.own', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION views_guard()""",
    ),
}


def create(connection: sa.Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    for statement in _GUARDS[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    connection.execute(revisions.insert().values(version_num=REVISION))
