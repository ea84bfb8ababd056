"""The programs and mints that an order involves, and the accounts derived from them."""

from solders.compute_budget import ID as COMPUTE_BUDGET
from solders.pubkey import Pubkey
from solders.system_program import ID as SYSTEM
from solders.token.associated import get_associated_token_address

__all__ = ["COMPUTE_BUDGET", "SYSTEM"]

PREDICTION = Pubkey.from_string("3ZZuTbwC6aJbvteyVxXUS7gtFYdf7AuXeitx6VyvjvUp")
SWAP = Pubkey.from_string("JUP6LkbZbjS1jKKwapdHNy74zcZ3tLUZoi5QNyVTaV4")
TOKEN = Pubkey.from_string("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
ASSOCIATED_TOKEN = Pubkey.from_string("ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL")
JUPUSD = Pubkey.from_string("JuprjznTrTSp2UFa3ZBUFgwdAmtZCq4MQCwysN55USD")
USDC = Pubkey.from_string("EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v")
MINTS = (JUPUSD, USDC)  # in order of preference: paying in JupUSD needs no swap


def tokens(owner: Pubkey, mint: Pubkey = JUPUSD) -> Pubkey:
    return get_associated_token_address(owner, mint)


def position(market_hash: bytes, owner: Pubkey, is_yes: bool) -> Pubkey:
    return _derived(b"position", market_hash, bytes(owner), bytes([is_yes]))


def order(owner: Pubkey, external_id: bytes) -> Pubkey:
    return _derived(b"order", bytes(owner), external_id)


def result(market_hash: bytes) -> Pubkey:
    return _derived(b"market_result", market_hash)


def _derived(*seeds: bytes) -> Pubkey:
    return Pubkey.find_program_address(seeds, PREDICTION)[0]


VAULT = _derived(b"vault", bytes(JUPUSD))
