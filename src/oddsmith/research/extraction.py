"""The text and date of a page, found in a process of its own.

A megabyte of the wrong HTML or PDF can take a parser minutes or gigabytes.
"""

import io
import os
import threading

import msgspec

from oddsmith.confined import Confined, serve

HTML = ("text/html", "application/xhtml+xml")
PDF = "application/pdf"
SECONDS = 10
PDF_PAGES = 30
TEXT_CHARACTERS = 200_000
_INHERITED = ("SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME")  # and so no key

_parsers = Confined(__name__, lambda: {name: os.environ[name] for name in _INHERITED if name in os.environ})
_turns = threading.Semaphore(2)


class PageText(msgspec.Struct):
    text: str = ""
    date: str = ""
    problem: str = ""


def extract(content_type: str, body: bytes) -> PageText:
    """Blocks."""
    with _turns:
        found = _parsers.ask((content_type, body), PageText, SECONDS)
    return found or PageText(problem="it takes too much time or memory to read")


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
    serve(lambda page: _extract(*page), tuple[str, bytes])
