"""When the webhook's own certificate is replaced, and by what. No I/O.

Each certificate has an authority of its own, whose key is thrown away once it has signed. So a
rotation has two steps: RENEW puts a new certificate in the Secret and its authority at the head
of the bundle, and RETIRE, an overlap later, drops the older authorities.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from vpa.model.trust import (
    certificates_in,
    distrust,
    hosts_of,
    is_current,
    names_host,
    pem_certificates,
)
from vpa.runtime import pki

_RENEW_AT_SHARE = 2 / 3


class Step(Enum):
    """What is due for the certificate: nothing, a new one, or dropping the old CA."""

    KEEP = auto()
    RENEW = auto()
    RETIRE = auto()


@dataclass(frozen=True, slots=True)
class StoredCertificate:
    """What the Secret holds."""

    pair: pki.KeyPair
    bundle: bytes


@dataclass(frozen=True, slots=True)
class Schedule:
    """When a certificate is renewed, and for how long the old CA is still trusted."""

    host: str
    lifetime_seconds: float
    overlap_seconds: float

    def due(self, stored: StoredCertificate, *, now: float) -> Step:
        served, authorities = certificates_in(stored.pair.certificate), _split(stored.bundle)
        if not (served and authorities) or distrust(served, authorities[0], self.host, now=now):
            return Step.RENEW
        issued_at = served[0].not_valid_before_utc.timestamp() + pki.CLOCK_SKEW_SECONDS
        lifetime = min(served[0].not_valid_after_utc.timestamp() - issued_at, self.lifetime_seconds)
        if now >= issued_at + lifetime * _RENEW_AT_SHARE:
            return Step.RENEW
        if len(authorities) > 1 and now >= issued_at + self.overlap_seconds:
            return Step.RETIRE
        return Step.KEEP

    def renewed(
        self, stored: StoredCertificate, registered: bytes, *, now: float
    ) -> StoredCertificate:
        """What is `registered` stays trusted for the overlap too: other replicas may rely on it."""
        hosts, old = [self.host], certificates_in(stored.pair.certificate)
        if old and not names_host(old[0], self.host):
            # Else, while the Service is renamed, old and new replicas would renew in turn.
            hosts += hosts_of(old[0])
        lifetime = self.lifetime_seconds
        authority = pki.new_authority(f"snug-{now:.0f}", now=now, lifetime_seconds=lifetime)
        pair = pki.new_serving_certificate(authority, hosts, now=now, lifetime_seconds=lifetime)
        older = _split(stored.bundle + b"\n" + registered)
        kept = [pem for pem in older if is_current(certificates_in(pem)[0], now)]
        return StoredCertificate(pair, b"".join([authority.certificate, *kept]))


def retired(stored: StoredCertificate) -> StoredCertificate:
    return replace(stored, bundle=_split(stored.bundle)[0])


def _split(bundle: bytes) -> list[bytes]:
    return [pem for pem in pem_certificates(bundle) if certificates_in(pem)]
