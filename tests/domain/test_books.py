import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.domain.books import Book, Level, Side, Touch, walk
from oddsmith.domain.markets import Band, Grid
from tests.builders import CENTS, NOW, D, book, levels

TAPERED = Grid(
    (Band(D(0), D("0.1"), D("0.001")), Band(D("0.1"), D("0.9"), D("0.01")), Band(D("0.9"), D(1), D("0.001")))
)


def test_each_ask_is_the_other_sides_bid_with_its_size():
    found = Book.from_bids(yes=levels([("0.37", 5)]), no=levels([("0.60", 7)]), seen_at=NOW)
    assert found.touch == Touch(D("0.37"), D("0.40"))
    assert found.asks(Side.YES) == (Level(D("0.40"), D(7)),)
    assert found.asks(Side.NO) == (Level(D("0.63"), D(5)),)


def test_levels_are_sorted_as_they_come_in():
    asks = book(None, [("0.999", 900), ("0.50", 900), ("0.20", 900)]).asks(Side.YES)
    assert walk(asks, D(25)) == [Level(D("0.20"), D(25))]


def test_contracts_with_no_bid_count_as_zero():
    assert book([("0.40", 60), ("0.35", 20)]).value(Side.YES, D(100)) == D("31.00")


@pytest.mark.parametrize(("bid", "ask"), [(None, "0.5"), ("0.5", None), ("0.5", "0.5"), ("0.6", "0.5")])
def test_a_one_sided_or_crossed_book_has_no_touch(bid, ask):
    assert book(bid, ask).touch is None


@pytest.mark.parametrize("level", [("NaN", 1), ("0", 1), ("1e-30", 1), ("1", 1), ("0.5", -1), ("0.5", "Infinity")])
def test_impossible_levels_are_refused(level):
    with pytest.raises(ValueError, match="impossible"):
        book([level])


def test_the_band_that_holds_the_price_gives_the_step():
    assert TAPERED.at_or_below(D("0.0555")) == D("0.055")
    assert TAPERED.at_or_below(D("0.555")) == D("0.55")
    assert TAPERED.at_or_above(D("0.551")) == D("0.56")
    assert TAPERED.moved(D("0.099"), 2) == D("0.11")
    assert TAPERED.moved(D("0.11"), -2) == D("0.099")


def test_the_grid_never_gives_0_or_1():
    assert (CENTS.at_or_below(D("0.005")), CENTS.at_or_above(D("0.995"))) == (None, None)
    assert (CENTS.moved(D("0.99"), 2), CENTS.moved(D("0.01"), -2)) == (D("0.99"), D("0.01"))


@given(st.decimals("0.001", "0.999", places=5))
def test_rounding_a_no_price_down_rounds_its_yes_price_up(price):
    lopsided = Grid((Band(D(0), D("0.2"), D("0.001")), Band(D("0.2"), D(1), D("0.01"))))
    above = lopsided.at_or_above(1 - price)
    assert lopsided.mirrored().at_or_below(price) == (above and 1 - above)
