"""Which workloads a report is about, and what has been found out about each."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from msgspec import structs

from kubectl_vpa.cluster.budgets import SpentBudget
from kubectl_vpa.report.sizing import PodSizer
from recommender.flags import Flags
from recommender.history.oom import Floor
from recommender.history.table import Floats
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.footprint import amount_in
from vpa.model.node_class import history_key
from vpa.model.ownership import Directory, autoscalers_of, controlling, owner_chain
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.resources import MEMORY, Resources
from vpa.model.selector import Selector
from vpa.model.settings import DEFAULT_SETTINGS, Settings
from vpa.model.status import Recommendation
from vpa.model.workload import Workload

# An operator may run several of these, whose containers share nothing but a name.
_STAND_ALONE = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
_DEFAULT_TUNING = Flags()


class Source(StrEnum):
    """Where a usage figure comes from."""

    CHECKPOINT = "checkpoint"
    METRICS = "metrics"
    PROMETHEUS = "prometheus"


@dataclass(frozen=True, slots=True)
class Usage:
    """Of one resource of one container, in millicores or bytes."""

    source: Source
    # The 95th percentile of a history, or else the busiest pod now.
    high: float
    # From, to and weight.
    bars: Sequence[tuple[float, float, float]] = ()
    # Times, and what the busiest pod used at each; NaN where none ran.
    series: tuple[Floats, Floats] | None = None
    # The most that any pod is known to have used.
    peak: float | None = None
    # Where only a histogram's bucket is known, these are its start, and the figure is its end.
    high_above: float | None = None
    peak_above: float | None = None
    # The busiest pod now, where a live reading was taken. A history may be hours old.
    live: float = 0

    @property
    def high_at_least(self) -> float:
        return self.high if self.high_above is None else self.high_above

    @property
    def high_or_live(self) -> float:
        return max(self.high_at_least, self.live)

    def with_peak(self, measured: float) -> "Usage":
        """A bucket stays if the measurement lies in it or below, since it may hold a higher one."""
        if measured < (self.peak or 0):
            return self
        return replace(self, peak=measured, peak_above=None)

    @property
    def peak_at_least(self) -> float:
        return (self.peak or 0) if self.peak_above is None else self.peak_above


@dataclass(slots=True)
class TargetWorkload:
    """A workload in the report, with its VPA, its pods and their usage."""

    ref: Ref
    workload: Workload | None
    # Its status holds the advice. A workload without a VPA has a stand-in without a name.
    vpa: Autoscaler
    # Finished ones too, since Prometheus remembers them.
    pods: list[Pod] = field(default_factory=list)
    # By container and resource.
    usage: dict[tuple[str, str], Usage] = field(default_factory=dict)
    # By container, where the samples themselves were seen.
    history_seconds: dict[str, float] = field(default_factory=dict)
    history_begins: float = math.inf
    # By container: the OOM kills that its history has, and the share of throttled CPU periods.
    kills: dict[str, list[Floor]] = field(default_factory=dict)
    throttled: dict[str, float] = field(default_factory=dict)
    # By container, its `resources.claims`, by which it holds devices.
    claims: Mapping[str, list[dict[str, str]]] = field(default_factory=dict)
    # The PodDisruptionBudgets of its namespace that allow no disruption.
    spent_budgets: Sequence[SpentBudget] = ()
    from_prometheus: bool = False
    # The advice for the whole day, where the status follows the hour.
    lasting_advice: Mapping[str, Recommendation] | None = None
    # Those that size its pods, and what does so. Without a sizer no size is worked out.
    settings: Settings = DEFAULT_SETTINGS
    sizer: PodSizer | None = None
    # Its recommender's flags, and its settings as that recommender sees them.
    tuning: Flags = _DEFAULT_TUNING
    advice_settings: Settings = DEFAULT_SETTINGS

    @property
    def lasting_vpa(self) -> Autoscaler:
        if self.lasting_advice is None:
            return self.vpa
        status = structs.replace(self.vpa.status, advice=self.lasting_advice)
        return structs.replace(self.vpa, status=status)

    @property
    def hpa(self) -> str:
        """The name of the HorizontalPodAutoscaler that scales it, or one of its owners."""
        if self.sizer is None:
            return ""
        view = self.sizer.view
        chain = owner_chain(self.ref, view.directory)
        return ", ".join(each.name for ref in chain for each in view.horizontal_autoscalers(ref))

    @property
    def reverted(self) -> bool:
        override = self.sizer.view.override(self.vpa) if self.sizer else None
        return bool(override and override.reverts)

    @property
    def follows_advice(self) -> bool:
        """Whether its pods would, once its VPA is switched on."""
        return not (self.vpa.problem or self.settings.opt_out or self.reverted)

    @property
    def memory_peaks(self) -> dict[str, float]:
        """Those that a recommender with this history would record, by container."""
        return {
            name: usage.peak
            for (name, resource), usage in self.usage.items()
            if resource == MEMORY and usage.peak and usage.peak_above is None
        }

    @property
    def history_key(self) -> Ref:
        return history_key(self.vpa) or self.ref

    @property
    def live_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.live]

    @property
    def containers(self) -> list[str]:
        """Those of its template and its running pods. With no pod, also those with advice."""
        template = self.workload.template if self.workload else None
        specs = [*([template] if template else []), *(pod.spec for pod in self.live_pods)]
        names = [container.name for spec in specs for container in spec.lasting]
        return list(dict.fromkeys([*names, *(() if self.live_pods else self.vpa.status.advice)]))

    def pod_request(self, resource: str) -> int:
        """What a pod's own `spec.resources` reserve for all its containers, or 0."""
        template = self.workload.template if self.workload else None
        spec = next((pod.actual for pod in self.pods if pod.live), template)
        own = spec.resources if spec else Resources()
        return amount_in({**own.limits, **own.requests}, resource)

    def margin(self, resource: str) -> float:
        settings = self.advice_settings
        own = settings.memory_margin if resource == MEMORY else settings.cpu_margin
        return self.tuning.recommendation_margin_fraction if own is None else own

    def matches(self, selector: Selector) -> bool:
        newest = max(self.pods, key=lambda pod: pod.created_at, default=None)
        own = self.workload.labels if self.workload else {}
        return selector.matches({**(newest.labels if newest else {}), **own})


