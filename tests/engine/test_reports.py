"""The report that each cycle leaves."""

import json


def latest(home):
    pointer = json.loads((home / "reports/latest.json").read_text())
    return json.loads((home / "reports" / pointer["json"]).read_text()), (
        home / "reports" / pointer["markdown"]
    ).read_text()


def test_it_shows_the_fund_before_and_after_and_all_between(oddsmith, stage, home):
    oddsmith.trust_manual()
    market, fair = stage.kalshi("A"), stage.kalshi("B")
    oddsmith("forecast", fair, "--probability", 0.5)
    held = oddsmith.bet(market, 0.7)
    report, text = latest(home)
    [fund], [order] = report["funds"], report["orders"]
    assert (fund["before"]["cash"], fund["after"]["positions"][0]["cost"]) == ("1000", held["cost"])
    assert (order["filled"], order["outcome"], report["fees"]) == (held["contracts"], "filled", oddsmith.fund()["fees"])
    assert [each["market"] for each in report["targets"] + report["refusals"]] == [market, fair]
    assert all(f"## {heading}" in text for heading in ("Funds", "Targets", "Orders", "Refusals", "Positions"))


def test_history_is_bounded_for_each_kind_of_cycle_and_other_files_are_left_alone(oddsmith, stage, home):
    oddsmith.trust_manual("[reports]\nkeep = 2")
    oddsmith("run")
    (home / "reports/my-notes.md").write_text("mine")
    for _ in range(4):
        stage.wait(minutes=-5)
        last = oddsmith("monitor")["cycle"]
    assert sorted(path.name.split("-")[1] for path in (home / "reports").glob("*.md")) == [
        "monitor",
        "monitor",
        "notes.md",
        "run",
    ]
    assert latest(home)[0]["cycle"] == last


def test_text_stays_text(oddsmith, stage, home):
    oddsmith("monitor", "--key", "<img src=x> ![a](http://b) | *c* ../..")
    assert r"\<img src=x\> !\[a\](http\://b) \| \*c\* ../.." in latest(home)[1]
