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
from kubectl_secure.credentials.source import Issued, Session
from kubectl_secure.credentials.sources.oidc.discovery import Provider, one_line
from kubectl_secure.credentials.sources.oidc.token_endpoint import Answer
from kubectl_secure.errors import Refused, Unavailable

# With HMAC, whoever holds the client's secret, or passes a public key off as one, could sign.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519")
_MALFORMED = (JoseError, ValueError, TypeError, LookupError, AttributeError)
_KEYS_SECONDS = 24 * 3600
_NOT_BEFORE_LEEWAY = 300
_UNSTATED_LIFE = 300
_YEAR_3000 = 32503680000


class BadToken(Refused):
    def __init__(self, fault: str) -> None:
        super().__init__(f"the provider's ID token is not valid: {fault}")


def id_credential(
    provider: Provider, session: Session, answer: Answer, token: str, *, nonce: str = "", audience: str = ""
) -> Issued:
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
    if (_moment(claims, "nbf") or 0) > answer.provider_time + _NOT_BEFORE_LEEWAY:
        raise BadToken("its time has not yet come")
    life = _life(claims, answer)
    if life is None or life <= 0:
        raise BadToken("it states no expiry" if life is None else "it has expired")
    return Issued(answer.received + life, token, subject=_subject(claims))


def access_credential(answer: Answer, subject: str = "") -> Issued:
    """An access token is opaque to its client, so its claims can shorten its life, and are trusted for nothing else."""
    token = answer.text("access_token")
    if not re.fullmatch("[!-~]+", token):
        raise Unavailable("the provider's answer holds no usable access token")
    claims = jwt_claims(token)
    lives = [life for life in (answer.seconds("expires_in"), _life(claims, answer)) if life is not None]
    expires = min(answer.received + min(lives, default=_UNSTATED_LIFE), _YEAR_3000)
    return Issued(expires, token, subject=subject or _subject(claims))


def _subject(claims: Mapping[str, Any]) -> str:
    return one_line(claims.get("email") or claims.get("preferred_username") or claims.get("sub") or "")


def _moment(claims: Mapping[str, Any], name: str) -> float | None:
    value = claims.get(name)
    return float(value) if isinstance(value, int | float) and 0 <= value < _YEAR_3000 else None


def _life(claims: Mapping[str, Any], answer: Answer) -> float | None:
    """Not simply exp less iat: Entra backdates iat, and a provider may hand out a token that it made earlier."""
    expiry = _moment(claims, "exp")
    return None if expiry is None else expiry - max(answer.provider_time, _moment(claims, "iat") or 0)


def _signed_claims(provider: Provider, session: Session, token: str) -> dict[str, Any]:
    # Providers add header fields of their own, and a token with hundreds of groups is large.
    registry = jws.JWSRegistry(algorithms=list(ALGORITHMS), strict_check_header=False)
    registry.max_header_length = registry.max_payload_length = 2**20
    try:
        signed = jws.extract_compact(token.encode(), registry=registry)
        algorithm, claims = signed.headers()["alg"], {**json.loads(signed.payload)}
    except _MALFORMED:
        raise BadToken("it is not a signed JWT") from None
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
    """Key by key, so that one of a type that we do not know spoils nothing."""
    wanted = signed.headers().get("kid")
    for key in keys:
        # The library's warnings about a provider's choice of algorithm would land on the caller's stderr.
        with contextlib.suppress(*_MALFORMED), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if wanted in (None, key.get("kid")) and jws.validate_compact(
                signed, jwk.import_key(key), registry=registry
            ):
                return True
    return False
