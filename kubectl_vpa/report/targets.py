"""Which workloads a report is about, and what has been found out about each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from recommender.history.table import Floats
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.node_class import history_key
from vpa.model.ownership import Directory, autoscalers_of, controlling, owner_chain
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.selector import Selector
from vpa.model.settings import DEFAULT_SETTINGS, Settings
from vpa.model.workload import Workload

# An operator may run several of these, whose containers share nothing but a name.
_STAND_ALONE = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")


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
    settings: Settings = DEFAULT_SETTINGS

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


def _foremost(vpas: list[Autoscaler]) -> Autoscaler | None:
    """The one that sizes the pods, or else the oldest that has advice."""
    oldest = min(vpas, key=lambda vpa: (not vpa.status.advice, vpa.age_order), default=None)
    return controlling(vpas) or oldest


def _top(ref: Ref, directory: Directory) -> Ref:
    chain = owner_chain(ref, directory)
    whole = (each for each in reversed(chain) if each.built_in and each.kind in _STAND_ALONE)
    return next(whole, chain[-1])
