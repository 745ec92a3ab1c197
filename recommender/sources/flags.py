"""The flags that say where usage and history come from."""

import re
from collections.abc import Iterator

from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.prometheus import access
from vpa.prometheus.access import Address
from vpa.prometheus.flags import PrometheusFlags
from vpa.prometheus.promql import LABEL_NAME, METRIC_NAME
from vpa.runtime.common_flags import ElectionFlags
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import BOOL, DURATION, PROMETHEUS_DURATION, STRING, Syntax, flag, one_of

METRICS_SERVER, PROMETHEUS, EXTERNAL = "metrics-server", "prometheus", "external"

_NAMES = {
    "history-cpu-metric": METRIC_NAME,
    "history-memory-metric": METRIC_NAME,
    "container-namespace-label": LABEL_NAME,
    "container-pod-name-label": LABEL_NAME,
    "container-name-label": LABEL_NAME,
    "pod-namespace-label": LABEL_NAME,
    "pod-name-label": LABEL_NAME,
}


def _discovered(what: str) -> str:
    return flag(STRING, "", f"{what} Found out from the series unless given.")


class SourceFlags(ElectionFlags, PrometheusFlags):
    storage: str = flag(STRING, "", "`prometheus` reads history from it, beside checkpoints.")
    usage_source: str = flag(
        STRING,
        METRICS_SERVER,
        "Where live usage comes from: `metrics-server`, `prometheus` or `external`.",
        one_of(METRICS_SERVER, PROMETHEUS, EXTERNAL),
    )
    use_external_metrics: bool = flag(BOOL, "false", "The same as `--usage-source=external`.")
    external_metrics_cpu_metric: str = flag(STRING, "", "The external metric of cores in use.")
    external_metrics_memory_metric: str = flag(STRING, "", "The external metric of bytes in use.")

    prometheus_address: Address = flag(
        Syntax("url", access.parse_address),
        "http://prometheus.monitoring.svc",
        "Prometheus's base URL, with any path prefix.",
        secret=True,
    )
    prometheus_query_timeout: float = flag(DURATION, "5m", "How long one query may take.")

    history_length: float = flag(PROMETHEUS_DURATION, "8d", "How far back history is read.")
    history_resolution: float = flag(
        PROMETHEUS_DURATION, "1h", "The step between history's points."
    )
    history_cpu_metric: str = flag(
        STRING, "container_cpu_usage_seconds_total", "The counter of CPU seconds."
    )
    history_memory_metric: str = flag(
        STRING, "container_memory_working_set_bytes", "The gauge of memory in use."
    )
    prometheus_cadvisor_job_name: str = flag(
        STRING, "", "The `job` of cAdvisor's series; any unless given."
    )
    container_namespace_label: str = _discovered("cAdvisor's label for the namespace.")
    container_pod_name_label: str = _discovered("cAdvisor's label for the pod.")
    container_name_label: str = _discovered("cAdvisor's label for the container.")
    metric_for_pod_labels: str = _discovered("The query whose series carry pods' labels.")
    pod_namespace_label: str = _discovered("The namespace's label in `--metric-for-pod-labels`.")
    pod_name_label: str = _discovered("The pod's label in `--metric-for-pod-labels`.")
    pod_label_prefix: str = _discovered("What `--metric-for-pod-labels` puts before pods' labels.")

    @property
    def live_source(self) -> str:
        return EXTERNAL if self.use_external_metrics else self.usage_source

    @property
    def external_metrics(self) -> dict[str, str]:
        """By resource, for those that have one."""
        names = {CPU: self.external_metrics_cpu_metric, MEMORY: self.external_metrics_memory_metric}
        return {resource: name for resource, name in names.items() if name}

    @property
    def live_resources(self) -> tuple[str, ...]:
        return tuple(self.external_metrics if self.live_source == EXTERNAL else RESOURCES)

    @property
    def reads_history(self) -> bool:
        return self.storage == PROMETHEUS

    @property
    def uses_prometheus(self) -> bool:
        return self.reads_history or self.live_source == PROMETHEUS

    def validate(self) -> None:
        super().validate()
        if "usage-source" in self.given and self.usage_source != self.live_source:
            raise UsageError(
                f"--use-external-metrics contradicts --usage-source={self.usage_source}; give one"
            )
        if self.live_source == EXTERNAL and not self.external_metrics:
            raise UsageError(
                "external metrics need --external-metrics-cpu-metric, "
                "--external-metrics-memory-metric or both"
            )
        if self.uses_prometheus:
            self._validate_queries()

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if self.storage not in ("", "checkpoint", PROMETHEUS):
            yield f"--storage={self.storage} is not `prometheus`, so it means checkpoints alone"
        if not self.uses_prometheus and "prometheus-address" in self.given:
            yield (
                "--prometheus-address has no effect without --storage=prometheus "
                "or --usage-source=prometheus"
            )

    def _validate_queries(self) -> None:
        if self.reads_history and not 1 <= self.history_resolution <= self.history_length:
            raise UsageError("--history-resolution must be between 1s and --history-length")
        for name, pattern in _NAMES.items():
            value = getattr(self, name.replace("-", "_"))
            if (value or pattern is METRIC_NAME) and not re.fullmatch(pattern, value):
                raise UsageError(f"--{name}={value[:80]}: it must be a plain Prometheus name")
