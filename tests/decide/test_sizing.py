from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from oddsmith.decide.beliefs import believe
from oddsmith.decide.checks import check
from oddsmith.domain.books import Side, Touch, walk
from oddsmith.domain.markets import State, Status
from oddsmith.domain.orders import Ended, Fill, Unknown
from oddsmith.domain.refusals import Reason
from tests.builders import FREE, NOW, D, opinion, orders, position, prospect, situation

HALF = D("0.5")


def test_quarter_kelly_sizes_on_the_cost_after_fees():
    # 0.50 and its fee cost 0.5175. Kelly is 0.0825 / 0.4825 of equity; a quarter of that is $42.75, or 82 contracts.
    bought = orders(situation(prospect("A-1", opinion("0.60")), kelly_fraction="0.25"))[0]["A-1"]
    assert (bought.side, bought.contracts, bought.limit) == (Side.YES, 82, D("0.50"))


def test_a_low_probability_buys_no_at_its_own_price():
    bought = orders(situation(prospect("A-1", opinion("0.30"), bid="0.40", ask="0.42")))[0]["A-1"]
    assert (bought.side, bought.limit) == (Side.NO, D("0.60"))


def test_kelly_caps_the_whole_position():
    # 0.11 / 0.56 x 0.25 x 10,000 = 491.07. With 400 held, 91.07 is left: 206 contracts at 0.44.
    market = prospect("A-1", opinion("0.55"), bid="0.43", ask="0.44", fees=FREE)
    now = situation(market, equity=10_000, held={"A-1": position(1000, 400)}, kelly_fraction="0.25")
    assert orders(now)[0]["A-1"].contracts == 206


def test_belief_is_the_mid_moved_by_trust():
    assert believe([opinion("0.70", trust="0.25")], Touch(D("0.48"), D("0.52")), HALF).probability == D("0.55")


def test_bounds_move_the_estimate_against_the_trade():
    wide = [opinion("0.60", low="0.50", high="0.70")]
    assert believe(wide, Touch(D("0.29"), D("0.31")), HALF).probability == D("0.55")
    assert believe(wide, Touch(D("0.79"), D("0.81")), HALF).probability == D("0.35")
    assert believe(wide, Touch(D("0.57"), D("0.59")), HALF) is None


def test_several_playbooks_are_averaged_by_evidence_and_share_by_contribution():
    # Edges of 0.2, 0.1 and -0.1 with weights 3, 2 and 1 average 0.7 / 6. The backers gave 0.6 and 0.2 of it.
    opinions = [
        opinion(p, playbook=name, evidence=n) for p, name, n in (("0.7", "a", 3), ("0.6", "b", 2), ("0.4", "c", 1))
    ]
    belief = believe(opinions, Touch(D("0.49"), D("0.51")), HALF)
    assert belief.probability == D("0.616666")
    assert belief.backing.shares == {"a@1": D("0.75"), "b@1": D("0.25")}


def test_a_deep_order_stops_at_the_last_contract_with_an_edge():
    market = prospect("A-1", opinion("0.535"), ask=[("0.50", 10), ("0.51", 5), ("0.52", 9000)])
    bought = orders(situation(market, equity=100_000))[0]["A-1"]
    assert (bought.contracts, bought.limit) == (15, D("0.51"))


def test_no_order_reaches_past_two_ticks():
    market = prospect("A-1", opinion("0.9"), ask=[("0.50", 10), ("0.52", 10), ("0.53", 9000)])
    assert orders(situation(market))[0]["A-1"].contracts == 20


def test_an_edge_must_return_thirty_percent_a_year():
    # 0.55 / 0.5175 is 6.3%: enough over 70 days, and not over 80.
    assert "A-1" in orders(situation(prospect("A-1", opinion("0.55"), days=70)))[0]
    assert orders(situation(prospect("A-1", opinion("0.55"), days=80)))[1] == {"A-1": Reason.SLOW_RETURN}


def test_minimums_are_funded_first_then_the_fastest_return_is_topped_up():
    # The hour has $50. Each contract costs $0.50, the least order is $1, and the ceilings are $40, $30 and $20.
    terms = {"fees": FREE, "terms": {"min_value": D(1)}}
    markets = [
        prospect(f"{name}-1", opinion("0.9", ceiling=ceiling), days=days, **terms)
        for name, ceiling, days in (("C", "0.04", 1), ("B", "0.03", 2), ("A", "0.02", 3))
    ]
    bought = orders(situation(*markets, hourly="0.05"))[0]
    assert [(market, each.reserve) for market, each in bought.items()] == [("C-1", 40), ("B-1", 9), ("A-1", 1)]


