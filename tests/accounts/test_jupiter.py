"""Where a wallet on Jupiter differs from an account elsewhere."""

import base64
import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest

from oddsmith.sandbox import keys, solana_programs
from oddsmith.sandbox.solana import Solana
from oddsmith.venues.jupiter.rpc import encoded
from oddsmith.venues.jupiter.wallet import keypair, signed
from tests.accounts.test_orders import killed, when
from tests.builders import D
from tests.simulation.rig import creates

pytestmark = pytest.mark.parametrize("venue", ["jupiter"])
EXAMPLE = Path(__file__).parents[2] / "examples" / "jupiter-50.toml"


def details(owner):
    return " ".join(each["detail"] for each in owner("why")["refusals"])


def transactions(owner):
    return [each["params"][0] for each in owner.rig.sent]


def won_side(owner):
    """The probability that buys the side that will win."""
    return 0.8 if owner.exchange.contract(owner.market).payout(owner.rig.clock.now() + timedelta(days=9)) else 0.2


@pytest.mark.parametrize("coin", ["jupusd", "usdc"])
def test_the_default_order_is_exactly_five_dollars_in_either_coin(owner, coin):
    owner.exchange.deposit(-1000)
    owner.exchange.deposit(1000, coin)
    # $5 at 0.50 and a fee of 0.025 buys 9.52; a swap deposits 0.06% less, which buys 9.51.
    assert owner.buy()["contracts"] == {"jupusd": "9.52", "usdc": "9.51"}[coin]
    [build] = [
        json.loads(each.content) for each in owner.rig.requests if each.method == "POST" and "orders" in each.url.path
    ]
    assert build["depositAmount"] == "5000000"
    assert owner.agrees()


def test_fifty_dollars_place_no_order_by_default_and_one_under_the_example(owner):
    owner.exchange.deposit(-950)
    owner.configure('[funds.account]\naccount = "jupiter"\n')
    assert owner.buy(0.65) is None
    assert "stake_too_small" in owner.refused()
    owner.configure(EXAMPLE.read_text())
    assert D("4.99") < D(owner.buy(0.65)["cost"]) <= 5
    assert [each.deposit for each in owner.rig.orders] == [5]
    assert [each for each in owner("doctor")["checks"] if each["verdict"] == "failure"] == []


@pytest.mark.parametrize(
    ("cash", "settings", "orders"),
    [
        (50, "", 0),
        (50, "fixed = { manual = { trust = 0.73 } }\nlimits = { hourly = 0.10 }", 1),
        (223, "", 0),
        (224, "", 1),
        (100, "fixed = { manual = { trust = 0.41 } }", 0),
        (100, "fixed = { manual = { trust = 0.42 } }", 1),
    ],
)
def test_a_stake_under_the_minimum_says_what_would_clear_it_and_that_does(owner, cash, settings, orders):
    # Trust 0.25 in 0.80 at a mid of 0.49 is 0.5675. At a cost of 0.525, quarter Kelly is 2.24%, which is $5 of $224.
    owner.exchange.deposit(cash - 1000)
    owner.configure(f'[funds.account]\naccount = "jupiter"\n{settings}')
    owner.buy()
    assert len(owner.rig.orders) == orders
    if not (orders or settings):
        assert "the smallest order $5.00. It would clear on a bankroll of $224.00" in details(owner)
    if (cash, orders) == (50, 0):
        assert "a trust of 0.73 (now 0.25), limits.hourly of 0.10" in details(owner)


def test_a_thin_book_is_refused_since_the_rest_of_a_deposit_would_buy_at_any_price(owner):
    owner.rig.quote(owner.market, "0.48", [("0.50", 9), ("0.70", 900)])
    assert (owner.buy(), transactions(owner)) == (None, [])


