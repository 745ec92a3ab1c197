"""Writing statuses, peaks and checkpoints: only what matters, and what fits into a pass."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping

from recommender.checkpoints.sync import CheckpointSync
from recommender.feeder import UsageFeeder
from recommender.flags import Flags
from recommender.history.coverage import BackfillStatus
from recommender.metrics.quality import QualityMetrics
from recommender.metrics.recommender import RecommenderMetrics, State, state_of
from recommender.model import UsageModel
from recommender.node_classes.plan import left_to_the_vpa
from recommender.peaks.writer import PeakWriter
from recommender.recommend.status import (
    RecommendationResult,
    matters,
    memory_rose,
    new_status,
)
from recommender.records import RecordField, Records
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.status import patch_status
from vpa.kube.wire.autoscaler import encode_status
from vpa.kube.wire.state import encode_class
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.state import ClassAdvice
from vpa.model.status import Status
from vpa.runtime.backlog import Backlog, has_turn, time_for_a_pass
from vpa.runtime.logs import Logger
from vpa.runtime.workers import for_each

log = Logger(__name__)

_REFRESH_PASSES = 30
_VPAS_A_SLICE = 250
# Of a pass's requests. The rest is for statuses, so that the next pass samples on time.
_CHECKPOINTS_SHARE = 1 / 3
# Of that share.
_PEAKS_SHARE = 1 / 2
_RETRY_SECONDS = 1.0

_Due = tuple[Autoscaler, str]


class Publisher:
    """Writes each pass's statuses, peaks and checkpoints to the API server."""

    def __init__(
        self,
        flags: Flags,
        cluster: Cluster,
        records: Records,
        model: UsageModel,
        checkpoints: CheckpointSync,
        metrics: RecommenderMetrics,
        quality: QualityMetrics,
    ) -> None:
        self._flags = flags
        self._cluster = cluster
        self._clock = cluster.clock
        self._model = model
        self._checkpoints = checkpoints
        self._metrics = metrics
        self._quality = quality
        # Not from 0, or a process that restarts often would never get to some VPAs' turn.
        self._passes = int(self._clock.now() // flags.recommender_interval)
        self._backlog = Backlog()
        self._records = records
        self._left_to_the_vpa: Mapping[str, list[Pod] | None] = {}
        self._peaks = PeakWriter(cluster, records, model.tracker, checkpoints)
        self._classes = RecordField(
            cluster,
            records,
            "nodeClass",
            manager="vpa-recommender-node-class",
            needed_for="the setting size-by",
        )

    async def write_statuses(
        self,
        vpas: list[Autoscaler],
        killed: Mapping[Ref | None, set[str]],
        feeder: UsageFeeder,
        backfills: Mapping[Ref, BackfillStatus] | None,
    ) -> None:
        """Those with a kill first, and then those that the last passes had no time for."""
        self._passes += 1
        span = time_for_a_pass(self._flags.recommender_interval) * (1 - _CHECKPOINTS_SHARE)
        deadline = self._clock.monotonic() + span
        self._backlog.begin_pass()
        self._left_to_the_vpa = left_to_the_vpa(vpas, self._model.tracker.pods_of)
        states: Counter[State] = Counter()

        def rank(vpa: Autoscaler) -> tuple[bool, int]:
            return vpa.target not in killed, -self._backlog.waited(vpa.uid)

        def results(vpas: list[Autoscaler]) -> Iterator[RecommendationResult]:
            for start in range(0, len(vpas), _VPAS_A_SLICE):
                some = self._model.recommend(
                    vpas[start : start + _VPAS_A_SLICE],
                    feeder.problem,
                    now=self._clock.now(),
                    confined_to=feeder.confined_to,
                    backfills=backfills,
                )
                real = [each for each in some if not each.vpa.parent]
                states.update(map(state_of, real))
                self._quality.observe_changes(real, self._model.tracker.pods_of)
                yield from some

        async def publish(result: RecommendationResult) -> None:
            vpa = result.vpa
            if self._cluster.client.read_only:
                return  # The election has logged why. What matters now still will next pass.
            if self._clock.monotonic() > deadline and vpa.target not in killed:
                self._backlog.put_off(vpa.uid)
                return
            with log.containing("Could not publish advice", vpa=vpa):
                await self._save_urgent(result, killed.get(vpa.target, set()))
                await (self._write_class if vpa.parent else self._write_status)(result)

        ordered = results(sorted(vpas, key=rank))
        await for_each(ordered, publish, workers=self._flags.update_worker_count)
        self._metrics.count_objects(states)
        if self._backlog:
            log.warning(
                "Some statuses wait for the next pass; if this lasts, raise --kube-api-qps",
                vpas=len(self._backlog),
            )

    async def forget_classes(self, classes: list[Autoscaler]) -> None:
        """The updater deletes their records in time."""
        for each in classes:
            await self._classes.write(each, None)

    async def save_peaks_and_checkpoints(
        self, vpas: list[Autoscaler], backfills: Mapping[Ref, BackfillStatus] | None
    ) -> None:
        if self._cluster.client.read_only:
            return
        flags, start = self._flags, self._clock.monotonic()
        rate = flags.kube_api_qps if flags.kube_api_qps > 0 else math.inf
        most = rate * flags.recommender_interval * _CHECKPOINTS_SHARE
        span = time_for_a_pass(flags.recommender_interval) * _CHECKPOINTS_SHARE
        spent = await self._peaks.write(
            vpas,
            backfills or {},
            most_requests=most * _PEAKS_SHARE,
            deadline=start + min(span, flags.checkpoints_timeout) * _PEAKS_SHARE,
            workers=flags.update_worker_count,
        )
        due = self._checkpoints.due(vpas, self._passes)
        if math.isfinite(most):
            due = due[: max(int(most) - spent, flags.update_worker_count)]
        await self._save(due, start + flags.checkpoints_timeout)

    async def save_all_checkpoints(
        self, vpas: list[Autoscaler], killed: Mapping[Ref | None, set[str]]
    ) -> None:
        """The most valuable first, for a caller that may not wait for the last."""
        due = self._checkpoints.due(vpas, None)
        due.sort(key=lambda each: each[1] not in killed.get(each[0].target, ()))
        # There is no next pass to make up for a failure.
        while (due := await self._save(due, math.inf)) and not self._cluster.client.read_only:
            await self._clock.sleep(_RETRY_SECONDS)

    async def _save(self, due: list[_Due], deadline: float) -> list[_Due]:
        """Gives those that are worth another try."""
        failed = []

        async def save(item: _Due) -> None:
            with log.containing("Could not save a checkpoint", vpa=item[0]):
                if await self._checkpoints.save(*item):
                    failed.append(item)

        workers = self._flags.update_worker_count
        # Each worker saves one however short the time, or a short time-out would save nothing.
        in_time = itertools.takewhile(lambda _: self._clock.monotonic() < deadline, due[workers:])
        await for_each(itertools.chain(due[:workers], in_time), save, workers=workers)
        return failed

    async def _save_urgent(self, result: RecommendationResult, killed: set[str]) -> None:
        """Before the status, so that no crash can take back advice that has been published."""
        vpa, urgent = result.vpa, set(killed)
        for container, advice in result.advice.items():
            old = vpa.status.advice.get(container)
            if old is None or advice.uncapped != old.uncapped:
                self._checkpoints.outdate(vpa, container)
                if memory_rose(old, advice):
                    urgent.add(container)
        for container in sorted(urgent):
            self._checkpoints.outdate(vpa, container)
            await self._checkpoints.save(vpa, container)

    async def _write_class(self, result: RecommendationResult) -> None:
        """A class has no VPA's status for its advice to be in, so that goes to its record."""
        vpa = result.vpa
        record = self._records.get(vpa.namespace, vpa.name)
        stored = record.node_class if record else None
        assert vpa.node_class
        begins = result.first_sample_at and float(int(result.first_sample_at))
        new = ClassAdvice(
            vpa.real.name, vpa.node_class, result.advice, self._flags.recommender_name, begins
        )
        same = stored and (stored.recommender, stored.history_begins) == (new.recommender, begins)
        if not (stored and same) or self._is_due(vpa, Status(stored.advice), Status(new.advice)):
            await self._classes.write(vpa, encode_class(new))

    def _is_due(self, vpa: Autoscaler, old: Status, new: Status) -> bool:
        if has_turn(vpa.uid, self._passes, every=_REFRESH_PASSES):
            return new != old
        pods = self._model.tracker.pods_of.get(vpa.target, ()) if vpa.target else ()
        return matters(old, new, self._left_to_the_vpa.get(vpa.uid, pods))

    async def _write_status(self, result: RecommendationResult) -> None:
        vpa, now = result.vpa, self._clock.now()
        status = new_status(result, vpa.status, now=now)
        if not self._is_due(vpa, vpa.status, status):
            return
        try:
            await patch_status(
                self._cluster,
                vpa,
                lambda latest: encode_status(new_status(result, latest.status, now=now)),
            )
        except ApiError as error:
            log.warning("Could not write a status", vpa=vpa, cause=error)
        else:
            if status.advice and not vpa.status.advice:
                self._metrics.first_advice(vpa, now=now)
