"""State beside the chain: transcripts, pages, memory and experiments' playbooks.

Beside SQLite it is files in the home. PostgreSQL holds it itself, and the home has only copies of what was read.
"""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from oddsmith.atomic import replace_file
from oddsmith.ledger.schema import files

if TYPE_CHECKING:
    import sqlalchemy as sa

    from oddsmith.ledger.postgres import Postgres

FOLDERS = ("cursors", "documents", "experiments", "memory")


class Files:
    def __init__(self, folder: Path, postgres: "Postgres | None" = None) -> None:
        assert postgres is None or folder.name in FOLDERS, "a move would leave it behind"
        self._folder, self._postgres = folder, postgres

    def put(self, name: str, content: bytes) -> None:
        if self._postgres:
            with self._postgres.aside() as connection:
                self._postgres.store(connection, {f"{self._folder.name}/{name}": content})
        else:
            replace_file(self._folder / name, content)

    def fetch(self, name: str) -> Path:
        """Where it can be read, if it exists."""
        self._copy(files.c.name == f"{self._folder.name}/{name}")
        return self._folder / name

    def fetch_folder(self, name: str) -> None:
        self._copy(files.c.name.startswith(f"{self._folder.name}/{name}/", autoescape=True))

    def _copy(self, chosen: "sa.ColumnElement[bool]") -> None:
        if self._postgres:
            with self._postgres.aside() as connection:
                rows = connection.execute(files.select().where(chosen)).all()
            for name, content in rows:
                if (path := (self._folder.parent / name).resolve()).is_relative_to(self._folder.resolve()):
                    replace_file(path, content)


class Documents(Files):
    """The chain names each by its hash."""

    def path(self, digest: str) -> Path:
        path = self._folder / _name(digest)
        return path if path.exists() else self.fetch(_name(digest))

    def keep(self, text: str) -> str:
        content = text.encode(errors="replace")
        digest = hashlib.sha256(content).hexdigest()
        if self._postgres or not (self._folder / _name(digest)).exists():
            self.put(_name(digest), content)
        return digest


def _name(digest: str) -> str:
    return f"{digest[:2]}/{digest}.txt"
