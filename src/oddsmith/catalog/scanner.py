"""Which markets are worth a look: tradable ones that settle soon and that few people watch."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import chain, groupby, islice, zip_longest
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import asdict, replace

from oddsmith.catalog.store import Catalog
from oddsmith.decide.rules import ScanRules
from oddsmith.domain.books import Book, Touch
from oddsmith.domain.markets import venue_of
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.venues.hub import Venues
from oddsmith.venues.protocol import Listing

T = TypeVar("T")

PASSED = "passed"
_BOOK_ROUNDS = 6
_BOOKS_A_ROUND = 100
_SINGLE_BOOKS = 120  # about a minute, on a venue that sends them one by one

# Written once, in SQL, and applied both to a listing's quotes and to the real book. The margins absorb float error.
DEPTH = "min(yes_ask * ask_size, (1 - yes_bid) * bid_size)"
_BOOK_TESTS = f"""
    WHEN yes_bid IS NULL OR yes_ask IS NULL OR yes_bid >= yes_ask THEN '{Reason.NO_TWO_SIDED_BOOK}'
    WHEN yes_ask - yes_bid > :max_spread + 1e-9 THEN '{Reason.WIDE_SPREAD}'
    WHEN {DEPTH} < :touch_dollars - 1e-9 THEN '{Reason.THIN_TOUCH}'
"""
_KIND_TESTS = f"""
    WHEN price_bet AND NOT :price_bets THEN '{Reason.PRICE_BET}'
    WHEN starts_at <= :now AND NOT :in_play THEN '{Reason.IN_PLAY}'
"""
VERDICT = f"""CASE
    WHEN NOT open THEN '{Reason.NOT_OPEN}'
    {_BOOK_TESTS}
    WHEN settles_at IS NULL OR settles_at NOT BETWEEN :earliest AND :latest THEN '{Reason.OUTSIDE_HORIZON}'
    {_KIND_TESTS}
    ELSE '{PASSED}'
END"""
PASSES = f"{VERDICT} = '{PASSED}'"
SCORE = "1 / (1 + log10(1 + volume_24h / :attention_volume)) / max((settles_at - :now) / 86400.0, :least_days)"
# Made in the order in which they are walked, its rows lie side by side in memory, which halves every later loop.
_RANKED = f"SELECT {SCORE}, * FROM markets WHERE {PASSES} ORDER BY 1 DESC, rowid"
_QUOTE = ("yes_bid", "yes_ask", "bid_size", "ask_size")
_BOOK_VERDICT = (
    f"SELECT CASE {_BOOK_TESTS} ELSE '{PASSED}' END FROM (SELECT {', '.join(f':{name} AS {name}' for name in _QUOTE)})"
)


class Ranked(NamedTuple):
    score: float
    window: int
    days: float
    listing: Listing


@dataclass(frozen=True)
class Candidate:
    """A ranked market whose real book passed too."""

    ranked: Ranked
    touch: Touch


class Scanner:
    def __init__(self, catalogs: Sequence[Catalog], rules: ScanRules, now: datetime) -> None:
        self.catalogs = catalogs
        self._rules = rules
        self._now = now.timestamp()
        self._values = sql_values(rules, now)

    def funnels(self) -> dict[str, dict[str, int]]:
        """For each venue, its markets counted by the first test that they fail."""
        sql = f"SELECT {VERDICT}, count(*) FROM markets GROUP BY 1"
        return {
            catalog.venue: {Reason.MALFORMED.value: catalog.malformed, **dict(catalog.query(sql, self._values))}
            for catalog in self.catalogs
        }

    def verdict(self, market: str) -> str | None:
        return self._first(VERDICT, market)

    def is_for_models(self, market: str) -> bool:
        """Whether it is listed, and of a kind that models may research, whatever its book."""
        return self._first(f"CASE {_KIND_TESTS} ELSE '{PASSED}' END", market) == PASSED

    def _first(self, column: str, market: str) -> str | None:
        sql = f"SELECT {column} FROM markets WHERE market = :market"
        rows = (row for catalog in self.catalogs for row in catalog.query(sql, {**self._values, "market": market}))
        return next((str(row[0]) for row in rows), None)

    def ranked(self) -> list[Ranked]:
        """Every market that passes on its listing, best first."""
        found = []
        for catalog in self.catalogs:
            for row in catalog.query(_RANKED, self._values):
                listing = Listing._make(row[1:])
                days = ((listing.settles_at or 0) - self._now) / 86400
                found.append(Ranked(row[0], window_of(days, self._rules), days, listing))
        found.sort(key=lambda each: -each.score)
        return found

    async def confirm(
        self, ranked: Iterable[Ranked], venues: Venues, wanted: int, *, per_event: int | None = None
    ) -> tuple[list[Candidate], Counter[str]]:
        """The first `wanted` whose real books pass, and why the others failed. Listed quotes trail the book.

        With `per_event`, `ranked` comes event by event, and it is that many markets of each of `wanted` events.
        Each round reads the books that would complete the choice if they all passed, and spares where they are free.
        """
        queue, touches = list(ranked), dict[str, Touch | None]()  # None for a book that failed
        refused: Counter[str] = Counter()
        rounds_left, singles_left = _BOOK_ROUNDS, _SINGLE_BOOKS

        def batched(market: str) -> bool:
            return venues.readers[venue_of(market)].batches_books

        def may_pass(each: Ranked) -> bool:
            market = each.listing.market
            if market in touches:
                return touches[market] is not None
            return not venues.resting(venue_of(market)) and (rounds_left if batched(market) else singles_left) > 0

        def unread(some: Iterable[Ranked]) -> Iterator[str]:
            return (each.listing.market for each in some if each.listing.market not in touches)

        while needed := list(unread(chosen := _first(filter(may_pass, queue), wanted, per_event))):
            singles, batch = [market for market in needed if not batched(market)], list[str]()
            if in_batches := len(needed) - len(singles):
                size = None if per_event else max(in_batches, _BOOKS_A_ROUND)
                batch = list(islice(filter(batched, unread(filter(may_pass, queue))), size))
                rounds_left -= 1
            singles, singles_left = singles[:singles_left], max(0, singles_left - len(singles))
            for market, book in (await venues.books([*batch, *singles])).items():
                verdict = book.reason if isinstance(book, Refusal) else self.book_verdict(book)
                touches[market] = book.touch if isinstance(book, Book) and verdict == PASSED else None
                if touches[market] is None:
                    refused[verdict] += 1
        return [Candidate(each, touch) for each in chosen if (touch := touches[each.listing.market])], refused

    def requoted(self, ranked: Ranked, book: Book) -> Ranked | None:
        """The market at its real book's prices, if that book passes."""
        listing, quote = ranked.listing, _quote_of(book)
        if quote == (listing.yes_bid, listing.yes_ask, listing.bid_size, listing.ask_size):
            return ranked
        if self.book_verdict(book) != PASSED:
            return None
        return ranked._replace(listing=listing._replace(yes_bid=quote[0], yes_ask=quote[1]))

    def book_verdict(self, book: Book) -> str:
        values = self._values | dict(zip(_QUOTE, _quote_of(book), strict=True))
        return str(self.catalogs[0].query(_BOOK_VERDICT, values)[0][0])


