"""How each entry changes the views. Appending and verifying both run this, and it reads nothing but the chain."""

from datetime import datetime

from msgspec.structs import replace

from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import ZERO
from oddsmith.ledger import entries as facts
from oddsmith.ledger import fold_funds, fold_markets
from oddsmith.ledger.views import (
    ASSIGNMENTS,
    CURVES,
    CYCLES,
    EXPERIMENTS,
    FUNDS,
    KNOWLEDGE,
    LAST_CYCLE,
    MAKING,
    PLAYBOOKS,
    REVIEWS,
    SKILLS,
    SPENDING,
    VERSIONS,
    CurveRecord,
    CycleRecord,
    ExperimentRecord,
    FundRecord,
    ReviewRecord,
    SkillRecord,
    VersionRecord,
    Views,
)


def fold(views: Views, fact: facts.AnyFact, at: datetime) -> None:
    match fact:  # tried in order, so the commonest are first
        case facts.Reported() | facts.Marked() | facts.Intended() | facts.Claimed():
            fold_funds.change_portfolio(views, fact, at)
        case facts.Refused() | facts.Targeted():
            pass
        case facts.Forecasted():
            fold_markets.forecast(views, fact)
            fold_funds.instruct(views, fact.forecast)
        case facts.Followed():
            fold_markets.follow(views, fact)
        case facts.Settled():
            fold_markets.settle(views, fact, at)
        case facts.Spent():
            _spend(views, fact)
        case facts.CycleStarted():
            last = views.find(LAST_CYCLE, fact.cycle)
            views.put(CYCLES, fact.key, CycleRecord(fact, at, views.get(CYCLES, last).number + 1 if last else 1))
            views.put(LAST_CYCLE, fact.cycle, fact.key)
        case facts.CycleEnded():
            views.put(CYCLES, fact.key, replace(views.get(CYCLES, fact.key), ended=fact))
        case facts.FundOpened():
            views.put(FUNDS, fact.fund, FundRecord.new(fact, at))
        case facts.FundRetired():
            views.put(FUNDS, fact.fund, replace(views.get(FUNDS, fact.fund), retired_at=at))
        case facts.Enlisted():
            fund = views.get(FUNDS, fact.fund)
            views.put(FUNDS, fact.fund, replace(fund, enlisted=fold_markets.joined(fund.enlisted, (fact.playbook,))))
        case facts.Replaced():
            fund = views.get(FUNDS, fact.fund)
            views.put(FUNDS, fact.fund, replace(fund, replaced=fund.replaced | {fact.playbook: fact.by}))
        case facts.ExperimentStarted():
            views.put(EXPERIMENTS, fact.name, ExperimentRecord(fact, at))
            # It descends from its parent's versions, and so inherits a bad record.
            if line := views.find(PLAYBOOKS, fact.parent or ""):
                views.put(PLAYBOOKS, fact.name, line)
        case facts.ExperimentEnded():
            views.put(EXPERIMENTS, fact.name, replace(views.get(EXPERIMENTS, fact.name), ended=fact))
        case facts.Reviewed():
            views.put(REVIEWS, "", ReviewRecord(fact, at))
        case facts.Deliberated():
            if fact.stage == "plan" and (cycle := views.find(LAST_CYCLE, "run")):
                views.put(LAST_CYCLE, f"{fact.fund} {playbook_of(fact.version)}", cycle)
        case facts.Assigned():
            views.put(ASSIGNMENTS, f"{fact.fund} {fact.market}", fact)
        case facts.Learned():
            views.put(KNOWLEDGE, f"{fact.fund} {fact.market} {fact.playbook}", fact.knowledge)
        case facts.SkillChanged():
            earlier_text = known.text if (known := views.find(SKILLS, fact.name)) else ""
            views.put(SKILLS, fact.name, SkillRecord(fact.status, fact.text or earlier_text, fact.detail))
        case facts.Bound():
            views.put(FUNDS, fact.fund, replace(views.get(FUNDS, fact.fund), binding=fact.binding))
        case facts.VersionAdopted():
            name = playbook_of(fact.version)
            earlier = (each for each in views.find(PLAYBOOKS, name) or () if each != fact.version)
            views.put(PLAYBOOKS, name, (*earlier, fact.version))
            views.put(VERSIONS, fact.version, views.find(VERSIONS, fact.version) or VersionRecord())
        case facts.Sampled():
            fold_markets.sample(views, fact)
        case facts.CurveFitted():
            curve = views.find(CURVES, fact.venue) or CurveRecord()
            views.put(CURVES, fact.venue, replace(curve, gamma=fact.gamma, fitted_events=fact.events))
        case facts.Lapsed():
            fold_markets.lapse(views, fact)
        case facts.Quoted():
            fold_markets.quote(views, fact, at)
        case facts.MarkedOut():
            making = views.get(MAKING, fact.fund)
            views.put(MAKING, fact.fund, making.marked_out(fact.market, fact.yes_price, fact.filled_by))
        case facts.Left():
            fold_funds.leave(views, fact, at)
        case _:
            fold_funds.change_portfolio(views, fact, at)


def _spend(views: Views, fact: facts.Spent) -> None:
    day, record = fact.day.isoformat(), views.find(VERSIONS, fact.version) or VersionRecord()
    views.put(SPENDING, day, (views.find(SPENDING, day) or ZERO) + fact.dollars)
    views.put(VERSIONS, fact.version, replace(record, cost=record.cost + fact.dollars))
    for name in fact.funds:
        fund = views.get(FUNDS, name)
        views.put(FUNDS, name, replace(fund, research_cost=fund.research_cost + fact.dollars))