@pytest.mark.parametrize("selling", [False, True])
def test_a_fill_beyond_the_limit_is_booked_and_halts_the_fund(owner, selling):
    if selling:
        owner.buy()
    owner.exchange.slip = D("0.05")
    held = owner.buy(0.5, "--ceiling", 0) if selling else owner.buy()
    fund = owner.fund()
    assert (held and held["contracts"], fund["orders"], owner.agrees()) == (None if selling else "8.69", [], True)
    assert f"at {'0.43' if selling else '0.55'}, beyond" in owner.text("status").out
    assert owner.buy(market=owner.rig.markets[1]) is None
    assert "halted" in owner.refused()


@pytest.mark.parametrize(("share", "contracts"), [(D("0.5"), "4.76"), (0, None)])
def test_what_the_keeper_does_not_fill_comes_back(owner, share, contracts):
    owner.exchange.fill_share = share
    assert (owner.buy() or {}).get("contracts") == contracts
    assert "of 9.52 did not fill" in details(owner)
    assert owner.agrees()


def test_the_signed_bytes_are_on_disk_before_the_send_and_only_they_are_sent_again(owner, home):
    def look():
        with closing(sqlite3.connect(home / "sandbox" / "ledger.db")) as ledger:
            stored.append(str(ledger.execute("SELECT * FROM entries").fetchall()))

    stored, fates = [], ["dropped"] * 9
    owner.exchange.fate = lambda: fates.pop() if fates else "lands"
    when(owner.rig, "before send", look)
    assert owner.buy()["contracts"] == "9.52"
    [only] = set(transactions(owner))
    assert (only in stored[0], len(transactions(owner)), len(owner.rig.orders)) == (True, 10, 1)


def test_an_order_is_absent_only_once_its_blockhash_has_expired(owner):
    owner.set_up("limits = { lag_seconds = 1 }")
    owner.exchange.fate = lambda: "dropped"
    owner.forecast()
    assert owner.text("monitor").code == 3
    assert len(owner.fund()["orders"]) == 1
    owner("halt")
    sent = len(transactions(owner))
    owner.set_up()
    assert owner("monitor")["funds"][0]["orders"] == []
    assert "expired without landing" in details(owner)
    assert len(transactions(owner)) == sent  # a halted fund does not push a buy


def test_a_transaction_that_fails_on_the_chain_ends_its_order(owner):
    owner.exchange.fate = lambda: "fails"
    assert (owner.buy(), owner.fund()["orders"]) == (None, [])
    assert "failed on the chain" in details(owner)


@pytest.mark.parametrize("moment", ["after intent", "before send", "after send"])
def test_a_kill_around_the_send_buys_once(owner, moment):
    owner.set_up("limits = { market = 0.006 }")
    owner.forecast()
    killed(owner, moment)
    owner("monitor")
    assert (len(owner.rig.orders), len(set(transactions(owner))), owner.agrees()) == (1, 1, True)


@pytest.mark.parametrize(
    ("account", "offset", "reason"), [(1, 67, "less money"), (1, 72, "control"), (2, 32, "control"), (0, None, "SOL")]
)
def test_what_only_a_simulation_shows_is_refused_unsigned(owner, monkeypatch, account, offset, reason):
    def simulate(self, transaction, names):
        result = honest(self, transaction, names)
        data = bytearray(base64.b64decode(result["accounts"][account]["data"][0]))
        if offset:
            data[offset] ^= 1
        result["accounts"][account] |= {"data": [base64.b64encode(data).decode(), "base64"], "lamports": 0}
        return result

    honest = Solana._simulate
    monkeypatch.setattr(Solana, "_simulate", simulate)
    assert (owner.buy(), transactions(owner), owner.fund()["orders"]) == (None, [], [])
    assert reason in details(owner)


