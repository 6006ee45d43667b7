"""Clients of our own PostgreSQL trust a lasting TLS authority, so the server may change its address."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hpsearch.util.files import write_secret

_PEM = serialization.Encoding.PEM


def issue(address: str, authority: Path, data: Path) -> None:
    """Write the server's key and certificate into `data`, and the `authority` if there is none."""
    its_key = authority.with_suffix(".key")
    if not (authority.exists() and its_key.exists()):
        key, name = _new_key(its_key), _name(f"hpsearch {secrets.token_hex(8)}")
        root = _certificate(name, key, name).add_extension(x509.BasicConstraints(True, 0), critical=True)
        authority.write_bytes(root.sign(key, hashes.SHA256()).public_bytes(_PEM))
    signer = serialization.load_pem_private_key(its_key.read_bytes(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    issuer = x509.load_pem_x509_certificate(authority.read_bytes()).subject
    server = _certificate(_name(address[:64]), _new_key(data / "server.key"), issuer)
    server = server.add_extension(x509.SubjectAlternativeName([_alternative_name(address)]), critical=False)
    (data / "server.crt").write_bytes(server.sign(signer, hashes.SHA256()).public_bytes(_PEM))


def _new_key(file: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    text = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_secret(file, text.decode())
    return key


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        return x509.DNSName(address)


def _certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: x509.Name
) -> x509.CertificateBuilder:
    """Begin a certificate that is valid from yesterday, since the hosts' clocks may differ."""
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    return builder.not_valid_before(now - timedelta(days=1)).not_valid_after(now + timedelta(days=20 * 365))
