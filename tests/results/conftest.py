import pytest

from oddsmith.cli.options import Common
from oddsmith.reports.results.drawing import Figure
from oddsmith.reports.results.replay import extract_of
from tests.accounts.conftest import owner, venue  # noqa: F401


@pytest.fixture
def undrawn(monkeypatch):
    """Rendering is most of a report's time, so only the tests of the page pay for it."""
    monkeypatch.setattr(Figure, "svg", lambda *_: "<svg/>")
    monkeypatch.setattr(Figure, "png", lambda *_, simulated: b"")


@pytest.fixture
def extract():
    def read(sandbox=False):
        with Common(sandbox=sandbox).runtime() as runtime:
            return extract_of(runtime)

    return read


@pytest.fixture
def traded(oddsmith, stage):
    """With default trust, 50 YES at 0.50 that win, and then a forecast of 0.2 against 0.48 that is still open."""
    oddsmith.configure('[funds.research]\nplaybooks = ["manual"]\n[funds.control]\n')
    oddsmith("forecast", market := stage.kalshi("A"), "--probability", 0.7, "--thesis", "PLANTED https://planted.test")
    oddsmith("monitor")
    stage.wait(days=1)
    stage.settle(market, "1")
    oddsmith("monitor")
    stage.wait(days=1)
    oddsmith.bet(stage.polymarket(1, question="PLANTED question?"), 0.2)
    return oddsmith
