"""The flags that the programs share."""

import logging
import re
import socket
from collections.abc import Iterator, Mapping

from vpa.runtime.errors import FatalError, UsageError
from vpa.runtime.flags import (
    ANY_INT,
    BOOL,
    DURATION,
    FLOAT,
    INT,
    LIST,
    NOT_NEGATIVE,
    POSITIVE,
    STRING,
    FlagSet,
    Remedy,
    Syntax,
    flag,
    one_of,
    unused,
)
from vpa.runtime.gates import GATES, Gates

_SEVERITIES = ("info", "warning", "error", "fatal")
_KLOG = "logs go to standard error, and to --log-file if that is given"


def _parse_address(text: str) -> tuple[str, int]:
    """As Go listens: no address means `:http`, no port any port, and a port may be a name."""
    host, colon, port = (text or ":80").rpartition(":")
    try:
        number = (
            int(port or 0) if re.fullmatch(r"(\+?[0-9]+)?", port) else socket.getservbyname(port)
        )
    except (OSError, ValueError):
        number = -1
    if not (colon and 0 <= number < 65536):
        raise ValueError("it must be HOST:PORT or :PORT")
    return host.strip("[]"), number


def _parse_severity(text: str) -> str:
    if re.fullmatch(r"[+-]?[0-9]{1,10}", text):  # klog takes any number.
        return _SEVERITIES[max(0, min(int(text), len(_SEVERITIES) - 1))]
    if text.lower() not in _SEVERITIES:
        raise ValueError(f"it must be one of {', '.join(_SEVERITIES)}")
    return text.lower()


_SEVERITY = Syntax("severity", _parse_severity)


def address_flag(default: str) -> tuple[str, int]:
    return flag(
        Syntax("host:port", _parse_address), default, "Where metrics and probes are served."
    )


class CommonFlags(FlagSet):
    address: tuple[str, int] = address_flag(":0")
    kubeconfig: str = flag(STRING, "", "Path of a kubeconfig. Empty means in-cluster credentials.")
    kube_api_qps: float = flag(FLOAT, "50", "Requests a second to the API server; 0 for no limit.")
    kube_api_burst: float = flag(
        FLOAT, "100", "Requests that may be sent at once.", NOT_NEGATIVE.or_else()
    )
    vpa_object_namespace: str = flag(STRING, "", "Serve only this namespace.")
    ignored_vpa_object_namespaces: tuple[str, ...] = flag(LIST, "", "Namespaces to leave alone.")
    feature_gates: Gates = flag(GATES, "", "`CPUStartupBoost`, `InPlace`, `PerVPAConfig`.")
    profiling: bool = flag(BOOL, "false", no_effect="pprof is Go's; py-spy can attach instead")

    v: int = flag(INT, "4", "Verbosity. From 5 up, debug lines are logged.")
    logging_format: str = flag(STRING, "text", "`text` or `json`.", one_of("text", "json"))
    log_file: str = flag(STRING, "", "Append logs to this file too.")
    stderrthreshold: str = flag(_SEVERITY, "info", "The least severity that is logged.")
    alsologtostderrthreshold: str = flag(_SEVERITY, "info", no_effect=_KLOG)
    logtostderr: bool = flag(BOOL, "true", no_effect=_KLOG)
    alsologtostderr: bool = flag(BOOL, "false", no_effect=_KLOG)
    legacy_stderr_threshold_behavior: bool = flag(BOOL, "true", no_effect=_KLOG)
    log_dir: str = flag(STRING, "", no_effect=_KLOG)
    one_output: bool = flag(BOOL, "false", no_effect=_KLOG)
    log_file_max_size: int = flag(ANY_INT, "1800", no_effect="the log file is not rotated")
    vmodule: str = flag(STRING, "", no_effect="it names Go source files")
    log_backtrace_at: str = flag(STRING, "", no_effect="it names a Go source file")
    add_dir_header: bool = flag(BOOL, "false", no_effect="lines have no klog header")
    skip_headers: bool = flag(BOOL, "false", no_effect="lines have no klog header")
    skip_log_headers: bool = flag(BOOL, "false", no_effect="files have no klog header")

    @property
    def log_level(self) -> int:
        level = logging.getLevelNamesMapping()[self.stderrthreshold.upper()]
        return logging.DEBUG if level == logging.INFO and self.v >= 5 else level

    def validate(self) -> None:
        super().validate()
        if self.vpa_object_namespace and self.ignored_vpa_object_namespaces:
            raise FatalError(
                "--vpa-object-namespace and --ignored-vpa-object-namespaces exclude each other; "
                "give only one"
            )

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if self.feature_gates.names_retired:
            yield "The feature gate InPlaceOrRecreate has no effect: the mode is always available"


def lease_name_flag(default: str) -> str:
    return flag(STRING, default, "Name of the leader's Lease.")


class ElectionFlags(CommonFlags):
    leader_elect: bool = flag(BOOL, "false", "Work only while holding a Lease, to run replicas.")
    leader_elect_lease_duration: float = flag(
        DURATION, "15s", "How long a standby waits for a silent leader.", POSITIVE
    )
    leader_elect_renew_deadline: float = flag(
        DURATION, "10s", "How long a leader works without a renewal.", POSITIVE
    )
    leader_elect_retry_period: float = flag(
        DURATION, "2s", "Time between attempts to take or renew the Lease.", POSITIVE
    )
    leader_elect_resource_lock: str = flag(STRING, "leases", "Only `leases`.", one_of("leases"))
    leader_elect_resource_namespace: str = flag(STRING, "kube-system", "Namespace of the Lease.")
    leader_elect_resource_name: str = lease_name_flag("")

    def remedies(self, faults: Mapping[str, str]) -> Iterator[Remedy]:
        yield from super().remedies(faults)
        if not self.leader_elect:
            names = [name for name in faults if name.startswith("leader-elect-")]
            yield from unused(faults, names, "without --leader-elect")

    def validate(self) -> None:
        super().validate()
        if self.leader_elect and not (
            self.leader_elect_retry_period
            < self.leader_elect_renew_deadline
            < self.leader_elect_lease_duration
        ):
            raise UsageError(
                "--leader-elect-retry-period, --leader-elect-renew-deadline and "
                "--leader-elect-lease-duration must each be longer than the one before"
            )
