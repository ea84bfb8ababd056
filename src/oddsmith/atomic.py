"""Writing a file so that a reader, or a kill, finds either the old one or the new one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path, partial: Path) -> Iterator[Path]:
    """What is written to `partial` becomes `path`, unless the block fails. A writer that holds a lock can use the same
    `partial` each time, and so clear away what a kill left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.unlink(missing_ok=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    try:
        with replacing(path, path.with_name(f".{uuid4().hex}.partial")) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # a failed write names no file
