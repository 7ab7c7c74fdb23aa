"""A certificate authority for TLS on loopback."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def key_pem(key, password=None):
    lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock).decode()


class Authority:
    """Keys and certificates are PEM text."""

    def __init__(self, name="CN=test authority"):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = name
        self.certificate = self._sign(name, self._key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name, host="127.0.0.1", password=None):
        """A key and its certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        listed = x509.IPAddress(ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
        return key_pem(key, password), self._sign(name, key, x509.SubjectAlternativeName([listed]))

    def _sign(self, name, key, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        issuer, subject = map(x509.Name.from_rfc4514_string, (self._name, name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        signed = builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM).decode()