@pytest.mark.parametrize("mode", ["live", "observe"])
def test_only_a_live_fund_claims_and_a_halt_does_not_stop_it(owner, mode):
    held = owner.buy(won_side(owner))
    owner("halt")
    owner.mode = mode
    owner.rig.wait(days=2, hours=2)
    fund = owner("monitor")["funds"][0]
    assert (len(transactions(owner)), len(fund["positions"])) == {"live": (2, 0), "observe": (1, 1)}[mode]
    assert D(fund["equity"]) == 1000 - D(held["cost"]) + D(held["contracts"])
    assert owner.agrees()


@pytest.mark.parametrize("by_hand", [4, 20])
@pytest.mark.parametrize("winning", [True, False])
def test_yes_and_no_held_together_count_as_pairs_until_they_are_paid(owner, home, by_hand, winning):
    held = owner.buy(won_side(owner) if winning else round(1 - won_side(owner), 1))
    owner.exchange.by_hand(owner.market, "ask" if held["side"] == "yes" else "bid", by_hand)
    owner.rig.wait(minutes=90)
    fund = owner("monitor")["funds"][0]
    assert D(fund["positions"][0]["contracts"]) == abs(D(held["contracts"]) - by_hand)
    assert D(fund["cash"]) == owner.exchange.cash() + min(D(held["contracts"]), by_hand)
    owner.rig.wait(days=2)
    assert (owner("monitor")["funds"][0]["positions"], owner.exchange.held(), owner.agrees()) == ([], {}, True)
    assert not any(b"Transferred" in path.read_bytes() for path in home.rglob("ledger.db*"))


def test_it_shares_a_risk_group_with_the_polymarket_market_behind_it(owner, monkeypatch):
    monkeypatch.setattr("oddsmith.engine.following.likeness", lambda *_: 0)
    owner.mode, twin = "observe", owner.market.replace("jupiter:POLY-", "polymarket:")
    owner.configure(
        '[funds.account]\nvenues = ["jupiter", "polymarket"]\nplaybooks = ["manual"]\n'
        "fixed = { manual = { trust = 1, budget = 1 } }\nlimits = { market = 0.02, risk_group = 0.02, max_spread = 1 }"
    )
    assert owner.buy()
    assert owner.buy(0.99, market=twin) is None
    assert (twin, "risk_group_limit") in owner.reasons()


def test_a_keyless_cycle_stays_within_the_rate_limit_and_a_cut_sweep_says_so(owner, monkeypatch):
    monkeypatch.setattr("oddsmith.sandbox.jupiter._MOST_ROWS", 2)
    owner.variables["JUPITER_API_KEY"], times = "", []
    owner.set_up("[jupiter]\ncatalog_pages = 2")
    for market in owner.rig.markets:
        owner.forecast(market=market)
    owner.rig.wait(minutes=1)
    owner.rig.fault = lambda request: times.append(owner.rig.clock.elapsed) if "jupiter" in request.url.path else None
    assert len(owner("monitor")["funds"][0]["positions"]) == 3
    assert min(later - earlier for earlier, later in zip(times, times[30:], strict=False)) >= 60
    scan = owner.text("scan", "--venue", "jupiter").out
    assert "all but the 4 events with most volume" in scan
    assert all("Powered by Jupiter" in text for text in (scan, owner.text("status").out))


def test_doctor_shows_the_wallet_and_checks_its_sol_and_its_node(owner):
    assert str(solana_programs.OWNER) in owner.text("doctor").out
    owner.exchange.state.lamports = 1_000_000
    assert "has 0.001 SOL" in owner.text("doctor", "--json").out
    owner.rig.fault = lambda request: httpx2.Response(403) if "solana" in request.url.path else None
    result = owner.text("doctor", "--json")
    assert (result.code, "SOLANA_RPC_URL gave HTTP 403" in result.out) == (1, True)
    assert not any(map(creates, owner.rig.requests))