def find_targets(
    directory: Directory,
    vpas: Iterable[Autoscaler],
    workloads: Iterable[Workload],
    pods: Iterable[Pod],
) -> list[TargetWorkload]:
    """The targets of VPAs, and every other top-level workload. No pod counts for two."""
    targets: dict[Ref, TargetWorkload] = {}

    def target(ref: Ref) -> TargetWorkload:
        if ref not in targets:
            stand_in = Autoscaler(ref.namespace, "", target=ref, mode=Mode.OFF)
            vpa = _foremost(directory.autoscalers_for(ref)) or stand_in
            targets[ref] = TargetWorkload(ref, directory.workload(ref), vpa)
        return targets[ref]

    for vpa in vpas:
        if vpa.target:
            target(vpa.target)
    for workload in workloads:
        finished = workload.ref.kind == "Job" and not workload.desired
        if _top(workload.ref, directory) == workload.ref and not finished:
            target(workload.ref)
    for pod in pods:
        found = _foremost(autoscalers_of(pod.owner, pod.labels, directory))
        if found and found.target:
            target(found.target).pods.append(pod)
        elif pod.owner and pod.owner.kind != "Node":
            top = _top(pod.owner, directory)
            if top in targets or pod.live:
                target(top).pods.append(pod)
    return [targets[ref] for ref in sorted(targets)]


def by_recommender(targets: Iterable[TargetWorkload]) -> list[list[TargetWorkload]]:
    groups: dict[int, list[TargetWorkload]] = {}
    for target in targets:
        groups.setdefault(id(target.tuning), []).append(target)
    return list(groups.values())


def _foremost(vpas: list[Autoscaler]) -> Autoscaler | None:
    """The one that sizes the pods, or else the oldest that has advice."""
    oldest = min(vpas, key=lambda vpa: (not vpa.status.advice, vpa.age_order), default=None)
    return controlling(vpas) or oldest


def _top(ref: Ref, directory: Directory) -> Ref:
    chain = owner_chain(ref, directory)
    whole = (each for each in reversed(chain) if each.built_in and each.kind in _STAND_ALONE)
    return next(whole, chain[-1])
