"""One seeded history: an operator's forecasts, a faulty venue, and an engine that is killed and restarted."""

import shutil
import tempfile
from collections import Counter
from contextlib import closing, suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from random import Random

from oddsmith.config.home import Home
from oddsmith.config.settings import load_settings
from oddsmith.domain.forecasts import Estimate
from oddsmith.engine.cycle import cycle
from oddsmith.engine.forecasts import submit_own
from oddsmith.ledger.database import Database
from oddsmith.sandbox.exchange import RefusedError
from tests.simulation.checker import problems
from tests.simulation.rig import ALL_VENUES, FAULTS, Killed, Rig, creates, garbler

_SETTINGS = """
[funds.account]
account = "{venue}"
playbooks = {playbooks}
fixed = {{ manual = {{ trust = 1, budget = 1 }} }}
rest_minutes = {rest_minutes}
limits = {{ market = 0.03, hourly = {hourly}, duplicate_minutes = {duplicate_minutes} }}
"""
_ALTERATIONS = ((b'"depositAmount":"', b'"depositAmount":"1'), (b'"isYes":true', b'"isYes":false'))


class History:
    settings_text = _SETTINGS
    venues = ALL_VENUES
    order_steps = (8, 40)  # from before its intent is committed until it is sent, and until its fills are marked
    last_waits = ({"minutes": 70}, {"minutes": 70}, {"days": 3})

    def __init__(self, seed, folder):
        self.random = random = Random(seed)
        self.rig = rig = Rig(self.venues[seed % len(self.venues)], seed)
        self.seen = Counter()  # what happened, to show what the histories cover
        self.basket = rig.venue == "kalshi" and random.random() < 0.2
        choices = {"rest_minutes": (0, 0, 0, 5), "hourly": (0.05, 0.2), "duplicate_minutes": (0, 30)}
        chosen = {name: random.choice(values) for name, values in choices.items()}
        self.home = Home(folder, simulated=True)
        chosen |= self._set_up()
        playbooks = ["manual", *["no-baskets"] * self.basket]
        self.home.settings.write_text(self.settings_text.format(venue=rig.venue, playbooks=playbooks, **chosen))
        self.settings = load_settings(self.home.settings)
        self.home.state.mkdir()
        self.home.ledger.write_bytes(_empty_ledger())
        self.database = Database(self.home.ledger, durable=False)
        rig.garble = garbler(random)

    def _set_up(self):
        """The venue's habits, and any more settings."""
        exchange = self.rig.exchange
        exchange.names_orders, exchange.locks_resting_cash = (self.random.random() < 0.6 for _ in range(2))
        return {}

    def live(self):
        rig, random, exchange = self.rig, self.random, self.rig.exchange
        ours, theirs = rig.markets[: 1 if self.basket else random.choice((1, 1, 2))], rig.markets[-1]
        self._quote(ours)
        for market in ours:
            self._forecast(market, random.choice(("0.8", "0.2")))
        if random.random() < 0.3:
            exchange.by_hand(theirs, random.choice(("bid", "ask")), 20)
        self._fall_behind()
        for turn in range(random.choice((1, 2, 2))):
            if turn and random.random() < 0.6:
                self._forecast(ours[0], "0.5", ceiling=Decimal(0))
            self._troubled_cycle()
            rig.wait(seconds=random.choice((0, 0, 2, 20, 120)))
            self._quote(ours)
            self._meddle(theirs)
        self._cycle()  # straight away, while the venue may still be catching up
        rig.wait(**random.choice(self.last_waits))
        self._cycle()

    def problems(self, intents):
        """Any that only this kind of history can have."""
        return ()

    def _fall_behind(self):
        self.rig.wait(minutes=1)
        if self.random.random() < 0.5:
            reads = ("orders", "fills", "positions", "balance")
            self.rig.exchange.lag = {read: self.random.choice((0, 0, 0.4, 3, 20)) for read in reads}
            self.seen["lagging reads"] += any(self.rig.exchange.lag.values())

    def _quote(self, markets):
        for market in markets:
            touch, behind = self.random.choice((10, 35, 5000)), self.random.choice((9, 5000))
            self.rig.quote(market, [("0.48", touch), ("0.47", behind)], [("0.50", touch), ("0.51", behind)])
        for market in self.rig.legs if self.basket else ():
            self.rig.quote(market, [("0.30", 60), ("0.29", 500)], [("0.31", 60), ("0.32", 500)])

    def _forecast(self, market, probability, **more):
        runtime = self._runtime()
        runtime.run(submit_own(runtime, Estimate(market, Decimal(probability), **more), "", "account"))

    def _troubled_cycle(self):
        rig, random = self.rig, self.random
        read_share = random.choice((0, 0, 0.03))

        def fault(request):
            if random.random() < (0.55 if self._writes(request) else read_share):
                self.seen[
                    f"{'order' if creates(request) else 'other request'}: {(chosen := self._fault(request))}"
                ] += 1
                return chosen
            return None

        rig.fault, rig.exchange.before_match = fault, self._race
        rig.step = self._killer() if random.random() < 0.6 else rig.step
        with suppress(Killed):
            self._cycle()
        rig.fault = rig.step = rig.exchange.before_match = lambda _: None
        rig.exchange.fill_share = 1

    def _writes(self, request):
        return request.method != "GET"

    def _fault(self, request):
        self.rig.late_by = self.random.uniform(0.1, 9)
        return self.random.choice(FAULTS)

    def _race(self, order):
        self.rig.exchange.fill_share = self.random.choice((1, 1, 1, Decimal("0.6"), Decimal("0.337"), 0))

    def _killer(self):
        """Kill so many steps into one of the orders, or now and then at any step of the cycle."""
        orders = self.random.choice((0, 1, 1, 1, 2, 3 if self.basket else 1))
        chosen = left = self.random.randrange(self.random.choice(self.order_steps) if orders else 150)
        where = f"step {chosen:02} of an order" if orders else "a step of the cycle"

        def step(name):
            nonlocal orders, left
            orders -= name == "before intent"
            if orders <= 0 and (left := left - 1) < 0:
                self.seen[f"killed at {where}"] += left == -1
                raise Killed

        return step

    def _meddle(self, market):
        """What the account's owner and other traders do between cycles."""
        exchange, chance = self.rig.exchange, self.random.random()
        for order in self._resting():
            if self.random.random() < 0.5:
                exchange.fill_resting(order, min(order.remaining, self.random.choice((3, 5000))))
                self.seen["resting order filled later"] += 1
        with suppress(RefusedError):
            if chance < 0.12:
                exchange.deposit(self.random.choice((250, -100)))
                self.seen["deposit or withdrawal"] += 1
            elif chance < 0.2:
                exchange.by_hand(market, "ask" if exchange.positions().get(market, 0) < 0 else "bid", 7)
                self.seen["trade by hand"] += 1

    def _resting(self):
        return self.rig.exchange.state.resting()

    def _cycle(self):
        with closing((runtime := self._runtime()).catalogs):
            self.last = runtime.run(cycle(runtime, "monitor"))

    def _runtime(self):
        return self.rig.runtime(self.home, self.settings, database=self.database)