@pytest.mark.parametrize("echo", ["error", "status", "shape", "connection"])
def test_neither_the_phrase_nor_the_nodes_address_is_ever_shown_or_stored(owner, home, echo):
    def fault(request):
        said = str(request.url)
        if creates(request) or (broken and "solana" in said):
            if echo == "connection":
                raise httpx2.ReadError(said)
            body = {"result": {said: 1}} if echo == "shape" else {"error": {"code": -1, "message": said}}
            return (
                httpx2.Response(401, json={"code": "hunter2"}) if echo == "status" else httpx2.Response(200, json=body)
            )
        return None

    owner.variables["SOLANA_RPC_URL"] = "http://localhost/solana/rpc?api-key=hunter2"
    owner.forecast()
    owner.rig.fault, shown = fault, ""
    for broken in (False, True):  # noqa: B007
        shown += "".join(repr(owner.text(command)) for command in ("monitor", "why", "doctor"))
    assert all(each.url.query == b"api-key=hunter2" for each in owner.rig.requests if "solana" in each.url.path)
    everything = shown.encode() + b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"SOLANA_RPC_URL gave" in everything
    assert not any(
        secret in everything for secret in (b"hunter2", b"solana/rpc", b"hamster", keys.JUPITER_KEY.encode())
    )


@pytest.mark.parametrize("url", ["http://node.invalid/hunter2", "https://hunter2@node.invalid", "hunter2"])
def test_a_node_must_be_https_or_on_loopback(owner, url):
    owner.variables["SOLANA_RPC_URL"] = url
    result = owner.text("monitor")
    assert (result.code, "SOLANA_RPC_URL" in result.err, "hunter2" in result.err) == (2, True, False)
    assert owner.rig.requests == []


def test_the_sandboxs_chain_takes_only_a_signed_transaction_once_and_in_time(owner):
    def send(transaction):
        async def call():
            body = {"id": 1, "method": "sendTransaction", "params": [encoded(transaction), {"encoding": "base64"}]}
            async with httpx2.AsyncClient(transport=owner.rig) as client:
                return (await client.post("http://localhost/solana/rpc", json=body)).json()

        return owner.rig.clock.run(call()).get("error", {}).get("message", "")

    owner.buy(won_side(owner))
    owner.rig.wait(days=2, hours=2)
    [position], key = owner.exchange.held(), keypair(keys.SEED_PHRASE)
    old = solana_programs.claim_transaction(*position, owner.rig.clock.now())
    assert "signature" in send(old)
    owner.rig.wait(seconds=61)
    assert "BlockhashNotFound" in send(signed(old, key))
    fresh = signed(solana_programs.claim_transaction(*position, owner.rig.clock.now()), key)
    assert (send(fresh), "AlreadyProcessed" in send(fresh)) == ("", True)


def altered(owner, path, change):
    """From now on, the venue's replies under this path go through `change`."""
    venue = owner.rig._venue

    async def reply(request):
        response = await venue.handle_async_request(request)
        if path not in request.url.path or response.status_code != 200:
            return response
        change(body := json.loads(await response.aread()))
        return httpx2.Response(200, json=body)

    owner.rig._venue = httpx2.MockTransport(reply)


@pytest.mark.parametrize("reads", [1, 12])
def test_a_fill_whose_row_comes_after_its_close_is_still_ours_and_halts_on_a_breach(owner, reads):
    owner.exchange.slip, hidden = D("0.05"), []

    def hide(body):
        if len(hidden) < reads and any(row["eventType"] == "order_filled" for row in body["data"]):
            hidden.append(body.update(data=[row for row in body["data"] if row["eventType"] != "order_filled"]))

    altered(owner, "/history", hide)
    owner.forecast()
    owner.text("monitor")
    owner.text("monitor")
    assert owner.fund()["halted"]
    assert D(owner.fund()["fees"]) > 0


@pytest.mark.parametrize("row", [{"eventType": "position_updated"}, {"timestamp": 1_700_000_000}])
def test_a_bad_row_of_history_that_is_old_or_of_no_use_stops_nothing(owner, row):
    owner.buy()
    altered(owner, "/history", lambda body: body["data"].append(body["data"][-1] | {"id": 999, "marketId": ""} | row))
    owner("close", owner.market, "--yes")
    assert not owner.held()


