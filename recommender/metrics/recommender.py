"""`vpa_recommender_*` and `vpa_resources_*`: what is served, and how its sources answer."""

import itertools
from collections import Counter

from prometheus_client import CollectorRegistry, Gauge, Histogram

from recommender.history.history import History
from recommender.recommend.status import RecommendationResult
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.pod import Pod, Role
from vpa.runtime.metrics import ExactCounter, label

_LATENCY_BUCKETS = (1, 2, 5, 7.5, *range(10, 61, 10), 90, 120, 150, 180, 240, 300, 600, 900, 1800)
_CLIENT = "default-metrics-client"
# By whether the container is an init container, and whether the node has reported on it.
_SOURCES = {
    (False, False): "Pod.Spec.Containers",
    (True, False): "Pod.Spec.InitContainers",
    (False, True): "Pod.Status.ContainerStatuses",
    (True, True): "Pod.Status.InitContainerStatuses",
}


State = tuple[str, ...]


def state_of(result: RecommendationResult) -> State:
    """The labels that a VPA is counted under."""
    advised, unsupported = label(bool(result.advice)), label(bool(result.target_problem))
    return str(result.vpa.mode), advised, "v1", label(result.has_pods), unsupported


class RecommenderMetrics:
    def __init__(self, history: History, registry: CollectorRegistry) -> None:
        objects = Gauge(
            "vpa_recommender_vpa_objects_count",
            "VPAs that are served.",
            ["update_mode", "has_recommendation", "api", "matches_pods", "unsupported_config"],
            registry=registry,
        )
        either = label(False), label(True)
        combinations = itertools.product(
            [mode.value for mode in Mode], either, ("v1", "v1beta1", "v1beta2"), either, either
        )
        self._objects = {labels: objects.labels(*labels) for labels in combinations}
        self._latency = Histogram(
            "vpa_recommender_recommendation_latency_seconds",
            "Time from a VPA's creation to its first advice.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        Gauge(
            "vpa_recommender_aggregate_container_states_count",
            "Containers of workloads that history is kept for.",
            registry=registry,
        ).set_function(lambda: len(history.facts))
        self._responses = ExactCounter(
            "vpa_recommender_metric_server_responses",
            "Attempts to read live usage.",
            ["is_error", "client_name"],
            registry,
        )
        self._resources = ExactCounter(
            "vpa_resources_get_resources_count",
            "Containers whose resources were read, by where from.",
            ["source"],
            registry,
        )
        for is_error in either:
            self._responses.add(is_error, _CLIENT, amount=0)
        for source in _SOURCES.values():
            self._resources.add(source, amount=0)

    def count_objects(self, counts: Counter[State]) -> None:
        for labels, gauge in self._objects.items():
            gauge.set(counts[labels])

    def count_response(self, *, is_error: bool) -> None:
        self._responses.add(label(is_error), _CLIENT)

    def count_resources(self, _: Pod | None, pod: Pod | None) -> None:
        """A listener on the pods' cache, which is where resources are read."""
        if pod is not None:
            reported = {status.name for status in pod.statuses}
            for each in pod.spec.containers:
                self._resources.add(_SOURCES[each.role is not Role.MAIN, each.name in reported])

    def first_advice(self, vpa: Autoscaler, *, now: float) -> None:
        self._latency.observe(max(0.0, now - vpa.created_at))
