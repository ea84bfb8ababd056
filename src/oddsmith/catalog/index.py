"""What makes a catalog quick to search: a full-text index, and its numbers and labels as whole columns.

It is a second file, built by the first search so that a sweep never pays for it. It names the sweep that it was built
from, and is renamed into place under a lock, so it is never stale or half written.
"""

import math
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from oddsmith.atomic import replacing
from oddsmith.catalog.scanner import DEPTH, PASSES
from oddsmith.catalog.store import SCRATCH, Catalog, SealedFile
from oddsmith.errors import OddsmithError
from oddsmith.text import clean_line

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]

_FORMAT = 1
_SCHEMA = """
    CREATE VIRTUAL TABLE words USING fts5(
        question, context, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    CREATE TABLE parts (name PRIMARY KEY, content);
"""
_NUMBERS = {  # NULL becomes NaN, which fails every comparison
    "open": "open",
    "volume": "CASE WHEN volume_listed THEN volume_24h END",
    "movement": "round(abs(movement), 9)",
    "spread": "CASE WHEN yes_ask >= yes_bid THEN round(yes_ask - yes_bid, 9) END",
    "depth": DEPTH,
    "interest": "open_interest",
    "price": "(yes_bid + yes_ask) / 2",
    "settles_at": "settles_at",
    "starts_at": "starts_at",
    "length": "length(question)",
}
_LABELS = ("event", "category", "series", "tag")
_CHUNK = 5000
_FILLER = frozenset("a an and at be by for in is of on or the to what which who will".split())
_IGNORED = re.compile(r"(?<=\d),(?=\d{3})|['\u2019]s\b")  # a thousands separator, or a possessive
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")  # scripts that put no space between words


@dataclass(frozen=True)
class Labels:
    """The event `events[i]` has the label `names[labels[i]]`."""

    names: list[str]
    places: dict[str, int]  # by `folded` name
    events: NDArray[np.int32]
    labels: NDArray[np.int32]


class Index(SealedFile):
    """Place `i` of a column or mask is row `i + 1` of the catalog."""

    def __init__(self, path: Path, sweep: str) -> None:
        super().__init__(path)
        parts = dict(self.query("SELECT * FROM parts"))
        if parts.get("source") != _source(sweep):
            raise OddsmithError(f"{path} is the index of another catalog")
        self.numbers: dict[str, Numbers] = {name: np.frombuffer(parts[name]) for name in _NUMBERS}
        self._events = np.frombuffer(parts["events"], np.int32)
        self._labels = {
            kind: Labels(
                *msgspec.json.decode(parts[f"{kind} names"], type=tuple[list[str], dict[str, int]]),
                *np.frombuffer(parts[f"{kind} pairs"], np.int32).reshape(-1, 2).T,
            )
            for kind in _LABELS
        }
        self._event_count = int(self._events.max(initial=-1)) + 1
        self._quoted: dict[tuple[Any, ...], Mask] = {}

    def holding(self, text: str, *, in_question: bool = False) -> Mask:
        """Markets with every word. Each goes in quotes, where nothing is syntax."""
        words = clean_line(text).split()
        words = [word for word in words if word.lower() not in _FILLER] or words
        phrases = " ".join(dict.fromkeys('"{}"'.format(_plain(word).replace('"', " ")) for word in words)) or '""'
        sql = "SELECT group_concat(rowid) FROM words WHERE words MATCH :query"
        return self._mask(self.query(sql, {"query": f"question: ({phrases})" if in_question else phrases}))

    def named(self, kind: str, *names: str) -> list[str]:
        """Those of the labels that exist, as the venue spells them."""
        found = self._labels[kind]
        return [found.names[found.places[name]] for name in map(folded, names) if name in found.places]

    def labelled(self, kind: str, *names: str) -> Mask:
        found = self._labels[kind]
        wanted = [found.places.get(folded(name), -1) for name in names]
        return np.isin(self._events, found.events[np.isin(found.labels, wanted)])

    def counts(self, kind: str, chosen: Mask) -> Iterator[tuple[str, int]]:
        """How many of the chosen markets have each label."""
        found = self._labels[kind]
        by_event = np.bincount(self._events[chosen], minlength=self._event_count)
        counts = np.bincount(found.labels, by_event[found.events]).astype(int).tolist()
        return ((name, count) for name, count in zip(found.names, counts, strict=True) if count)

    def passing(self, catalog: Catalog, values: dict[str, Any]) -> Mask:
        """The scanner's verdict. The part of it that the time does not change is asked once."""
        timeless = values | {"now": 0, "earliest": -math.inf, "latest": math.inf, "in_play": True}
        if (key := tuple(timeless.values())) not in self._quoted:
            sql = f"SELECT group_concat(rowid) FROM markets WHERE {PASSES}"
            self._quoted[key] = self._mask(catalog.query(sql, timeless))
        settles_at = self.numbers["settles_at"]
        passing: Mask = self._quoted[key] & (settles_at >= values["earliest"]) & (settles_at <= values["latest"])
        return passing if values["in_play"] else passing & ~(self.numbers["starts_at"] <= values["now"])

    def _mask(self, joined_rows: list[Any]) -> Mask:
        # Rows come as one string, which is several times quicker than fetching them.
        mask = np.zeros(len(self._events), bool)
        if joined := joined_rows[0][0]:
            mask[np.fromstring(joined, np.int64, sep=",") - 1] = True
        return mask


