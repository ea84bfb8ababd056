import json

import httpx2
import pytest


def failures(owner):
    result = owner.text("doctor", "--json")
    found = [
        f"{each['finding']} {each['remedy']}"
        for each in json.loads(result.out)["checks"]
        if each["verdict"] == "failure"
    ]
    assert result.code == int(bool(found))
    assert {request.method for request in owner.rig.requests} == {"GET"}
    return " ".join(found)


def test_a_sound_account_passes_and_nothing_is_stored(owner):
    assert (failures(owner), owner("verify")["entries"]) == ("", 0)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("limits = { market = 0 }", "limits.market allows $0.00"),
        ("limits = { order_dollars = 0.001, kelly_fraction = 0 }", "limits.order_dollars"),
        ("limits = { max_spread = 0 }", "max_spread"),
        ("shards = [3]", "move cash"),
    ],
)
def test_limits_that_allow_no_order_are_named(owner, settings, named):
    owner.set_up(settings)
    assert named in failures(owner)


def test_a_refused_key_and_a_foreign_order_come_with_their_remedies(owner):
    owner.exchange.by_hand(owner.market, "bid", 5, "0.10", rests=True)
    assert "Cancel it" in failures(owner)
    owner.exchange.keys = {}
    assert "not revoked" in failures(owner)


def test_clock_skew_is_measured(owner):
    late = httpx2.Response(200, json={}, headers={"Date": "Tue, 01 Jan 2030 11:58:00 GMT"})
    owner.rig.fault = lambda request: late if request.url.path.endswith(("/exchange/status", "/v1/markets")) else None
    assert "119 s ahead" in failures(owner)


@pytest.mark.parametrize("venue", ["kalshi"])
def test_a_key_that_cannot_trade_is_named(owner):
    reply = httpx2.Response(
        200, json={"api_keys": [{"api_key_id": next(iter(owner.exchange.keys)), "scopes": ["read"]}]}
    )
    owner.rig.fault = lambda request: reply if request.url.path.endswith("/api_keys") else None
    assert "write::trade" in failures(owner)


@pytest.mark.parametrize("venue", ["kalshi"])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "openai-compatible"])
def test_the_model_is_checked_for_free(owner, provider):
    owner.set_up("[research]\nprices = { input = 1, output = 1 }", playbooks=("manual", "consistency"))
    owner.variables = {"LLM_PROVIDER": provider, "LLM_API_KEY": "planted-secret"}
    assert failures(owner) == ""
    owner.variables["LLM_MODEL"] = "sim-modst"
    assert "such as sim-modest" in failures(owner)
    owner.rig.fault = lambda request: (
        httpx2.Response(401, text="bad planted-secret") if "/models" in request.url.path else None
    )
    assert ("LLM_API_KEY" in failures(owner), "planted" in failures(owner)) == (True, False)