@pytest.mark.parametrize(
    ("strong", "setup", "dollars"),
    [
        ({}, {}, 150),
        ({"budget": "0.1"}, {}, 100),
        ({"budget": "0.1"}, {"held": {"B-1": position(140, 70)}}, 30),
        ({"ceiling": "0.02"}, {}, 20),
        ({}, {"held": {"B-1": position(400, 200)}, "groups": {"A": "G", "B": "G"}}, 50),
        ({}, {"hourly": "0.05", "portfolio": {"spending": ((NOW - timedelta(minutes=59), D(10)),)}}, 40),
        ({}, {"hourly": "0.05", "portfolio": {"spending": ((NOW - timedelta(minutes=61), D(10)),)}}, 50),
        ({}, {"order_dollars": "5"}, 5),
        ({}, {"exposure_dollars": "60", "held": {"B-1": position(100, 50)}}, 10),
        ({}, {"portfolio": {"shards": {0: D(25), 1: D(975)}}}, 25),
    ],
)
def test_each_cap_binds(strong, setup, dollars):
    reserve = orders(situation(prospect("A-1", opinion("0.95", **strong)), **setup))[0]["A-1"].reserve
    assert dollars - D("0.52") < reserve <= dollars


def test_a_ceiling_cannot_ask_for_more_than_code_allows():
    assert orders(situation(prospect("A-1", opinion("0.6", ceiling="1")))) == orders(
        situation(prospect("A-1", opinion("0.6")))
    )


GOOD = opinion("0.7")


@pytest.mark.parametrize(
    ("market", "setup", "reason"),
    [
        (prospect("A-1", opinion("0.51")), {}, Reason.NO_EDGE),
        (prospect("A-1", opinion("0.7", unverified="no source")), {}, Reason.UNVERIFIED_SOURCES),
        (prospect("A-1", opinion("0.7", allowance={"frozen": True})), {}, Reason.FROZEN),
        (prospect("A-1", opinion("0.7", budget="0")), {}, Reason.PLAYBOOK_BUDGET),
        (prospect("A-1", opinion("0.7", stop="0.48")), {}, Reason.PAST_EXIT_PRICE),
        (prospect("A-1", opinion("0.7", take_profit="0.50")), {}, Reason.PAST_EXIT_PRICE),
        (prospect("A-1", opinion("0.2", touch=Touch(D("0.1"), D("0.12")))), {}, Reason.STALE_FORECAST),
        (prospect("A-1", GOOD, bid="0.39"), {}, Reason.WIDE_SPREAD),
        (prospect("A-1", GOOD, bid=None), {}, Reason.NO_TWO_SIDED_BOOK),
        (prospect("A-1", GOOD, bid="0.51"), {}, Reason.NO_TWO_SIDED_BOOK),
        (prospect("A-1", GOOD, seen_at=NOW - timedelta(minutes=17)), {}, Reason.STALE_BOOK),
        (prospect("A-1", GOOD, terms={"read_at": NOW - timedelta(seconds=31)}), {}, Reason.STALE_BOOK),
        (prospect("A-1", GOOD, terms={"fees_change_at": NOW + timedelta(seconds=29)}), {}, Reason.FEES_CHANGING),
        (prospect("A-1", GOOD, state=State(Status.DISPUTED)), {}, Reason.NOT_OPEN),
        (prospect("A-1", GOOD, ask=[("0.5", 4)], terms={"min_contracts": D(5)}), {}, Reason.NO_DEPTH),
        (prospect("A-1", GOOD, terms={"min_value": D(5)}), {"equity": 20}, Reason.STAKE_TOO_SMALL),
        (replace(prospect("A-1", GOOD), stopped_out=True), {}, Reason.STOPPED_OUT),
        (prospect("A-1", GOOD), {"held": {"A-1": position(10, 5, Side.NO)}}, Reason.OTHER_SIDE_HELD),
        (prospect("A-1", GOOD), {"held": {"A-1": position(10, "5.4")}}, Reason.UNDER_WATER),
        (prospect("A-1", GOOD), {"held": {"A-1": position(600, 300)}}, Reason.AT_TARGET),
        (prospect("A-1", GOOD), {"portfolio": {"halted": "by the operator"}}, Reason.HALTED),
        (
            prospect("A-1", GOOD),
            {"daily_loss": "0.1", "portfolio": {"day": NOW.date(), "day_start": D(1000), "day_low": D(900)}},
            Reason.DAILY_LOSS,
        ),
    ],
)
def test_each_refusal_is_named(market, setup, reason):
    assert orders(situation(market, **setup)) == ({}, {"A-1": reason})


