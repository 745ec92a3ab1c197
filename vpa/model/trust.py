"""Whether the API server would accept the webhook's certificate.

The verifier in `cryptography` applies the Web PKI's rules, and so refuses certificates that Go
accepts. A false alarm here stops all updates, so this checks only what Go checks too, and what
cannot be judged passes.
"""

import ipaddress
import re
from contextlib import suppress
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.x509.oid import ExtendedKeyUsageOID

E = TypeVar("E", bound=x509.ExtensionType)

_BEGIN, _END = b"-----BEGIN CERTIFICATE-----", b"-----END CERTIFICATE-----"
_BLOCK = re.compile(_BEGIN + rb"([A-Za-z0-9+/=\s]+)" + _END)
_FOR_SERVERS = {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
_MALFORMED = (
    ValueError,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


def pem_certificates(*pems: bytes) -> list[bytes]:
    """Each certificate once, as tidy PEM, without whatever else is there, such as a key."""
    bodies = (body.split() for pem in pems for body in _BLOCK.findall(pem))
    return list(dict.fromkeys(b"\n".join([_BEGIN, *body, _END, b""]) for body in bodies))


def certificates_in(pem: bytes) -> list[x509.Certificate]:
    """Like Go, this passes over one that it cannot read."""
    found = []
    for block in pem_certificates(pem):
        with suppress(*_MALFORMED):
            certificate = x509.load_pem_x509_certificate(block)
            _ = certificate.extensions  # They are parsed on first use.
            found.append(certificate)
    return found


def hosts_of(certificate: x509.Certificate) -> list[str]:
    """The host names and IP addresses that a certificate is good for."""
    names = _extension(certificate, x509.SubjectAlternativeName)
    if names is None:
        return []
    # An address counts only if it is listed as one.
    hosts = [name.lower() for name in names.get_values_for_type(x509.DNSName) if not _ip(name)]
    return hosts + [str(address) for address in names.get_values_for_type(x509.IPAddress)]


def names_host(certificate: x509.Certificate, host: str) -> bool:
    host = host.lower().removesuffix(".")
    forms = {address} if (address := _ip(host)) else {host, f"*.{host.partition('.')[2]}"}
    return not forms.isdisjoint(hosts_of(certificate))


def distrust(served: list[x509.Certificate], bundle: bytes, host: str, *, now: float) -> str:
    """Why a client with this CA bundle would refuse the served chain; empty if it would not."""
    leaf = served[0]
    if not is_current(leaf, now):
        return "its certificate has expired or is not valid yet"
    if not names_host(leaf, host):
        return f"its certificate is not for {host}"
    usages = _extension(leaf, x509.ExtendedKeyUsage)
    if usages and _FOR_SERVERS.isdisjoint(usages):
        return "its certificate is not for servers"
    if not bundle:
        return ""  # The API server's own roots decide, and we cannot see those.
    roots = certificates_in(bundle)
    if _chains(served, roots, now):
        return ""
    if len(pem_certificates(bundle)) > len(roots):
        return ""  # Go reads some that we cannot, and ours may be among them.
    return "its caBundle does not trust the certificate that is served"


def is_current(certificate: x509.Certificate, now: float) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start.timestamp() <= now <= end.timestamp()


def _chains(served: list[x509.Certificate], roots: list[x509.Certificate], now: float) -> bool:
    issuers = [each for each in (*roots, *served[1:]) if is_current(each, now) and _may_sign(each)]
    # Every path is followed, since a cross-signed intermediate has more than one.
    reached = [served[0]]
    for link in reached:
        reached += [each for each in issuers if each not in reached and _issued(link, each)]
    return any(link in roots for link in reached)


def _may_sign(certificate: x509.Certificate) -> bool:
    constraints = _extension(certificate, x509.BasicConstraints)
    return constraints.ca if constraints else certificate.version is x509.Version.v1


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _extension(certificate: x509.Certificate, kind: type[E]) -> E | None:
    with suppress(x509.ExtensionNotFound):
        return certificate.extensions.get_extension_for_class(kind).value
    return None


def _ip(host: str) -> str:
    with suppress(ValueError):
        return str(ipaddress.ip_address(host))
    return ""
