"""What a token or certificate says of itself. Nothing here verifies it."""

import json
from base64 import urlsafe_b64decode
from typing import Any


def jwt_claims(token: str) -> dict[str, Any]:
    """Empty for a token that is no JWT."""
    parts = token.split(".")
    if len(parts) < 2:
        return {}
    try:
        claims = json.loads(urlsafe_b64decode(parts[1] + "=="))
    except ValueError:
        return {}
    return claims if isinstance(claims, dict) else {}


def certificate_expiry(pem: str) -> float | None:
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc.timestamp()
    except ValueError:
        return None