def test_yesterdays_loss_does_not_stop_today():
    yesterday = {"day": NOW.date() - timedelta(days=1), "day_start": D(2000), "day_low": D(1000)}
    assert "A-1" in orders(situation(prospect("A-1", GOOD), daily_loss="0.1", portfolio=yesterday))[0]


def test_a_playbook_with_no_budget_left_does_not_block_one_that_has():
    market = prospect("A-1", opinion("0.7", playbook="spent", budget="0"), opinion("0.7"))
    assert orders(situation(market))[0]["A-1"].backing.shares == {"p@1": 1}


def test_a_playbooks_stop_loss_becomes_a_price_of_the_side_bought():
    market = prospect("A-1", opinion("0.01", allowance={"stop_loss": D("0.1")}), bid="0.05", ask="0.06")
    assert orders(situation(market))[0]["A-1"].backing.stop == D("0.855")


def test_the_last_check_sees_what_changed_since_sizing():
    now = situation(prospect("A-1", GOOD))
    intent = orders(now)[0]["A-1"]
    assert check([intent], now, D(1000)) is None
    assert check([intent, intent], now, D(1000)).reason is Reason.MARKET_LIMIT
    assert check([intent], situation(prospect("A-1"), portfolio={"halted": "now"}), D(1000)).reason is Reason.HALTED
    lost = now.portfolio.intend("o", intent, NOW).after(Unknown("o", "timed out"), NOW)
    assert check([intent], replace(now, portfolio=lost), D(1000)).reason is Reason.ORDER_UNRESOLVED


@st.composite
def prospects(draw):
    found = []
    for number in range(draw(st.integers(1, 6))):
        ask = draw(st.integers(4, 94))
        asks = [(D(ask + step) / 100, draw(st.decimals("0.5", 900, places=2))) for step in range(4)]
        views = [
            opinion(
                draw(st.decimals(0, 1, places=2)), playbook=name, trust=draw(st.decimals(0, 1, places=2)), budget="0.2"
            )
            for name in draw(st.sets(st.sampled_from("ab"), min_size=1))
        ]
        found.append(prospect(f"{number % 3}-{number}", *views, bid=[(D(ask - 2) / 100, 700)], ask=asks))
    return found


@given(prospects(), st.integers(5, 20_000))
def test_whatever_is_sized_passes_the_check_has_an_edge_and_stays_inside_every_cap(markets, equity):
    now = situation(*markets, equity=equity)
    portfolio = now.portfolio
    for market, intent in orders(now)[0].items():
        assert check([intent], replace(now, portfolio=portfolio), D(equity)) is None
        seen = now.prospects[market]
        fills, fees = walk(seen.book.asks(intent.side), intent.contracts), seen.market.terms.fees
        best = max(intent.side.of(each.forecast.estimate.probability) for each in seen.opinions)
        assert fills[-1].price == intent.limit
        assert intent.limit + fees.per_contract(intent.limit) < best
        portfolio = portfolio.intend("o", intent, NOW)
        for fill, fee in zip(fills, fees.charged(intent.action, fills), strict=True):
            portfolio = portfolio.after(Fill("o", fill.contracts, fill.price, fee), NOW)
        portfolio = portfolio.after(Ended("o"), NOW)
    held = portfolio.positions
    assert portfolio.cash >= equity * HALF
    assert all(each.cost <= equity * D("0.15") for each in held.values())
    assert all(sum(each.cost for key, each in held.items() if key[0] == event) <= D(equity) / 4 for event in "012")
    assert all(
        sum(each.costs.get(name, 0) for each in held.values()) <= equity * D("0.2001") for name in ("a@1", "b@1")
    )
