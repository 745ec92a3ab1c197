"""The recommender's passes."""

import asyncio
import itertools
import math
from contextlib import suppress
from http import HTTPStatus

from recommender.checkpoints.codec import FUTURE_SECONDS
from recommender.checkpoints.keeper import Keeper
from recommender.checkpoints.store import Store
from recommender.flags import Flags
from recommender.learner import Learner
from recommender.status import Findings, matters, memory_rose, new_status
from recommender.usage.kills import Kills
from recommender.usage.metrics_server import MetricsServer
from recommender.usage.source import SourceError
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.kube.reflector import explain_refusal
from vpa.kube.status import patch_status
from vpa.kube.wire.autoscaler import encode_status
from vpa.kube.wire.pod import decode_pod
from vpa.model.autoscaler import Autoscaler
from vpa.model.reference import Ref
from vpa.program import Context
from vpa.runtime.errors import FatalError
from vpa.runtime.logs import Logger
from vpa.runtime.metrics import Steps
from vpa.runtime.workers import for_each

log = Logger(__name__)

_REFRESH_PASSES = 10
_LAST_WRITES_SECONDS = 10.0


class Recommender:
    def __init__(self, flags: Flags, context: Context) -> None:
        self._flags = flags
        self._context = context
        self._cluster = cluster = context.cluster
        self._clock = cluster.clock
        self._steps = Steps("vpa_recommender_", context.registry)
        self._source = MetricsServer(cluster.client, cluster.scope.namespace)
        self.pods = cluster.watch(kinds.POD, decode_pod, fields="status.phase!=Pending")
        self._kills = Kills(cluster, self.pods)
        self.learner = Learner(flags, cluster)
        self._store = Store(cluster)
        self._keeper = Keeper(self._store, self.learner.tracker, self._clock)
        self._passes = 0
        self._usage_problem = ""
        self._collect_at = self._clock.monotonic() + flags.checkpoints_gc_interval

    async def run(self) -> None:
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
                        await self._save_checkpoints(self.learner.served(), None, math.inf)

    async def run_pass(self) -> None:
        watch = self._steps.start()
        self._passes += 1
        await self._cluster.refresh_custom_targets()
        served = self.learner.served()
        try:
            await self._keeper.load(served)
        except ApiError as error:
            log.warning("Could not load checkpoints; new VPAs wait for them", cause=error)
        watch.lap("LoadVPAs")

        self.learner.follow(self.pods, served)
        watch.lap("LoadPods")

        await self._add_usage()
        killed = self._add_kills()
        self.learner.tracker.drop_vanished()
        watch.lap("LoadMetrics")

        loaded = [vpa for vpa in served if self._keeper.loaded(vpa)]
        found = self.learner.findings(loaded, self._usage_problem, now=self._clock.now())
        found.sort(key=lambda findings: findings.vpa.target not in killed)
        await for_each(
            found,
            lambda findings: self._publish(findings, killed),
            workers=self._flags.update_worker_count,
        )
        watch.lap("UpdateVPAs")

        deadline = self._clock.monotonic() + self._flags.checkpoints_timeout
        await self._save_checkpoints(loaded, self._passes, deadline)
        watch.lap("MaintainCheckpoints")

        await self._collect(served)
        watch.lap("GarbageCollect")
        watch.stop()

    async def _check_checkpoints(self) -> None:
        path = kinds.CHECKPOINT.path(self._cluster.scope.namespace)
        try:
            await self._cluster.client.get(path, {"limit": "1"})
        except ApiError as error:
            if error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise FatalError(explain_refusal(kinds.CHECKPOINT, error)) from None

    async def _add_usage(self) -> None:
        problem = ""
        try:
            # Half a pass, so that a source that hangs does not hold up kills and statuses for long.
            timeout = min(max(self._flags.recommender_interval / 2, 5), 30)
            readings = await self._source.read(timeout=timeout)
        except SourceError as error:
            problem = str(error)
        else:
            # A sample from the far future would outweigh all history, and all that is to come.
            horizon = self._clock.now() + FUTURE_SECONDS
            self.learner.tracker.add_usage(each for each in readings if 0 < each.at < horizon)
        if problem and not self._usage_problem:
            log.warning("Usage is unavailable", cause=problem)
        elif self._usage_problem and not problem:
            log.info("Usage is available again")
        self._usage_problem = problem

    def _add_kills(self) -> dict[Ref | None, set[str]]:
        """Gives the containers that were killed, by workload."""
        killed: dict[Ref | None, set[str]] = {}
        for each in self._kills.drain():
            for workload, need in self.learner.add_kill(each, self._keeper.restored).items():
                killed.setdefault(workload, set()).add(each.container)
                pod = f"{each.pod.namespace}/{each.pod.name}"
                log.info("Counted an OOM kill", pod=pod, container=each.container, need_bytes=need)
        return killed

    async def _publish(self, findings: Findings, killed: dict[Ref | None, set[str]]) -> None:
        vpa, now = findings.vpa, self._clock.now()
        with log.containing("Could not publish advice", vpa=vpa):
            old, urgent = vpa.status.advice, set(killed.get(vpa.target, ()))
            for container, advice in findings.advice.items():
                if container not in old or advice.uncapped != old[container].uncapped:
                    self._keeper.outdate(vpa, container)
                    if memory_rose(old.get(container), advice):
                        urgent.add(container)
            # Before the status, so that no crash can take back advice that has been published.
            for container in sorted(urgent):
                self._keeper.outdate(vpa, container)
                await self._keeper.save(vpa, container)

            status = new_status(findings, vpa.status, now=now)
            its_turn = (hash(vpa.uid) + self._passes) % _REFRESH_PASSES == 0
            if status == vpa.status or not (its_turn or matters(vpa.status, status)):
                return
            try:
                await patch_status(
                    self._cluster,
                    vpa,
                    lambda latest: encode_status(new_status(findings, latest.status, now=now)),
                )
            except ApiError as error:
                log.warning("Could not write a status", vpa=vpa, cause=error)

    async def _save_checkpoints(
        self, vpas: list[Autoscaler], turn: int | None, deadline: float
    ) -> None:
        async def save(item: tuple[Autoscaler, str]) -> None:
            with log.containing("Could not save a checkpoint", vpa=item[0]):
                await self._keeper.save(*item)

        due, workers = self._keeper.due(vpas, turn), self._flags.update_worker_count
        # Each worker saves one however short the time, or a short time-out would save nothing.
        in_time = itertools.takewhile(lambda _: self._clock.monotonic() < deadline, due[workers:])
        await for_each(itertools.chain(due[:workers], in_time), save, workers=workers)

    async def _collect(self, served: list[Autoscaler]) -> None:
        if self._clock.monotonic() < self._collect_at or self._cluster.stale:
            return
        self._collect_at = self._clock.monotonic() + self._flags.checkpoints_gc_interval
        try:
            await self._keeper.collect(self.learner.expire(served, now=self._clock.now()))
        except ApiError as error:
            log.warning("Could not collect checkpoints", cause=error)
