"""One row for each container: what it asks for, against what it should. None is never zero."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kubectl_vpa.report.targets import TargetWorkload, Usage
from vpa.model import status as conditions
from vpa.model.pod import Container
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MEMORY, RESOURCES, ResourceList, amount_of
from vpa.model.status import Recommendation, history_start
from vpa.model.times import DAY

HOURS_A_MONTH = 730
# The updater takes a smaller difference for noise, too.
_CLOSE_ENOUGH = 0.1
# A week holds both working days and a weekend.
_MEDIUM_SECONDS, _HIGH_SECONDS = DAY, 7 * DAY


class Finding(StrEnum):
    """The most pressing first."""

    AT_RISK = "at-risk"
    NO_REQUEST = "no-request"
    OVERSIZED = "oversized"
    FITS = "fits"
    NO_ADVICE = "no-advice"


class Confidence(StrEnum):
    """How far the length and the age of the history bear out the advice."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


@dataclass(frozen=True, slots=True)
class Prices:
    """What a core and a GiB cost an hour."""

    core_hour: float
    gib_hour: float
    currency: str = ""

    def monthly(self, cpu_millis: int, memory_bytes: int) -> float:
        hourly = cpu_millis / 1000 * self.core_hour + memory_bytes / 2**30 * self.gib_hour
        return hourly * HOURS_A_MONTH


@dataclass(frozen=True, slots=True)
class Money:
    """A month's worth."""

    waste: float
    shortfall: float

    @property
    def saving(self) -> float:
        return self.waste - self.shortfall


@dataclass(frozen=True, slots=True)
class Measure:
    """One resource of one container, in millicores or bytes."""

    finding: Finding
    # For one pod. Where pods differ, what most of them have.
    request: int | None
    limit: int | None
    usage: Usage | None
    advice: int | None
    lower: int | None
    upper: int | None
    # Summed over the running pods, each by its own request.
    requested: int | None
    waste: int | None
    shortfall: int | None
    # What to write in the template. No advised limit beside an advised request means: have none.
    advised_request: int | None = None
    advised_limit: int | None = None
    # For `at-risk` the evidence, and otherwise what keeps the request from the advice.
    why: str = ""


@dataclass(frozen=True, slots=True)
class Row:
    """One container of one workload."""

    workload: Ref
    container: str
    vpa: str
    pods: int
    measures: Mapping[str, Measure]
    confidence: Confidence | None
    history_seconds: float | None
    money: Money | None
    remark: str
    # Such as `size=large`, where a workload has rows for each class of nodes.
    node_class: str = ""
    # The HorizontalPodAutoscaler that scales its workload.
    hpa: str = ""
    # Its whole `resources:` block as advised, by `requests` and `limits`. Empty without advice.
    resources: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # It is added by a webhook, so no template has it.
    injected: bool = False

    @property
    def name(self) -> str:
        return self.workload.name + (f" ({self.node_class})" if self.node_class else "")

    @property
    def finding(self) -> Finding:
        found = {measure.finding for measure in self.measures.values()}
        return next(each for each in Finding if each in found)


def rows_of(target: TargetWorkload, prices: Prices | None, *, now: float) -> Iterator[Row]:
    status, pods = target.vpa.status, target.live_pods
    template = target.workload.template if target.workload else None
    # A VPA whose target is gone has no container to name, but must not vanish for that.
    for name in target.containers or [""]:
        running = [each for pod in pods if (each := pod.actual.container(name))]
        planned = template.container(name) if template else None
        advice = status.advice.get(name, Recommendation())
        measures = {
            resource: _measure(
                resource, running, planned, advice, target.usage.get((name, resource))
            )
            for resource in RESOURCES
        }
        if target.settings.opt_out:  # The advice is shown, but nothing will come of it.
            measures = {r: replace(m, waste=None, shortfall=None) for r, m in measures.items()}
        seconds = _history_seconds(target, name, now=now) if advice.target else None
        differ = any(each.resources.requests != running[0].resources.requests for each in running)
        remark = _remark(target, name)
        if not (remark or running or planned):
            remark = "No pod runs and no template has it, so its request is unknown"
        yield Row(
            workload=target.ref,
            container=name,
            vpa=target.vpa.real.name,
            pods=len(running),
            measures=measures,
            confidence=_confidence(target, seconds),
            history_seconds=seconds,
            money=_money(target.ref, measures, prices),
            remark=remark or ("Its pods have different requests" if differ else ""),
            node_class=str(target.vpa.node_class or ""),
        )


