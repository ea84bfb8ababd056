"""Request signatures. Both venues sign the time in milliseconds, the method and the path."""

import base64
from collections.abc import Callable, Mapping

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from oddsmith.clock import Clock
from oddsmith.errors import InputError

Signer = Callable[[str, str], Mapping[str, str]]


def kalshi_signer(key_id: str, pem: str, clock: Clock, root: str = "/trade-api/v2") -> Signer:
    try:
        key = serialization.load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey | Ed25519PrivateKey):
        raise InputError(
            "KALSHI_PRIVATE_KEY must be an RSA or Ed25519 private key in PEM form with no password, or the path of one"
        )
    sign = _signer(key, key_id, ("KALSHI-ACCESS-KEY", "KALSHI-ACCESS-TIMESTAMP", "KALSHI-ACCESS-SIGNATURE"), clock)
    return lambda method, path: sign(method, root + path)


def polymarket_us_signer(key_id: str, secret: str, clock: Clock) -> Signer:
    try:
        seed = base64.b64decode(secret, validate=True)
    except ValueError:
        seed = b""
    if len(seed) not in (32, 64):
        raise InputError("POLYMARKET_SECRET_KEY must be the base64 secret that the venue issued, of 32 or 64 bytes")
    key = Ed25519PrivateKey.from_private_bytes(seed[:32])
    return _signer(key, key_id, ("X-PM-Access-Key", "X-PM-Timestamp", "X-PM-Signature"), clock)


def _signer(key: RSAPrivateKey | Ed25519PrivateKey, key_id: str, names: tuple[str, str, str], clock: Clock) -> Signer:
    def sign(method: str, path: str) -> dict[str, str]:
        stamp = str(int(clock.now().timestamp() * 1000))
        message = f"{stamp}{method}{path}".encode()
        if isinstance(key, RSAPrivateKey):
            scheme = padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH)
            signature = key.sign(message, scheme, hashes.SHA256())
        else:
            signature = key.sign(message)
        return dict(zip(names, (key_id, stamp, base64.b64encode(signature).decode()), strict=True))

    return sign
