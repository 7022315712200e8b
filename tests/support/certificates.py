"""A certificate authority for one test run."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Authority:
    def __init__(self, folder):
        self._folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        self.file = self._write("ca.pem", self._sign(folder.name, self._key, x509.BasicConstraints(True, None)))

    def issue(self, host):
        """The files of a certificate for that name or IP address alone, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.IPAddress(ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
        certificate = self._sign(host, key, x509.SubjectAlternativeName([name]))
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return self._write(f"{host}.pem", certificate), self._write(f"{host}.key", secret)

    def _sign(self, subject, key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={name}") for name in (self._folder.name, subject))
        now, day = datetime.now(UTC), timedelta(days=1)
        draft = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        return draft.add_extension(extension, False).sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)

    def _write(self, name, data):
        (path := self._folder / name).write_bytes(data)
        path.chmod(0o600)
        return path
