"""The recommender's passes."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

from recommender.checkpoints.store import Store
from recommender.checkpoints.sync import CheckpointSync
from recommender.feeder import UsageFeeder
from recommender.flags import Flags
from recommender.horizontal.controller import HorizontalController
from recommender.metrics.per_vpa import PerVpaMetrics
from recommender.metrics.quality import QualityMetrics
from recommender.metrics.recommender import RecommenderMetrics
from recommender.model import UsageModel
from recommender.node_classes.registry import ClassRegistry
from recommender.policies.controller import PolicyController
from recommender.publisher import Publisher
from recommender.sources.factory import open_sources
from recommender.sources.flags import EXTERNAL
from recommender.sources.oom_kills import OomWatcher
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.policies import Policies
from vpa.kube.reflector import explain_refusal
from vpa.kube.wire.pod import decode_pod
from vpa.kube.wire.state import decode_recommender_record
from vpa.model.autoscaler import Autoscaler
from vpa.program import Context
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger
from vpa.runtime.metrics import Steps
from vpa.runtime.workers import in_slices

log = Logger(__name__)

_PODS_A_SLICE = 2000
_LAST_WRITES_SECONDS = 10.0
# How long a pass waits for history: the first, and one that has found a new VPA.
_FIRST_PATIENCE_SECONDS = 15.0
_LATER_PATIENCE_SECONDS = 2.0
# And for the kills of child processes, which otherwise go into the next pass.
_POLL_PATIENCE_SECONDS = 1.0


class Recommender:
    """Puts the parts together, and runs them in order once an interval."""

    def __init__(self, flags: Flags, context: Context) -> None:
        self._flags = flags
        self._context = context
        self._cluster = cluster = context.cluster
        self._clock = cluster.clock
        self._steps = Steps("vpa_recommender_", context.registry)
        # Pending ones too, for their kills: a native sidecar that dies at start keeps its pod so.
        self.pods = cluster.watch(kinds.POD, decode_pod)
        self._kills = OomWatcher(cluster, self.pods)
        self._policies = Policies(cluster, flags.default_settings())
        self.model = UsageModel(flags, cluster, self._policies)
        self._store = Store(cluster)
        self._checkpoints = CheckpointSync(self._store, self.model.tracker, self._clock)
        self._metrics = RecommenderMetrics(self.model.history, context.registry)
        self._quality = QualityMetrics(self.model.history, context.registry)
        self.pods.listen(self._metrics.count_resources)
        if flags.per_vpa_metrics:
            context.registry.register(PerVpaMetrics(self.model))
        source, self._backfill, self._child_kills = open_sources(
            flags,
            context,
            self.model.tracker,
            self.pods,
            self._kills,
            lambda: {vpa.namespace for vpa in self.model.served()},
        )
        self._feeder = UsageFeeder(source, self.model, self._metrics, self._quality, self._clock)
        records = cluster.watch(
            kinds.STATE,
            decode_recommender_record,
            needed_for="recording memory peaks, and the settings size-by and hpa: size",
            when=kinds.STATE.group,
        )
        self._publisher = Publisher(
            flags, cluster, records, self.model, self._checkpoints, self._metrics, self._quality
        )
        self._classes = ClassRegistry(
            self.model.history, self.model.settings, self._kills.nodes, records
        )
        self._horizontal = HorizontalController(flags, cluster, records, self.model)
        self._policy_controller = PolicyController(cluster, self._policies)
        # Half a pass, so that a source that hangs does not hold up kills and statuses for long.
        self._usage_timeout = min(max(flags.recommender_interval / 2, 5), 30)
        self._passes = 0
        self._collect_at = self._clock.monotonic() + flags.checkpoints_gc_interval

    async def run(self) -> None:
        if self._flags.live_source != EXTERNAL:  # That one asks by the VPAs' namespaces.
            self._feeder.read_ahead(timeout=self._usage_timeout)
        await self._cluster.start(self._context.tasks)
        await self._check_checkpoints()
        self._context.health.ready = True
        log.info("Started", vpas=len(self._cluster.autoscalers), pods=len(self.pods))
        try:
            async for _ in self._clock.every(self._flags.recommender_interval):
                self._context.health.expect_pass(self._flags.recommender_interval)
                with log.containing("A pass failed"):
                    await self.run_pass()
        finally:
            if self._context.leading:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LAST_WRITES_SECONDS):
                        await self.save_all()

    async def run_pass(self) -> None:
        watch = self._steps.start()
        self._passes += 1
        await self._cluster.refresh_custom_targets()
        served = self.model.served()
        self._classes.follow(served, self.pods, now=self._clock.now())
        served += self._classes.autoscalers
        try:
            await self._checkpoints.load(served)
        except ApiError as error:
            log.warning("Could not load checkpoints; new VPAs wait for them", cause=error)
        served = self._checkpoints.obey_resets(served)
        watch.lap("LoadVPAs")

        attaching = self.model.attach(
            (pod for pod in self.pods if not pod.pending), self._classes.keys
        )
        attached = [pod async for some in in_slices(attaching, _PODS_A_SLICE) for pod in some]
        self.model.follow(attached, served)
        watch.lap("LoadPods")

        loaded = [vpa for vpa in served if self._checkpoints.loaded(vpa)]
        real = [vpa for vpa in loaded if not vpa.parent]
        self._quality.aim(real)
        await self._feeder.add_usage(timeout=self._usage_timeout)
        await self._horizontal.measure(real, self._context.tasks)
        # Before history, so that it begins to count no later than history ends.
        if self._child_kills:
            await self._child_kills.advance(self._context.tasks, patience=_POLL_PATIENCE_SECONDS)
        # After checkpoints and live usage, which decide what is left for it to read.
        await self._add_history(real)
        killed = self._feeder.add_kills(self._kills.drain(), self._checkpoints.restored)
        self.model.tracker.drop_vanished()
        watch.lap("LoadMetrics")

        backfills = self._backfill.states if self._backfill else None
        await self._horizontal.advise(real, backfills)
        await self._publisher.write_statuses(loaded, killed, self._feeder, backfills)
        await self._publisher.forget_classes(self._classes.forgotten)
        watch.lap("UpdateVPAs")

        await self._publisher.save_peaks_and_checkpoints(loaded, backfills)
        watch.lap("MaintainCheckpoints")

        await self._collect(served)
        # The VPAs that policies create name no recommender, so they are the default one's.
        if self._flags.recommender_name == "default":
            await self._policy_controller.run_pass()
        watch.lap("GarbageCollect")
        watch.stop()

    async def save_all(self) -> None:
        """What a last pass would save, and the kills that have come since the one before."""
        killed = self._feeder.add_kills(self._kills.drain(), self._checkpoints.restored)
        served = self.model.served() + self._classes.autoscalers
        await self._publisher.save_all_checkpoints(served, killed)

    async def _check_checkpoints(self) -> None:
        path = kinds.CHECKPOINT.path(self._cluster.scope.namespace)
        try:
            await self._cluster.client.get(path, {"limit": "1"})
        except ApiError as error:
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                return
            refusal = explain_refusal(kinds.CHECKPOINT, error)
            if not self._backfill:
                raise FatalError(refusal) from None
            log.warning("Going on with Prometheus's history and no checkpoints", cause=refusal)
            self._checkpoints.enabled = False

    async def _add_history(self, vpas: list[Autoscaler]) -> None:
        if self._backfill is None:
            return
        patience = _FIRST_PATIENCE_SECONDS if self._passes == 1 else _LATER_PATIENCE_SECONDS
        by_target = {vpa.target: vpa for vpa in vpas if vpa.target}
        await self._backfill.advance(by_target, self._context.tasks, patience=patience)
        for workload, container in self._backfill.changed:
            if workload in by_target:
                self._checkpoints.outdate(by_target[workload], container)
        self._backfill.changed.clear()

    async def _collect(self, served: list[Autoscaler]) -> None:
        if self._clock.monotonic() < self._collect_at or self._cluster.stale:
            return
        self._collect_at = self._clock.monotonic() + self._flags.checkpoints_gc_interval
        try:
            await self._checkpoints.collect(self.model.expire(served, now=self._clock.now()))
        except ApiError as error:
            log.warning("Could not collect checkpoints", cause=error)
