"""`snug_vpa_*`: each VPA's advice beside its pods' requests. Made at each scrape from the caches,
so a series goes when its VPA does."""

from collections.abc import Iterable

from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from recommender.model import UsageModel
from vpa.model.autoscaler import Autoscaler
from vpa.model.resources import RESOURCES, ResourceList

_LABELS = ("vpa_namespace", "vpa_name", "container", "resource")
_HELP = {
    "target": "The target, in cores or bytes.",
    "lower_bound": "The lower bound, in cores or bytes.",
    "upper_bound": "The upper bound, in cores or bytes.",
    "request": "The mean request of the VPA's running pods, in cores or bytes.",
}


class PerVpaMetrics(Collector):
    def __init__(self, model: UsageModel) -> None:
        self._model = model

    def collect(self) -> Iterable[Metric]:
        families = [
            GaugeMetricFamily(f"snug_vpa_{name}", help, labels=_LABELS)
            for name, help in _HELP.items()
        ]
        *bounds, request = families
        for vpa in self._model.served():
            for container, advice in vpa.status.advice.items():
                three = advice.target, advice.lower, advice.upper
                for family, resources in zip(bounds, three, strict=True):
                    _add(family, vpa, container, [resources])
            for container, requests in self._requests(vpa).items():
                _add(request, vpa, container, requests)
        return families

    def _requests(self, vpa: Autoscaler) -> dict[str, list[ResourceList]]:
        requests: dict[str, list[ResourceList]] = {}
        for pod in self._model.tracker.pods_of.get(vpa.target, ()) if vpa.target else ():
            for container in () if pod.finished else pod.actual.lasting:
                requests.setdefault(container.name, []).append(container.resources.requests)
        return requests


def _add(
    family: GaugeMetricFamily, vpa: Autoscaler, container: str, lists: list[ResourceList]
) -> None:
    for resource in RESOURCES:
        if nanos := [each[resource].nanos for each in lists if resource in each]:
            labels = vpa.namespace, vpa.name, container, resource
            family.add_metric(labels, sum(nanos) / len(lists) / 1e9)
