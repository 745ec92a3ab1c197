"""The listener's TLS: its limits, and a key pair that can change while it listens."""

import ssl
from collections.abc import Sequence

from vpa.runtime.memory_file import as_file
from vpa.runtime.pki import KeyPair

# The TLS 1.2 suites that Go counts as secure, by IANA's names and OpenSSL's.
CIPHERS = {
    f"TLS_ECDHE_{signature}_WITH_{iana}": f"ECDHE-{signature}-{openssl}"
    for signature in ("ECDSA", "RSA")
    for iana, openssl in {
        "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
        "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
        "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
        "AES_128_CBC_SHA": "AES128-SHA",
        "AES_256_CBC_SHA": "AES256-SHA",
    }.items()
}


class InvalidKeyPair(ValueError):
    """The message says what is wrong, and quotes nothing of the key."""


class Tls:
    """The listener's TLS context, whose key pair can be swapped."""

    def __init__(self, min_version: str, ciphers: Sequence[str]) -> None:
        self._only_1_3 = min_version == "tls1_3"
        self._ciphers = ":".join(CIPHERS[name] for name in ciphers if name in CIPHERS)
        self.certificate = b""
        self.listener = self._current = self._new_context()
        # Loading a mismatched pair into the live context would break every later handshake.
        self.listener.sni_callback = self._choose

    def check(self, pair: KeyPair) -> None:
        self._load(pair)

    def serve(self, pair: KeyPair) -> None:
        """Show this pair to new connections."""
        self._current, self.certificate = self._load(pair), pair.certificate

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current

    def _load(self, pair: KeyPair) -> ssl.SSLContext:
        if not pair.certificate:
            raise InvalidKeyPair("there is no PEM certificate")
        context = self._new_context()
        with as_file(pair.certificate) as certificate, as_file(pair.key) as key:
            try:
                # With no password at all, OpenSSL would ask the terminal for one.
                context.load_cert_chain(certificate, key, password="")
            except ssl.SSLError as error:
                raise InvalidKeyPair(_explain(error)) from None
        return context

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        versions = ssl.TLSVersion
        context.minimum_version = versions.TLSv1_3 if self._only_1_3 else versions.TLSv1_2
        if self._ciphers:
            context.set_ciphers(self._ciphers)
        return context


def _explain(error: ssl.SSLError) -> str:
    if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
        return "the key does not belong to the first certificate"
    if error.reason:
        return f"OpenSSL refuses them ({error.reason})"
    return "the certificate or the key is not unencrypted PEM"
