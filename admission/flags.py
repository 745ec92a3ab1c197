"""The webhook's flags."""

from collections.abc import Iterator

from vpa.model.quantity import Quantity
from vpa.runtime.common_flags import address_flag
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import (
    BOOL,
    DURATION,
    INT,
    NOT_NEGATIVE,
    PORT,
    POSITIVE,
    QUANTITY,
    STRING,
    Check,
    flag,
    one_of,
)
from vpa.runtime.sizing_flags import SizingFlags


class Flags(SizingFlags):
    address: tuple[str, int] = address_flag(":8944")
    listen_address: str = flag(STRING, "", "The address that `--port` binds to. Empty means all.")
    port: int = flag(INT, "8000", "Where reviews are served, over TLS.", PORT)

    client_ca_file: str = flag(STRING, "/etc/tls-certs/caCert.pem", "The CA bundle to register.")
    tls_cert_file: str = flag(STRING, "/etc/tls-certs/serverCert.pem", "The serving certificate.")
    tls_private_key: str = flag(STRING, "/etc/tls-certs/serverKey.pem", "Its private key.")
    reload_cert: bool = flag(BOOL, "false", no_effect="certificate files are always followed")
    min_tls_version: str = flag(
        STRING, "tls1_2", "`tls1_2` or `tls1_3`.", one_of("", "tls1_2", "tls1_3")
    )
    tls_ciphers: str = flag(STRING, "", "IANA names of the TLS 1.2 ciphers to allow.")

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
        BOOL, "false", "Refuse pods while the webhook does not answer."
    )
    max_allowed_cpu_boost: Quantity | None = flag(
        QUANTITY, "", "The highest boosted CPU request.", NOT_NEGATIVE
    )

    status_lease_name: str = flag(STRING, "vpa-admission-controller", "The Lease to renew.")
    status_lease_namespace: str = flag(STRING, "", "Its namespace. Empty means `$NAMESPACE`.")
    status_lease_update_interval: float = flag(DURATION, "10s", "Time between renewals.", POSITIVE)

    @property
    def url(self) -> str:
        return f"{self.webhook_address}:{self.webhook_port}".removesuffix(":")

    @property
    def labels(self) -> dict[str, str] | None:
        """None if they are malformed."""
        pairs = [each.split(":") for each in self.webhook_labels.strip('" ').split(",") if each]
        if not all(len(pair) == 2 and pair[0].strip() for pair in pairs):
            return None
        return {key.strip(): value.strip() for key, value in pairs}

    def validate(self) -> None:
        super().validate()
        if self.register_by_url and not self.webhook_address.startswith("https://"):
            raise UsageError("--register-by-url needs a --webhook-address that begins https://")

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if self.labels is None:
            yield "Ignoring --webhook-labels, which must be like key:value,key:value"
