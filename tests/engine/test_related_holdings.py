def second_bet(stage, oddsmith, exclusive):
    """The contracts bought in one market of an event, when the forecast behind a holding in another has expired."""
    oddsmith.trust_manual()
    first, second = (
        stage.kalshi(name, "0.28", "0.30", event={"mutually_exclusive": exclusive}) for name in ("A-1", "A-2")
    )
    assert oddsmith.bet(first, "0.40")["contracts"] == "197"
    stage.wait(hours=2)
    held = oddsmith.bet(second, "0.40")
    assert oddsmith.held()[first]["contracts"] == "197"
    oddsmith("monitor")
    assert oddsmith.held().get(second, {}).get("contracts") == (held and held["contracts"])
    return int(held["contracts"]) if held else 0


def test_a_holding_in_an_exclusive_event_is_read_and_hedges_a_new_bet(stage, oddsmith):
    assert second_bet(stage, oddsmith, exclusive=True) > 197


def test_a_holding_with_no_declared_tie_takes_up_the_stake(stage, oddsmith):
    assert second_bet(stage, oddsmith, exclusive=False) < 60
