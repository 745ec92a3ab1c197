"""The flags that say where usage and history come from."""

import os
import re
import ssl
from collections.abc import Iterator

from recommender.sources.prometheus import access
from recommender.sources.prometheus.access import Access, Address, Login
from recommender.sources.prometheus.promql import LABEL_NAME, METRIC_NAME, Matcher, parse_matchers
from recommender.sources.source import SourceError
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.runtime.common_flags import ElectionFlags
from vpa.runtime.errors import FatalError, UsageError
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


class SourceFlags(ElectionFlags):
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
    prometheus_label_matchers: tuple[Matcher, ...] = flag(
        Syntax("matchers", parse_matchers, joiner=","),
        "",
        'Added to every query, such as `cluster="prod"` in a store for several clusters.',
    )
    prometheus_header: tuple[tuple[str, str], ...] = flag(
        Syntax("header", access.parse_headers, joiner="\n"),
        "",
        "`Name: value`, sent with every query. May be repeated.",
        secret=True,
    )
    prometheus_insecure: bool = flag(BOOL, "false", "Trust any certificate from Prometheus.")
    prometheus_ca_file: str = flag(STRING, "", "The CA bundle that Prometheus is checked against.")
    prometheus_cert_file: str = flag(STRING, "", "A client certificate to show Prometheus.")
    prometheus_key_file: str = flag(
        STRING, "", "The client certificate's key, unless it is in the same file."
    )
    username: str = flag(
        STRING, "", "The user for Prometheus's basic auth; else `PROMETHEUS_USERNAME`."
    )
    password: str = flag(
        STRING, "", "The password for Prometheus; else `PROMETHEUS_PASSWORD`.", secret=True
    )
    password_file: str = flag(STRING, "", "A file with the password. It may rotate.")
    prometheus_bearer_token: str = flag(STRING, "", "A token for Prometheus.", secret=True)
    prometheus_bearer_token_file: str = flag(STRING, "", "A file with the token. It may rotate.")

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
            self._validate_files()

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if self.storage not in ("", "checkpoint", PROMETHEUS):
            yield f"--storage={self.storage} is not `prometheus`, so it means checkpoints alone"
        if not self.uses_prometheus:
            if "prometheus-address" in self.given:
                yield (
                    "--prometheus-address has no effect without --storage=prometheus "
                    "or --usage-source=prometheus"
                )
            return
        origins = [login.origin for login in self._logins()]
        if len(origins) > 1:
            yield f"Prometheus gets {origins[0]}; ignoring {' and '.join(origins[1:])}"
        if not origins and (self.username or self.password or self.password_file):
            yield "Prometheus gets no login: basic auth needs both a user and a password"
        if self.prometheus_insecure and self.prometheus_ca_file:
            yield "--prometheus-ca-file has no effect with --prometheus-insecure"

    def access(self) -> Access:
        certificate = self.prometheus_cert_file
        key = self.prometheus_key_file or certificate
        return Access(
            address=self.prometheus_address,
            login=next(iter(self._logins()), None),
            headers=self.prometheus_header,
            verify=False if self.prometheus_insecure else self.prometheus_ca_file or True,
            certificate=(certificate, key) if certificate else None,
            timeout_seconds=self.prometheus_query_timeout,
        )

    def _logins(self) -> list[Login]:
        return access.logins(
            token=self.prometheus_bearer_token,
            token_file=self.prometheus_bearer_token_file,
            username=self.username,
            password=self.password,
            password_file=self.password_file,
            environment=os.environ,
            address=self.prometheus_address,
        )

    def _validate_queries(self) -> None:
        if self.prometheus_query_timeout <= 0:
            raise UsageError("--prometheus-query-timeout must be above 0")
        if self.reads_history and not 1 <= self.history_resolution <= self.history_length:
            raise UsageError("--history-resolution must be between 1s and --history-length")
        for name, pattern in _NAMES.items():
            value = getattr(self, name.replace("-", "_"))
            if (value or pattern is METRIC_NAME) and not re.fullmatch(pattern, value):
                raise UsageError(f"--{name}={value[:80]}: it must be a plain Prometheus name")

    def _validate_files(self) -> None:
        if self.prometheus_key_file and not self.prometheus_cert_file:
            raise UsageError("--prometheus-key-file needs --prometheus-cert-file")
        given, context = self.access(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        at_fault = "--prometheus-ca-file"
        try:
            if given.login:
                given.login.secret.read()
            if isinstance(given.verify, str):
                context.load_verify_locations(given.verify)
            at_fault = "--prometheus-cert-file and its key"
            if given.certificate:
                # With no password at all, OpenSSL would ask the terminal for one.
                context.load_cert_chain(*given.certificate, password="")
        except SourceError as error:
            raise FatalError(str(error)) from None
        except OSError as error:
            cause = "it is not usable PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise FatalError(f"Cannot read {at_fault}: {cause}") from None
