"""From a checkpoint to the advice. Each step is the recommender's own code, with the later steps
turned off, so that none of its rules is stated a second time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from kubectl_vpa.explain.document import Bucket, ContainerAdvice, Derivation, Step, amounts
from kubectl_vpa.output.terminal import amount, span
from recommender.checkpoints import codec
from recommender.checkpoints.codec import STATE_ANNOTATION, Checkpoint, Loaded
from recommender.flags import Flags
from recommender.history.histograms import EPSILON, Histograms
from recommender.model import UsageModel
from recommender.recommend.minimums import NO_REQUESTS
from recommender.strategies.strategy import Batch
from vpa.kube.cluster import Cluster
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler
from vpa.model.horizontal import TotalDemandAdvice
from vpa.model.pod import Pod
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.model.status import FETCHING_HISTORY, Recommendation, Status

_FLOOR = "OOM floor"
# A histogram's unit, in millicores or bytes.
_UNITS = {CPU: 1000, MEMORY: 1}


@dataclass(frozen=True, slots=True)
class _Source:
    """A checkpoint, and the history that it holds."""

    checkpoint: Checkpoint
    loaded: Loaded

    @property
    def ours(self) -> bool:
        return STATE_ANNOTATION in (self.checkpoint.metadata.annotations or {})


class Recomputation:
    """Runs the recommender on one VPA's checkpoints, a step at a time."""

    def __init__(
        self,
        vpa: Autoscaler,
        pods: list[Pod],
        checkpoints: list[Checkpoint],
        flags: Flags,
        cluster: Cluster,
        policies: Policies,
        total_demand: TotalDemandAdvice | None = None,
    ) -> None:
        self._vpa = vpa
        self._pods = [pod for pod in pods if not pod.pending]
        self._flags = replace(flags, recommender_name=(*vpa.recommenders, "default")[0])
        self._cluster = cluster
        self._policies = policies
        self._total_demand = total_demand
        self._now = now = cluster.clock.now()
        self._sources: dict[str, _Source] = {}
        self._unusable: dict[str, str] = {}
        for checkpoint in checkpoints:
            name = checkpoint.spec.container_name
            try:
                loaded = codec.decode(checkpoint, flags.empty_history(), now=now)
                self._sources[name] = _Source(checkpoint, loaded)
            except ValueError as error:
                self._unusable[name] = f"checkpoint {checkpoint.metadata.name} is unusable: {error}"
        model = self._model(self._flags)
        self._history, self._rows = model.history, model.current(vpa)
        self._request = model.request_for(vpa)

    def containers(self) -> list[ContainerAdvice]:
        vpa, stages = self._vpa, dict(self._stages())
        known = {*self._sources, *self._unusable}
        return [
            ContainerAdvice(
                name,
                self._describe(name),
                [
                    self._derive(name, resource, stages)
                    for resource in RESOURCES
                    if vpa.policy_for(name).controls(resource)
                ],
            )
            for name in sorted({*vpa.status.advice, *(known & self._rows.keys())})
        ]

    def _model(self, flags: Flags) -> UsageModel:
        model, target = UsageModel(flags, self._cluster, self._policies), self._vpa.target
        if target:
            for name, source in self._sources.items():
                model.tracker.restore(target, name, source.loaded.snapshot, now=self._now)
        model.follow(model.attach(self._pods), [self._vpa])
        return model

    def _stages(self) -> Iterator[tuple[str, Mapping[str, Recommendation]]]:
        # Without the status's numbers, which the recommender falls back on where it has no data.
        blank = Status(dict.fromkeys(self._vpa.status.advice, Recommendation()))
        capped = structs.replace(self._vpa, status=blank)
        opened = (structs.replace(each, min_allowed={}, max_allowed={}) for each in capped.policies)
        free = structs.replace(capped, policies=tuple(opened))
        rounded = replace(
            self._flags,
            container_recommendation_max_allowed_cpu=None,
            container_recommendation_max_allowed_memory=None,
        )
        least = replace(
            rounded,
            round_cpu_millicores=1,
            round_memory_bytes=1,
            humanize_memory=False,
            cpu_integer_post_processor_enabled=False,
        )
        bare = replace(
            least, pod_recommendation_min_cpu_millicores=0, pod_recommendation_min_memory_mb=0
        )
        for name, vpa, flags in (
            (_FLOOR, free, bare),
            ("minimum", free, least),
            ("rounding", free, rounded),
            ("caps", capped, self._flags),
        ):
            yield name, self._model(flags).recommend([vpa], "", now=self._now)[0].advice

    def _derive(
        self, name: str, resource: str, stages: dict[str, Mapping[str, Recommendation]]
    ) -> Derivation:
        reached = {
            stage: amounts(advised[name].target)[resource]
            for stage, advised in stages.items()
            if name in advised and resource in advised[name].target
        }
        steps: list[Step] = []
        request = self._request
        if reached and request.settings:
            rows = np.array([self._rows[name]])
            batch = Batch(self._history, rows, request.settings, request.in_place, self._now)
            own = self._flags.strategies()[request.settings.strategy].explain(batch, resource)
            steps += [Step(each.name, each.detail, each.amount) for each in own]
            if any(each.counts_kills for each in own):
                del reached[_FLOOR]
        for stage, value in reached.items():
            detail = self._detail(stage, name, resource, siblings=len(self._rows))
            if detail or not steps or value != steps[-1].amount:
                steps.append(Step(stage, detail, value))
        if resource == CPU:
            steps += self._from_total_demand(name)
        stored = self._vpa.status.advice.get(name, Recommendation())
        target, lower, upper = (
            amounts(each).get(resource) for each in (stored.target, stored.lower, stored.upper)
        )
        histograms, row = self._histograms(resource), self._rows.get(name)
        differs = steps and steps[-1].amount != target
        return Derivation(
            resource,
            [] if row is None else _buckets(histograms, row, _UNITS[resource]),
            steps,
            target,
            lower,
            upper,
            self._discrepancy(name, resource, target) if differs else "",
        )

    def _from_total_demand(self, name: str) -> list[Step]:
        """From the record, since this step also goes by the usage of the moment."""
        recorded, settings = self._total_demand, self._request.settings
        if not (recorded and name in recorded.targets and settings and settings.hpa == "size"):
            return []
        detail = f"{recorded.reason}: {recorded.message}"
        return [Step("total demand", detail, recorded.targets[name])]

    def _detail(self, stage: str, name: str, resource: str, *, siblings: int) -> str:
        """What a step works with. If nothing, it is shown only where it has an effect."""
        post, policy = self._flags.post_processing(), self._vpa.policy_for(name)
        if stage == _FLOOR and resource == MEMORY:
            floors = self._history.floors(self._rows[name], now=self._now)
            floor = max(floors, key=lambda each: each.need_bytes, default=None)
            if floor:
                ago = span(self._now - floor.at)
                return f"a kill {ago} ago showed a need of {amount(MEMORY, floor.need_bytes)}"
        elif stage == "minimum":
            least = post.pod_min_millis if resource == CPU else post.pod_min_bytes
            shared = ", shared by its containers" if siblings > 1 else ""
            own = self._request.enough.get(name, NO_REQUESTS)[RESOURCES.index(resource)]
            lower = 0 < own < least // siblings
            but = f", but no more than its request of {amount(resource, own)}" if lower else ""
            return f"{amount(resource, least)} a pod{shared}{but}"
        elif stage == "caps":
            caps = {"minAllowed": policy.min_allowed, "maxAllowed": policy.max_allowed}
            if resource not in policy.max_allowed:
                caps["the recommender's ceiling"] = post.max_allowed
            given = {label: each[resource] for label, each in caps.items() if resource in each}
            return ", ".join(f"{label} {amount(resource, cap)}" for label, cap in given.items())
        return ""

    def _describe(self, name: str) -> str:
        if self._vpa.policy_for(name).off:
            return "its containerPolicy has the mode Off"
        if self._request.settings is None:
            return "its settings cannot be told at the moment, so its advice stays as it was"
        if name not in self._sources:
            return self._unusable.get(name, "no checkpoint shows its history")
        loaded = self._sources[name].loaded
        snapshot = loaded.snapshot
        length = span((snapshot.last_at or 0) - (snapshot.first_at or snapshot.last_at or 0))
        saved = span(max(0, self._now - loaded.written_at))
        return f"{snapshot.count:,} samples over {length}, as saved {saved} ago"

    def _discrepancy(self, name: str, resource: str, target: int | None) -> str:
        if target is None:
            return "the status has no such advice yet, and only the status counts"
        if self._vpa.status.says(FETCHING_HISTORY, True):
            cause = "no advice shrinks while history is loading"
        elif resource == CPU and self._from_total_demand(name):
            cause = "the step from total demand has yet to be written to it"
        elif self._sources[name].ours:
            cause = "the checkpoint lags behind it, or the recommender has other flags"
        elif resource == MEMORY:
            cause = "upstream wrote this checkpoint, and leaves the open memory peak out"
        else:
            cause = "upstream wrote this checkpoint, at another time or with other flags"
        return f"the status differs, and is what counts: {cause}"

    def _histograms(self, resource: str) -> Histograms:
        return self._history.cpu if resource == CPU else self._history.memory


def _buckets(histograms: Histograms, row: int, unit: int) -> list[Bucket]:
    weights = histograms.take(row).weights
    occupied = np.flatnonzero(weights >= EPSILON)
    edges, total = [0.0, *(histograms.ends * unit).tolist()], float(weights.sum())
    return [Bucket(edges[n], edges[n + 1], float(weights[n]) / total) for n in occupied.tolist()]
