"""The updater's flags."""

from dataclasses import dataclass

from vpa.prometheus.access import Address, parse_address
from vpa.prometheus.flags import PrometheusFlags
from vpa.runtime.common_flags import ElectionFlags, address_flag, lease_name_flag
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import (
    BOOL,
    DURATION,
    FLOAT,
    FRACTION,
    INT,
    NOT_NEGATIVE,
    POSITIVE,
    STRING,
    Syntax,
    flag,
)
from vpa.runtime.sizing_flags import SizingFlags

_LEAST_BY_SHARE = 10
# A pass waits for Prometheus, with rollbacks and rescues still to do.
MOST_QUERY_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Allowance:
    """A number of pods, or a percentage of them."""

    number: int
    percent: bool

    def of(self, pods: int) -> int:
        return max(_LEAST_BY_SHARE, pods * self.number // 100) if self.percent else self.number


def _parse_allowance(text: str) -> Allowance:
    number = text.removesuffix("%")
    if not (number.isdecimal() and int(number) > 0):
        raise ValueError("it must be a number of pods above 0, or a percentage such as 5%")
    return Allowance(int(number), percent=number != text)


class Flags(ElectionFlags, SizingFlags, PrometheusFlags):
    address: tuple[str, int] = address_flag(":8943")
    leader_elect_resource_name: str = lease_name_flag("vpa-updater")

    updater_interval: float = flag(DURATION, "1m", "Time between passes.", POSITIVE)
    dry_run: bool = flag(BOOL, "false", "Say what would be done to pods, and do none of it.")

    pod_update_threshold: float = flag(
        FLOAT,
        "0.1",
        "The least change that is worth updating a pod within its bounds.",
        NOT_NEGATIVE,
    )
    in_recommendation_bounds_eviction_lifetime_threshold: float = flag(
        DURATION, "12h", "The least age at which a pod within its bounds is updated.", NOT_NEGATIVE
    )
    evict_after_oom_threshold: float = flag(
        DURATION,
        "10m",
        "A pod OOM-killed this soon after a start is updated at once.",
        NOT_NEGATIVE,
    )

    min_replicas: int = flag(INT, "2", "No pod of a smaller group is taken down.", NOT_NEGATIVE)
    eviction_tolerance: float = flag(
        FLOAT, "0.5", "The share of a group that may be down.", FRACTION
    )
    eviction_rate_limit: float = flag(
        FLOAT, "-1", "Evictions a second, and resizes a second. 0 or less means no limit."
    )
    eviction_rate_burst: int = flag(
        INT, "1", "Evictions, and resizes, that the rate limit lets go at once.", NOT_NEGATIVE
    )
    in_place_skip_disruption_budget: bool = flag(
        BOOL, "false", "Let resizes that restart nothing ignore `--eviction-tolerance`."
    )
    max_pods_in_flight: Allowance = flag(
        Syntax("number or percent", _parse_allowance),
        "5%",
        f"Pods that may be down for an update at once. A percentage is at least {_LEAST_BY_SHARE}.",
    )
    patience_passes: int = flag(
        INT,
        "10",
        "Passes to wait for a replacement pod, a node for it, or a node's answer to a resize.",
        POSITIVE,
    )
    cluster_autoscaler_namespace: str = flag(
        STRING, "kube-system", "Where Cluster Autoscaler keeps its status ConfigMap."
    )

    use_admission_controller_status: bool = flag(
        BOOL, "true", "Act only while the webhook's Lease is fresh."
    )
    admission_controller_status_lease_name: str = flag(
        STRING, "vpa-admission-controller", "The webhook's Lease."
    )
    admission_controller_status_lease_namespace: str = flag(
        STRING, "", "Its namespace. Empty means `$NAMESPACE`."
    )
    admission_controller_status_lease_timeout: float = flag(
        DURATION, "1m", "How long it stays fresh.", POSITIVE
    )

    prometheus_address: Address = flag(
        Syntax("url", lambda text: parse_address(text) if text else Address("")),
        "",
        "The base URL of the Prometheus to ask about pods on probation. Empty means none.",
        secret=True,
    )
    prometheus_query_timeout: float = flag(
        DURATION,
        "3s",
        f"How long one workload's queries may take, up to {MOST_QUERY_SECONDS}s.",
    )

    def validate(self) -> None:
        super().validate()
        if self.eviction_rate_limit > 0 and self.eviction_rate_burst < 1:
            raise UsageError("with --eviction-rate-limit, --eviction-rate-burst must be 1 or more")
