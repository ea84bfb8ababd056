"""The wallet's key, from a BIP39 seed phrase. No message here repeats any of the phrase."""

import re

from mnemonic import Mnemonic
from solders.keypair import Keypair
from solders.message import to_bytes_versioned
from solders.transaction import VersionedTransaction

from oddsmith.errors import InputError

_PATH = "m/44'/501'/0'/0'"  # the first account of Phantom and of Jupiter's own tools


def keypair(phrase: str) -> Keypair:
    """Numbering, commas and capitals, as a phrase is often written down, are ignored."""
    words, english = re.findall(r"[^\W\d_]+", phrase.lower()), Mnemonic("english")
    if len(words) not in (12, 15, 18, 21, 24):
        raise InputError("SOLANA_SEED_PHRASE must be a seed phrase of 12, 15, 18, 21 or 24 words, not a private key")
    if unknown := [place for place, word in enumerate(words, 1) if word not in english.wordlist]:
        raise InputError(f"word {unknown[0]} of SOLANA_SEED_PHRASE is not in the English BIP39 list")
    if not english.check(" ".join(words)):
        raise InputError("SOLANA_SEED_PHRASE fails its checksum; a word is wrong or out of order")
    return Keypair.from_seed_and_derivation_path(Mnemonic.to_seed(" ".join(words)), _PATH)


def signed(transaction: VersionedTransaction, key: Keypair) -> VersionedTransaction:
    """With the payer's slot filled, and the co-signer's signature kept."""
    signature = key.sign_message(to_bytes_versioned(transaction.message))
    return VersionedTransaction.populate(transaction.message, [signature, *transaction.signatures[1:]])
