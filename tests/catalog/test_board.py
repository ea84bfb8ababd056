from collections import Counter

import pytest

from oddsmith.catalog.board import BoardRules, board
from oddsmith.catalog.search import Search
from oddsmith.decide.rules import ScanRules


@pytest.fixture
def drawn(stage, swept):
    return lambda rules, **options: board(swept(), ScanRules(), rules, stage.now, **options)


def names(places):
    return [place.row.market.partition(":")[2] for place in places]


def test_the_generalist_score(stage, drawn):
    # $500 at the touch is 0.5, a volume of 3,000 is 0.75, and a mid of 0.2 is 4 x 0.2 x 0.8 = 0.64.
    stage.kalshi("A", "0.15", [("0.25", 2000)], volume_24h_fp="3000")
    stage.polymarket(1, "0.49", "0.51")  # no depth and no volume listed
    stage.kalshi("COIN", series={"category": "Crypto"})
    stage.kalshi("GAME", days=0.1, series={"category": "Sports"})
    places = drawn(BoardRules(volume_weight=2))
    assert [place.score for place in places] == pytest.approx([(0.5 + 1.5 + 0.64) / 4, (0.5 + 1 + 1) / 4])
    assert names(places) == ["A", "1"]


def test_the_quiet_board_takes_turns_among_windows(stage, drawn):
    for number in range(4):
        stage.kalshi(f"TODAY{number}", days=0.5, volume_24h_fp=str(1000 * number))
    stage.kalshi("LATER", days=50)
    assert names(drawn(BoardRules(variant="quiet", markets=3))) == ["TODAY0", "TODAY1", "LATER"]


def test_a_third_scouts_families_and_no_event_or_category_crowds_the_rest(stage, drawn, monkeypatch):
    for event in range(30):
        category, volume = (f"C{event % 6}", 100) if event > 9 else ("Loud", 10**6)
        for market in range(3):
            stage.kalshi(f"E{event}-{market}", series={"category": category}, volume_24h_fp=str(volume))
    places = drawn(BoardRules())
    events = Counter(place.row.event for place in places)
    assert [place.family for place in places] == [None] * 16 + [3] * 8
    assert [events[place.row.event] for place in places] == [2] * 16 + [1] * 8
    assert Counter(place.row.category for place in places).most_common(1) == [("Loud", 6)]
    monkeypatch.setattr("oddsmith.catalog.board._USUALLY_ENOUGH", 7)
    assert drawn(BoardRules()) == places


def test_unused_places_go_back_and_a_board_can_be_narrowed(stage, drawn):
    for number in range(9):
        stage.kalshi(f"S{number}", volume_24h_fp=str(900 - number))
    for market in "AB":
        stage.kalshi(f"PAIR-{market}", series={"category": "Politics"})
    stage.polymarket(1)
    rules = BoardRules(markets=9, per_category=2)
    assert names(drawn(rules, search=Search(venue="kalshi"))) == [*(f"S{n}" for n in range(8)), "PAIR-A"]
    assert names(drawn(rules, search=Search(category="politics"), exclude={"kalshi:PAIR-A"})) == ["PAIR-B"]
    assert names(drawn(rules, exclude={"kalshi:PAIR"}, admits=lambda _, event: event.category != "Economics")) == ["1"]


@pytest.mark.parametrize(
    "settings",
    [{"scout_share": 2}, {"per_event": 0}, {"depth_weight": 0, "volume_weight": 0, "uncertainty_weight": 0}],
)
def test_settings_have_ranges(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        BoardRules(**settings)
