"""The views table, read through a cache that lasts one transaction."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from oddsmith.errors import LedgerError
from oddsmith.ledger.schema import views
from oddsmith.ledger.views import View

T = TypeVar("T")

_OF_VIEW = views.c.view == sa.bindparam("of_view")
_ONE = sa.select(views.c.body).where(_OF_VIEW, views.c.key == sa.bindparam("of_key"))
_SOME = sa.select(views.c.key, views.c.body).where(_OF_VIEW, views.c.key.in_(sa.bindparam("of_keys", expanding=True)))
_LIVE = sa.select(views.c.key, views.c.body).where(_OF_VIEW, views.c.live == sa.true()).order_by(views.c.key)
# The same statement on SQLite and PostgreSQL.
_SAVE = sa.text(
    'INSERT INTO views ("view", "key", live, body) VALUES (:view, :key, :live, :body) '
    'ON CONFLICT ("view", "key") DO UPDATE SET live = excluded.live, body = excluded.body'
).bindparams(sa.bindparam("key", type_=views.c.key.type))
_BATCH = 5000  # keys in one query
REPAIR = "`oddsmith verify --repair` rebuilds the views from the entries"


class Records:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._cache: dict[tuple[View[Any], str], Any] = {}
        self._changed: dict[tuple[View[Any], str], Any] = {}

    def find(self, view: View[T], key: str) -> T | None:
        if (view, key) not in self._cache:
            body = self.connection.scalar(_ONE, {"of_view": view.name, "of_key": key})
            self._cache[view, key] = None if body is None else _decode(view, key, body)
        found: T | None = self._cache[view, key]
        return found

    def get(self, view: View[T], key: str) -> T:
        found = self.find(view, key)
        if found is None:
            raise LedgerError(f"the {view.name} view has no record of {key}; {REPAIR}")
        return found

    def some(self, view: View[T], keys: Iterable[str]) -> dict[str, T]:
        """Those of the records that exist."""
        self._preload(view, keys := list(keys))
        return {key: found for key in keys if (found := self.find(view, key)) is not None}

    def live(self, view: View[T]) -> dict[str, T]:
        self.flush()
        rows = self.connection.execute(_LIVE, {"of_view": view.name})
        found = {key: _decode(view, key, body) for key, body in rows}
        self._cache.update(((view, key), record) for key, record in found.items())
        return found

    def put(self, view: View[T], key: str, record: T) -> None:
        self._cache[view, key] = self._changed[view, key] = record

    def flush(self) -> None:
        rows = [
            {"view": view.name, "key": key, "live": view.is_live(record), "body": msgspec.json.encode(record).decode()}
            for (view, key), record in self._changed.items()
        ]
        if rows:
            self.connection.execute(_SAVE, rows)
        self._changed.clear()

    def _preload(self, view: View[T], keys: Iterable[str]) -> None:
        wanted = [key for key in keys if (view, key) not in self._cache]
        for start in range(0, len(wanted), _BATCH):
            batch = wanted[start : start + _BATCH]
            rows = self.connection.execute(_SOME, {"of_view": view.name, "of_keys": batch})
            found = {key: _decode(view, key, body) for key, body in rows}
            self._cache.update(((view, key), found.get(key)) for key in batch)


def _decode(view: View[T], key: str, body: str) -> T:
    try:
        return msgspec.json.decode(body, type=view.shape)
    except msgspec.MsgspecError as error:
        raise LedgerError(f"the {view.name} view of {key} is unreadable ({error}); {REPAIR}") from error
