"""A provider that misbehaves on request, for what the real one cannot be made to do. It asks nobody to log in."""

import json
import secrets
import time
from base64 import urlsafe_b64encode
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode

from joserfc import jwk, jws

from kubectl_secure.api.expiry import jwt_claims
from tests.harness.connection.pki import Authority
from tests.harness.connection.servers import _Server

HANG_UP = (0, {})


def new_key(kid: str) -> jwk.ECKey:
    return jwk.ECKey.generate_key("P-256", {"kid": kid})


def unsigned(header: dict, claims: dict) -> str:
    return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in (header, claims))


class StandIn(_Server):
    """In `metadata`, `claims`, `tokens`, `offer` and `reply`, a value replaces the usual one and None removes it."""

    def __init__(self, folder) -> None:
        authority = Authority()
        super().__init__(_Handler, authority.server_context(folder))
        self.issuer, self.ca_file = f"https://127.0.0.1:{self.port}", folder / "ca.pem"
        self.ca_file.write_bytes(authority.pem)
        self.metadata, self.claims, self.tokens, self.offer, self.reply = {}, {}, {}, {}, {}
        self.key, self.header = new_key("first"), {"alg": "ES256"}
        self.published = [self.key.as_dict(private=False)]
        # By path: the statuses and bodies to answer with before the usual answer.
        self.script: dict[str, list[tuple[int, object]]] = {}
        self.clock_ahead, self.nonce, self.serial = 0, None, 0

    def forms(self, path: str = "/token") -> list[dict]:
        return [form for seen, form, _ in self.seen if seen == path]

    def id_token(self) -> str:
        now = int(time.time()) + self.clock_ahead
        usual = {"iss": self.issuer, "aud": "kubernetes", "sub": "ada", "iat": now, "exp": now + 3600}
        claims = _changed(usual | {"nonce": self.nonce, "jti": secrets.token_hex(4)}, self.claims)
        header = _changed({"kid": self.key.kid}, self.header)
        registry = jws.JWSRegistry(algorithms=[header["alg"]], strict_check_header=False)
        return jws.serialize_compact(header, json.dumps(claims), self.key, registry=registry)

    def answer(self, path: str, form: dict) -> tuple[int, object]:
        if self.script.get(path):
            return self.script[path].pop(0)
        if path == "/keys":
            return 200, {"keys": self.published}
        if path == "/authorize":
            self.nonce = form["nonce"]
            reply = _changed({"code": "the-secret-code", "state": form["state"]}, self.reply)
            return 302, f"{form['redirect_uri']}?{urlencode(reply)}"
        if path == "/device":
            codes = {"device_code": "the-device-code", "user_code": "ABCD", "interval": 0.01, "expires_in": 600}
            return 200, _changed(codes | {"verification_uri": f"{self.issuer}/verify"}, self.offer)
        if path == "/token":
            self.serial += 1
            tokens = {f"{kind}_token": f"{kind}-token-{self.serial}" for kind in ("access", "refresh")}
            return 200, _changed(tokens | {"id_token": self.id_token(), "expires_in": 900}, self.tokens)
        if path == "/.well-known/openid-configuration":
            paths = {"authorization": "authorize", "device_authorization": "device", "token": "token"}
            usual = {f"{name}_endpoint": f"{self.issuer}/{path}" for name, path in paths.items()}
            return 200, _changed(usual | {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys"}, self.metadata)
        return 200, {}


def _changed(usual: dict, changes: dict) -> dict:
    return {name: value for name, value in (usual | changes).items() if value is not None}


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode() or query))
        self.server.seen.append((path, form, self.headers))
        status, body = self.server.answer(path, form)
        if (status, body) == HANG_UP:
            return
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response_only(status)
        self.send_header("Date", formatdate(time.time() + self.server.clock_ahead, usegmt=True))
        self.send_header("Content-Length", str(len(data)))
        if 300 <= status < 400:
            self.send_header("Location", body)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_GET


AUDIENCE = "audience:server:client_id:"


class LikeDex(StandIn):
    """Single-use refresh tokens, one for each person, and audiences that follow the scopes of each request.

    It is also an API server that names the holder of a token with an email claim, and refuses any other.
    """

    def __init__(self, folder) -> None:
        super().__init__(folder)
        self.person, self.clients = "ada", {"dev", "prod"}
        # Unlike Dex, a provider may ignore a refresh's scopes, let logins coexist, or revoke them all at once.
        self.narrows, self.one_login, self.revokes_all = True, True, False
        self.sessions: dict[str, tuple[str, list[str]]] = {}
        self.metadata = {
            "revocation_endpoint": f"{self.issuer}/revoke",
            "scopes_supported": ["openid", "email", "groups", "profile", "offline_access"],
        }

    def logins(self) -> list[str]:
        return [form["scope"] for form in self.forms("/authorize")]

    def grant(self, person: str, granted: list[str], scopes: list[str] | None = None) -> dict:
        if self.one_login:
            self._end(person)
        scopes = scopes if scopes and self.narrows else granted
        audiences = [scope.removeprefix(AUDIENCE) for scope in scopes if scope.startswith(AUDIENCE)]
        self.claims = {"sub": person, "aud": [*audiences, "kubernetes"], "azp": "kubernetes"}
        self.claims["email"] = f"{person}@example.com" if "email" in scopes else None
        tokens = super().answer("/token", {})[1]
        if "refresh_token" in tokens:
            self.sessions[tokens["refresh_token"]] = person, granted
        return tokens if self.narrows else tokens | {"scope": " ".join(granted)}

    def answer(self, path: str, form: dict) -> tuple[int, object]:
        scopes = form.get("scope", "").split()
        unknown = {scope.removeprefix(AUDIENCE) for scope in scopes if scope.startswith(AUDIENCE)} - self.clients
        if self.script.get(path):
            return super().answer(path, form)
        if path == "/authorize":
            self.reply = {"error": "invalid_scope"} if unknown else {} if self.person else {"error": "access_denied"}
        elif path == "/revoke":
            person, _ = self.sessions.pop(form["token"], ("", []))
            if self.revokes_all:
                self._end(person)
        elif path == "/token" and form["grant_type"] == "authorization_code":
            return 200, self.grant(self.person, self.logins()[-1].split())
        elif path == "/token":
            if form["refresh_token"] not in self.sessions:
                return 400, {"error": "invalid_request", "error_description": "Refresh token is invalid."}
            person, granted = self.sessions[form["refresh_token"]]
            if set(scopes) - set(granted):
                return 400, {"error": "invalid_request", "error_description": "unauthorized scope(s)"}
            if {scope.removeprefix(AUDIENCE) for scope in scopes or granted if AUDIENCE in scope} - self.clients:
                return 500, {"error": "invalid_request"}
            del self.sessions[form["refresh_token"]]
            return 200, self.grant(person, granted, scopes)
        elif path.endswith("/selfsubjectreviews"):
            email = jwt_claims(self.seen[-1][2].get("Authorization", "")).get("email")
            refusal = {"kind": "Status", "code": 401, "message": "Unauthorized"}
            return (201, {"status": {"userInfo": {"username": email}}}) if email else (401, refusal)
        return super().answer(path, form)

    def _end(self, person: str) -> None:
        self.sessions = {token: session for token, session in self.sessions.items() if session[0] != person}