class WalletHistory(History):
    """On Jupiter a transaction may be built wrongly, be dropped, land late or fail, and fill beyond its limit."""

    settings_text = _SETTINGS.replace("{rest_minutes}", "0").replace("0.03,", "0.03, order_dollars = {order_dollars},")
    order_steps = (30, 60)
    last_waits = ({"minutes": 70}, {"hours": 50}, {"days": 4})  # the keeper claims only after the last

    def _set_up(self):
        exchange, random = self.rig.exchange, self.random
        if random.random() < 0.5:
            exchange.deposit(-1000)
            exchange.deposit(1000, "usdc")
        exchange.keeper_seconds = random.choice((2, 2, 10, 40))
        exchange.fate = lambda: (
            self._counted("transaction", random.choice(("lands",) * 5 + ("dropped",) * 2 + ("fails",)))
            if self._troubled
            else "lands"
        )
        self.rig.alter = lambda body: body.replace(*random.choice(_ALTERATIONS))
        self._troubled = False
        return {"order_dollars": random.choice((5, 30))}

    def _troubled_cycle(self):
        self._troubled = True
        super()._troubled_cycle()
        self._troubled, self.rig.exchange.slip = False, 0

    def _writes(self, request):
        return creates(request) or (_builds(request) and self.random.random() < 0.3)

    def _fault(self, request):
        self.rig.late_by = self.random.uniform(0.1, 70)
        return self.random.choice((*FAULTS, *["altered"] * 9 * _builds(request), *["late"] * 2))

    def _race(self, order):
        super()._race(order)
        self.rig.exchange.slip = Decimal("0.04") * (self.random.random() < 0.2)
        self.seen["keeper ignored the limit"] += bool(self.rig.exchange.slip)

    def _meddle(self, market):
        super()._meddle(market)
        if self.random.random() < 0.15:
            for side, contracts in (("bid", 6), ("ask", 9)):
                self.rig.exchange.by_hand(market, side, contracts)
                self.rig.wait(seconds=self.rig.exchange.keeper_seconds)
            self.seen["YES and NO bought by hand"] += 1

    def _resting(self):
        return []

    def _counted(self, what, outcome):
        self.seen[f"{what}: {outcome}"] += 1
        return outcome


def _builds(request):
    return request.method != "GET" and request.url.path.startswith("/jupiter")


def venue_of(seed):
    return ALL_VENUES[seed % len(ALL_VENUES)]


def simulate(seed, kind=None):
    """What the checker finds wrong with this seed's history, and what the history covered."""
    kind = kind or (WalletHistory if venue_of(seed) == "jupiter" else History)
    with tempfile.TemporaryDirectory() as folder, closing((history := kind(seed, Path(folder))).database):
        history.live()
        orders = history.rig.orders
        history.seen["orders at the venue"] = len(orders)
        history.seen["partly filled"] = sum(0 < order.filled < order.contracts for order in orders)
        history.seen["baskets"] = int(history.basket)
        return list(problems(history, verifying=seed % 10 < 2)), history.seen


@cache
def _empty_ledger():
    folder = Path(tempfile.mkdtemp())
    Database(folder / "ledger.db").close()
    content = (folder / "ledger.db").read_bytes()
    shutil.rmtree(folder)
    return content