def _quote_of(book: Book) -> tuple[float | None, ...]:
    if (touch := book.touch) is None:
        return (None,) * len(_QUOTE)
    return float(touch.bid), float(touch.ask), float(book.yes_bids[0].contracts), float(book.no_bids[0].contracts)


@lru_cache(maxsize=8)
def for_code(rules: ScanRules) -> ScanRules:
    """Price bets and games in play are only kept from models."""
    return replace(rules, price_bets=True, in_play=True)


def sql_values(rules: ScanRules, now: datetime) -> dict[str, Any]:
    """What `PASSES` and `SCORE` take."""
    at = now.timestamp()
    horizon = {"now": at, "earliest": at + 3600 * rules.window_hours[0], "latest": at + 3600 * rules.window_hours[-1]}
    return asdict(rules) | horizon


def window_of(days: float, rules: ScanRules) -> int:
    return bisect_left(rules.window_hours, days * 24, 1, len(rules.window_hours) - 1) - 1


def window_name(window: int, rules: ScanRules) -> str:
    start, end = rules.window_hours[window : window + 2]
    return f"{start:g}-{end:g} h" if end <= 24 else f"{start / 24:.3g}-{end / 24:.3g} d"


def in_turns(windows: Mapping[int, Sequence[T]]) -> Iterator[T]:
    return filter(None, chain.from_iterable(zip_longest(*(windows[window] for window in sorted(windows)))))


def across_windows(ranked: Iterable[Ranked], per_event: int) -> Iterator[Ranked]:
    """Take turns among the horizon windows, and put an event's markets beyond `per_event` last.

    Score alone would fill any shortlist with a few long ladders that settle today.
    """
    windows, overflow = defaultdict[int, list[Ranked]](list), list[Ranked]()
    counts: defaultdict[str, int] = defaultdict(int)
    for each in ranked:
        counts[each.listing.event] += 1
        (windows[each.window] if counts[each.listing.event] <= per_event else overflow).append(each)
    return chain(in_turns(windows), overflow)


def _first(ranked: Iterable[Ranked], wanted: int, per_event: int | None) -> list[Ranked]:
    if per_event is None:
        return list(islice(ranked, wanted))
    events = islice(groupby(ranked, key=lambda each: each.listing.event), wanted)
    return [each for _, markets in events for each in islice(markets, per_event)]
