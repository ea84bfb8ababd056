"""What an agent is told of its fund: the account, the holdings, the last cycle and its own record. All bounded."""

from collections.abc import Mapping
from decimal import Decimal

from oddsmith.config.playbooks import Playbook
from oddsmith.domain.money import CENT, ZERO, total
from oddsmith.domain.orders import Fill
from oddsmith.domain.portfolio import Portfolio
from oddsmith.domain.refusals import Reason
from oddsmith.engine.allowances import allowance
from oddsmith.engine.execution import booking, portfolio_of
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Forecasted, Intended, Refused, Reported
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import LAST_CYCLE, MARKETS, VERSIONS
from oddsmith.research.plans import SHARE_STEP, HeldShare
from oddsmith.research.toolbox import Json, table

MOST_HOLDINGS = 60
_ROWS = 15
_CHARACTERS = 240


def stakes(portfolio: Portfolio, fund: Fund) -> dict[str, HeldShare]:
    """Largest first."""
    found, equity = {}, portfolio.equity
    for market, held in sorted(portfolio.positions.items(), key=lambda pair: -pair[1].cost):
        by_hand = held.by_hand == held.contracts and not fund.settings.manage_positions
        locked = "it was bought by hand" if by_hand else "it is held to settlement" if held.to_settlement else ""
        share = (
            min(Decimal(1), max(SHARE_STEP, (held.cost / equity).quantize(SHARE_STEP))) if equity > 0 else Decimal(1)
        )
        found[market] = HeldShare(held.side, share, held.mark.price, locked)
    return found


def briefing(runtime: Runtime, fund: Fund, playbook: Playbook) -> tuple[Json, dict[str, HeldShare]]:
    """The context, and the holdings that it shows."""
    now, limits = runtime.clock.now(), fund.settings.limits
    with runtime.ledger.read() as reading:
        portfolio, allowed = portfolio_of(reading, fund), allowance(runtime, reading, fund, playbook.version)
        assert allowed
        shown = dict(list(stakes(portfolio, fund).items())[:MOST_HOLDINGS])
        tally = reading.get(VERSIONS, playbook.version).tally
        account = {
            "mode": fund.mode,
            "equity": portfolio.equity.quantize(CENT),
            "cash": portfolio.free_cash.quantize(CENT),
            "positions": len(portfolio.positions),
            "may_buy": not (portfolio.halted or allowed.frozen),
            "most_share_in_a_market": limits.market,
            "your_budget_share": round(allowed.budget, 3),
            "dollars_left_this_hour": max(
                ZERO, limits.hourly * portfolio.equity - portfolio.spent_recently(now)
            ).quantize(CENT),
        }
        scored = tally.settled_forecasts
        record = {
            "events": tally.events,
            "settled": tally.settled_events,
            "trust": round(allowed.trust, 3),
            "evidence": round(allowed.evidence, 3),
        }
        briers = (
            {"brier": round(tally.brier / scored, 4), "market_brier": round(tally.market_brier / scored, 4)}
            if scored
            else {}
        )
        return {
            "now": f"{now:%A %Y-%m-%d %H:%M %Z}",
            "account": account,
            "record": record | briers,
            "holdings": _holdings(reading, fund, portfolio, shown),
            "last_cycle": _last_cycle(reading, fund, playbook),
        }, shown


def _holdings(reading: Reading, fund: Fund, portfolio: Portfolio, shown: Mapping[str, HeldShare]) -> Json:
    rows = []
    for market, stake in shown.items():
        held, facts = portfolio.positions[market], (each.fact for each in reversed(reading.entries(market=market)))
        last = next((each for each in facts if isinstance(each, Forecasted) and fund.id in each.forecast.funds), None)
        view = (
            [
                last.forecast.estimate.probability,
                last.rationale.thesis[:_CHARACTERS],
                last.rationale.invalidation[:_CHARACTERS],
            ]
            if last
            else [None] * 3
        )
        question = reading.get(MARKETS, market).followed.question[:_CHARACTERS]
        rows.append(
            [
                market,
                question,
                held.side,
                stake.share,
                round(held.entry_price, 3),
                round(held.mark.price, 3),
                stake.locked,
                *view,
            ]
        )
    return table("market question side share entry mark locked probability thesis invalidation", rows)


def _last_cycle(reading: Reading, fund: Fund, playbook: Playbook) -> Json | None:
    """The last run that it planned in, or else the last run, and the latest monitor pass."""
    run = reading.find(LAST_CYCLE, f"{fund.id} {playbook.name}") or reading.find(LAST_CYCLE, "run")
    keys = {run, reading.find(LAST_CYCLE, "monitor")} - {None}
    if not keys:
        return None
    entries = sorted((each for key in keys for each in reading.entries(cycle=key)), key=lambda each: each.seq)
    facts = [each.fact for each in entries if getattr(each.fact, "fund", None) in (fund.id, booking(fund).id)]
    fills = [each.event for each in facts if isinstance(each, Reported) and isinstance(each.event, Fill)]
    orders = [
        [
            each.market,
            each.intent.action,
            each.intent.side,
            each.intent.contracts,
            total(fill.contracts for fill in fills if fill.order == each.order),
        ]
        for each in facts
        if isinstance(each, Intended)
    ]
    refused = (each for each in facts if isinstance(each, Refused) and each.reason is not Reason.PASSED_OVER)
    refusals = {(each.market, each.reason): [each.market, each.reason, each.detail[:_CHARACTERS]] for each in refused}
    return {
        "orders": table("market action side contracts filled", orders[-_ROWS:]),
        "refusals": table("market reason detail", list(refusals.values())[-_ROWS:]),
    }
