"""A new cluster's certificate authority, certificates, signing key and kubeconfigs."""

import ipaddress
import secrets
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.harness.cluster import kubeconfig

AUTHORITY = "CN=kubectl-secure-tests"


def write(folder: Path, server: str) -> None:
    authority = ec.generate_private_key(ec.SECP256R1())
    loopback = x509.SubjectAlternativeName(
        [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    )
    for name, subject, key, extensions in (
        ("ca", AUTHORITY, authority, []),
        ("server", "CN=localhost", ec.generate_private_key(ec.SECP256R1()), [loopback]),
        ("admin", "CN=admin,O=system:masters", ec.generate_private_key(ec.SECP256R1()), []),
    ):
        _write_secret(folder / f"{name}.key", _pem(key))
        (folder / f"{name}.crt").write_bytes(_certificate(subject, key, authority, extensions))
    _write_secret(folder / "service-accounts.key", _pem(rsa.generate_private_key(65537, 2048)))

    token = secrets.token_hex(16)
    _write_secret(folder / "tokens.csv", f"{token},dev,dev,developers\n".encode())
    cluster = {"server": server, "certificate-authority-data": kubeconfig.embed(folder / "ca.crt")}
    admin = {
        "client-certificate-data": kubeconfig.embed(folder / "admin.crt"),
        "client-key-data": kubeconfig.embed(folder / "admin.key"),
    }
    kubeconfig.write(folder / "admin.conf", cluster, admin)
    kubeconfig.write(folder / "dev.conf", cluster, {"token": token})


def _certificate(
    subject: str, key: ec.EllipticCurvePrivateKey, authority: ec.EllipticCurvePrivateKey, extensions: list
) -> bytes:
    """Python 3.13 verifies strictly: it wants key identifiers, and key usage on the authority."""
    now = datetime.now(timezone.utc)
    signs = key is authority
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs,
        crl_sign=signs,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(subject))
        .issuer_name(x509.Name.from_rfc4514_string(AUTHORITY))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=30))
        .add_extension(x509.BasicConstraints(ca=signs, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(authority, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _pem(key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


def _write_secret(path: Path, content: bytes) -> None:
    path.touch(0o600)
    path.write_bytes(content)
