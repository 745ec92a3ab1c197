"""The updater's flags."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vpa.prometheus.access import Address, parse_address
from vpa.prometheus.flags import PrometheusFlags
from vpa.runtime.common_flags import ElectionFlags, address_flag, lease_name_flag
from vpa.runtime.flags import (
    BOOL,
    DURATION,
    FLOAT,
    FROM_ZERO,
    INT,
    POSITIVE,
    STRING,
    UP_TO_ONE,
    Check,
    Remedy,
    Syntax,
    flag,
)
from vpa.runtime.sizing_flags import SizingFlags

_LEAST_BY_SHARE = 10
# A pass waits for Prometheus, with rollbacks and rescues still to do.
MOST_QUERY_SECONDS = 5
# A negative tolerance spares large groups, as upstream's does, and at -1 all.
_FROM_MINUS_ONE = Check("-1 or more", lambda share: share >= -1).or_else("-1")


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

    updater_interval: float = flag(DURATION, "1m", "Time between passes.")
    dry_run: bool = flag(BOOL, "false", "Say what would be done to pods, and do none of it.")

    pod_update_threshold: float = flag(
        FLOAT,
        "0.1",
        "The least change that is worth updating a pod within its bounds.",
        FROM_ZERO,
    )
    in_recommendation_bounds_eviction_lifetime_threshold: float = flag(
        DURATION, "12h", "The least age at which a pod within its bounds is updated.", FROM_ZERO
    )
    evict_after_oom_threshold: float = flag(
        DURATION,
        "10m",
        "A pod OOM-killed this soon after a start is updated at once.",
        FROM_ZERO,
    )

    min_replicas: int = flag(
        INT, "2", "No pod is taken down while its controller has fewer.", FROM_ZERO
    )
    eviction_tolerance: float = flag(
        FLOAT,
        "0.5",
        "The share of a controller's pods that may be down.",
        UP_TO_ONE,
        _FROM_MINUS_ONE,
    )
    eviction_rate_limit: float = flag(
        FLOAT, "-1", "Evictions a second, and resizes a second. 0 or less means no limit."
    )
    eviction_rate_burst: int = flag(
        INT, "1", "Evictions, and resizes, that the rate limit lets go at once."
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

    def remedies(self, faults: Mapping[str, str]) -> Iterator[Remedy]:
        yield from super().remedies(faults)
        # Upstream never touches a pod with these, so a usable value alone would set it loose.
        idle = "Touching no pod, as with --dry-run"
        if self.updater_interval <= 0:
            values = {"dry_run": True, "updater_interval": Flags.updater_interval}
            yield Remedy("--updater-interval must be above 0", idle, values)
        if self.eviction_rate_limit > 0 and self.eviction_rate_burst < 1:
            fault = "With --eviction-rate-limit, --eviction-rate-burst must be 1 or more"
            yield Remedy(fault, idle, {"dry_run": True, "eviction_rate_burst": 1})
