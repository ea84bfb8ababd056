"""Writing a file so that a reader, or a kill, finds either the old one or the new one."""

from pathlib import Path
from uuid import uuid4


def replace_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # a failed write names no file
    finally:
        partial.unlink(missing_ok=True)
