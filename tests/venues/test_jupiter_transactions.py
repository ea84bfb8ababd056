"""Real transactions pass verification and sign to their known ids. A tampered copy is refused, even if co-signed."""

import base64
import struct
from dataclasses import dataclass, field

import msgspec
import pytest
from msgspec.structs import replace
from solders.instruction import CompiledInstruction
from solders.keypair import Keypair
from solders.message import MessageV0, to_bytes_versioned
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from oddsmith.domain.books import Side
from oddsmith.domain.fees import Action
from oddsmith.domain.orders import Intent, Purpose
from oddsmith.errors import InputError
from oddsmith.venues.jupiter import addresses, wallet, wire
from oddsmith.venues.jupiter.verification import UnsafeError, verified_claim, verified_order
from tests.builders import D
from tests.captures import capture, needs_captures

# The Solana cookbook's public example, which owns the captures.
PHRASE = "neither lonely flavor argue grass remind eye tag avocado spot unusual intact"
KEY = wallet.keypair(PHRASE)
OWNER, THIEF = KEY.pubkey(), Pubkey(bytes([7] * 32))
COSIGNER = Keypair.from_seed_and_derivation_path(wallet.Mnemonic.to_seed(PHRASE), "m/44'/501'/1'/0'")
ORDERS = {
    "order_buy_usdc.json": (Action.BUY, "11.21", "0.60", 7),
    "position_close.json": (Action.SELL, "5.44", "0.71", 0),
    "market_buy_jupusd": (Action.BUY, "13.79", "0.34", 5),
    "limit_buy_jupusd": (Action.BUY, "182.31", "0.03", 6),
}
CAPTURES = [*ORDERS, "claim"]


@dataclass
class Copy:
    """A captured reply, taken apart so that it can be changed and co-signed again."""

    name: str
    keys: list = field(init=False)
    calls: list = field(init=False)  # [program, accounts, data]

    def __post_init__(self):
        known = capture("jupiter/transactions.json")[self.name]
        self.expected = known["signatureOnceSigned"]
        self.reply = capture(f"jupiter/{self.name}") if self.name.endswith(".json") else known
        self.message = VersionedTransaction.from_bytes(base64.b64decode(self.reply["transaction"])).message
        self.take_apart()
        self.main, self.swap = self.calls[-1], self.calls[-2]
        self.position = str(self.keys[self.main[1][2]])  # of the claim
        # Those read from the chain came with no reply.
        self.reply.setdefault("txMeta", {"blockhash": str(self.message.recent_blockhash), "lastValidBlockHeight": "1"})
        if "contractsMicro" in known:
            quote = {"marketId": "POLY-1", "isYes": True, "isBuy": True, "estimatedTotalFeeUsd": 0}
            quote |= {"orderPubkey": str(self.keys[self.main[1][5]]), "marketIdHash": self.main[2][48:80].decode()}
            self.reply["order"] = quote | {"contractsMicro": known["contractsMicro"]}
        self.market = f"jupiter:{self.reply.get('order', {}).get('marketId')}"

    def take_apart(self):
        self.keys = list(self.message.account_keys)
        self.calls = [[c.program_id_index, bytearray(c.accounts), bytearray(c.data)] for c in self.message.instructions]

    def put(self, call, offset, layout, change):
        struct.pack_into(layout, call[2], offset, change(*struct.unpack_from(layout, call[2], offset)))

    def name_instead(self, call, place, key=THIEF):
        self.keys[call[1][place]] = key

    def add_call(self, program, place):
        """With the program as a new last key, which moves every looked-up account along."""
        index = len(self.keys)
        for call in self.calls:
            call[1][:] = [each + (each >= index) for each in call[1]]
        self.keys.append(program)
        self.calls.insert(place, [index, bytearray([0, 2]), bytearray(b"\x02\0\0\0" + bytes([9] * 8))])

    def rebuilt(self, cosigner=COSIGNER):
        old, calls = self.message, [CompiledInstruction(p, bytes(d), bytes(a)) for p, a, d in self.calls]
        message = MessageV0(old.header, self.keys, old.recent_blockhash, calls, old.address_table_lookups)
        others = [cosigner.sign_message(to_bytes_versioned(message))] * (old.header.num_required_signatures - 1)
        transaction = VersionedTransaction.populate(message, [Signature.default(), *others])
        self.reply["transaction"] = base64.b64encode(bytes(transaction)).decode()

    def verify(self, **changes):
        if self.name == "claim":
            return verified_claim(msgspec.convert(self.reply, wire.Built, strict=False), OWNER, self.position)
        action, contracts, limit, deposit = ORDERS[self.name]
        intent = Intent(self.market, Side.YES, action, D(contracts), D(limit), Purpose.EDGE, D(deposit))
        built = msgspec.convert(self.reply, wire.BuiltOrder, strict=False)
        mint = addresses.USDC if "usdc" in self.name else addresses.JUPUSD
        return verified_order(built, OWNER, replace(intent, **changes), mint=mint)


