"""The funds: what they are worth, hold and did, and why they did no more."""

from starlette.exceptions import HTTPException

from oddsmith.catalog.scanner import PASSED, Scanner
from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.markets import venue_of
from oddsmith.errors import InputError
from oddsmith.ledger.browsing import Choice
from oddsmith.ledger.entries import Settled
from oddsmith.ledger.views import ASSIGNMENTS, CYCLES, EXPERIMENTS, MARKETS, SHADOW, shadow_of
from oddsmith.reports.health import concerns
from oddsmith.reports.history import shapes
from oddsmith.reports.history.folding import is_control
from oddsmith.reports.history.growth import GrowthSoFar, growths, nav_series
from oddsmith.reports.history.shapes import ALL, SPANS, thinned
from oddsmith.reports.meanings import MEANINGS
from oddsmith.reports.results.trading import profit_of
from oddsmith.reports.score import scores
from oddsmith.reports.stages import listed, stages
from oddsmith.reports.trail import questions, trail
from oddsmith.venues.protocol import market_id
from oddsmith.web.formats import fund_name
from oddsmith.web.plots import PLAIN, Plot, Series, colours, plot
from oddsmith.web.site import ROWS, Context, Visit

_LATEST_FILLS, _CHARTED_FILLS, _CASES = 6, 200, 12


def overview(visit: Visit) -> Context:
    growth, now, jobs = growths(visit.past), visit.status, visit.site.probe()
    span, chosen = visit.one_of("span", SPANS) or "all", visit.one_of("fund", growth)
    hues = _hues(visit, growth, chosen)
    series = (
        Series(fund_name(key), hue, nav_series(visit.past, key, span, now.at), _stroke(key))
        for key, hue in hues.items()
    )
    drawn = plot("at nav drawdown", series)
    values = [row[1] for each in drawn.series for row in each.rows] if drawn else [1]
    fills = visit.past.page(shapes.FILLS, ALL, _LATEST_FILLS).rows
    return {
        "growth": growth,
        "experiments": visit.reading.live(EXPERIMENTS),
        "span": span,
        "last_entry": visit.reading.head().at,
        "chosen": chosen,
        "hues": hues,
        "plot": drawn,
        "logarithmic": min(values) > 0.001 and max(values) > 4 * min(values),
        "concerns": concerns(now, jobs),
        "jobs": jobs,
        "forecasters": sorted(scores(visit.runtime).forecasters, key=lambda each: (not each.forecasts, -each.evidence)),
        "fills": fills,
        "questions": questions(visit.reading, (each.fill.market for each in fills)),
    }


def positions(visit: Visit) -> Context:
    chosen = visit.one_of("fund", [each.id for each in visit.status.funds])
    books = (each for fund in visit.status.funds for each in (fund, fund.shadow) if each)
    orders = (order.market for each in books for order in each.orders)
    return {
        "chosen": chosen,
        "funds": [each for each in visit.status.funds if chosen in (None, each.id)],
        "questions": questions(visit.reading, orders),
    }


def trades(visit: Visit) -> Context:
    funds = [key for each in visit.status.funds for key in (each.id, *[shadow_of(each.id)] * bool(each.shadow))]
    chosen, closed = visit.one_of("fund", funds), visit.one_of("show", ["closed"])
    heading, before = chosen or ALL, visit.text("before")
    context = {"chosen": chosen, "closed": closed, "funds": funds, "track": visit.past.find(shapes.TRACKS, heading)}
    if closed:
        trips = visit.past.page(shapes.TRIPS, heading, ROWS, before)
        asked = questions(visit.reading, (each.trip.market for each in trips.rows))
        return context | {"page": trips, "questions": asked, "profits": [profit_of(each.trip) for each in trips.rows]}
    fills = visit.past.page(shapes.FILLS, heading, ROWS, before)
    return context | {"page": fills, "questions": questions(visit.reading, (each.fill.market for each in fills.rows))}


