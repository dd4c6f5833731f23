"""A key made here, the CertificateSigningRequest for it, and the check of the certificate that comes back."""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as encodings
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.x509.oid import NameOID

_PEM = encodings.Encoding.PEM


@dataclass(frozen=True)
class Certificate:
    pem: str
    not_after: float  # By the signer's clock.
    common_name: str


def prepare(common_name: str, groups: Sequence[str], signer: str, seconds: int) -> tuple[str, dict[str, Any]]:
    """A new private key in PEM, and the object that asks for its certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    subject.append(x509.NameAttribute(NameOID.COMMON_NAME, common_name))
    request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject)).sign(key, hashes.SHA256())
    # An approver reads the name, and nobody can guess it in order to take it first.
    readable = re.findall("[a-z0-9]+", common_name.lower())
    name = "-".join(["kubectl-secure", *readable, hashlib.sha256(_encoded(key.public_key())).hexdigest()[:12]])
    return key.private_bytes(_PEM, encodings.PrivateFormat.PKCS8, encodings.NoEncryption()).decode(), {
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"name": name},
        "spec": {
            "request": b64encode(request.public_bytes(_PEM)).decode(),
            "signerName": signer,
            "expirationSeconds": seconds,
            "usages": ["digital signature", "client auth"],
        },
    }


def certificate_for(key: str, issued: str) -> Certificate | None:
    """From `status.certificate`, with any intermediates. None unless its leaf is for this key."""
    try:
        chain = x509.load_pem_x509_certificates(b64decode(issued))
        if _encoded(chain[0].public_key()) != _encoded(encodings.load_pem_private_key(key.encode(), None).public_key()):
            return None
    except (ValueError, UnsupportedAlgorithm):
        return None
    names = chain[0].subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    pem = b"".join(link.public_bytes(_PEM) for link in chain).decode()
    return Certificate(pem, chain[0].not_valid_after_utc.timestamp(), str(names[-1].value) if names else "")


def _encoded(public_key: PublicKeyTypes) -> bytes:
    return public_key.public_bytes(encodings.Encoding.DER, encodings.PublicFormat.SubjectPublicKeyInfo)
