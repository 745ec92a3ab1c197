"""The webhook's flags."""

import re
from collections.abc import Iterator, Mapping

from admission.tls import CIPHERS
from vpa.kube.webhooks import url_address
from vpa.model.quantity import Quantity
from vpa.model.resources import CPU
from vpa.runtime.common_flags import address_flag
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import (
    BOOL,
    DURATION,
    INT,
    PORT,
    POSITIVE,
    STRING,
    Check,
    Remedy,
    cap,
    flag,
    one_of,
    unused,
)
from vpa.runtime.sizing_flags import SizingFlags

_LONGEST_POLL_SECONDS = 10.0
_LONGEST_SETTLE_SECONDS = 2.0
_TEN_YEARS = 87600 * 3600


class Flags(SizingFlags):
    address: tuple[str, int] = address_flag(":8944")
    listen_address: str = flag(STRING, "", "The address that `--port` binds to. Empty means all.")
    port: int = flag(INT, "8000", "Where reviews are served, over TLS.", PORT)

    client_ca_file: str = flag(STRING, "/etc/tls-certs/caCert.pem", "The CA bundle to register.")
    tls_cert_file: str = flag(STRING, "/etc/tls-certs/serverCert.pem", "The serving certificate.")
    tls_private_key: str = flag(
        STRING, "/etc/tls-certs/serverKey.pem", "The serving certificate's key."
    )
    reload_cert: bool = flag(BOOL, "false", no_effect="certificate files are always followed")
    min_tls_version: str = flag(
        STRING, "tls1_2", "`tls1_2` or `tls1_3`.", one_of("", "tls1_2", "tls1_3")
    )
    tls_ciphers: str = flag(STRING, "", "IANA names of the TLS 1.2 ciphers to allow.")
    tls_secret: str = flag(
        STRING,
        "snug-webhook-certs",
        "With no certificate files, the Secret in `$NAMESPACE` where the webhook keeps its own.",
        Check("a Secret's name", lambda name: bool(re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name))),
    )
    tls_lifetime: float = flag(
        DURATION,
        "2160h",
        "How long the webhook's own certificate lasts. It is replaced after two thirds of this.",
        Check("87600h or less", lambda seconds: seconds <= _TEN_YEARS),
    )
    tls_overlap: float = flag(
        DURATION,
        "5m",
        "How long a replaced CA stays in `caBundle`, for replicas that have yet to switch.",
        Check("1s or more", lambda seconds: seconds >= 1),
    )

    register_webhook: bool = flag(BOOL, "true", "Create or update `vpa-webhook-config` at start.")
    register_by_url: bool = flag(BOOL, "false", "Register a URL instead of the Service.")
    webhook_service: str = flag(STRING, "vpa-webhook", "The Service in `$NAMESPACE`.")
    webhook_address: str = flag(STRING, "", "The URL without its port, such as `https://host`.")
    webhook_port: str = flag(STRING, "", "The URL's port.")
    webhook_labels: str = flag(STRING, "", "Labels of the registration, as `key:value,key:value`.")
    webhook_timeout_seconds: int = flag(
        INT,
        "5",
        "How long the API server waits for an answer.",
        Check("between 1 and 30", lambda seconds: 1 <= seconds <= 30),
    )
    webhook_failure_policy_fail: bool = flag(
        BOOL, "false", "Refuse pods, Jobs and VPA writes while the webhook does not answer."
    )
    # A cap below the request means no boost, where no cap would mean any.
    max_allowed_cpu_boost: Quantity | None = flag(
        cap(CPU, instead="1m"), "", "The highest boosted CPU request."
    )
    scheduling_policies_in_kube_system: bool = flag(
        BOOL, "false", "Merge Kupid's scheduling policies into pods of `kube-system` too."
    )

    status_lease_name: str = flag(STRING, "vpa-admission-controller", "The Lease to renew.")
    status_lease_namespace: str = flag(STRING, "", "Its namespace. Empty means `$NAMESPACE`.")
    status_lease_update_interval: float = flag(DURATION, "10s", "Time between renewals.", POSITIVE)

    @property
    def ciphers(self) -> list[str]:
        return [name for name in re.split(r"[,:\s]", self.tls_ciphers) if name]

    @property
    def tls_poll_seconds(self) -> float:
        """Often enough for every replica to switch well within the overlap."""
        return min(_LONGEST_POLL_SECONDS, self.tls_overlap / 10)

    @property
    def tls_settle_seconds(self) -> float:
        """How long the API servers, which learn by a watch, get to hear of a new `caBundle`."""
        return min(_LONGEST_SETTLE_SECONDS, self.tls_overlap / 5)

    @property
    def url(self) -> str:
        return f"{self.webhook_address}:{self.webhook_port}".removesuffix(":")

    @property
    def names_certificate_files(self) -> bool:
        return bool(self.given & {"client-ca-file", "tls-cert-file", "tls-private-key"})

    @property
    def labels(self) -> dict[str, str] | None:
        """None if they are malformed."""
        pairs = [each.split(":") for each in self.webhook_labels.strip('" ').split(",") if each]
        if not all(len(pair) == 2 and pair[0].strip() for pair in pairs):
            return None
        return {key.strip(): value.strip() for key, value in pairs}

    @property
    def _url_fault(self) -> str:
        if self.register_by_url and not self.webhook_address.startswith("https://"):
            return "--register-by-url needs a --webhook-address that begins https://"
        if self.register_by_url and not url_address(self.url):
            return f"--webhook-address and --webhook-port make {self.url[:80]}, which is not a URL"
        return ""

    def remedies(self, faults: Mapping[str, str]) -> Iterator[Remedy]:
        yield from super().remedies(faults)
        if not self.register_webhook:
            why = "with --register-webhook=false"
            yield from unused(faults, ["webhook-timeout-seconds"], why)
            if self._url_fault:
                yield Remedy(self._url_fault, f"Ignoring it {why}", {"register_by_url": False})

    def validate(self) -> None:
        super().validate()
        if self._url_fault:
            raise UsageError(self._url_fault)
        if self.tls_lifetime < 3 * self.tls_overlap:
            raise UsageError("--tls-lifetime must be at least three times --tls-overlap")

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if self.labels is None:
            yield "Ignoring --webhook-labels, which must be like key:value,key:value"
        if dropped := [name[:60] for name in self.ciphers if name not in CIPHERS]:
            yield f"Ignoring --tls-ciphers that are not secure TLS 1.2 suites: {', '.join(dropped)}"