def index_of(catalog: Catalog) -> Index:
    path = catalog.path.with_suffix(".index")
    partial = path.with_suffix(".index-partial")
    try:
        with FileLock(path.with_suffix(".index-lock")):
            with suppress(OddsmithError):
                return Index(path, catalog.sweep)
            with replacing(path, partial), closing(sqlite3.connect(partial)) as connection:
                _write(connection, catalog)
            return Index(path, catalog.sweep)
    except (sqlite3.OperationalError, OSError) as error:
        raise OddsmithError(f"cannot write {path}: {error}") from error


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _plain(text: str) -> str:
    """Spellings that the tokenizer would tell apart, made equal."""
    if not text.isascii():
        return _IGNORED.sub("", _UNSPACED.sub(r" \g<0> ", folded(text)))
    return _IGNORED.sub("", text.lower()) if "," in text or "'" in text else text


def _source(sweep: str) -> str:
    return repr((_FORMAT, sweep, _NUMBERS, _LABELS))


def _write(connection: sqlite3.Connection, catalog: Catalog) -> None:
    connection.executescript(SCRATCH + _SCHEMA)
    places = {event: place for place, event in enumerate(catalog.events)}
    contexts = {name: _plain(f"{event.title} {event.tags}") for name, event in catalog.events.items()}
    numbers, events = np.empty((len(_NUMBERS), catalog.markets)), list[int]()
    for start in range(0, catalog.markets, _CHUNK):
        chunk = f"FROM markets WHERE rowid > {start} AND rowid <= {start + _CHUNK}"
        numbers[:, start : start + _CHUNK] = np.array(
            catalog.query(f"SELECT {', '.join(_NUMBERS.values())} {chunk}"), np.float64
        ).T
        rows = catalog.query(f"SELECT rowid, market, event, question {chunk}")
        events += (places[row[2]] for row in rows)
        connection.executemany(
            "INSERT INTO words (rowid, question, context) VALUES (?, ?, ?)",
            ((row, _plain(question), f"{market} {contexts[event]}") for row, market, event, question in rows),
        )
    parts: dict[str, str | bytes] = {name: column.tobytes() for name, column in zip(_NUMBERS, numbers, strict=True)}
    parts |= {"source": _source(catalog.sweep), "events": np.array(events, np.int32).tobytes()}
    listed = [catalog.events[event] for event in list(places)[: max(events, default=-1) + 1]]
    for kind in _LABELS:
        labels = (each.tags.split("|") if kind == "tag" else [getattr(each, kind)] for each in listed)
        parts[f"{kind} names"], parts[f"{kind} pairs"] = _packed(labels)
    connection.executemany("INSERT INTO parts VALUES (?, ?)", parts.items())
    connection.commit()


def _packed(labels_by_event: Iterable[Iterable[str | None]]) -> tuple[bytes, bytes]:
    names, places, pairs = list[str](), dict[str, int](), set[tuple[int, int]]()
    for event, labels in enumerate(labels_by_event):
        for label in filter(None, labels):
            place = places.setdefault(folded(label), len(names))
            if place == len(names):
                names.append(label)
            pairs.add((event, place))
    return msgspec.json.encode((names, places)), np.array(list(pairs), np.int32).tobytes()