def why(visit: Visit) -> Context:
    cycle, fund = visit.text("cycle"), visit.one_of("fund", [each.id for each in visit.status.funds])
    if cycle and not visit.reading.find(CYCLES, cycle):
        raise HTTPException(404, f"There is no cycle {cycle}.")
    # A bare name stands for its latest era.
    found = stages(visit.runtime, fund and (fund if "/" in fund else f"{fund}/1"), cycle)
    steps = {step.key: step for some in found.steps.values() for step in some}
    step, skip = steps.get(visit.text("step") or ""), visit.number("skip")
    cases, listings = step.cases[skip : skip + _CASES] if step else (), []
    if step and step.verdict is not None:
        listings = listed(visit.runtime, list(found.funnel.catalogs), step.verdict, skip + _CASES)[skip:]
    return {
        "chosen": fund,
        "cycle": cycle,
        "stages": found.steps,
        "cycles": found.funnel.cycles,
        "started_at": found.started_at,
        "obstacle": found.obstacle,
        "steps": steps,
        "opened": step,
        "cases": cases,
        "listings": listings,
        "skip": skip,
        "next": skip + _CASES if step and skip + _CASES < step.count and (cases or listings) else None,
        "questions": questions(visit.reading, (each.market for each in cases)),
        "concerns": [each for each in concerns(visit.status, visit.site.probe()) if each.grave],
    }


def market(visit: Visit) -> Context:
    key, runtime = visit.text("market") or "", visit.runtime
    try:
        key = key if visit.reading.find(MARKETS, key) else market_id(key)
    except InputError as error:
        raise HTTPException(404, str(error)) from None
    record, catalogs = visit.reading.find(MARKETS, key), runtime.catalogs.stored([venue_of(key)])
    listing = next((row for each in catalogs for row in each.listings("market = :key", {"key": key})), None)
    lines = trail(visit.reading, Choice(market=key), ROWS, before=visit.number("before"))
    if not (record or listing or lines.rows):
        raise HTTPException(404, f"Neither the ledger nor a stored catalog knows {key}.")
    verdict = Scanner(catalogs, runtime.settings.scan, catalogs[0].swept_at).verdict(key) if listing else None
    holders = [(each.id, each.positions) for each in visit.status.funds]
    holders += [(shadow_of(each.id), each.shadow.positions) for each in visit.status.funds if each.shadow]
    return {
        "market": key,
        "question": record.followed.question if record else listing.question if listing else key,
        "record": record,
        "listing": listing,
        "verdict": "Worth a look." if verdict == PASSED else MEANINGS.get(verdict or ""),
        "held": [(fund, each) for fund, some in holders for each in some if each.market == key],
        "watched": any(visit.reading.find(ASSIGNMENTS, f"{each.id} {key}") for each in visit.status.funds),
        "lines": lines,
        "plot": _timeline(visit, key),
    }


def _hues(visit: Visit, growth: dict[str, GrowthSoFar], chosen: str | None) -> dict[str, str]:
    """The control is grey. Open funds have the first claim on the colours, and then the latest to be retired."""
    funds = sorted(visit.status.funds, key=lambda each: -each.retired_at.timestamp() if each.retired_at else -1e12)
    keys = [key for each in funds for key in (each.id, shadow_of(each.id)) if key in growth]
    control = next(filter(is_control, keys), None)
    hues = colours(key for key in keys if key != control)
    if chosen and chosen != control:
        hues = {chosen: hues.get(chosen, "s0")}
    return hues | ({control: PLAIN} if control else {})


def _stroke(fund: str) -> str:
    return "dashed" if fund.endswith(SHADOW) else "line"


def _timeline(visit: Visit, market: str) -> Plot | None:
    """Everything in YES prices: to buy NO at 0.30 is to sell YES at 0.70."""
    prices = dict(visit.past.find(shapes.PRICES, market) or {})
    taped = [(at.timestamp(), float(touch.mid)) for at, touch in visit.runtime.tape.touches(market)]
    mids, marks = thinned(sorted([*prices.pop(shapes.MID, ()), *taped])), prices.pop(shapes.MARK, [])
    fills: dict[Side, list[shapes.Sample]] = {side: [] for side in Side}
    for fill in (row.fill for row in visit.past.page(shapes.FILLS, market, _CHARTED_FILLS).rows):
        toward = fill.side if fill.action is Action.BUY else fill.side.other
        fills[toward].append((fill.at.timestamp(), float(fill.side.of(fill.price))))
    record = visit.reading.find(MARKETS, market)  # or the search would go through all of an open market's entries
    ends = trail(visit.reading, Choice([Settled.__name__], market=market), 1).rows if record and record.settled else []
    paid = [(each.at.timestamp(), float(each.fact.payout)) for each in ends if isinstance(each.fact, Settled)]
    series = [
        Series("mid", "ink", mids),
        Series("mark", PLAIN, marks, "faint"),
        *(Series(name, hue, prices[name], "dot") for name, hue in colours(prices).items()),
        Series("fill toward YES", "gain", fills[Side.YES], "up"),
        Series("fill toward NO", "loss", fills[Side.NO], "down"),
        Series("payout", "ink", paid, "end"),
    ]
    return plot("at price", series)
