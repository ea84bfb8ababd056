import csv
import math
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import Bet, EventRecord, Score, Settlement, Tally, add_score, revalue, tally_of
from oddsmith.reports.results import sheets
from oddsmith.reports.results.accuracy import PairedForecast, accuracy
from oddsmith.reports.results.file_scores import score_forecasts
from oddsmith.reports.results.forecast_file import ForecastRow
from tests.builders import D
from tests.captures import DATA, needs_captures

HEADER = "market,event,probability,market_price,yes_bid,yes_ask,outcome,resolved_at\n"
WORKED = HEADER + "a,A,0.70,0.49,0.48,0.50,1,{0}\nb1,B,0.20,0.41,0.40,0.42,0,{1}\nb2,B,0.10,0.305,0.30,0.31,0,{1}\n"
CLEAN = WORKED.format("2026-03-01", "2026-03-13")


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "forecasts.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(("day", "evidence", "trust"), [(2, 1.348014, 0.312852), (1, 1.159903, 0.280817)])
def test_the_worked_example_needs_no_home(oddsmith, saved, tmp_path, day, evidence, trust):
    file = saved(WORKED.format("2026-03-01", f"2026-03-0{day}T10:00Z"))
    found = oddsmith("score", file, "--home", tmp_path / "none")
    [each] = found["forecasters"]
    assert (each["evidence"], each["trust"]) == pytest.approx((evidence, trust), abs=5e-7)
    assert (each["forecasts"], each["events"], each["status"], found["assumptions"]) == (3, 2, "trial", [])
    assert each["brier"] == pytest.approx((0.09 + 0.04 + 0.01) / 3)
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("Pr\xe9visions\n\n" + CLEAN + ",,,,\nTotal,,1.0\n").encode("cp1252"),
        CLEAN.replace("market_price", " Market Price ($)").replace("0.70", "70%").replace("0.50,1", "$0.50,Yes"),
        WORKED.format("01/03/2026", "13/03/2026"),
        WORKED.format("3/1/26 4:00 PM", "3/13/26 4:00 PM"),
        WORKED.format("1 Mar 2026", '"March 13, 2026"'),
        WORKED.format("46082", "46094.5"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(oddsmith, saved, content):
    assert oddsmith("score", saved(content)) == oddsmith("score", saved(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.20", "20"), "row 3, column probability: '20' must be a number from 0 to 1"),
        ("Title\n\n" + CLEAN.replace("0.41", "inf"), "row 5, column market_price"),
        (CLEAN.replace("0.50,1", "0.50,maybe"), "row 2, column outcome"),
        (CLEAN.replace("0.20", "0,20"), "row 3 has 9 cells, and the header 8"),
        (CLEAN.replace("b1", '"b1'), "is a quote left open?"),
        (CLEAN.replace("b1", "a"), "row 3, column outcome: '0' differs from row 2"),
        (CLEAN.replace("outcome", "result"), "no column named outcome"),
        (CLEAN.replace("yes_bid", "Probability"), "names the column probability twice"),
        (WORKED.format("01/03/2026", "02/03/2026"), "pass --dates day-first"),
        (WORKED.format("13/03/2026", "03/14/2026"), "row 3, column resolved_at: '03/14/2026' does not have the day"),
        (WORKED.format("2026-02-30", "2026-03-01"), "row 2, column resolved_at"),
        (WORKED.format("2026-03-01 10:00 CST", "2026-03-01"), "in UTC or with an offset"),
        (HEADER, "no forecasts"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_bad_file_exits_2_and_says_where(oddsmith, saved, content, message):
    result = oddsmith.text("score", saved(content))
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_the_option_settles_dates_that_the_file_leaves_open(oddsmith, saved):
    file = saved(WORKED.format("01/03/2026", "2026-03-01"))
    evidence = [
        oddsmith("score", file, "--dates", each)["forecasters"][0]["evidence"] for each in ("day-first", "month-first")
    ]
    assert evidence == pytest.approx([1.159903, 1.348014], abs=5e-7)


@pytest.mark.parametrize(("limit", "most"), [("MAX_ROWS", 2), ("MAX_BYTES", 100)])
def test_a_file_past_a_limit_is_refused(oddsmith, saved, monkeypatch, limit, most):
    monkeypatch.setattr(sheets, limit, most)
    assert oddsmith.text("score", saved(CLEAN)).code == 2


def test_rows_left_out_are_counted_by_reason(oddsmith, saved):
    rows = [
        "a,0.9,0.5,,,1,2026-03-02,",
        "a,0.6,0.5,,,1,2026-03-01,",  # the first, though it is listed second
        "b,,0.5,,,1,,",
        "c,0.6,,,,1,,",
        "d,0.6,0.5,0.3,0.7,1,,",
        "e,0.6,0.5,0.3,,1,,",
        "f,0.6,1,,,1,,",
        "g,0.6,0.5,,,1,2026-03-02,2026-03-01",
        "h,0.6,0.5,,,,2026-03-01T10:00,2026-03-01",
    ]
    file = saved("\n".join(["market,probability,market_price,yes_bid,yes_ask,outcome,made_at,resolved_at", *rows]))
    found = oddsmith("score", file)
    once = ("made_after_resolution", "no_market_price", "no_probability", "not_first_on_market", "wide_spread")
    assert found["left_out"] == dict.fromkeys(once, 1) | {"no_two_sided_book": 2}
    [each] = found["forecasters"]
    assert (each["forecasts"], each["settled_events"], each["brier"]) == (2, 1, pytest.approx(0.16))
    assert "independence was assumed" in oddsmith.text("score", file).out


def winners(count, **fields):
    return [ForecastRow(D("0.7"), D("0.5"), outcome=D(int(number % 10 < 7)), **fields) for number in range(count)]


def test_only_tradable_prices_can_promote_and_fees_count():
    quoted = winners(100, yes_bid=D("0.49"), yes_ask=D("0.51"))
    assert score_forecasts(quoted).forecasters[0].status == "promoted"
    assert score_forecasts(quoted + winners(1)).forecasters[0].status == "unverified"
    assert score_forecasts(quoted, fee_rate=D(1)).forecasters[0].evidence == pytest.approx(1)


def test_the_outlook_comes_true_if_the_record_goes_on():
    [early] = score_forecasts(winners(20)).forecasters
    needed = 20 + early.outlook.more_events
    assert (early.status, early.outlook.verdict) == ("trial", "unverified")
    statuses = [
        score_forecasts(winners(count)).forecasters[0].status
        for count in ((needed - 1) // 10 * 10, -(-needed // 10) * 10)
    ]
    assert statuses == ["trial", "unverified"]


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(0, 3), *[st.floats(0.02, 0.98)] * 2, st.sampled_from([0, 1, None]), st.integers(0, 3))
    )
)
def test_a_tally_made_at_once_equals_the_ledgers(rows):
    start, tally, records, events = date(2030, 1, 1), Tally(), defaultdict(EventRecord), defaultdict(list)
    for market, (event, p, price, payout, day) in enumerate(rows):
        score = Score(datetime(2029, 1, 1, tzinfo=UTC), p, price, Bet(p, price, 4.0) if abs(p - price) > 0.1 else None)
        tally, records[event] = add_score(tally, records[event], market, score)
        events[event].append(Settlement(score, payout, start + timedelta(day)))
    for market, (event, _, _, payout, day) in sorted(enumerate(rows), key=lambda pair: pair[1][4]):
        if payout is not None:
            tally, records[event] = revalue(tally, records[event], market, D(payout), start + timedelta(day), True)
    at_once = tally_of(events.values())
    assert at_once.herding == pytest.approx(tally.herding)
    for name in asdict(tally).keys() - {"day", "day_move", "days_squared"}:
        assert getattr(at_once, name) == pytest.approx(getattr(tally, name), abs=1e-9)


def test_the_interval_counts_events_and_not_markets():
    # Advantages of 0.16, 0.09 and -0.11 have a mean of 0.04667 and an error of 0.08090; t(2) is 4.3027.
    outcomes = [PairedForecast("", event, p, 0.5, 1) for event, p in enumerate((0.7, 0.6, 0.4))]
    assert accuracy(outcomes).interval == pytest.approx((-0.3014, 0.3947), abs=1e-4)
    assert accuracy(outcomes * 50).interval == pytest.approx(accuracy(outcomes).interval)
    assert accuracy(outcomes[:1] * 50).interval is None


def test_the_interval_covers_the_truth_about_95_times_in_100():
    chance, covered = Random(1), 0
    for _ in range(400):
        events = [(chance.uniform(0.2, 0.8), chance.choice((-0.1, 0.1)), chance.random()) for _ in range(40)]
        outcomes = [
            PairedForecast("", key, p + error, p, float(draw < p)) for key, (p, error, draw) in enumerate(events)
        ]
        low, high = accuracy(outcomes * 3).interval
        covered += low < -0.01 < high
    assert 368 <= covered <= 392


@needs_captures
def test_nightshift_beats_the_market_only_with_its_best_contract(oddsmith):
    file = DATA / "forecasts" / "nightshift_v1.csv"
    assert oddsmith("score", file)["forecasters"][0]["best_market"] == "4545828"
    text = oddsmith.text("score", file).out
    assert "0.0481/0.0528" in text
    assert "0.0204/0.0115" in text


@needs_captures
def test_polybots_evidence_equals_the_formula_worked_from_scratch(oddsmith):
    file, gains = DATA / "forecasts" / "polybot_live.csv", defaultdict(list)
    for row in csv.DictReader(file.read_text(encoding="utf-8").splitlines()):
        p, price, y = (float(row[name]) for name in ("probability", "market_price", "outcome"))
        a = price + math.copysign(0.07 * price * (1 - price), p - price)
        if abs(p - price) > abs(a - price):
            gains[row["resolved_at"][:10]].append(min(StandingRules().max_gain, (p - a) * (y - a) / (a * (1 - a))))
    every = [gain for day in gains.values() for gain in day]
    herding = max(1, sum(sum(day) ** 2 for day in gains.values()) / sum(gain**2 for gain in every))
    wealth = [math.exp(sum(math.log1p((step + 0.5) / 20 * gain) for gain in every) / herding) for step in range(20)]
    assert oddsmith("score", file)["forecasters"][0]["evidence"] == pytest.approx(sum(wealth) / 20)
