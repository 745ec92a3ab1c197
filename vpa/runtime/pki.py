"""A private certificate authority and the serving certificates it signs, as PEM.

The extensions are those that strict X.509 verification, the default from Python 3.13, insists on.
"""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# A peer whose clock is behind must not find a new certificate "not yet valid".
CLOCK_SKEW_SECONDS = 3600
_MAX_COMMON_NAME_LENGTH = 64


@dataclass(frozen=True, slots=True)
class KeyPair:
    certificate: bytes
    key: bytes = field(repr=False)


def new_authority(name: str, *, now: float, lifetime_seconds: float) -> KeyPair:
    """Make a self-signed authority that can sign serving certificates but no other authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(name, key, now, lifetime_seconds)
        .issuer_name(_subject(name))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(signs_certificates=True), critical=True)
        .sign(key, hashes.SHA256())
    )
    return _encode(certificate, key)


def new_serving_certificate(
    authority: KeyPair, names: Sequence[str], *, now: float, lifetime_seconds: float
) -> KeyPair:
    """Certify a new key for the given host names and IP addresses."""
    if not names:
        raise ValueError("a serving certificate needs at least one name")
    issuer = x509.load_pem_x509_certificate(authority.certificate)
    issuer_key = serialization.load_pem_private_key(authority.key, password=None)
    if not isinstance(issuer_key, ec.EllipticCurvePrivateKey):
        raise ValueError("the authority's key is not an elliptic-curve key")
    key = ec.generate_private_key(ec.SECP256R1())
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    certificate = (
        _draft(names[0], key, now, lifetime_seconds)
        .issuer_name(issuer.subject)
        .add_extension(issuer_id, critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, names)), critical=False)
        .sign(issuer_key, hashes.SHA256())
    )
    return _encode(certificate, key)


def _draft(
    name: str, key: ec.EllipticCurvePrivateKey, now: float, lifetime_seconds: float
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(_subject(name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(now - CLOCK_SKEW_SECONDS, UTC))
        .not_valid_after(datetime.fromtimestamp(now + lifetime_seconds, UTC))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _subject(name: str) -> x509.Name:
    # Clients match the alternative names, so a long name can be cut to fit here.
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name[:_MAX_COMMON_NAME_LENGTH])])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _encode(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> KeyPair:
    pem = serialization.Encoding.PEM
    # Kubernetes derives a public key from the traditional form of an EC key, but not from PKCS #8.
    key_format = serialization.PrivateFormat.TraditionalOpenSSL
    return KeyPair(
        certificate=certificate.public_bytes(pem),
        key=key.private_bytes(pem, key_format, serialization.NoEncryption()),
    )
