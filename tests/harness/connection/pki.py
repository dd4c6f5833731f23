"""A small certificate authority. Like older clusters' it sets no key usage or key identifiers."""

import ipaddress
import ssl
from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

LOOPBACK = (x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("api.test"))


class Authority:
    def __init__(self, name="root", parent=None):
        self.key, self.name = ec.generate_private_key(ec.SECP256R1()), _name(name)
        self.pem = (parent or self)._sign(name, self.key, x509.BasicConstraints(ca=True, path_length=None), 1)

    def issue(self, name, alternatives=LOOPBACK, days=1):
        key = ec.generate_private_key(ec.SECP256R1())
        extension = x509.SubjectAlternativeName(alternatives) if alternatives else x509.BasicConstraints(False, None)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        return self._sign(name, key, extension, days), private

    def server_context(self, folder, name="server", **options):
        (folder / "server.pem").write_bytes(b"".join(self.issue(name, **options)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        context.set_alpn_protocols(["http/1.1"])
        context.load_verify_locations(cadata=self.pem.decode())
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        context.verify_mode = ssl.CERT_OPTIONAL
        return context

    def _sign(self, name, key, extension, days):
        now = datetime.now(timezone.utc)
        builder = x509.CertificateBuilder(
            self.name, _name(name), key.public_key(), x509.random_serial_number()
        ).add_extension(extension, critical=False)
        builder = builder.not_valid_before(now - timedelta(days=9)).not_valid_after(now + timedelta(days=days))
        return builder.sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM)


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])
