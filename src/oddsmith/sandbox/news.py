"""Simulated news: dated articles on each event's provisional reading, and Tavily's search over them."""

import html
import io
import textwrap
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from oddsmith.clock import Clock
from oddsmith.sandbox.events import Event
from oddsmith.sandbox.replies import BAD_REQUEST
from oddsmith.sandbox.world import World

_OUTLETS = ("courier.example", "ledger.example", "bulletin.example")  # the last publishes PDF files
_STAMP = "%Y-%m-%d-%H"
_NO_EVENT = "general"
_NOTICE = (
    "This article is simulated. Its places, offices and figures were made up for the Oddsmith sandbox, and say nothing "
    "about the real world or about real profit. Only the final figure of the Simulated Statistics Office settles a "
    "market, and a provisional reading may still move a long way in either direction before then."
)


@dataclass(frozen=True)
class Article:
    url: str
    title: str
    lead: str
    published: datetime

    @property
    def text(self) -> str:
        return f"{self.lead}\n{_NOTICE}"


class _Query(msgspec.Struct):
    query: str
    max_results: int = 5
    exclude_domains: list[str] = []


def search(world: World, query: str, now: datetime) -> list[Article]:
    """Each outlet's latest article on the event that the query names."""
    wanted = query.casefold()
    events = [event for event in world.events(now) if event.subject.casefold() in wanted]
    event = max(events, key=lambda event: event.title.casefold() in wanted, default=None)
    hour = now.replace(minute=0, second=0, microsecond=0)
    articles = []
    for age, outlet in enumerate(_OUTLETS):
        published = hour - timedelta(hours=age)
        suffix = ".pdf" if outlet == _OUTLETS[-1] else ""
        url = f"https://{outlet}/news/{published:{_STAMP}}/{event.number if event else _NO_EVENT}{suffix}"
        articles.append(_article(url, event, published))
    return articles


def routes(world: World, clock: Clock) -> list[Route]:
    async def tavily(request: Request) -> Response:
        if not request.headers.get("Authorization", "").startswith("Bearer "):
            return JSONResponse({"detail": {"error": "A key is needed."}}, 401)
        try:
            asked = msgspec.json.decode(await request.body(), type=_Query)
        except BAD_REQUEST as error:
            return JSONResponse({"detail": {"error": str(error)}}, 400)
        results = [
            {
                "url": article.url,
                "title": article.title,
                "content": article.text,
                "score": 0.9,
                "published_date": format_datetime(article.published, usegmt=True),
            }
            for article in search(world, asked.query, clock.now())
            if article.url.split("/")[2] not in asked.exclude_domains
        ]
        return JSONResponse({"query": asked.query, "results": results[: asked.max_results], "response_time": 0.8})

    async def page(request: Request) -> Response:
        now, name = clock.now(), request.path_params["name"]
        number = name.removesuffix(".pdf")
        event, published = world.event(number, now), _published(request.path_params["stamp"], now)
        if published is None or published > now or not (event or number == _NO_EVENT):
            return Response("No such simulated article.", 404)
        article = _article(str(request.url), event, published)
        return HTMLResponse(_html(article)) if name == number else Response(_pdf(article), media_type="application/pdf")

    return [Route("/tavily/search", tavily, methods=["POST"]), Route("/news/{stamp}/{name}", page)]


def _published(stamp: str, now: datetime) -> datetime | None:
    try:
        return now if stamp == "official" else datetime.strptime(stamp, _STAMP).replace(tzinfo=UTC)
    except ValueError:
        return None


def _article(url: str, event: Event | None, published: datetime) -> Article:
    if event is None:
        return Article(
            url, "Simulated news in brief", "Simulated reporters found nothing new on the matter.", published
        )
    lead = f"The provisional reading of the simulated {event.subject} stands at {event.reading(published):,}."
    return Article(url, f"Simulated: {event.subject} update", lead, published)


def _html(article: Article) -> str:
    title = html.escape(article.title)
    return (
        f"<!doctype html><html><head><title>{title}</title>"
        f'<meta property="article:published_time" content="{article.published.isoformat()}"></head>'
        f"<body><article><p>{html.escape(article.lead)}</p><p>{_NOTICE}</p></article></body></html>"
    )


def _pdf(article: Article) -> bytes:
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def entries(**values: object) -> DictionaryObject:
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = PdfWriter()
    page = writer.add_blank_page(612, 792)
    font = entries(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = entries(Font=entries(F1=font))
    lines = " ".join(f"({line}) Tj T*" for line in (article.lead, *textwrap.wrap(_NOTICE, 100)))
    content = ContentStream(None, writer)
    content.set_data(f"BT /F1 10 Tf 14 TL 50 740 Td {lines} ET".encode())
    page.replace_contents(content)
    writer.add_metadata({"/Title": article.title, "/CreationDate": f"D:{article.published:%Y%m%d%H%M%S}Z"})
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()
