"""Transcripts, fetched pages and playbook definitions. They live beside the chain, which names them by hash."""

import hashlib
from pathlib import Path

from oddsmith.atomic import replace_file


class Documents:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, digest: str) -> Path:
        return self._folder / digest[:2] / f"{digest}.txt"

    def keep(self, text: str) -> str:
        content = text.encode(errors="replace")
        digest = hashlib.sha256(content).hexdigest()
        path = self.path(digest)
        if not path.exists():
            replace_file(path, content)
        return digest
