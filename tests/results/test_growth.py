from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.errors import InputError
from oddsmith.reports.results.benchmark_file import read_benchmark
from oddsmith.reports.results.extract import Point
from oddsmith.reports.results.growth import benchmark_curve, nav_curves
from tests.builders import NOW, D
from tests.captures import DATA, needs_captures


def points(*rows):
    return [Point(day, NOW + timedelta(day), *map(D, row), D(0)) for day, row in enumerate(rows)]


def test_returns_are_time_weighted_and_model_cost_is_borne_by_the_units_of_the_day():
    # +10%, then $1,100 doubles the units, then -20% and $20 of models: 2,000 units pay a cent each.
    gross, net = nav_curves(points((1000, 1000, 0), (1100, 1000, 0), (2200, 2100, 0), (1760, 2100, 20)))
    assert (gross.values, net.values) == (pytest.approx([1, 1.1, 1.1, 0.88]), pytest.approx([1, 1.1, 1.1, 0.87]))
    assert gross.performance.max_drawdown == pytest.approx(0.2)


@given(st.lists(st.tuples(st.integers(50, 200), st.integers(-99, 500)), max_size=12))
def test_no_transfer_changes_a_return(steps):
    rows, expected = [(1000, 1000, 0)], 1.0
    for percent, moved in steps:
        equity = D(rows[-1][0]) * percent / 100
        rows.append((equity + equity * moved / 100, rows[-1][1] + equity * moved / 100, 0))
        expected *= percent / 100
    assert nav_curves(points(*rows))[1].values[-1] == pytest.approx(expected)


def test_an_emptied_account_keeps_its_nav():
    rows = points((100, 100, 0), (110, 100, 0), (0, -10, 0), (0, -10, 1), (55, 45, 1), (55, 45, 1))
    assert nav_curves(rows)[1].values == pytest.approx([1, 1.1, 1.1, 1.1, 1.1, 1.08])


@pytest.mark.parametrize(
    "content",
    [
        "date,close\n2026-01-02,1000\n2026-01-05,800.0\n2026-01-13,1100.00\n",
        'Date,Close/Last\n01/13/2026,"$1,100.00"\n01/05/2026,$800\n01/02/2026,"$1,000"\n',
        "Index\nDate;Close\n02.01.2026;1.000,00\n05.01.2026;800\n06.01.2026;\n13.01.2026;1.100\n",
        "Date,Close,Adj Close\n2026-01-02,1,10\n2026-01-05,1,8\n2026-01-06,null,null\n2026-01-13,1,11\n",
    ],
)
def test_a_benchmark_reads_the_same_however_it_was_saved(tmp_path, content):
    (file := tmp_path / "index.csv").write_text(content)
    found = benchmark_curve(read_benchmark(file)).performance
    assert (found.total_return, found.max_drawdown, found.end.day) == pytest.approx((0.1, 0.2, 13))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2026-01-02;998\n2026-01-05;1.002", "row 3, column close: '1.002' could have a decimal mark or a thousands"),
        ("2026-01-02;1.5\n2026-01-05;1,5", "row 3, column close"),
        ("2026-01-02;5\n2026-01-05;0", "row 3, column close: '0' must be a number above 0"),
        ("2026-01-02;5\n2026-01-02;6", "row 3, column date: '2026-01-02' is there twice"),
        ("2026-01-02;5", "at least two closes"),
    ],
)
def test_a_bad_benchmark_says_where(tmp_path, rows, message):
    (file := tmp_path / "index.csv").write_text(f"date;close\n{rows}")
    with pytest.raises(InputError, match=message):
        read_benchmark(file)


def test_a_benchmark_is_compared_only_over_a_period_that_it_covers(traded, undrawn, tmp_path):
    (file := tmp_path / "index.csv").write_text(
        "date,close\n2031-03-03,1\n2031-03-07,100\n2031-03-11,104\n2031-04-01,9"
    )
    assert traded("report", "--benchmark", file)["funds"][0]["returns"]["benchmark_return"] == pytest.approx(0.04)
    file.write_text("date,close\n2030-03-07,100\n2030-03-11,104\n")
    assert "do not cover those of research" in traded.text("report", "--benchmark", file).out


@needs_captures
def test_nightshifts_nav(oddsmith, undrawn):
    text = oddsmith.text("report", "--benchmark", DATA / "forecasts" / "nightshift_v1_nav" / "nav.csv").out
    assert "+2.04%, with a drawdown of 27.39%" in text
