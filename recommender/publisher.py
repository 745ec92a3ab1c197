"""Writing statuses and checkpoints: only what matters, and no more than fits into a pass."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping

from recommender.checkpoints.keeper import Keeper
from recommender.flags import Flags
from recommender.intake import Intake
from recommender.learner import Learner
from recommender.metrics.overview import Overview, State, state_of
from recommender.metrics.quality import Quality
from recommender.status import Fetch, Findings, matters, memory_rose, new_status
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.status import patch_status
from vpa.kube.wire.autoscaler import encode_status
from vpa.model.autoscaler import Autoscaler
from vpa.model.reference import Ref
from vpa.runtime.backlog import Backlog, has_turn, time_for_a_pass
from vpa.runtime.logs import Logger
from vpa.runtime.workers import for_each

log = Logger(__name__)

_REFRESH_PASSES = 30
_VPAS_A_SLICE = 250
# Of a pass's requests. The rest is for statuses, so that the next pass samples on time.
_CHECKPOINTS_SHARE = 1 / 3
_RETRY_SECONDS = 1.0

_Due = tuple[Autoscaler, str]


class Publisher:
    def __init__(
        self,
        flags: Flags,
        cluster: Cluster,
        learner: Learner,
        keeper: Keeper,
        overview: Overview,
        quality: Quality,
    ) -> None:
        self._flags = flags
        self._cluster = cluster
        self._clock = cluster.clock
        self._learner = learner
        self._keeper = keeper
        self._overview = overview
        self._quality = quality
        # Not from 0, or a process that restarts often would never get to some VPAs' turn.
        self._passes = int(self._clock.now() // flags.recommender_interval)
        self._backlog = Backlog()

    async def write_statuses(
        self,
        vpas: list[Autoscaler],
        killed: Mapping[Ref | None, set[str]],
        intake: Intake,
        fetches: Mapping[Ref, Fetch] | None,
    ) -> None:
        """Those with a kill first, and then those that the last passes had no time for."""
        self._passes += 1
        span = time_for_a_pass(self._flags.recommender_interval) * (1 - _CHECKPOINTS_SHARE)
        deadline = self._clock.monotonic() + span
        self._backlog.begin_pass()
        states: Counter[State] = Counter()

        def rank(vpa: Autoscaler) -> tuple[bool, int]:
            return vpa.target not in killed, -self._backlog.waited(vpa.uid)

        def found(vpas: list[Autoscaler]) -> Iterator[Findings]:
            for start in range(0, len(vpas), _VPAS_A_SLICE):
                some = self._learner.findings(
                    vpas[start : start + _VPAS_A_SLICE],
                    intake.problem,
                    now=self._clock.now(),
                    confined_to=intake.confined_to,
                    fetches=fetches,
                )
                states.update(map(state_of, some))
                self._quality.observe_changes(some, self._learner.tracker.pods_of)
                yield from some

        async def publish(findings: Findings) -> None:
            vpa = findings.vpa
            if self._cluster.client.read_only:
                return  # The election has logged why. What matters now still will next pass.
            if self._clock.monotonic() > deadline and vpa.target not in killed:
                self._backlog.put_off(vpa.uid)
                return
            with log.containing("Could not publish advice", vpa=vpa):
                await self._save_urgent(findings, killed.get(vpa.target, set()))
                await self._write_status(findings)

        ordered = found(sorted(vpas, key=rank))
        await for_each(ordered, publish, workers=self._flags.update_worker_count)
        self._overview.count_objects(states)
        if self._backlog:
            log.warning(
                "Some statuses wait for the next pass; if this lasts, raise --kube-api-qps",
                vpas=len(self._backlog),
            )

    async def save_routine_checkpoints(self, vpas: list[Autoscaler]) -> None:
        if self._cluster.client.read_only:
            return
        flags = self._flags
        due = self._keeper.due(vpas, self._passes)
        if flags.kube_api_qps > 0:
            most = int(flags.kube_api_qps * flags.recommender_interval * _CHECKPOINTS_SHARE)
            due = due[: max(most, flags.update_worker_count)]
        await self._save(due, self._clock.monotonic() + flags.checkpoints_timeout)

    async def save_all_checkpoints(self, killed: Mapping[Ref | None, set[str]]) -> None:
        """The most valuable first, for a caller that may not wait for the last."""
        due = self._keeper.due(self._learner.served(), None)
        due.sort(key=lambda each: each[1] not in killed.get(each[0].target, ()))
        # There is no next pass to make up for a failure.
        while (due := await self._save(due, math.inf)) and not self._cluster.client.read_only:
            await self._clock.sleep(_RETRY_SECONDS)

    async def _save(self, due: list[_Due], deadline: float) -> list[_Due]:
        """Gives those that are worth another try."""
        failed = []

        async def save(item: _Due) -> None:
            with log.containing("Could not save a checkpoint", vpa=item[0]):
                if await self._keeper.save(*item):
                    failed.append(item)

        workers = self._flags.update_worker_count
        # Each worker saves one however short the time, or a short time-out would save nothing.
        in_time = itertools.takewhile(lambda _: self._clock.monotonic() < deadline, due[workers:])
        await for_each(itertools.chain(due[:workers], in_time), save, workers=workers)
        return failed

    async def _save_urgent(self, findings: Findings, killed: set[str]) -> None:
        """Before the status, so that no crash can take back advice that has been published."""
        vpa, urgent = findings.vpa, set(killed)
        for container, advice in findings.advice.items():
            old = vpa.status.advice.get(container)
            if old is None or advice.uncapped != old.uncapped:
                self._keeper.outdate(vpa, container)
                if memory_rose(old, advice):
                    urgent.add(container)
        for container in sorted(urgent):
            self._keeper.outdate(vpa, container)
            await self._keeper.save(vpa, container)

    async def _write_status(self, findings: Findings) -> None:
        vpa, now = findings.vpa, self._clock.now()
        status = new_status(findings, vpa.status, now=now)
        pods = self._learner.tracker.pods_of.get(vpa.target, ()) if vpa.target else ()
        if has_turn(vpa.uid, self._passes, every=_REFRESH_PASSES):
            if status == vpa.status:
                return
        elif not matters(vpa.status, status, pods):
            return
        try:
            await patch_status(
                self._cluster,
                vpa,
                lambda latest: encode_status(new_status(findings, latest.status, now=now)),
            )
        except ApiError as error:
            log.warning("Could not write a status", vpa=vpa, cause=error)
        else:
            if status.advice and not vpa.status.advice:
                self._overview.first_advice(vpa, now=now)
