import pytest

from tests.research.bench import calls

OPTIONS = ("--option", "Buy <b>now</b>", "--option", "Wait")


def test_it_recommends_with_verified_sources_related_prices_and_its_cost_and_never_trades(oddsmith, lab, tmp_path):
    (context := tmp_path / "context.txt").write_text("We hold £5,000.", encoding="cp1252")
    asked = ("advise", lab.contracts[0].event.title, *OPTIONS, "--context", context)
    advice = oddsmith(*asked)
    assert (advice["recommendation"], sum(each["probability"] for each in advice["options"])) == (
        OPTIONS[1],
        pytest.approx(1),
    )
    assert (len(advice["sources"]), len(advice["markets"]), lab.told(0)["context"]) == (2, 3, "We hold £5,000.")
    assert advice["cost"] == oddsmith("status")["spent_today"] == "0.008"
    text = oddsmith.text(*asked).out
    assert (r"**Recommendation: Buy \<b\>now\</b\>**" in text, "## Verified sources" in text) == (True, True)
    assert (lab.exchange.state.orders, oddsmith.fund()["positions"]) == ([], [])


def test_an_invented_source_is_left_out_and_probabilities_are_never_made_up(oddsmith, lab):
    def answer(*chances):
        options = [{"number": number, "probability": chance} for number, chance in enumerate(chances, 1)]
        sources = [{"url": "https://invented.example/", "quote": "Everyone agrees that you should wait."}]
        return calls("submit", reasoning="So.", options=options, recommendation=2, would_change=[], sources=sources)

    lab.script(answer(0.3, 0.7))
    advice = oddsmith("advise", "When?", *OPTIONS, "--no-markets")
    assert (advice["sources"], len(advice["rejected_sources"])) == ([], 1)
    lab.script(*[answer(0.9, 0.7)] * 4)
    result = oddsmith.text("advise", "When?", *OPTIONS, "--no-markets")
    assert (result.code, "add up to 1.60" in result.err) == (1, True)


@pytest.mark.parametrize(
    "options",
    [OPTIONS[:2], (*OPTIONS, "--option", "wait"), (*OPTIONS, "--option", " "), (*OPTIONS, "--context", "none")],
)
def test_bad_input_spends_nothing(oddsmith, lab, options):
    assert (oddsmith.text("advise", "When?", *options).code, lab.requests) == (2, [])
