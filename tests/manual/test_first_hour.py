"""What a new user is told at the turns where it is easy to go wrong."""

import pytest

from oddsmith.clock import Clock
from oddsmith.sandbox.app import application, variables
from oddsmith.sandbox.world import World
from tests.accounts.conftest import owner  # noqa: F401
from tests.served import served


def checks(oddsmith):
    return {each["subject"]: (each["verdict"], each["finding"]) for each in oddsmith("doctor")["checks"]}


def test_doctor_names_the_home_and_only_warns_of_a_refused_socket_or_a_dropped_fund(oddsmith, home, monkeypatch):
    with served(application(World(1), Clock(), {})) as origin:
        for name, value in variables(origin).items():
            monkeypatch.setenv(name, value)
        oddsmith("halt"), oddsmith("resume")
        oddsmith.trust_manual()
        monkeypatch.setenv("KALSHI_API_KEY_ID", "revoked")
        found = checks(oddsmith)
    assert (found["home"][1], found["settings"][1]) == (str(home), str(home / "oddsmith.toml"))
    assert found["polymarket: socket"] == ("ok", "it connects")
    assert (found["kalshi: socket"][0], found["control"][0]) == ("warning", "warning")


@pytest.mark.parametrize("venue", ["kalshi"])
def test_closing_while_observing_says_that_the_real_position_is_still_held(owner):  # noqa: F811
    owner.buy()
    owner.mode = "observe"
    assert "nothing real was sold. To sell: TRADING_MODE=live oddsmith close --fund" in owner.text("close", "--yes").out
    assert owner.exchange.positions()
