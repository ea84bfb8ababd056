"""A run soon after a sweep takes its leads from that catalog, and its prices from the venue."""

from tests.builders import D

CONTROL = '[funds.control]\nvenues = ["kalshi"]\nplaybooks = ["favourites"]\n'


def test_a_young_catalog_gives_leads_and_the_real_book_gives_the_price(oddsmith, stage):
    oddsmith.configure(CONTROL)
    cheaper, fallen = stage.kalshi("A", "0.90", "0.91"), stage.kalshi("B", "0.90", "0.91")
    oddsmith("scan", "--venue", "kalshi")
    stage.wait(minutes=19)
    stage.quote(cheaper, "0.88", "0.89")
    stage.quote(fallen, "0.40", "0.41")
    new = stage.kalshi("C", "0.90", "0.91")
    oddsmith("run")
    [held] = oddsmith.held("control").values()
    assert held["market"] == cheaper
    assert D("0.89") < D(held["cost"]) / D(held["contracts"]) < D("0.90")  # with the fee

    stage.wait(minutes=1)
    oddsmith("run")
    assert set(oddsmith.held("control")) == {cheaper, new}


def test_scan_always_sweeps_and_so_does_a_run_that_may_reuse_nothing(oddsmith, stage):
    oddsmith.configure(f"{CONTROL}[scan]\nreuse_minutes = 0")
    for count, ticker in enumerate("AB", 1):
        stage.kalshi(ticker)
        assert oddsmith("scan", "--venue", "kalshi")["markets_seen"] == count
    new = stage.kalshi("C", "0.90", "0.91")
    oddsmith("run")
    assert set(oddsmith.held("control")) == {new}
