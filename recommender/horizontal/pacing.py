"""When a step may follow the last: once the pods have that, and the HPA has had time to answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from recommender.horizontal.relief import relief
from recommender.horizontal.step import Container, Reason, Step, next_step
from vpa.model.horizontal import CpuMetric, TotalDemandAdvice
from vpa.model.times import HOUR

# A step that no pod has taken by then, as in mode Off or after a revert, is worked out again.
_PATIENCE_SECONDS = HOUR
_UNDER_WAY = (Reason.LOWERING, Reason.RAISING, Reason.CAPPED)

# Millicores, by container.
Requests = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class ScaledWorkload:
    """A workload under an HPA, as it is now."""

    metrics: Sequence[CpuMetric]
    # Their `request` is filled in here, since the pods may differ.
    containers: Mapping[str, Container]
    pods: Sequence[Requests]
    # Why no step can be worked out, whatever the containers say.
    obstacle: Step | None = None

    @property
    def sized(self) -> list[str]:
        return [
            name
            for name, each in self.containers.items()
            if each.controlled and any(metric.measures(name) for metric in self.metrics)
        ]


def advise(
    workload: ScaledWorkload, last: TotalDemandAdvice | None, *, now: float
) -> TotalDemandAdvice:
    """`previous` is left to the caller, who knows the VPA's status."""
    step = _paced(workload, last, now=now)
    targets = {name: workload.containers[name].capped(each) for name, each in step.requests.items()}
    if last and (last.reason, last.targets) == (step.reason, targets):
        return structs.replace(last, message=step.message)
    return TotalDemandAdvice(step.reason, step.message, now, targets)


def _paced(workload: ScaledWorkload, last: TotalDemandAdvice | None, *, now: float) -> Step:
    given = {name: last.targets[name] for name in workload.sized if last and name in last.targets}
    if not (last and given):
        step = _from(_commonest(workload.pods), workload)
        # A request that is held stays so until there is history.
        return (_relief(_commonest(workload.pods), workload) or step) if step.requests else step
    reached = [given.items() <= pod.items() for pod in workload.pods]
    window = max(each.stabilization_seconds for each in workload.metrics)
    waited, under_way = now - last.since, last.reason in _UNDER_WAY
    known = last.reason in tuple(Reason)  # A later release may have written it.
    unchanged = Step(Reason(last.reason) if known else Reason.STABILIZING, last.message, given)
    patient = under_way and waited < _PATIENCE_SECONDS
    if urgent := _relief(
        {**_commonest(workload.pods), **(given if any(reached) else {})}, workload
    ):
        # Its amount moves with each sample, and must not run away from the updater.
        coming = patient and last.reason == Reason.CAPPED and not any(reached)
        return unchanged if coming else urgent
    if reached and not any(reached):
        return unchanged if patient else _from(_commonest(workload.pods), workload)
    if reached and all(reached) and under_way:
        return unchanged._replace(reason=Reason.STABILIZING)
    if waited < window and (under_way or last.reason == Reason.STABILIZING):
        return unchanged
    step = _from({**_commonest(workload.pods), **given}, workload)
    if not all(reached):
        # A pod that cannot be updated must not keep the others from growing with the demand.
        return step if step.reason is Reason.RAISING else unchanged
    # Without a target, new pods would go back to their template's request.
    return step if step.requests else step._replace(requests=given)


def _from(requests: Requests, workload: ScaledWorkload) -> Step:
    if workload.obstacle:
        return workload.obstacle
    if not workload.pods:
        return Step(Reason.NO_USAGE, "the workload has no running pod")
    return next_step(_with(requests, workload), workload.metrics)


def _relief(requests: Requests, workload: ScaledWorkload) -> Step | None:
    """It needs no history, so it does not wait for Prometheus."""
    if workload.obstacle and workload.obstacle.reason is not Reason.SHORT_HISTORY:
        return None
    return relief(_with(requests, workload), workload.metrics, len(workload.pods))


def _with(requests: Requests, workload: ScaledWorkload) -> dict[str, Container]:
    return {
        name: replace(each, request=requests.get(name, 0))
        for name, each in workload.containers.items()
    }


def _commonest(pods: Sequence[Requests]) -> Requests:
    """Of two sizes that are as common, the larger."""
    counts = Counter(tuple(each.items()) for each in pods)
    return dict(max(counts, key=lambda size: (counts[size], sum(dict(size).values())), default=()))
