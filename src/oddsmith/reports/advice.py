"""Advice as Markdown."""

from collections.abc import Iterable

from oddsmith.domain.money import plain
from oddsmith.engine.advice import Advice
from oddsmith.reports.markdown import escaped, section


def markdown(advice: Advice) -> Iterable[str]:
    yield f"# {escaped(advice.question)}\n"
    yield f"**Recommendation: {escaped(advice.recommendation)}**\n"
    yield from (f"{escaped(paragraph)}\n" for paragraph in advice.reasoning.splitlines() if paragraph.strip())
    options = ((each.option, f"{each.probability:.0%}", each.why) for each in advice.options)
    yield from section("Options, and the chance that each proves best", "option chance why", options)
    yield from ("## What would change this\n", *(f"- {escaped(each)}" for each in advice.would_change), "")
    markets = ((each.market, each.question, each.yes_bid, each.yes_ask) for each in advice.markets)
    yield from section("Related markets", "market question bid ask", markets)
    sources = ((each.published and each.published.date(), each.url, each.quote) for each in advice.sources)
    yield from section("Verified sources", "date address quotation", sources)
    if not advice.sources:
        yield "**No source was verified, so this rests on the model alone.**\n"
    dropped = f" {len(advice.rejected_sources)} sources failed their checks and were left out." * bool(
        advice.rejected_sources
    )
    yield f"{escaped(advice.model)}, {advice.at:%Y-%m-%d}. It cost ${plain(advice.cost)}.{dropped}"
    yield "A model's advice has no scored record."
