"""One row for each container: what it asks for, against what it should. None is never zero."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from kubectl_vpa.report.findings import risk
from kubectl_vpa.report.findings.advised import Advised, advised_size
from kubectl_vpa.report.findings.moves import Move, moves_of
from kubectl_vpa.report.findings.outcome import Ending, endings
from kubectl_vpa.report.findings.reasons import reasons
from kubectl_vpa.report.targets import TargetWorkload, Usage
from vpa.model import status as conditions
from vpa.model.pod import Container
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MEMORY, RESOURCES, ResourceList, Resources, amount_of
from vpa.model.status import Recommendation, history_start
from vpa.model.times import DAY

HOURS_A_MONTH = 730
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
    # Summed over the running pods, each by its own request and by where that would end.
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
    # Its whole `resources:` as advised, to put in place of the manifest's. Empty without advice.
    resources: Mapping[str, Any] = field(default_factory=dict)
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
    status, pods, hpa = target.vpa.status, target.live_pods, target.hpa
    template = target.workload.template if target.workload else None
    ends, advised = endings(target, now=now), advised_size(target, now=now)
    # A VPA whose target is gone has no container to name, but must not vanish for that.
    for name in target.containers or [""]:
        running = [each for pod in pods if (each := pod.actual.container(name))]
        planned = template.container(name) if template else None
        measures = {
            resource: _measure(target, name, resource, running, planned, ends, advised, now=now)
            for resource in RESOURCES
        }
        has_advice = status.advice.get(name, Recommendation()).target
        seconds = _history_seconds(target, name, now=now) if has_advice else None
        differ = any(each.resources.requests != running[0].resources.requests for each in running)
        remark = _remark(target, name)
        if not (remark or running or planned):
            remark = "No pod runs and no template has it, so its request is unknown"
        remark = remark or ("Its pods have different requests" if differ else "")
        qos_change = advised.qos_change if name in advised.sizes else ""
        written = planned or next(iter(running), None)
        yield Row(
            workload=target.ref,
            container=name,
            vpa=target.vpa.real.name,
            pods=len(running),
            measures=measures,
            confidence=_confidence(target, seconds),
            history_seconds=seconds,
            money=_money(target.ref, measures, prices),
            remark=". ".join(filter(None, (remark, qos_change))),
            node_class=str(target.vpa.node_class or ""),
            hpa=hpa,
            resources=advised.block(written) if written else {},
            injected=bool(name and template and not planned),
        )


def _measure(
    target: TargetWorkload,
    name: str,
    resource: str,
    running: list[Container],
    planned: Container | None,
    ends: list[Ending] | None,
    advised: Advised,
    *,
    now: float,
) -> Measure:
    def amount(resources: ResourceList) -> int | None:
        return amount_of(resource, resources[resource]) if resource in resources else None

    def size(container: Container) -> tuple[int | None, int | None]:
        # The API server gives a pod that has only a limit the same request.
        own = container.resources
        return amount({**own.limits, **own.requests}) or None, amount(own.limits)

    advice = target.vpa.status.advice.get(name, Recommendation())
    sizes = [size(each) for each in running]
    known = sizes or ([size(planned)] if planned else [])
    stated = Counter(each for each in known if each[0]) or Counter(known)
    request, limit = stated.most_common(1)[0][0] if stated else (None, None)
    new, wanted = advised.sizes.get(name, Resources()), amount(advice.target)
    pods = [(pod.actual, end.spec) for pod, end in zip(target.live_pods, ends or (), strict=False)]
    moves = list(moves_of(pods, name, resource))
    waste = shortfall = None
    if request is not None and wanted is not None and ends is not None:
        waste = sum(each.waste for each in moves)
        shortfall = sum(each.shortfall for each in moves)
    # Where no pod will move, it is the template that may be too large.
    judged = moves or [Move(request or 0, amount(new.requests) or wanted or 0)]
    evidence = risk.evidence(target, name, resource, now=now)
    why = reasons(target, name, resource, moves, ends or (), advised, now=now)
    requests = [each or target.pod_request(resource) or None for each, _ in known]
    return Measure(
        finding=Finding.AT_RISK if evidence else _finding(requests, wanted, judged),
        request=request,
        limit=limit,
        usage=target.usage.get((name, resource)),
        advice=wanted,
        lower=amount(advice.lower),
        upper=amount(advice.upper),
        requested=None if request is None else sum(each or 0 for each, _ in sizes),
        waste=waste,
        shortfall=shortfall,
        advised_request=amount(new.requests),
        advised_limit=amount(new.limits),
        why="; ".join(dict.fromkeys([*evidence, *why])),
    )


def _finding(requests: list[int | None], advice: int | None, moves: list[Move]) -> Finding:
    if None in requests:
        return Finding.NO_REQUEST
    # With neither a pod nor a template, advice that is left in a status is for nothing.
    if advice is None or not requests:
        return Finding.NO_ADVICE
    over = any(gets < has * (1 - risk.CLOSE_ENOUGH) for has, gets, _ in moves)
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
        return f"{target.ref} was not found; correct the VPA's targetRef, or delete the VPA"
    if target.settings.opt_out:
        return "It has opted out, so it gets no size, and its waste and shortfall are not counted"
    if target.reverted:
        return "It is reverted, so until `vpa resume` it gets no size, and its waste is not counted"
    if container in vpa.status.advice:
        return _stale(target)
    if vpa.policy_for(container).off:
        return "Its VPA's policy turns it off; remove that `mode: Off` to get advice"
    if target.from_prometheus:
        return "Prometheus has no usage of it; let it run, or try a longer --history-length"
    if (provided := vpa.status.condition(conditions.PROVIDED)) and provided.status == "False":
        cause = (provided.message or provided.reason).rstrip(".")
    else:
        cause = "No usage has been recorded for it yet"
    if not target.live_pods:
        return f"{cause}; advice comes once a pod has run"
    return f"{cause}; if that lasts over a few minutes, run `vpa doctor`"
