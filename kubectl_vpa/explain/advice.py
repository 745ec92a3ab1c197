"""From a checkpoint to the advice. Each step is the recommender's own code, with the later steps
turned off, so that none of its rules is stated a second time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from kubectl_vpa.explain.record import Bucket, ContainerAdvice, Derivation, Step, amounts
from kubectl_vpa.terminal import amount, span
from recommender import targets
from recommender.advice import Finish, Subject, advise
from recommender.checkpoints import codec
from recommender.checkpoints.codec import STATE_ANNOTATION, Checkpoint, Loaded
from recommender.classic import TARGET
from recommender.flags import Flags
from recommender.history.histograms import EPSILON, Histograms
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.model.status import FETCHING_HISTORY, Advice, Status
from vpa.model.workload import Workload

_UNFINISHED = Finish(0, 0, 1, 1, humanize_memory=False, integer_cpu=False, max_allowed={})
# A histogram's unit, in millicores or bytes.
_UNITS = {CPU: 1000, MEMORY: 1}


@dataclass(frozen=True, slots=True)
class _Source:
    checkpoint: Checkpoint
    loaded: Loaded

    @property
    def ours(self) -> bool:
        return STATE_ANNOTATION in (self.checkpoint.metadata.annotations or {})


class Recomputation:
    def __init__(
        self, vpa: Autoscaler, checkpoints: list[Checkpoint], flags: Flags, *, now: float
    ) -> None:
        self._vpa = vpa
        self._flags = flags
        self._now = now
        self._history = history = flags.empty_history()
        self._sources: dict[str, _Source] = {}
        self._unusable: dict[str, str] = {}
        self._rows: dict[str, int] = {}
        for checkpoint in checkpoints:
            name = checkpoint.spec.container_name
            try:
                self._sources[name] = _Source(
                    checkpoint, codec.decode(checkpoint, history, now=now)
                )
            except ValueError as error:
                self._unusable[name] = f"checkpoint {checkpoint.metadata.name} is unusable: {error}"
        for name in {*self._sources, *self._unusable, *vpa.status.advice}:
            row = self._rows[name] = history.row(vpa.target or Ref("", "", ""), name)
            if flags.feature_gates.per_vpa_config:
                rules = targets.memory_rules(vpa.policy_for(name), history.default_rules)
                history.set_rules(row, rules)
            if name in self._sources:
                history.merge(row, self._sources[name].loaded.snapshot)

    def containers(self, workload: Workload | None, pods: list[Pod]) -> list[ContainerAdvice]:
        vpa = self._vpa
        current = targets.current_containers(vpa, workload, pods, self._rows)
        rows = {name: row for name, row in current.items() if not vpa.policy_for(name).off}
        stages = list(self._stages(rows))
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
            for name in sorted({*current, *vpa.status.advice})
        ]

    def _stages(self, rows: dict[str, int]) -> Iterator[tuple[str, dict[str, Advice]]]:
        finish = self._flags.finish()
        # Without the status, which the recommender falls back on where it has no data.
        capped = structs.replace(self._vpa, status=Status())
        free = structs.replace(capped, policies=())
        least = replace(
            _UNFINISHED, pod_min_millis=finish.pod_min_millis, pod_min_bytes=finish.pod_min_bytes
        )
        for name, vpa, how in (
            ("OOM floor", free, _UNFINISHED),
            ("minimum", free, least),
            ("rounding", free, replace(finish, max_allowed={})),
            ("caps", capped, finish),
        ):
            subjects = [Subject(vpa, rows)]
            yield (
                name,
                advise(subjects, self._history, self._flags.classic(), how, now=self._now)[0],
            )

    def _derive(
        self, name: str, resource: str, stages: list[tuple[str, dict[str, Advice]]]
    ) -> Derivation:
        steps = list(self._estimate(name, resource))
        for stage, advised in stages:
            reached = amounts(advised[name].target).get(resource) if name in advised else None
            if reached is not None:
                detail = self._detail(stage, name, resource, siblings=len(advised))
                if detail or not steps or reached != steps[-1].amount:
                    steps.append(Step(stage, detail, reached))
        stored = self._vpa.status.advice.get(name, Advice())
        target, lower, upper = (
            amounts(each).get(resource) for each in (stored.target, stored.lower, stored.upper)
        )
        differs = steps and steps[-1].amount != target
        return Derivation(
            resource,
            _buckets(self._histograms(resource), self._rows[name], _UNITS[resource]),
            steps,
            target,
            lower,
            upper,
            self._discrepancy(name, resource, target) if differs else "",
        )

    def _estimate(self, name: str, resource: str) -> Iterator[Step]:
        strategy, rows = self._flags.classic(), np.array([self._rows[name]])
        side = RESOURCES.index(resource)
        tuning = (strategy.cpu, strategy.memory)[side]
        bare = replace(tuning, margin=0)
        percentile = replace(strategy, cpu=bare, memory=bare).estimate(self._history, rows)[side]
        if percentile.known[0]:
            of = "usage" if resource == CPU else "peaks"
            detail = f"p{tuning.percentiles[TARGET] * 100:g} of the {of}"
            yield Step("percentile", detail, int(percentile.amounts[0, TARGET]))
            padded = strategy.estimate(self._history, rows)[side]
            yield Step("margin", f"+{tuning.margin * 100:g}%", int(padded.amounts[0, TARGET]))

    def _detail(self, stage: str, name: str, resource: str, *, siblings: int) -> str:
        """What a step works with. If nothing, it is shown only where it has an effect."""
        finish, policy = self._flags.finish(), self._vpa.policy_for(name)
        if stage == "OOM floor" and resource == MEMORY:
            floors = self._history.floors(self._rows[name], now=self._now)
            floor = max(floors, key=lambda each: each.need_bytes, default=None)
            if floor:
                ago = span(self._now - floor.at)
                return f"a kill {ago} ago showed a need of {amount(MEMORY, floor.need_bytes)}"
        elif stage == "minimum":
            least = finish.pod_min_millis if resource == CPU else finish.pod_min_bytes
            shared = ", shared by its containers" if siblings > 1 else ""
            return f"{amount(resource, least)} a pod{shared}"
        elif stage == "caps":
            caps = {"minAllowed": policy.min_allowed, "maxAllowed": policy.max_allowed}
            if resource not in policy.max_allowed:
                caps["the recommender's ceiling"] = finish.max_allowed
            given = {label: each[resource] for label, each in caps.items() if resource in each}
            return ", ".join(f"{label} {amount(resource, cap)}" for label, cap in given.items())
        return ""

    def _describe(self, name: str) -> str:
        if self._vpa.policy_for(name).off:
            return "its containerPolicy has the mode Off"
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
