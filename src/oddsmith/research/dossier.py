"""What one run has found: the addresses that it may read and cite, and the text that it received."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from oddsmith.domain.markets import Market
from oddsmith.research.checkpoints import Checkpointed
from oddsmith.research.checks import Citation, Document, Verdict, digest, verify
from oddsmith.research.dates import is_future, publication_date
from oddsmith.research.desk import Desk
from oddsmith.research.job import Finding
from oddsmith.research.pages import PageError, WebPage, read_page
from oddsmith.research.search import Hit
from oddsmith.research.urls import VENUE_DOMAINS, canonical, domain, urls_in

FETCHES = 30  # in one run, whether the model or a check wanted the page
# A page is free, but one that changed would change every paid call after it. Any role may be the first to want it.
_READING = Checkpointed.of("page", WebPage, (PageError,), in_turn=False)


class Dossier:
    def __init__(self, desk: Desk, markets: Iterable[Market], *, show_price: bool, any_page: bool = False) -> None:
        self.blocked = () if show_price else VENUE_DOMAINS
        self.received: dict[str, list[Document]] = {}
        self._desk = desk
        self._hits: dict[str, Hit] = {}
        self._fetched: dict[str, Document | PageError] = {}
        self._any_page = any_page
        self.redact = desk.access.redact
        for market in markets:
            self.know(market)

    def know(self, market: Market) -> None:
        """The pages that a market names may be read and cited."""
        for url in (*market.settlement_sources, *urls_in(market.rules)):
            self._note(url)

    def admit(self, hit: Hit) -> Document | None:
        """Take in a search result, unless the researcher must not see it."""
        document = self._document(hit.url, hit.text, listed=hit.date)
        if document:
            self._hits[canonical(hit.url)] = hit
            self.received.setdefault(canonical(hit.url), []).extend([document] if hit.text else [])
        return document

    async def read(self, url: str) -> Document:
        """A known page, fetched at most once so that every quote meets the same text. Raises `PageError`."""
        key = canonical(url)
        if self._any_page:
            self._note(url)
        if key not in self._hits:
            raise PageError("only an address that search returned or the market names can be read")
        if key not in self._fetched:
            if len(self._fetched) >= FETCHES:
                raise PageError("too many pages have been read")
            try:
                # The address as we were given it: the model's spelling could carry data out in a parameter.
                self._fetched[key] = document = await self._fetch(self._hits[key])
                self.received[key].append(document)
            except PageError as error:
                self._fetched[key] = error
        if isinstance(fetched := self._fetched[key], PageError):
            raise fetched
        return fetched

    async def verify(self, market: Market, rule_quote: str, citations: Sequence[Citation]) -> Verdict:
        """Check a forecast, fetching any cited page that its search result alone does not bear out."""
        verdict = verify(market, rule_quote, citations, self.received, self._desk.clock.now())
        doubtful = [source.url for source in verdict.sources if source.problem]
        for url in doubtful:
            with suppress(PageError):
                await self.read(url)
        return verify(market, rule_quote, citations, self.received, self._desk.clock.now()) if doubtful else verdict

    def cited_by(self, findings: Iterable[Finding]) -> dict[str, str]:
        """The texts that their quotes were checked against, by hash."""
        cited = {source.page for finding in findings for source in finding.rationale.sources}
        texts = (document.text for documents in self.received.values() for document in documents)
        return {page: text for text in texts if (page := digest(text)) in cited}

    def _note(self, url: str) -> None:
        if self._allows(url):
            self._hits.setdefault(canonical(url), Hit(url))
            self.received.setdefault(canonical(url), [])

    async def _fetch(self, hit: Hit) -> Document:
        page = await _READING.take(hit.url, partial(read_page, self._desk.pages, hit.url))
        document = self._document(page.url, page.text, listed=hit.date, metadata=page.date)
        if document is None:
            raise PageError("it is withheld, being on a venue's site or dated in the future")
        return document

    def _document(self, url: str, text: str, *, listed: str, metadata: str = "") -> Document | None:
        now, redact = self._desk.clock.now(), self.redact
        published = publication_date(url, now, listed=listed, metadata=metadata)
        allowed = self._allows(url) and not is_future(published, now)
        return Document(redact(url), redact(text), published) if allowed else None

    def _allows(self, url: str) -> bool:
        return bool(canonical(url)) and domain(url) not in self.blocked
