"""Build every client's SSLContext, so that it accepts what Go's crypto/tls accepts."""

import os
import re
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kubectl_secure.errors import Failure, Unavailable, UsageError
from kubectl_secure.kubeconfig.resolve import Target

_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def client_context(*, insecure: bool) -> ssl.SSLContext:
    """For any server. Unless it is insecure, it trusts nothing until it is given certificates or the system's roots."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Strict checking rejects many private authorities that Go accepts, such as those of older EKS and MicroK8s.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go also lets an intermediate be the trust anchor.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def build_context(target: Target, key_pair: tuple[bytes, bytes] | None) -> ssl.SSLContext:
    """For the API server."""
    context = client_context(insecure=target.insecure)
    context.set_alpn_protocols(["http/1.1"])
    if not target.insecure:
        _trust_cluster(context, target)
    if key_pair:
        try:
            _load_key_pair(context, *key_pair)
        except OSError as error:
            raise _bad_key_pair(target, getattr(error, "reason", None)) from error
    return context


def trust_system_roots(context: ssl.SSLContext) -> None:
    context.load_default_certs()
    paths = ssl.get_default_verify_paths()
    if not (paths.cafile or paths.capath):  # A bundled OpenSSL looks where its build machine kept them.
        from requests.utils import DEFAULT_CA_BUNDLE_PATH

        context.load_verify_locations(next(filter(os.path.isfile, _BUNDLES), DEFAULT_CA_BUNDLE_PATH))


def trust_certificates(context: ssl.SSLContext, pem: bytes) -> bool:
    """Like Go, pass over comments and damaged blocks. False if there is no valid certificate."""
    trusted = False
    for block in _CERTIFICATE.findall(pem):
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=block.decode())
            trusted = True
    return trusted


def _trust_cluster(context: ssl.SSLContext, target: Target) -> None:
    if not target.authority:
        trust_system_roots(context)
    elif not trust_certificates(context, target.authority):
        if target.flags.certificate_authority:
            raise UsageError(f"--certificate-authority {target.flags.certificate_authority} holds no PEM certificate")
        raise target.cluster.fault("the certificate authority holds no PEM certificate")


def _load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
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
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


def _bad_key_pair(target: Target, reason: str | None) -> Failure:
    """OpenSSL tries to seek in a key's pipe, and that errno hides the reason for any fault in the key."""
    if reason in ("EE_KEY_TOO_SMALL", "CA_KEY_TOO_SMALL", "CA_MD_TOO_WEAK"):
        problem = "the client certificate's key or signature is too weak for OpenSSL"
    else:
        problem = "the client certificate and key must be a matching PEM pair, with the key unencrypted"
    if target.identity.plugin:
        return Unavailable(f"credential plugin {target.identity.plugin.command!r}: {problem}")
    return target.identity.entry.fault(problem)