def test_a_fee_that_the_history_leaves_out_is_found_from_the_cash(owner):
    def strip(body):
        for row in body["data"]:
            if row["eventType"] == "order_filled":
                worth = int(row["filledContractsMicro"]) * int(row["avgFillPriceUsd"]) // 10**6
                row.update(feeUsd=None, netProceedsUsd=None if row["isBuy"] else str(worth - int(row["feeUsd"])))

    altered(owner, "/history", strip)
    owner.buy()
    assert D(owner.fund()["fees"]) == D("0.238")
    owner("close", owner.market, "--yes")
    assert D(owner.fund()["fees"]) > D("0.47")
    assert D(owner.fund()["bankroll"]) == 1000


def test_a_blank_close_time_is_no_close_time(owner):
    altered(owner, "/markets/", lambda body: body.update(closeTime=""))
    assert owner.text("market", owner.market).code == 0


def test_doctor_fails_a_node_that_keeps_no_history(owner):
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32011, "message": "no history"}}
    owner.rig.fault = lambda each: httpx2.Response(200, json=error) if b"getSignatureStatuses" in each.content else None
    result = owner.text("doctor")
    assert result.code != 0
    assert "cannot search past" in " ".join(result.out.split())


def test_winnings_are_claimed_while_an_order_is_stuck(owner):
    owner.buy(won_side(owner))
    owner.exchange.keeper_seconds = 10**7
    owner.forecast(market=owner.rig.markets[1])
    owner.text("monitor")
    owner.rig.wait(days=2, hours=2)
    owner.text("monitor")
    owner.text("monitor")
    assert len(set(transactions(owner))) == 3
    assert owner.market not in owner.held()


@pytest.mark.parametrize("exit_by", ["stop", "close"])
def test_an_order_that_the_keeper_never_ends_stops_buying_and_sales_in_its_own_market_only(owner, exit_by):
    free, stuck, other = owner.rig.markets
    owner.buy(0.8, "--stop", 0.3, market=free), owner.buy(0.8, "--stop", 0.3, market=stuck)
    owner.exchange.keeper_seconds = 10**7
    assert owner.text("close", stuck, "--yes").code != 0
    owner.exchange.keeper_seconds, owner.rig.orders[-1].placed_at = 2, owner.rig.clock.now() + timedelta(days=1)
    owner.rig.wait(minutes=10)
    owner.forecast(market=other)
    if exit_by == "close":
        assert owner("close", free, "--yes")["sales"][0]["contracts"] == "9.52"
    for market in (free, stuck):
        owner.rig.quote(market, "0.25", "0.27")
    assert owner.text("monitor").code == 3
    assert [(each.market, each.is_buy) for each in owner.rig.orders[2:]] == [(stuck, False), (free, False)]
    assert (list(owner.held()), len(owner.fund()["orders"])) == ([stuck], 1)


@pytest.mark.parametrize("mode", ["paper", "observe"])
def test_a_cancelled_market_refunds_the_price_paid_but_not_the_fee(owner, mode):
    owner.mode = "observe"
    if mode == "paper":
        owner.configure('[funds.account]\nvenues = ["jupiter"]\nplaybooks = ["manual"]\n')
    owner.buy()
    owner("halt"), owner.rig.quote(owner.market, "0.70", "0.72")
    owner("monitor")
    altered(owner, "/markets/", lambda body: body.update(status="cancelled", result="yes"))
    owner("monitor"), owner("monitor"), owner("verify")
    with closing(sqlite3.connect(owner._home / "sandbox" / "ledger.db")) as ledger:
        [(body,)] = ledger.execute("SELECT body FROM entries WHERE kind = 'Claimed'")
    claim = json.loads(body)
    assert D(claim["proceeds"]) == D(claim["contracts"]) * D("0.50")
    assert owner.held() == {}