def other_market(copy):
    """Consistent with itself, but not with the reply."""
    copy.main[2][48:80] = name = b"f" * 32
    copy.name_instead(copy.main, 4, addresses.position(name, OWNER, True))
    copy.name_instead(copy.main, 6, addresses.result(name))


def fewer_contracts(copy):
    copy.put(copy.main, 82, "<Q", lambda count: count * 9 // 10)
    copy.reply["order"]["contractsMicro"] = struct.unpack_from("<Q", copy.main[2], 82)[0]


BUYS, USDC, SALE = [name for name in ORDERS if "buy" in name], ["order_buy_usdc.json"], ["position_close.json"]
TAMPERINGS = {
    "another program": (CAPTURES, "other programs", lambda c: c.keys.__setitem__(c.main[0], THIEF)),
    "a token transfer added": (CAPTURES, "other programs", lambda c: c.add_call(THIEF, len(c.calls))),
    "a transfer put first": (CAPTURES, "priority fee", lambda c: c.add_call(THIEF, 0)),
    "its call repeated": (CAPTURES, "other programs", lambda c: c.calls.append(c.main)),
    "another instruction": (CAPTURES, "unknown kind|other programs", lambda c: c.put(c.main, 0, "<B", lambda b: b ^ 1)),
    "bytes added": (CAPTURES, "unknown kind|other programs", lambda c: c.main[2].append(0)),
    "another payer": (CAPTURES, "payer", lambda c: c.keys.__setitem__(0, THIEF)),
    "another blockhash": (CAPTURES, "blockhash", lambda c: c.reply["txMeta"].update(blockhash=str(THIEF))),
    "a higher priority fee": (CAPTURES, "priority fee", lambda c: c.put(c.calls[0], 1, "<Q", lambda _: 10**8)),
    "another recipient": (ORDERS, "account", lambda c: c.main[1].__setitem__(7, c.main[1][9])),
    "another payee": (["claim"], "account", lambda c: c.main[1].__setitem__(4, c.main[1][2])),
    "another position claimed": (["claim"], "position", lambda c: c.name_instead(c.main, 2)),
    "a recipient in a lookup table": (ORDERS, "account", lambda c: c.main[1].__setitem__(7, len(c.keys))),
    "another's token account made": ([*USDC, *SALE, "claim"], "account", lambda c: c.calls[2][1].__setitem__(2, 2)),
    "another escrow": (ORDERS, "account", lambda c: c.name_instead(c.main, 9)),
    "another position": (ORDERS, "account", lambda c: c.name_instead(c.main, 4)),
    "another order": (ORDERS, "not the order", lambda c: c.put(c.main, 12, "<B", lambda b: b ^ 1)),
    "the other side": (ORDERS, "side", lambda c: c.put(c.main, 80, "<B", lambda b: b ^ 1)),
    "the other direction": (ORDERS, "side", lambda c: c.put(c.main, 81, "<B", lambda b: b ^ 1)),
    "another market": (ORDERS, "market", other_market),
    "another market in the reply": (ORDERS, "market", lambda c: c.reply["order"].update(marketId="POLY-2")),
    "another count": (ORDERS, "count", lambda c: c.put(c.main, 82, "<Q", lambda count: count + 10_000)),
    "fewer contracts in the reply too": (ORDERS, "it buys|it sells", fewer_contracts),
    "a larger deposit": (ORDERS, "deposit", lambda c: c.put(c.main, 98, "<Q", lambda amount: amount + 30_000)),
    "a higher price": (BUYS, "pays up to", lambda c: c.put(c.main, 90, "<Q", lambda price: price + 1)),
    "a lower floor": (SALE, "sells down to", lambda c: c.put(c.main, 90, "<Q", lambda price: price - 1)),
    "an integrator": (ORDERS, "third party", lambda c: c.put(c.main, 107, "<B", lambda _: 1)),
    "an integrator's fee": (ORDERS, "third party", lambda c: c.put(c.main, 108, "<B", lambda _: 1)),
    "a fee of all the proceeds": (SALE, "fee", lambda c: c.reply["order"].update(estimatedTotalFeeUsd=4_000_000)),
    "a larger swap": (USDC, "another amount", lambda c: c.put(c.swap, 8, "<Q", lambda amount: amount + 1)),
    "a worse swap": (USDC, "may lose", lambda c: c.put(c.swap, 24, "<H", lambda _: 100)),
    "a fee on the swap": (USDC, "third party", lambda c: c.put(c.swap, 26, "<H", lambda _: 5)),
    "the swap paid elsewhere": (USDC, "account", lambda c: c.swap[1].__setitem__(7, c.main[1][9])),
}


@needs_captures
@pytest.mark.parametrize("name", CAPTURES)
def test_a_real_transaction_passes_and_signs_to_its_known_id(name):
    copy = Copy(name)
    signed = wallet.signed(copy.verify(), KEY)
    assert (str(signed.signatures[0]), all(signed.verify_with_results())) == (copy.expected, True)
    original = copy.reply["transaction"]
    copy.rebuilt()
    assert copy.reply["transaction"] == original  # so a tampered copy differs only by its tampering


@needs_captures
@pytest.mark.parametrize(("name", "how"), [(name, how) for how, each in TAMPERINGS.items() for name in each[0]])
def test_a_tampered_copy_is_refused_for_that_reason(name, how):
    _, reason, tamper = TAMPERINGS[how]
    tamper(copy := Copy(name))
    copy.rebuilt()
    with pytest.raises(UnsafeError, match=f"not signed: .*({reason})"):
        copy.verify()


@needs_captures
def test_what_was_not_co_signed_not_built_or_not_asked_for_is_refused():
    copy = Copy("market_buy_jupusd")
    for change in ({"side": Side.NO}, {"reserve": D("5.01")}, {"limit": D("0.33")}, {"market": "jupiter:POLY-2"}):
        with pytest.raises(UnsafeError):
            copy.verify(**change)
    copy.rebuilt(KEY)
    for text, reason in ((copy.reply["transaction"], "co-signer"), (None, "built nothing"), ("AAAA", "decoded")):
        copy.reply["transaction"] = text
        with pytest.raises(UnsafeError, match=reason):
            copy.verify()


@pytest.mark.parametrize(
    "typed", [PHRASE, PHRASE.upper().replace(" ", ",\n"), " ".join(f"{n}. {w}" for n, w in enumerate(PHRASE.split()))]
)
def test_a_phrase_gives_the_wallet_that_phantom_does_however_it_is_typed(typed):
    owner = wallet.keypair(typed).pubkey()
    assert str(owner) == "5vftMkHL72JaJG6ExQfGAsT2uGVHpRR7oTNUPMs68Y2N"
    assert str(addresses.tokens(owner, addresses.USDC)) == "EwnJQTABdNQyWHeiqaiQfZ1ncHRqgcAdYuWREBg1GSup"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [(PHRASE.replace("flavor", "flavour"), "word 3 "), (PHRASE.replace("eye tag", "tag eye"), "checksum"), ("x", "12")],
)
def test_a_wrong_phrase_is_named_and_not_repeated(typed, cause):
    with pytest.raises(InputError, match=cause) as caught:
        wallet.keypair(typed)
    assert not set(str(caught.value).split()) & set(typed.split())


@needs_captures
def test_an_order_that_would_wait_for_a_lower_price_is_refused():
    with pytest.raises(UnsafeError, match=r"wait for a price of 0\.03"):
        Copy("limit_buy_jupusd").verify(limit=D("0.60"), contracts=D("9.61"))
