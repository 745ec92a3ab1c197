"""Each pass's work for the VPAs that have `hpa: size`."""

import asyncio
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from msgspec import structs

from recommender.flags import Flags
from recommender.history.coverage import BackfillStatus
from recommender.horizontal.observe import replicas_of, scaled_workload
from recommender.horizontal.pacing import advise
from recommender.horizontal.replicas import Replica, total_of, under
from recommender.model import UsageModel
from recommender.records import RecordField, Records
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.horizontal import decode_horizontal
from vpa.kube.wire.total_demand import wire_total_demand
from vpa.model.autoscaler import Autoscaler
from vpa.model.horizontal import CpuMetric, TotalDemandAdvice
from vpa.model.pod import PodSpec
from vpa.model.reference import Ref
from vpa.model.resources import CPU
from vpa.model.settings import Settings
from vpa.runtime.backlog import has_turn, time_for_a_pass
from vpa.runtime.logs import Logger
from vpa.runtime.workers import for_each, in_slices

log = Logger(__name__)

_FEATURE = "the setting hpa: size"
_VPAS_A_SLICE = 50
# A message names the goal, which drifts. That alone is written once in so many passes.
_REFRESH_PASSES = 60
# Of a pass's time. A record that is not reached is due again in the next.
_TIME_SHARE = 1 / 6


class _Scaled(NamedTuple):
    vpa: Autoscaler
    target: Ref
    settings: Settings
    metrics: list[CpuMetric]
    # By container, as this pass has measured them.
    replicas: dict[str, list[Replica]]


class HorizontalController:
    """Feeds the totals, and writes each step to the VPA's record.

    The status takes its CPU from the record, so it never has a step that the guard cannot tell.
    """

    def __init__(self, flags: Flags, cluster: Cluster, records: Records, model: UsageModel) -> None:
        self._flags = flags
        self._post = flags.post_processing()
        self._cluster = cluster
        self._model = model
        self._autoscalers = cluster.watch(
            kinds.HPA,
            decode_horizontal,
            index=lambda each: each.target,
            needed_for=_FEATURE,
            on_demand=True,
        )
        self._records = records
        self._field = RecordField(
            cluster, records, "totalDemand", manager="vpa-recommender-hpa", needed_for=_FEATURE
        )
        self._scaled: list[_Scaled] = []
        # Those of which it cannot be told whether they are. What they have stands.
        self._unknown: list[Autoscaler] = []
        self._passes = 0

    async def measure(self, vpas: list[Autoscaler], tasks: asyncio.TaskGroup) -> None:
        """After the pass's usage, and before history is read for what the totals lack."""
        await self._select(vpas, tasks)
        tracker, history = self._model.tracker, self._model.history
        begins = {}
        async for some in in_slices(self._scaled, _VPAS_A_SLICE):
            for each in some:
                for container, row in history.containers(each.target).items():
                    begins[row] = history.facts["first_at"].item(row)
                    replicas = each.replicas[container] = replicas_of(
                        tracker, each.target, container
                    )
                    if total := total_of(replicas, history.interval_seconds):
                        at, sample = total
                        history.totals.add(row, at, under(each.metrics, container, sample))
        history.totals.follow(begins, now=self._cluster.clock.now())

    async def advise(
        self, vpas: list[Autoscaler], backfills: Mapping[Ref, BackfillStatus] | None
    ) -> None:
        """Before the statuses are worked out."""
        self._passes += 1
        kept = [*self._unknown, *(each.vpa for each in self._scaled)]
        if self._records.available:
            due: list[tuple[Autoscaler, TotalDemandAdvice | None]] = []
            async for some in in_slices(self._scaled, _VPAS_A_SLICE):
                for each in some:
                    with log.containing("Could not advise from total demand", vpa=each.vpa):
                        advice = self._advice(each, backfills or {})
                        due += [(each.vpa, advice)] if self._is_due(each.vpa, advice) else []
            uids = {vpa.uid for vpa in kept}
            due += [(vpa, None) for vpa in vpas if vpa.uid not in uids and self._recorded(vpa)]
            await self._write(due)
        self._model.cpu_from_totals = {
            vpa.uid: recorded.targets for vpa in kept if (recorded := self._recorded(vpa))
        }

    def _recorded(self, vpa: Autoscaler) -> TotalDemandAdvice | None:
        record = self._records.get(vpa.namespace, vpa.name)
        return record.total_demand if record else None

    async def _select(self, vpas: list[Autoscaler], tasks: asyncio.TaskGroup) -> None:
        self._scaled, self._unknown = [], []
        for vpa in vpas:
            try:
                settings = None if vpa.problem else self._model.settings.followed(vpa)
            except ValueError:
                settings = None
            if settings is None:
                self._unknown.append(vpa)
            elif settings.hpa == "size" and vpa.target:
                await self._cluster.demand(self._autoscalers, tasks)
                found = sorted(self._autoscalers.where(vpa.target), key=lambda each: each.name)
                if metrics := [metric for each in found for metric in each.cpu_metrics]:
                    self._scaled.append(_Scaled(vpa, vpa.target, settings, metrics, {}))
                elif not (self._autoscalers.available or self._autoscalers.forbidden):
                    self._unknown.append(vpa)

    def _advice(
        self, scaled: _Scaled, backfills: Mapping[Ref, BackfillStatus]
    ) -> TotalDemandAdvice | None:
        vpa, model, now = scaled.vpa, self._model, self._cluster.clock.now()
        workload = scaled_workload(
            vpa,
            scaled.settings,
            scaled.metrics,
            model.current(vpa),
            scaled.replicas,
            model.tracker,
            self._post,
            template=self._template(scaled.target),
            loading=scaled.target in backfills and not backfills[scaled.target].loaded,
            now=now,
        )
        if not workload.metrics:
            return None
        last = self._recorded(vpa)
        advice = advise(workload, last, now=now)
        # The status may still be a step behind, if it could not be written.
        previous = {
            name: cpu.millis
            for name, each in vpa.status.advice.items()
            if last and (cpu := each.target.get(CPU)) and last.covers(name, cpu.millis)
        }
        return structs.replace(advice, previous=previous)

    def _template(self, target: Ref) -> PodSpec | None:
        """A custom kind's cannot be read, but that of its ReplicaSet can."""
        owners = (pod.owner for pod in self._model.tracker.pods_of.get(target, ()) if pod.owner)
        found = map(self._cluster.workload, chain([target], owners))
        return next((each.template for each in found if each and each.template), None)

    def _is_due(self, vpa: Autoscaler, advice: TotalDemandAdvice | None) -> bool:
        last = self._recorded(vpa)
        if not (last and advice):
            return last is not advice
        if (last.reason, last.targets) != (advice.reason, advice.targets):
            return True
        its_turn = has_turn(vpa.uid, self._passes, every=_REFRESH_PASSES)
        return last.message != advice.message and (its_turn or not advice.targets)

    async def _write(self, due: list[tuple[Autoscaler, TotalDemandAdvice | None]]) -> None:
        clock = self._cluster.clock
        span = time_for_a_pass(self._flags.recommender_interval) * _TIME_SHARE
        deadline = clock.monotonic() + span

        async def write(each: tuple[Autoscaler, TotalDemandAdvice | None]) -> None:
            vpa, advice = each
            if clock.monotonic() <= deadline:
                await self._field.write(vpa, advice and wire_total_demand(advice))

        await for_each(due, write, workers=self._flags.update_worker_count)
