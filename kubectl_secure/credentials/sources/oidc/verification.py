"""Verify an ID token (OpenID Connect Core, 3.1.3.7), and work out how long a token lasts by our own clock."""

import contextlib
import json
import re
import time
import warnings
from collections.abc import Mapping
from typing import Any

from joserfc import jwk, jws
from joserfc.errors import JoseError

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.sources.base import IssuedCredential, SourceState
from kubectl_secure.credentials.sources.oidc.discovery import Provider, one_line
from kubectl_secure.credentials.sources.oidc.token_endpoint import TokenResponse
from kubectl_secure.errors import Refused, Unavailable

# With HMAC, whoever holds the client's secret, or passes a public key off as one, could sign.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519")
# joserfc raises any of these for a token or key of the wrong shape, so only its own calls are guarded by them.
_JOSE_ERRORS = (JoseError, ValueError, TypeError, LookupError, AttributeError)
_KEYS_SECONDS = 24 * 3600
_NOT_BEFORE_LEEWAY = 300
_DEFAULT_LIFE = 300
_YEAR_3000 = 32503680000


class BadToken(Refused):
    def __init__(self, problem: str) -> None:
        super().__init__(f"the provider's ID token is not valid: {problem}")


def id_credential(
    provider: Provider,
    session: SourceState,
    response: TokenResponse,
    token: str,
    *,
    nonce: str = "",
    audience: str = "",
) -> IssuedCredential:
    claims = _signed_claims(provider, session, token)
    client = provider.settings.client_id
    audiences = claims["aud"] if isinstance(claims.get("aud"), list) else [claims.get("aud")]
    if claims.get("iss") != provider.settings.issuer:
        raise BadToken(f"its issuer is {one_line(claims.get('iss'))}")
    if (audience or client) not in audiences:
        raise BadToken(f"it is for {one_line(', '.join(map(str, audiences)))}, and not for {audience or client}")
    if len(audiences) > 1 and claims.get("azp", client) != client:
        raise BadToken(f"it was issued to the client {one_line(claims['azp'])}")
    if nonce and claims.get("nonce") != nonce:
        raise BadToken("its nonce is not this login's")
    if not claims.get("sub"):
        raise BadToken("it names no subject")
    if (_time_claim(claims, "nbf") or 0) > response.provider_time + _NOT_BEFORE_LEEWAY:
        raise BadToken("its time has not yet come")
    life = _life(claims, response)
    if life is None:
        raise BadToken("it states no expiry")
    if life <= 0:
        raise BadToken("it has expired")
    return IssuedCredential(response.received + life, token, subject=_subject(claims))


def access_credential(response: TokenResponse, subject: str = "") -> IssuedCredential:
    """An access token is opaque to its client, so its claims can shorten its life, and are trusted for nothing else."""
    token = response.text("access_token")
    if not re.fullmatch("[!-~]+", token):
        raise Unavailable("the provider's answer holds no usable access token")
    claims = jwt_claims(token)
    lives = [life for life in (response.seconds("expires_in"), _life(claims, response)) if life is not None]
    expires = min(response.received + min(lives, default=_DEFAULT_LIFE), _YEAR_3000)
    return IssuedCredential(expires, token, subject=subject or _subject(claims))


def _subject(claims: Mapping[str, Any]) -> str:
    return one_line(claims.get("email") or claims.get("preferred_username") or claims.get("sub") or "")


def _time_claim(claims: Mapping[str, Any], name: str) -> float | None:
    value = claims.get(name)
    return float(value) if isinstance(value, int | float) and 0 <= value < _YEAR_3000 else None


def _life(claims: Mapping[str, Any], response: TokenResponse) -> float | None:
    """Not simply exp less iat: Entra backdates iat, and a provider may hand out a token that it made earlier."""
    expiry = _time_claim(claims, "exp")
    return None if expiry is None else expiry - max(response.provider_time, _time_claim(claims, "iat") or 0)


def _signed_claims(provider: Provider, session: SourceState, token: str) -> dict[str, Any]:
    # Providers add header fields of their own, and a token with hundreds of groups is large.
    registry = jws.JWSRegistry(algorithms=list(ALGORITHMS), strict_check_header=False)
    registry.max_header_length = registry.max_payload_length = 2**20
    try:
        signed = jws.extract_compact(token.encode(), registry=registry)
        algorithm = signed.headers()["alg"]
        claims = json.loads(signed.payload)
    except _JOSE_ERRORS:
        raise BadToken("it is not a signed JWT") from None
    if not isinstance(claims, dict):
        raise BadToken("it is not a signed JWT")
    if algorithm not in ALGORITHMS:
        raise BadToken(f"its algorithm is {one_line(algorithm)}, and only public-key signatures are accepted")
    known = session.state.get("jwks")
    if known and 0 <= time.time() - known["at"] < _KEYS_SECONDS and _verifies(signed, known["keys"], registry):
        return claims
    keys = provider.keys()
    if not _verifies(signed, keys, registry):
        raise BadToken("none of the provider's keys verifies its signature")
    session.state["jwks"] = {"at": time.time(), "keys": keys}
    return claims


def _verifies(signed: jws.CompactSignature, keys: list[Any], registry: jws.JWSRegistry) -> bool:
    """Key by key, so that a key of a type that we do not know does not hide the others."""
    key_id = signed.headers().get("kid")
    for key in keys:
        if not isinstance(key, dict) or key_id not in (None, key.get("kid")):
            continue
        with contextlib.suppress(*_JOSE_ERRORS), warnings.catch_warnings():
            # The library's warnings about a provider's choice of algorithm would land on the caller's stderr.
            warnings.simplefilter("ignore")
            if jws.validate_compact(signed, jwk.import_key(key), registry=registry):
                return True
    return False
