"""Proof Key for Code Exchange (RFC 7636). Sent whether or not it is advertised, since Entra has it and does not say."""

import hashlib
import secrets
from base64 import urlsafe_b64encode


def new_proof() -> tuple[dict[str, str], dict[str, str]]:
    """The fields that begin a login, and those that redeem it."""
    verifier = secrets.token_urlsafe(32)
    challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    return {"code_challenge": challenge, "code_challenge_method": "S256"}, {"code_verifier": verifier}
