"""A CertificateSigningRequest for a key made here: submit it, wait for approval, and check what comes back."""

import hashlib
import re
import time
from base64 import b64decode, b64encode
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.x509.oid import NameOID

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.credentials.sources.base import IssuedCredential, SourceState
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.terminal.console import console

if TYPE_CHECKING:
    from kubectl_secure.credentials.sources.certificate import CertificateSettings

# A certificate with less life than this counts as expired.
LEAST_USEFUL_SECONDS = 3.0
_PEM = serialization.Encoding.PEM
_ASK_AGAIN = "make a new request with: kubectl secure auth login"


class _RequestFailed(Refused):
    """The request will never give a certificate that we can use."""


class _CertificateExpired(Unavailable):
    """The certificate ran out before it was collected."""


class SigningRequest:
    """The request that the session has as `pending`, or a new one."""

    def __init__(self, client: Client, session: SourceState, settings: "CertificateSettings") -> None:
        self._client = client
        self._session = session
        self._settings = settings

    @property
    def _name(self) -> str:
        return str(self._session.state["pending"]["name"])

    def collect(self, wait: float, *, announce: bool, start_over: bool) -> IssuedCredential:
        """`start_over` replaces a request that was denied."""
        request = self._fetch() if "pending" in self._session.state else None
        try:
            issued = self._certificate_in(request) if request else None
            if issued:
                return issued
        except _CertificateExpired:
            request = None
        except _RequestFailed:
            # It is reported until the cluster cleans it up, or a caller in the background would ask again and again.
            if not start_over:
                raise
            request = None
        return self._wait_for_certificate(request or self._submit(), wait, announce=announce)

    def _wait_for_certificate(self, request: Object, wait: float, *, announce: bool) -> IssuedCredential:
        name = self._name
        approve = f"kubectl certificate approve {name}"
        deadline = time.monotonic() + wait
        pause = 0.1
        while True:
            issued = self._certificate_in(request)
            if issued:
                return issued
            approved = _condition(request, "Approved")
            left = deadline - time.monotonic()
            if left <= 0 and approved:
                signer = self._settings.signer_name
                raise Unavailable(
                    f"certificate request {name} is approved, but {signer} has issued no certificate",
                    "try again later; some clusters, such as EKS, never issue client certificates",
                )
            if left <= 0:
                raise Refused(
                    f"certificate request {name} is waiting for approval",
                    f"ask an administrator to run: {approve}",
                    "then run your command again, which resumes this request",
                )
            if announce and not approved:
                console.note(f"waiting up to {wait:g} s for an administrator to run: {approve}")
            time.sleep(min(pause, left))
            pause = min(pause * 2, 2.0)
            latest = self._fetch()
            if not latest:
                del self._session.state["pending"]
                raise Refused(f"certificate request {name} was deleted before it was answered", _ASK_AGAIN)
            request = latest

    def _submit(self) -> Object:
        key = ec.generate_private_key(ec.SECP256R1())
        request = _new_request(key, self._settings)
        key_pem = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        self._session.state["pending"] = {"name": request["metadata"]["name"], "key": key_pem.decode()}
        self._session.save()  # Otherwise someone could approve a request whose key is lost.
        try:
            return self._client.write("POST", _path(), request, dry_run=False).body
        except ApiError as error:
            if error.from_server and error.code < 500:
                del self._session.state["pending"]
            context = self._settings.kubectl.context
            error.message = f"context {context!r} could not request a certificate: {error.message}"
            if error.code == 403 and "cannot create" in error.message:
                error.hints = ["its user needs `create` and `get` on certificatesigningrequests"]
            raise

    def _fetch(self) -> Object | None:
        """Not `Client.find`: to take a 403 for absence would make a new request on every call."""
        try:
            return self._client.get(_path(self._name))
        except ApiError as error:
            if error.from_server and error.code == 404:
                return None
            raise

    def _certificate_in(self, request: Object) -> IssuedCredential | None:
        """None while the request is not yet signed."""
        name = self._name
        key = self._session.state["pending"]["key"]
        for kind, verb in (("Denied", "was denied"), ("Failed", "could not be signed")):
            condition = _condition(request, kind)
            if condition:
                reason = condition.get("message") or condition.get("reason") or "no reason was given"
                raise _RequestFailed(f"certificate request {name} {verb}: {reason}", _ASK_AGAIN)
        encoded = dig(request, "status", "certificate")
        if not encoded:
            return None
        chain = _chain_for(key, encoded)
        if not chain:
            raise _RequestFailed(f"the certificate in request {name} is not for the key that was made here", _ASK_AGAIN)

        life = chain[0].not_valid_after_utc.timestamp() - self._server_time()
        del self._session.state["pending"]
        if life < LEAST_USEFUL_SECONDS:
            raise _CertificateExpired(f"the certificate in request {name} has already expired", _ASK_AGAIN)
        common_names = chain[0].subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        now = time.time()
        return IssuedCredential(
            expires=now + life,
            certificate=b"".join(certificate.public_bytes(_PEM) for certificate in chain).decode(),
            key=key,
            subject=str(common_names[-1].value) if common_names else "",
            # The last third of its life is left for someone to approve the next.
            renew_at=now + life * 2 / 3,
        )

    def _server_time(self) -> float:
        """It is the server that judges a certificate's dates, and our clock may be hours off."""
        try:
            exchange = self._client.transport.send("GET", _path(self._name), {})
            self._client.transport.finish(exchange)
            # The header is rounded down.
            return parsedate_to_datetime(exchange.response.getheader("Date", "")).timestamp() + 1
        except (Failure, ValueError):
            return time.time()


def _new_request(key: ec.EllipticCurvePrivateKey, settings: "CertificateSettings") -> Object:
    subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in sorted(set(settings.groups))]
    subject.append(x509.NameAttribute(NameOID.COMMON_NAME, settings.common_name))
    signed = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject)).sign(key, hashes.SHA256())
    # The name tells an approver who asks. The key's digest keeps anyone else from guessing it and taking it first.
    words = re.findall("[a-z0-9]+", settings.common_name.lower())
    key_digest = hashlib.sha256(_der(key.public_key())).hexdigest()[:12]
    return {
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"name": "-".join(["kubectl-secure", *words, key_digest])},
        "spec": {
            "request": b64encode(signed.public_bytes(_PEM)).decode(),
            "signerName": settings.signer_name,
            "expirationSeconds": settings.duration,
            "usages": ["digital signature", "client auth"],
        },
    }


def _chain_for(key: str, encoded: str) -> list[x509.Certificate]:
    """The certificates in `status.certificate`, leaf first. Empty unless the leaf is for this key."""
    try:
        chain = x509.load_pem_x509_certificates(b64decode(encoded))
        public_key = serialization.load_pem_private_key(key.encode(), None).public_key()
        return chain if _der(chain[0].public_key()) == _der(public_key) else []
    except (ValueError, UnsupportedAlgorithm):
        return []


def _der(public_key: PublicKeyTypes) -> bytes:
    return public_key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)


def _condition(request: Object, kind: str) -> Object | None:
    conditions: list[Object] = dig(request, "status", "conditions") or []
    for condition in conditions:
        if condition.get("type") == kind and condition.get("status") == "True":
            return condition
    return None


def _path(name: str | None = None) -> str:
    return api_path("certificatesigningrequests", name=name, api="certificates.k8s.io/v1")
