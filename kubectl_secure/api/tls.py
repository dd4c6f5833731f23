"""Build an SSLContext that accepts what Go's crypto/tls accepts."""

import os
import re
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kubectl_secure.errors import Failure, Unavailable, UsageError
from kubectl_secure.kubeconfig.resolve import Target

DESCRIPTORS = "/dev/fd"
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def build_context(target: Target, key_pair: tuple[bytes, bytes] | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    # Strict checking rejects older EKS and MicroK8s authorities. Go also lets an intermediate be the trust anchor.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if target.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif target.authority:
        _trust(context, target)
    else:
        trust_system_roots(context)
    if key_pair:
        try:
            (_load_through_pipes if os.path.isdir(DESCRIPTORS) else _load_encrypted)(context, *key_pair)
        except (OSError, ValueError, TypeError) as error:
            raise _bad_key_pair(target, getattr(error, "reason", None)) from error
    return context


def trust_system_roots(context: ssl.SSLContext) -> None:
    context.load_default_certs()
    paths = ssl.get_default_verify_paths()
    if not (paths.cafile or paths.capath):  # A bundled OpenSSL looks where its build machine kept them.
        from requests.utils import DEFAULT_CA_BUNDLE_PATH

        context.load_verify_locations(next(filter(os.path.isfile, _BUNDLES), DEFAULT_CA_BUNDLE_PATH))


def _trust(context: ssl.SSLContext, target: Target) -> None:
    """Like Go, pass over comments and damaged blocks as long as one certificate is sound."""
    for block in _CERTIFICATE.findall(target.authority):
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=block.decode())
    if not context.cert_store_stats()["x509"]:
        if file := target.flags.certificate_authority:
            raise UsageError(f"--certificate-authority {file} holds no PEM certificate")
        raise target.cluster.fault("the certificate authority holds no PEM certificate")


def _load_through_pipes(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """The ssl module takes only paths, and a key must not reach a disk."""
    with _pipe(certificate) as certificate_path, _pipe(key) as key_path:
        # With no password at all, OpenSSL would prompt for an encrypted key's.
        context.load_cert_chain(certificate_path, key_path, password=b"")


@contextmanager
def _pipe(content: bytes) -> Iterator[str]:
    reader, writer = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), open(writer, "wb") as file:
            file.write(content)

    # A long chain can be larger than the pipe's buffer.
    threading.Thread(target=feed, daemon=True).start()
    try:
        yield f"{DESCRIPTORS}/{reader}"
    finally:
        os.close(reader)


def _load_encrypted(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Windows has no /dev/fd. There the disk sees the key only under a password that never leaves memory."""
    import tempfile

    from cryptography.hazmat.primitives import serialization

    password = os.urandom(32).hex().encode()
    encrypted = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "pair.pem")
        with open(path, "wb") as file:
            file.write(encrypted + certificate)
        context.load_cert_chain(path, password=password)


def _bad_key_pair(target: Target, reason: str | None) -> Failure:
    """OpenSSL tries to seek in a key's pipe, and that errno hides the reason for any fault in the key."""
    if reason in ("EE_KEY_TOO_SMALL", "CA_KEY_TOO_SMALL", "CA_MD_TOO_WEAK"):
        problem = "the client certificate's key or signature is too weak for OpenSSL"
    else:
        problem = "the client certificate and key must be a matching PEM pair, with the key unencrypted"
    if plugin := target.identity.plugin:
        return Unavailable(f"credential plugin {plugin.command!r}: {problem}")
    return target.identity.entry.fault(problem)
