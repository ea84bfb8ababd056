import pytest

from tests.venues.test_polymarket_us import Gateway, row, sides


@pytest.fixture
def rungs(runtime, swept):
    """The rungs of two markets if they share a ladder. A listing and a fresh read must agree."""

    def read(*markets):
        listed = {each.market: (each.ladder, each.rung) for catalog in swept() for each in catalog.listings("1")}
        reader = runtime.venues.readers[markets[0].partition(":")[0]]
        fresh = runtime.run(reader.markets(markets))
        assert {market: (each.ladder, each.rung) for market, each in fresh.items()} == listed
        return shared(*(fresh[market] for market in markets))

    return read


def shared(first, second):
    return (first.rung, second.rung) if first.ladder and first.ladder == second.ladder else None


def above(strike, label="Above {}", **fields):
    return {"strike_type": "greater", "floor_strike": strike, "yes_sub_title": label.format(strike)} | fields


def below(strike):
    return {"strike_type": "less", "cap_strike": strike, "yes_sub_title": f"{strike - 1}° or below"}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (above(-0.1), above(2), (-0.1, 2)),
        (below(80), below(70), (-80, -70)),
        (above(3.5, "49ers by over {}"), above(7.5, "49ers by over {}"), (3.5, 7.5)),
        (above(1), below(80), None),
        (above(1, custom_strike={"team": "a"}), above(2, custom_strike={"team": "b"}), None),
        (above(1, "Ada above {}"), above(2, "Bo above {}"), None),
        (above(1, "Above {} in 2031"), above(2, "Above {} in 2032"), None),
        (above(1), above(2, days=40), None),
        (above(1, cap_strike=1), above(2, cap_strike=2), None),
        (above(1, event={"mutually_exclusive": True}), above(2), None),
    ],
)
def test_kalshi_ladders(stage, rungs, first, second, expected):
    assert rungs(stage.kalshi("E-A", **first), stage.kalshi("E-B", **second)) == expected


@pytest.mark.parametrize(
    ("question", "fields", "expected"),
    [
        ("Will gold be above ${}k in May?", {}, (49_000, 76_000)),
        ("Will there be fewer than {},000 cases?", {}, (-49_000, -76_000)),
        ("Will gold not be above ${}?", {}, None),
        ("Will Ada be the first to score over {}?", {}, None),
        ("Will it be above 40 and below {}?", {}, None),
        ("Will Oslo win over {}ers?", {}, None),
        ("Will gold rise over {} days?", {}, None),
        ("Will gold be above ${}?", {"outcomes": '["No", "Yes"]'}, None),
        ("Will gold be above ${}?", {"negRisk": True}, None),
    ],
)
def test_polymarket_ladders(stage, rungs, question, fields, expected):
    markets = [stage.polymarket(n, question=question.format(n), event={"id": "e"}, **fields) for n in (49, 76)]
    assert rungs(*markets) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, (1.5, 2.5)), ({"marketSides": sides(labels=("Under", "Over"))}, None), ({"question": "Not scored"}, None)],
)
def test_polymarket_us_ladders(fields, expected):
    gateway = Gateway(*(row(f"tsc-cup-2030-05-04-{n}", title=f"{n}.5+ Goals", **fields) for n in (1, 2)))
    assert shared(*gateway.read("markets")) == shared(*gateway.listings()) == expected
