"""The series that cAdvisor and kube-state-metrics would have left of a workload.

scrape = Scrape(Installation.STACK)
prometheus.write(scrape.deployment("shop", "web", Load(0.5, 2**30), now - 8 * DAY, now))
"""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from vpa.sandbox.prometheus import Series

CPU_METRIC = "container_cpu_usage_seconds_total"
MEMORY_METRIC = "container_memory_working_set_bytes"

# A number, or a function from Unix time to one.
Level = float | Callable[[float], float]

_HASH_LETTERS = "456789bcdf"
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_PAUSE_BYTES = 2**19


class Installation(StrEnum):
    """A way to install Prometheus, which decides the labels of its series."""

    STACK = "kube-prometheus-stack"
    CHART = "prometheus-chart"
    OLD = "pod_name"  # Kubernetes before 1.16.


_CADVISOR = {
    Installation.STACK: {
        "job": "kubelet",
        "node": "node-1",
        "endpoint": "https-metrics",
        "service": "kubelet",
        "metrics_path": "/metrics/cadvisor",
    },
    Installation.CHART: {
        "job": "kubernetes-nodes-cadvisor",
        "instance": "node-1",
        "kubernetes_io_os": "linux",
    },
    Installation.OLD: {"job": "kubernetes-cadvisor", "instance": "node-1"},
}
_STATE_METRICS = {
    # A series with no pod or container of its own gets the exporter's.
    Installation.STACK: {
        "job": "kube-state-metrics",
        "pod": "kube-state-metrics-0",
        "container": "kube-state-metrics",
    },
    Installation.CHART: {"job": "kubernetes-service-endpoints"},
    Installation.OLD: {"job": "kubernetes-service-endpoints"},
}


@dataclass(frozen=True, slots=True)
class Load:
    """What one container uses."""

    cores: Level
    memory_bytes: Level
    container: str = "app"


@dataclass(frozen=True, slots=True)
class Life:
    """A pod, and from when to when it was scraped."""

    namespace: str
    pod: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Scrape:
    """Makes the series that one installation would have scraped."""

    installation: Installation = Installation.STACK
    every_seconds: float = 300
    # On every series, as a store for several clusters adds them.
    external_labels: Mapping[str, str] = field(default_factory=dict)

    def deployment(
        self,
        namespace: str,
        name: str,
        load: Load,
        start: float,
        end: float,
        *,
        replicas: int = 2,
        revisions: int = 2,
        owners: bool = True,
    ) -> Iterator[Series]:
        """Revisions that followed each other evenly, and whose pods are all gone now."""
        length = (end - start) / revisions
        for revision in range(revisions):
            since, until = start + revision * length, start + (revision + 1) * length
            replica_set = f"{name}-{_letters(_HASH_LETTERS, 10, name, since)}"
            if owners:
                span = Life(namespace, replica_set, since, until)
                yield self.owner(span, "Deployment", name, of="ReplicaSet")
            for replica in range(replicas):
                pod = f"{replica_set}-{_letters(_SUFFIX_LETTERS, 5, replica_set, replica)}"
                life = Life(namespace, pod, since, until)
                yield from self.pod(life, load)
                if owners:
                    yield self.owner(life, "ReplicaSet", replica_set)

    def pod(self, life: Life, *loads: Load) -> Iterator[Series]:
        """Its containers, its pause container and its total."""
        for load in loads:
            yield from self.container(life, load)
        yield from self.container(life, Load(0, _PAUSE_BYTES, "POD"))
        total = Load(
            lambda at: sum(_level(load.cores, at) for load in loads),
            lambda at: _PAUSE_BYTES + sum(_level(load.memory_bytes, at) for load in loads),
            "",
        )
        yield from self.container(life, total)

    def container(self, life: Life, load: Load) -> Iterator[Series]:
        """One run of a container. A run with another start is another series, as in cAdvisor."""
        run = _letters("0123456789abcdef", 16, life, load.container, self.external_labels)
        suffix = "_name" if self.installation is Installation.OLD else ""
        labels = {
            **_CADVISOR[self.installation],
            **self.external_labels,
            "namespace": life.namespace,
            f"pod{suffix}": life.pod,
            "id": f"/kubepods/{run}",
        }
        if load.container:
            labels |= {f"container{suffix}": load.container, "name": run, "image": "simulated"}
        times = self._times(life)
        spent = (_level(load.cores, b) * (b - a) for a, b in itertools.pairwise(times))
        counter = list(zip(times, itertools.accumulate(spent, initial=0.0), strict=True))
        yield Series(CPU_METRIC, labels | {"cpu": "total"}, counter)
        yield Series(MEMORY_METRIC, labels, [(at, _level(load.memory_bytes, at)) for at in times])

    def owner(self, life: Life, kind: str, name: str, *, of: str = "Pod") -> Series:
        """Who controls a pod or, if `life` names one, a ReplicaSet or a Job."""
        own = {"Pod": "pod", "ReplicaSet": "replicaset", "Job": "job_name"}[of]
        controller = "true" if name else ""
        labels = {"owner_kind": kind, "owner_name": name, "owner_is_controller": controller}
        return self._state(f"kube_{of.lower()}_owner", life, labels | {own: life.pod})

    def pod_labels(self, life: Life, labels: Mapping[str, str]) -> Series:
        sanitized = {"label_" + re.sub(r"\W", "_", key): value for key, value in labels.items()}
        return self._state("kube_pod_labels", life, sanitized | {"pod": life.pod})

    def oom_kill(
        self,
        life: Life,
        at: float,
        limit_bytes: float,
        container: str = "app",
        *,
        restarted: bool = True,
        sidecar: bool = False,
    ) -> Iterator[Series]:
        """Its limit, its count of restarts, and the reason."""
        family = "kube_pod_init_container" if sidecar else "kube_pod_container"
        own = {"pod": life.pod, "container": container}
        memory = own | {"resource": "memory", "unit": "byte"}
        yield self._state(f"{family}_resource_limits", life, memory, limit_bytes)
        yield self._state(
            f"{family}_status_restarts_total", life, own, lambda now: float(restarted and now >= at)
        )
        yield self._state(
            f"{family}_status_{'last_' if restarted else ''}terminated_reason",
            Life(life.namespace, life.pod, at, life.end),
            own | {"reason": "OOMKilled"},
        )

    def _state(self, name: str, life: Life, labels: Mapping[str, str], value: Level = 1) -> Series:
        shared = {**_STATE_METRICS[self.installation], **self.external_labels}
        every = shared | {"namespace": life.namespace} | {k: v for k, v in labels.items() if v}
        return Series(name, every, [(at, _level(value, at)) for at in self._times(life)])

    def _times(self, life: Life) -> list[float]:
        scrapes = int((life.end - life.start) / self.every_seconds)
        return [life.end - back * self.every_seconds for back in range(scrapes, -1, -1)]


def _level(level: Level, at: float) -> float:
    return level(at) if callable(level) else level


def _letters(alphabet: str, length: int, *seed: object) -> str:
    digest = hashlib.sha256(repr(seed).encode()).digest()
    return "".join(alphabet[byte % len(alphabet)] for byte in digest[:length])