def _measure(
    resource: str,
    running: list[Container],
    planned: Container | None,
    advice: Recommendation,
    usage: Usage | None,
) -> Measure:
    def amount(resources: ResourceList) -> int | None:
        return amount_of(resource, resources[resource]) if resource in resources else None

    def size(container: Container) -> tuple[int | None, int | None]:
        # The API server gives a pod that has only a limit the same request.
        own = container.resources
        return amount({**own.limits, **own.requests}) or None, amount(own.limits)

    sizes = [size(each) for each in running]
    known = sizes or ([size(planned)] if planned else [])
    stated = Counter(each for each in known if each[0]) or Counter(known)
    request, limit = stated.most_common(1)[0][0] if stated else (None, None)
    requests, target = [each for each, _ in sizes if each], amount(advice.target)
    waste = shortfall = None
    if request is not None and target is not None:
        waste = sum(max(0, each - target) for each in requests)
        shortfall = sum(max(0, target - each) for each in requests)
    return Measure(
        finding=_finding([each for each, _ in known], target),
        request=request,
        limit=limit,
        usage=usage,
        advice=target,
        lower=amount(advice.lower),
        upper=amount(advice.upper),
        requested=None if request is None else sum(requests),
        waste=waste,
        shortfall=shortfall,
    )


def _finding(requests: list[int | None], target: int | None) -> Finding:
    stated = [each for each in requests if each is not None]
    if target is not None and any(target > each * (1 + _CLOSE_ENOUGH) for each in stated):
        return Finding.AT_RISK
    if None in requests or (target is not None and not requests):
        return Finding.NO_REQUEST
    if target is None:
        return Finding.NO_ADVICE
    over = any(target < each * (1 - _CLOSE_ENOUGH) for each in stated)
    return Finding.OVERSIZED if over else Finding.FITS


def _money(workload: Ref, measures: Mapping[str, Measure], prices: Prices | None) -> Money | None:
    cpu, memory = measures[CPU], measures[MEMORY]
    # A Job's pods happen to run now, and will not all month.
    if not prices or workload.kind in ("Job", "CronJob") or cpu.waste is memory.waste is None:
        return None
    return Money(
        prices.monthly(cpu.waste or 0, memory.waste or 0),
        prices.monthly(cpu.shortfall or 0, memory.shortfall or 0),
    )


def _history_seconds(target: TargetWorkload, container: str, *, now: float) -> float | None:
    if container in target.history_seconds:
        return target.history_seconds[container]
    start = history_start(target.vpa.status)
    return None if start is None else max(0.0, now - start)


def _confidence(target: TargetWorkload, seconds: float | None) -> Confidence | None:
    if seconds is None:
        return None
    doubted = target.vpa.status.says(conditions.LOW_CONFIDENCE, True) or _stale(target)
    if doubted or seconds < _MEDIUM_SECONDS:
        return Confidence.LOW
    return Confidence.MEDIUM if seconds < _HIGH_SECONDS else Confidence.HIGH


def _stale(target: TargetWorkload) -> str:
    status = target.vpa.status
    if (usage := status.condition(conditions.USAGE_AVAILABLE)) and usage.status == "False":
        return f"The advice is stale: {usage.message or 'usage is unavailable'}"
    if (
        status.observed_generation is not None
        and status.observed_generation < target.vpa.generation
    ):
        return "The advice is stale: the VPA has changed since it was given"
    return ""


def _remark(target: TargetWorkload, container: str) -> str:
    vpa = target.vpa
    if vpa.problem:
        return vpa.problem
    if target.workload is None and not target.pods:
        return f"{target.ref} was not found"
    if target.settings.opt_out:
        return "It has opted out, so its waste and shortfall are not counted"
    if container in vpa.status.advice:
        return _stale(target)
    if vpa.policy_for(container).off:
        return "Its VPA's policy turns it off"
    if (provided := vpa.status.condition(conditions.PROVIDED)) and provided.status == "False":
        return provided.message or provided.reason
    return "No usage has been recorded for it yet"
