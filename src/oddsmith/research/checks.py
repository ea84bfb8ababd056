"""What a forecast must show before it may buy: a quotation of the rules, and current sources. Pure."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from oddsmith.domain.forecasts import Source
from oddsmith.domain.markets import Market, days_until
from oddsmith.research.dates import is_future, parse_date
from oddsmith.research.quotes import SHORTEST_QUOTE, is_quoted, unsupported_numbers, years_in
from oddsmith.research.urls import canonical, domain, is_under

INDEPENDENT_DOMAINS = 2
_DAY = timedelta(days=1)


class Citation(Struct, frozen=True):
    """A source as the model gives it."""

    url: str
    quote: str
    claim: str | None = None
    date: str | None = None


class Document(Struct, frozen=True):
    """Text that the engine itself received."""

    url: str  # after any redirects
    text: str
    published: datetime | None


# By canonical URL. An address that is known, but whose text never arrived, has no documents.
Received = Mapping[str, Sequence[Document]]


class Verdict(Struct, frozen=True):
    sources: tuple[Source, ...]
    unverified: str  # empty when the forecast may buy


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def verify(
    market: Market, rule_quote: str, citations: Sequence[Citation], received: Received, now: datetime
) -> Verdict:
    sources = tuple(check_source(market, citation, received, now) for citation in citations)
    good = [(citation, source) for citation, source in zip(citations, sources, strict=True) if not source.problem]
    domains = {domain(source.url) for _, source in good}
    official = any(
        _is_named(citation.url, market) or any(is_under(source.url, named) for named in market.settlement_sources)
        for citation, source in good
    )
    faults = []
    if not is_quoted(rule_quote, market.rules):
        faults.append(f"the rule quote is not a passage of {SHORTEST_QUOTE} or more characters from the market's rules")
    if len(domains) < INDEPENDENT_DOMAINS and not official:
        faults.append(
            f"it needs current sources from {INDEPENDENT_DOMAINS} independent domains or the settlement source, "
            f"and has {len(domains)}"
        )
        faults += [f"{source.url}: {source.problem}" for source in sources if source.problem]
    return Verdict(sources, "; ".join(faults))


def check_source(market: Market, citation: Citation, received: Received, now: datetime) -> Source:
    documents = received.get(canonical(citation.url))
    if documents is None:
        return Source(citation.url, citation.quote, problem="neither search nor the market gave this address")
    if not documents:
        return Source(citation.url, citation.quote, problem="the page could not be read")
    holding = [document for document in documents if is_quoted(citation.quote, document.text)]
    if not holding:
        problem = f"the quote is not one unbroken passage of {SHORTEST_QUOTE} or more characters from the page"
        return Source(citation.url, citation.quote, page=digest(documents[-1].text), problem=problem)
    document = holding[-1]
    published = document.published
    if published is None and _is_named(citation.url, market) and _is_dated_near(citation, now):
        published = now  # the settlement source's own page of live data is as current as our reading of it
    problem = _date_problem(market, citation, published, now) or _content_problem(market, citation, published)
    return Source(document.url, citation.quote, published, digest(document.text), problem)


def age_limit(market: Market, now: datetime) -> timedelta:
    """The days left to the close, held between 7 and 90."""
    days = math.ceil(days_until(market.closes_at, now)) if market.closes_at else 90
    return min(90, max(7, days)) * _DAY


def event_years(market: Market) -> set[int]:
    closing = {market.closes_at.year} if market.closes_at else set()
    return years_in(f"{market.event_title} {market.question}") or years_in(market.rules) or closing


def _date_problem(market: Market, citation: Citation, published: datetime | None, now: datetime) -> str:
    if published is None:
        return "it has no date, so it is only background"
    if is_future(published, now):
        return f"it is dated in the future, {published:%Y-%m-%d %H:%M}"
    if now - published > (limit := age_limit(market, now)):
        return f"it dates from {published:%Y-%m-%d}, more than {limit.days} days ago"
    if citation.date and not _is_dated_near(citation, published):
        return f"it dates from {published:%Y-%m-%d}, not {citation.date}"
    return ""


def _content_problem(market: Market, citation: Citation, published: datetime | None) -> str:
    quoted, wanted = years_in(citation.quote), event_years(market)
    if quoted and wanted and not quoted & wanted:
        return f"the quote is about {max(quoted)}, and the event is in {max(wanted)}"
    contract = (market.event_title, market.question, market.label, market.rules)
    support = " | ".join((citation.quote, *contract, citation.date or "", f"{published:%Y-%m-%d}"))
    if numbers := unsupported_numbers(citation.claim or "", support):
        return f"the claim has numbers that the quote does not: {', '.join(numbers)}"
    return ""


def _is_dated_near(citation: Citation, moment: datetime) -> bool:
    """Within 24 hours. A bare date stands for the whole of its day."""
    claimed = parse_date(citation.date or "")
    span = _DAY if ":" not in (citation.date or "") else timedelta()
    return claimed is not None and -_DAY <= moment - claimed < _DAY + span


def _is_named(url: str, market: Market) -> bool:
    return canonical(url) in map(canonical, market.settlement_sources)
