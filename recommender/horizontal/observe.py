"""Reading a workload's pods, history and policy into what the decisions take."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from recommender.history.tracker import PodTracker
from recommender.horizontal.pacing import ScaledWorkload
from recommender.horizontal.replicas import Replica, present_busiest, present_usage
from recommender.horizontal.step import NO_LIMIT, Container, Limit, Reason, Step
from recommender.recommend.recommendations import PostProcessing
from vpa.model.autoscaler import INTEGER_CPU_ANNOTATION_PREFIX, Autoscaler
from vpa.model.footprint import amount_in
from vpa.model.horizontal import CpuMetric
from vpa.model.pod import Pod, PodSpec
from vpa.model.reference import Ref
from vpa.model.resources import CPU
from vpa.model.settings import Settings

T = TypeVar("T")


def replicas_of(tracker: PodTracker, workload: Ref, container: str) -> list[Replica]:
    streams, replicas = tracker.streams(workload, container), []
    pods = [pod for pod in tracker.pods_of.get(workload, ()) if pod.live and pod.name in streams]
    limits = _per_spec([pod.actual for pod in pods], lambda spec: _amounts(spec, container)[1])
    for pod, limit in zip(pods, limits, strict=True):
        status = pod.status_of(container)
        started_at = (status and status.running_since) or pod.started_at or -math.inf
        sample = tracker.history.latest_cpu(streams[pod.name])
        replicas.append(Replica(pod.ready, started_at, *sample, limit or math.inf))
    return replicas


def scaled_workload(
    vpa: Autoscaler,
    settings: Settings,
    metrics: Sequence[CpuMetric],
    rows: Mapping[str, int],
    measured: Mapping[str, Sequence[Replica]],
    tracker: PodTracker,
    post: PostProcessing,
    *,
    template: PodSpec | None,
    loading: bool,
    now: float,
) -> ScaledWorkload:
    """`rows` are those of all of its containers, and `loading` is whether history is to come."""
    assert vpa.target
    history = tracker.history
    # A boost is not the size that the pod will keep.
    pods = [pod for pod in tracker.pods_of.get(vpa.target, ()) if pod.live and not pod.boosted]
    containers = {}
    for name, row in sorted(rows.items()):
        policy, replicas = vpa.policy_for(name), measured.get(name, ())
        most = policy.max_allowed.get(CPU) or post.max_allowed.get(CPU)
        whole = vpa.annotations.get(f"{INTEGER_CPU_ANNOTATION_PREFIX}{name}_integerCPU") == "true"
        limit = _limit(pods, name, settings, requests_only=policy.requests_only)
        containers[name] = Container(
            request=0,
            hours=history.totals.hours(row, now=now),
            usage=present_usage(replicas, history.interval_seconds, now=now),
            controlled=policy.controls(CPU),
            busiest=present_busiest(replicas, history.interval_seconds, now=now),
            limit=limit,
            held=_amounts(template, name)[0] or None,
            minimum=post.pod_min_millis // len(rows),
            least=max(1, amount_in(policy.min_allowed, CPU)),
            most=most.millis if most else math.inf,
            multiple=1000 if whole and post.integer_cpu else max(1, post.round_millis),
        )
    metrics = [
        metric
        for metric in metrics
        if any(each.controlled and metric.measures(name) for name, each in containers.items())
    ]
    requests = _per_spec(
        [pod.spec for pod in pods],
        lambda spec: {each.name: amount_in(each.resources.requests, CPU) for each in spec.lasting},
    )
    return ScaledWorkload(metrics, containers, requests, _obstacle(pods, metrics, loading=loading))


def _limit(pods: Sequence[Pod], name: str, settings: Settings, *, requests_only: bool) -> Limit:
    amounts = list(filter(all, _per_spec([pod.spec for pod in pods], lambda s: _amounts(s, name))))
    if not amounts:
        return NO_LIMIT
    if requests_only or settings.cpu_limit == "keep":
        return Limit(0, min(limit for _, limit in amounts))
    ceiling = settings.cpu_limit_ceiling.millis if settings.cpu_limit_ceiling else math.inf
    if settings.cpu_limit == "headroom":
        stated = settings.cpu_limit_headroom.millis if settings.cpu_limit_headroom else 0
        return Limit(1, stated or min(limit - request for request, limit in amounts), ceiling)
    # Under `raise-only` and `remove` too, there are pods whose limit falls with the request.
    return Limit(min(limit / request for request, limit in amounts), 0, ceiling)


def _per_spec(specs: list[PodSpec], read: Callable[[PodSpec], T]) -> list[T]:
    """Replicas share their spec, so each is read once."""
    found = {key: read(spec) for key, spec in {id(spec): spec for spec in specs}.items()}
    return [found[id(spec)] for spec in specs]


def _amounts(spec: PodSpec | None, name: str) -> tuple[int, int]:
    """The CPU request and limit, or 0."""
    if not (spec and (container := spec.container(name))):
        return 0, 0
    return amount_in(container.resources.requests, CPU), amount_in(container.resources.limits, CPU)


def _obstacle(pods: Sequence[Pod], metrics: Sequence[CpuMetric], *, loading: bool) -> Step | None:
    whole_pod = any(not each.container for each in metrics)
    if whole_pod and any(CPU in pod.spec.resources.requests for pod in pods):
        return Step(Reason.NO_REQUEST, "the HPA may go by the pod's own spec.resources")
    if loading:
        return Step(Reason.SHORT_HISTORY, "history is still being read from Prometheus")
    return None
