"""A fact of the ledger in words: its kind, and a line of text."""

from datetime import datetime

from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import dollars, plain
from oddsmith.domain.orders import Accepted, Ended, Fill, Intent, Signed, Unknown
from oddsmith.ledger import entries as facts


def tell_forecast(fact: facts.Forecasted) -> str:
    forecast, estimate, touch = fact.forecast, fact.forecast.estimate, fact.forecast.touch
    text = f"{forecast.playbook} gives YES {plain(estimate.probability)}"
    if estimate.low is not None and estimate.high is not None:
        text += f" ({plain(estimate.low)} to {plain(estimate.high)})"
    text += f" against {plain(touch.bid)} / {plain(touch.ask)}" if touch else " with no two-sided book"
    return text + (f"; not scored: {fact.unscored}" if fact.unscored else "")


def tell_order(order: Intent) -> str:
    rests = f", resting until {order.rests_until:%H:%M} UTC" if order.rests_until else ""
    what = f"{order.action} {plain(order.contracts)} {order.side.upper()}"
    return f"{what}, limit {plain(order.limit)}{rests} ({order.purpose})"


def tell(fact: facts.AnyFact) -> tuple[str, str] | None:
    """What belongs in a market's story."""
    match fact:
        case facts.Forecasted():
            return "forecast", tell_forecast(fact)
        case facts.Refused():
            return "refusal", f"{fact.reason}: {fact.detail}"
        case facts.Targeted(target=target):
            return "target", f"{dollars(target.cost)} of {target.side.upper()} ({target.purpose})"
        case facts.Intended(intent=order):
            return "order", tell_order(order)
        case facts.Traded(fill=trade):
            return (
                "by hand",
                f"{plain(trade.contracts)} toward {str(trade.exposure).upper()}, YES at {plain(trade.yes_price)}",
            )
        case facts.Reported(event=Fill() as fill):
            return "fill", f"{plain(fill.contracts)} at {plain(fill.price)}, fee ${plain(fill.fee)}"
        case facts.Reported(event=Unknown() as unknown):
            return "unknown", unknown.detail
        case facts.Transferred():
            kind = "deposit" if fact.amount > 0 else "withdrawal"
            return kind, f"${plain(abs(fact.amount))}" + ("" if fact.records else ", seen only in the balance")
        case facts.Adopted():
            return (
                "adoption",
                f"the venue's word was taken for {', '.join([f'cash of {dollars(fact.cash)}', *fact.holdings])}",
            )
        case facts.BasketClosed():
            return "basket", fact.detail
        case facts.MarkedOut(filled_by=datetime()):
            return "markout", f"the fills of its quotes are judged at a later mid of {plain(fact.yes_price)}"
        case facts.Left():
            return "close", "the operator pulled its quotes until there is a new forecast"
        case facts.Halted():
            return "halt", fact.reason
        case facts.Sampled():
            return "sample", f"followed from a mid of {plain(fact.mid)}, to fit the favourites curve"
        case facts.Settled():
            return "settlement", f"YES pays {plain(fact.payout)}"
        case facts.Claimed():
            return "claim", f"{plain(fact.contracts)} contracts paid {dollars(fact.proceeds)}"
    return None


def tell_more(fact: facts.AnyFact) -> tuple[str, str] | None:
    """What a market's story leaves out."""
    match fact:
        case facts.CycleStarted():
            return "cycle", f"a {fact.cycle} cycle began"
        case facts.CycleEnded():
            return "cycle", "the cycle failed" if fact.failed else "the cycle ended"
        case facts.FundOpened():
            return "fund", f"opened on {fact.account}" if fact.account else f"opened with {dollars(fact.bankroll)}"
        case facts.FundRetired():
            return "fund", "retired"
        case facts.Resumed():
            return "resume", "it may buy again"
        case facts.Bound():
            return "account", "bound to its account at the venue"
        case facts.Reconciled():
            return "account", "the ledger and the venue agreed"
        case facts.VersionAdopted():
            return "version", f"{fact.version} now runs"
        case facts.ExperimentStarted():
            return "experiment", f"{fact.name} began: {fact.change}"
        case facts.ExperimentEnded():
            return "experiment", f"{fact.name} {fact.outcome}: {fact.detail}"
        case facts.Reviewed():
            return "review", fact.post_mortem
        case facts.SkillChanged():
            return "skill", f"{fact.name} is {fact.status}"
        case facts.Followed():
            return "follow", "followed until it settles"
        case facts.Assigned():
            return "expert", "took up this market" if fact.watching else "laid this market down"
        case facts.Deliberated():
            return "round", f"{playbook_of(fact.version)}, {fact.stage}: {fact.summary}"
        case facts.Learned():
            return "notes", f"{fact.playbook} updated what it knows"
        case facts.Lapsed():
            return "lapse", f"the forecast of {playbook_of(fact.version)} went stale"
        case facts.Spent():
            return "cost", f"${plain(fact.dollars)} for {playbook_of(fact.version)} ({fact.service})"
        case facts.Quoted():
            return "mids", f"the day's mids, of {len(fact.mids):,} markets"
        case facts.Marked():
            return "marks", f"{len(fact.marks) or 'none'} changed"
        case facts.Reported(event=Accepted() as accepted):
            return "accepted", "the order rests on the book" if accepted.resting else "the order was accepted"
        case facts.Reported(event=Ended() as ended):
            return "ended", ended.detail or "the order is complete"
        case facts.Reported(event=Signed()):
            return "signed", "its transaction was signed"  # whose bytes could be sent by whoever read them
    return None
