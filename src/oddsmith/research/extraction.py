"""The text and date of a page, found in a process of its own.

A megabyte of the wrong HTML or PDF can take a parser minutes or gigabytes, and a thread cannot be stopped or capped.
"""

import atexit
import faulthandler
import io
import os
import subprocess
import sys
import threading
from contextlib import suppress

import msgspec

HTML = ("text/html", "application/xhtml+xml")
PDF = "application/pdf"
SECONDS = 10
PDF_PAGES = 30
TEXT_CHARACTERS = 200_000
_MOST_MEMORY = 512 * 2**20
_INHERITED = ("SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME")  # and so no key

_idle: list[subprocess.Popen[bytes]] = []  # kept, since starting one takes far longer than most pages
_turns = threading.Semaphore(2)


class PageText(msgspec.Struct):
    text: str = ""
    date: str = ""
    problem: str = ""


def extract(content_type: str, body: bytes) -> PageText:
    """Blocks."""
    with _turns:
        parser = _parser()
        assert parser.stdin
        assert parser.stdout
        with suppress(OSError, msgspec.DecodeError):
            parser.stdin.write(msgspec.json.encode((content_type, body)) + b"\n")
            parser.stdin.flush()
            found = msgspec.json.decode(parser.stdout.readline(), type=PageText)
            _idle.append(parser)
            return found
        _end(parser)
        return PageText(problem="it takes too much time or memory to read")


def _parser() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (parser := _idle.pop()).poll() is not None:
            _end(parser)
        return parser
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=variables | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def _end(parser: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), parser:
        parser.kill()


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())


def _serve() -> None:
    if sys.platform == "linux":  # elsewhere only the time is capped
        import resource

        with suppress(ValueError):  # a lower cap is in force
            resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    for line in sys.stdin.buffer:
        faulthandler.dump_traceback_later(SECONDS, exit=True)  # which ends even a loop inside a C library
        found = _extract(*msgspec.json.decode(line, type=tuple[str, bytes]))
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.buffer.write(msgspec.json.encode(found) + b"\n")
        sys.stdout.buffer.flush()


def _extract(content_type: str, body: bytes) -> PageText:
    try:
        text, date = _from_pdf(body) if content_type.lower().startswith(PDF) else _from_text(content_type, body)
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can raise anything
        return PageText(problem=_storable(str(error)[:200] or type(error).__name__))
    return PageText(_storable(text[:TEXT_CHARACTERS]), date)


def _storable(text: str) -> str:
    """A PDF's fonts can map to lone surrogates."""
    return text.encode(errors="replace").decode()


def _from_text(content_type: str, body: bytes) -> tuple[str, str]:
    import htmldate
    import trafilatura
    from w3lib.encoding import html_to_unicode

    _, text = html_to_unicode(content_type, body)
    if not content_type.lower().startswith(HTML):
        return text, ""
    # Left alone, htmldate guesses from any date in the text, and hides those after the wall clock's.
    date = htmldate.find_date(text, extensive_search=False, original_date=True, max_date="2099-12-31")
    return trafilatura.extract(text, fast=True, favor_recall=True, include_comments=False) or "", date or ""


def _from_pdf(body: bytes) -> tuple[str, str]:
    import pypdf

    reader = pypdf.PdfReader(io.BytesIO(body))
    created = reader.metadata.creation_date if reader.metadata else None
    return "\n".join(page.extract_text() for page in reader.pages[:PDF_PAGES]), created.isoformat() if created else ""


if __name__ == "__main__":
    _serve()
