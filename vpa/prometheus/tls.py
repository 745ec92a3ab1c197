"""Whom to trust, and which certificate to show, by the rules of a client written in Go."""

import functools
import os
import ssl
from pathlib import Path

# Whether to check the server's certificate, or the file or folder to check it against.
Verify = bool | str
Certificate = tuple[str, str] | None


def tls_context(verify: Verify, certificate: Certificate) -> ssl.SSLContext:
    """The same one until a file changes, so that files can rotate and connections still last."""
    files = (each for each in (verify, *(certificate or ())) if isinstance(each, str))
    versions = tuple((each.st_ino, each.st_mtime_ns) for each in map(os.stat, files))
    return _context(verify, certificate, versions)


@functools.lru_cache(maxsize=1)
def _context(verify: Verify, certificate: Certificate, _versions: object) -> ssl.SSLContext:
    if isinstance(verify, bool):
        tls = ssl.create_default_context()  # The system's roots, SSL_CERT_FILE and SSL_CERT_DIR.
    elif Path(verify).is_dir():
        tls = ssl.create_default_context(capath=verify)
    else:
        tls = ssl.create_default_context(cafile=verify)
    # Go trusts an intermediate that is given as the CA, and is not strict about extensions.
    tls.verify_flags = tls.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate:
        # With no password at all, OpenSSL would ask the terminal for one.
        tls.load_cert_chain(*certificate, password="")
    return tls
