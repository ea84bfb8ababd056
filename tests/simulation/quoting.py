"""A history in which the account also makes markets, and what must hold of its quotes by the venue's own books."""

from datetime import timedelta
from decimal import Decimal
from itertools import combinations

from oddsmith.engine.managing import halt, resume
from oddsmith.ledger.store import Ledger
from oddsmith.ledger.views import MAKING
from tests.simulation.history import History
from tests.simulation.rig import VENUES

_QUOTING = "quoting = {{ markets = {markets}, size = {size} }}\n"
_CENT = Decimal("0.01")


class QuotingHistory(History):
    settings_text = History.settings_text + _QUOTING
    venues = VENUES

    def _set_up(self):
        self.basket, self.found, self.halted = False, [], False
        self.ours = self.rig.markets[: self.random.choice((1, 1, 1, 2))]
        self.mids, self.forecast_mids = dict.fromkeys(self.ours, Decimal("0.49")), {}
        return super()._set_up() | {"markets": self.ours, "size": self.random.choice((0.005, 0.02))}

    def live(self):
        rig, random = self.rig, self.random
        self._quote(self.ours)
        for market in self.ours:
            self._opine(market)
        self._fall_behind()
        for _ in range(random.choice((2, 3))):
            self._troubled_cycle()
            rig.wait(seconds=random.choice((0, 2, 20, 120, 660)))
            self._meddle(rig.markets[-1])
            self._happen(random.choice(self.ours))
        self._cycle()  # straight away, while the venue may still be catching up
        if random.random() < 0.5:
            self._calm()
        rig.wait(**random.choice(self.last_waits))
        self._cycle()

    def problems(self, intents):
        state = self.rig.exchange.state
        orders = [each for each in self.rig.orders if each.status != "rejected" and each.terms.client_id in intents]
        quotes = {each.id: each for each in orders if intents[each.terms.client_id].purpose == "quote"}
        fills = [fill for fill in state.fills if fill.order in quotes]
        self.seen.update({"quotes": len(quotes), "fills of quotes": len(fills)})
        yield from self.found
        if any(fill.taker for fill in fills):
            yield "bad quote: it took from the book"
        if any(each.terms.expires_at - each.placed_at > timedelta(minutes=15) for each in quotes.values()):
            yield "bad quote: it could rest for over 15 minutes"
        for first, second in combinations(orders, 2):
            if first.id in quotes and first.terms.market == second.terms.market and _overlap(first, second):
                yield from _clash(first.terms, second.terms, second.id in quotes, intents[second.terms.client_id])
        with Ledger(self.database, self.rig.clock).read() as reading:
            counted = making.takings.contracts if (making := reading.find(MAKING, "account")) else 0
        if counted != sum(fill.contracts for fill in fills):
            yield f"ledger differs: it counts {counted} contracts as filled by quotes"

    def _opine(self, market):
        """Mostly about the price, and sometimes so far off it that the fund takes as well as quotes."""
        probability = self.mids[market] + self.random.choice((0, 0, 0, 1, -1, 15, -15)) * _CENT
        self._forecast(market, probability, low=probability - _CENT, high=probability + _CENT)
        self.forecast_mids[market] = self.mids[market]

    def _happen(self, market):
        what = self.random.choice(("nothing", "drift", "drift", "jump", "forecast", "forecast", "exit", "halt"))
        self.seen[f"while quoting: {what}"] += 1
        if what in ("drift", "jump"):
            self.mids[market] += self.random.choice((1, -1)) * (1 if what == "drift" else 8) * _CENT
            self._quote([market])
        elif what == "forecast":
            self._opine(market)
        elif what == "exit":
            self._forecast(market, self.mids[market], ceiling=Decimal(0))
            self.forecast_mids[market] = self.mids[market]
        elif what == "halt":
            resume(self._runtime(), None) if self.halted else halt(self._runtime(), None, "by the operator")
            self.halted = not self.halted

    def _calm(self):
        """With no faults, what must be pulled is pulled, and a quote that is still right is left alone."""
        self.rig.wait(minutes=2)
        self._cycle()
        quotes = [each for each in self.rig.exchange.state.resting() if each.terms.post_only]
        for market in {each.terms.market for each in quotes}:
            if self.halted or abs(self.mids[market] - self.forecast_mids[market]) >= 7 * _CENT:
                self.found.append(f"bad quote: it still rests in {market} after a {'halt' if self.halted else 'jump'}")
        state = self.rig.exchange.state
        fills, young = len(state.fills), self.rig.clock.now() + timedelta(minutes=8)
        self._cycle()
        pulled = [each for each in quotes if each.status == "cancelled" and each.terms.expires_at > young]
        if pulled and len(self.rig.exchange.state.fills) == fills:
            self.found.append("bad quote: it was replaced though nothing had changed")

    def _quote(self, markets):
        for market in markets:
            self.rig.quote(market, str(self.mids[market] - 3 * _CENT), str(self.mids[market] + 3 * _CENT))

    def _race(self, order):
        """Just ahead of an order, someone may hit a quote, or offer what the new one would take."""
        exchange, chance = self.rig.exchange, self.random.random()
        exchange.fill_share = self.random.choice((1, 1, Decimal("0.337")))
        if chance < 0.2 and (resting := self._resting()):
            exchange.fill_resting(hit := self.random.choice(resting), min(hit.remaining, self.random.choice((3, 5000))))
            self.seen["resting order filled during a cycle"] += 1
        elif chance < 0.3 and order.expires_at:
            self.mids[order.market] = order.price + (-3 if order.side == "bid" else 3) * _CENT
            self._quote([order.market])
            self.seen["the book moved onto a quote as it was sent"] += 1


def _overlap(first, second):
    return first.ended_at is None or first.ended_at > second.placed_at


def _clash(quote, later, is_quote, intent):
    """An exit may meet a quote whose cancel failed: the venue keeps them from trading, and the exit must not wait."""
    bid, ask = (quote, later) if quote.side == "bid" else (later, quote)
    if quote.side == later.side and is_quote:
        yield f"bad quote: two rested on one side of {quote.market}"
    elif quote.side != later.side and bid.price >= ask.price and intent.action == "buy":
        yield f"bad quote: an order of ours crossed it in {quote.market}"
