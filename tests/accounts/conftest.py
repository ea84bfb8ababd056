import pytest

from tests.conftest import Operator
from tests.simulation.rig import VENUES, Rig


class Owner(Operator):
    """The operator of one account on the rig, which stands in for `--sandbox`'s world."""

    def __init__(self, capsys, home, monkeypatch, venue):
        super().__init__(capsys, home)
        self.rig, self.mode, self.variables = Rig(venue), "live", {}
        self.exchange, self.market = self.rig.exchange, self.rig.markets[0]
        self.set_up()

        def runtime(home, settings, _):
            return self.rig.runtime(home, settings, self.mode, **self.variables)

        monkeypatch.setattr("oddsmith.sandbox.rehearsal.simulated_runtime", runtime)

    def set_up(self, more="", playbooks=("manual",)):
        self.configure(
            f'[funds.account]\naccount = "{self.rig.venue}"\nplaybooks = {list(playbooks)}\n'
            f"fixed = {{ manual = {{ trust = 1, budget = 1 }} }}\n{more}"
        )

    def text(self, *arguments):
        return super().text(*arguments, "--sandbox")

    def fund(self, name="account"):
        return super().fund(name)

    def held(self, name="account"):
        return super().held(name)

    def forecast(self, probability=0.8, *options, market=None):
        self("forecast", market or self.market, "--probability", probability, "--fund", "account", *options)

    def buy(self, probability=0.8, *options, market=None):
        self.forecast(probability, *options, market=market)
        self("monitor")
        return self.held().get(market or self.market)

    def refused(self):
        return {reason for _, reason in self.reasons()}

    def agrees(self):
        fund = self.fund()
        signed = {
            each["market"]: float(each["contracts"]) * (each["side"] == "yes" or -1) for each in fund["positions"]
        }
        assert signed == {market: float(contracts) for market, contracts in self.exchange.positions().items()}
        assert float(fund["cash"]) == float(self.exchange.cash())
        return True


@pytest.fixture(params=VENUES)
def venue(request):
    return request.param


@pytest.fixture
def owner(capsys, home, monkeypatch, venue):
    return Owner(capsys, home, monkeypatch, venue)
