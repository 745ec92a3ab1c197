"""Whether the API server would accept the webhook's certificate.

The verifier in `cryptography` applies the Web PKI's rules, and so refuses certificates that Go
accepts. A false alarm here stops all updates, so this checks only what Go checks too.
"""

from contextlib import suppress

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm


def certificates_in(pem: bytes) -> list[x509.Certificate]:
    with suppress(ValueError):
        return x509.load_pem_x509_certificates(pem)
    return []


def names_host(certificate: x509.Certificate, host: str) -> bool:
    try:
        extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return False
    names = {str(name.value).lower() for name in extension.value}
    return host.lower() in names or f"*.{host.lower().partition('.')[2]}" in names


def distrust(served: list[x509.Certificate], bundle: bytes, host: str, *, now: float) -> str:
    """Why a client with this CA bundle would refuse the served chain; empty if it would not."""
    leaf = served[0]
    if not _current(leaf, now):
        return "its certificate has expired or is not valid yet"
    if not names_host(leaf, host):
        return f"its certificate is not for {host}"
    if not bundle:
        return ""  # The API server's own roots decide, and we cannot see those.
    roots = [each for each in certificates_in(bundle) if _current(each, now)]
    link: x509.Certificate | None = leaf
    for _ in served:
        if link is None:
            break
        if link in roots or any(_issued(link, root) for root in roots):
            return ""
        link = next((each for each in served if each != link and _issued(link, each)), None)
    return "its caBundle does not trust the certificate that is served"


def _current(certificate: x509.Certificate, now: float) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start.timestamp() <= now <= end.timestamp()


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    with suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        certificate.verify_directly_issued_by(issuer)
        return True
    return False
