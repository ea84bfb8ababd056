"""The sandbox's API key, which is no secret, and how signatures are checked."""

import base64
import hashlib
from datetime import datetime

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

PublicKey = Ed25519PublicKey | RSAPublicKey

_SEED = hashlib.sha256(b"Oddsmith's simulated key, good only for its sandbox").digest()
PRIVATE_KEY = Ed25519PrivateKey.from_private_bytes(_SEED)
PUBLIC_KEY = PRIVATE_KEY.public_key()
KEY_ID = "00000000-0000-4000-8000-000000000000"
PEM = PRIVATE_KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
SECRET = base64.b64encode(_SEED).decode()
JUPITER_KEY = "jup_simulated"
SEED_PHRASE = "ring hamster enrich twenty grape acid assault fire force suspect foil improve"  # public: never fund it


def is_signed(key: PublicKey, text: str, signature: str) -> bool:
    try:
        raw = base64.b64decode(signature, validate=True)
        if isinstance(key, RSAPublicKey):
            key.verify(raw, text.encode(), padding.PSS(padding.MGF1(hashes.SHA256()), 32), hashes.SHA256())
        else:
            key.verify(raw, text.encode())
    except (InvalidSignature, ValueError):
        return False
    return True


def is_fresh(timestamp_ms: str, now: datetime, window_seconds: int) -> bool:
    return timestamp_ms.isdecimal() and abs(int(timestamp_ms) - round(now.timestamp() * 1000)) <= 1000 * window_seconds
