import csv
import io
import json
import sys

import pytest

from oddsmith.reports.results.export import Table, encoded
from tests.builders import D


def read_csv(content, delimiter=","):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig")), delimiter=delimiter))


def test_every_format_holds_the_same_rows(traded, home):
    polars = pytest.importorskip("polars")
    for form in ("csv", "json", "parquet"):
        rows = {each["table"]: each["rows"] for each in traded("export", "--format", form)["files"]}
        assert (rows["fills"], rows["forecasts"], rows["trips"]) == (2, 2, 2)
    header, first, _ = read_csv((home / "results" / "fills.csv").read_bytes())
    fills = (
        dict(zip(header, first, strict=True)),
        json.loads((home / "results" / "fills.json").read_text())[0],
        polars.read_parquet(home / "results" / "fills.parquet").row(0, named=True),
    )
    for fill in fills:
        assert (fill["market"], D(fill["contracts"]), D(fill["price"]), D(fill["fee"])) == ("kalshi:A", 50, 0.5, 0.875)
    nav = polars.read_parquet(home / "results" / "nav.parquet").filter(fund="research")
    assert nav["equity"][-1] == D(traded.fund()["equity"])


def test_exported_forecasts_score_as_the_ledger_does(traded, tmp_path):
    traded("export", "forecasts", "--out", file := tmp_path / "mine.csv")
    [scored], standing = traded("score", file)["forecasters"], traded.standing()
    for key in ("forecasts", "events", "brier", "market_brier", "evidence"):
        assert scored[key] == pytest.approx(standing[key])


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@SUM(A1)", " =1", "a;=1", "a\t=1", 'a;"=1', "a,=1"])
def test_no_cell_can_run_as_a_formula_and_numbers_stay_numbers(text):
    content = encoded(Table({"text": str, "money": D, "share": float}, [(text, D("-1.50E+2"), -0.25)]), "csv")
    assert read_csv(content)[1][1:] == ["-150", "-0.25"]
    for delimiter in ",;\t":
        cells = read_csv(content, delimiter)[1][: 1 if delimiter == "," else None]
        assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)


def test_an_export_overwrites_nothing_unasked_and_never_the_ledger_or_the_settings(traded, home, tmp_path):
    (mine := tmp_path / "forecasts.csv").write_text("mine")
    assert (traded.text("export", "--out", tmp_path).code, mine.read_text()) == (2, "mine")
    assert not (tmp_path / "fills.csv").exists()
    traded("export", "--out", tmp_path, "--overwrite")
    (link := tmp_path / "link.csv").symlink_to(home / "ledger.db")
    (settings := tmp_path / "settings.json").write_text("")
    for place in (home / "ledger.db", home / "ledger.db-wal", home / "oddsmith.toml", link, settings):
        assert traded.text("export", "nav", "--out", place, "--overwrite", "--config", settings).code == 2
    traded("verify")


def test_parquet_says_what_to_install(oddsmith, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    result = oddsmith.text("export", "--format", "parquet")
    assert (result.code, "'polars>=" in result.err) == (2, True)
