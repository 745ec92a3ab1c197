"""A pass of the real updater over one VPA, in which nothing is sent."""

import asyncio
from dataclasses import replace

from prometheus_client import CollectorRegistry

from kubectl_vpa.cluster.connection import fill
from kubectl_vpa.explain.record import Amounts, PodAction, amounts
from kubectl_vpa.output.terminal import span
from updater.actuator import Actuator
from updater.cases import Case
from updater.executor import Executor
from updater.flags import Flags
from updater.loop import Updater
from updater.metrics import Metrics
from updater.outcome import Outcome
from updater.room import Room
from updater.rules import decide
from updater.scene import Candidate, Move, Scene
from updater.survey import Survey
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.events import Events
from vpa.kube.wire.pod import decode_pod
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Hold, Reason
from vpa.program import Context
from vpa.runtime.health import Health


class _Idle(Actuator):
    """Every request succeeds, and none is made."""

    async def evict(self, move: Move, vpa: Autoscaler) -> None:
        return None

    async def resize(self, move: Move, vpa: Autoscaler) -> None:
        return None

    async def ask_to_evict(self, pod: Pod, *, dry_run: bool) -> None:
        return None


class Rehearsal:
    """As an updater that has just started: of earlier passes it knows what the conditions say."""

    def __init__(self, flags: Flags, cluster: Cluster) -> None:
        self._flags = flags = replace(flags, eviction_rate_limit=-1)  # It would be waited for.
        self._cluster = cluster
        context = Context(cluster, Health(cluster.clock), CollectorRegistry(), asyncio.TaskGroup())
        self.updater = updater = Updater(flags, context)
        idle = _Idle(cluster.client, Events(cluster.client, "vpa", cluster.clock), cluster.clock)
        self._executor = Executor(flags, cluster, updater.pods, idle, Metrics(CollectorRegistry()))
        self._verdicts: dict[str, Move | Hold] = {}
        self.notes: list[str] = []

    async def run(self, name: str) -> Case:
        """A pass without its last step: the status and the Events are the real updater's."""
        updater = self.updater
        (case,) = (each for each in await updater.gather() if each.vpa.name == name)
        fleet = await updater.survey([case])
        # Only if a pod is due, since all pods of a large cluster take long to read.
        if case.scene and case.scene.candidates:
            fleet.room = await self._room_among_all_pods() or fleet.room
        await updater.act(await updater.line_up([case], fleet), self._execute)
        return case

    def fates(self, case: Case) -> list[PodAction]:
        return [self._fate(pod, case) for pod in sorted(case.pods, key=lambda pod: pod.name)]

    async def _room_among_all_pods(self) -> Room | None:
        everywhere = self._cluster.watch(kinds.POD, decode_pod, scoped=False, needed_for="room")
        await fill(self._cluster)
        if everywhere.available:
            return Room(self.updater.view, [pod for pod in everywhere if not pod.finished])
        self.notes.append("Room on the nodes is counted without other namespaces' pods.")
        return None

    async def _execute(self, scene: Scene) -> Outcome:
        """Goes one pod at a time, since an outcome does not say which pod a hold was for."""

        def resizes(candidate: Candidate) -> bool:
            verdict = decide(candidate, scene)
            return isinstance(verdict, Move) and verdict.resize is not None

        whole = Outcome()
        for candidate in sorted(scene.candidates, key=resizes, reverse=True):
            part = await self._executor.run(replace(scene, candidates=[candidate]))
            self._verdicts[candidate.pod.uid] = part.moves[0] if part.moves else part.holds[0]
            whole.moves += part.moves
            whole.holds += part.holds
        return whole

    def _fate(self, pod: Pod, case: Case) -> PodAction:
        has, verdict = _requests(pod.actual), self._verdicts.get(pod.uid)
        if isinstance(verdict, Move):
            cause = verdict.candidate.cause
            restarts = "; that restarts it" if verdict.resize and verdict.disrupts else ""
            after = _requests(verdict.after)
            return PodAction(
                pod.name, has, verdict.action, Reason.IN_PROGRESS, f"{cause}{restarts}", after
            )
        if verdict:
            return PodAction(pod.name, has, "wait", *verdict)
        return PodAction(pod.name, has, "keep", *(case.hold or self._why_kept(pod, case)))

    def _why_kept(self, pod: Pod, case: Case) -> Hold:
        """The updater has nothing to say of a pod that is no candidate."""
        vpa, flags = case.vpa, self._flags
        if pod.deleting:
            return Hold(Reason.IN_PROGRESS, "it is on its way out")
        if vpa.mode is Mode.OFF:
            return Hold(Reason.UPDATE_MODE, "in mode Off the advice is only shown")
        if not pod.live:
            return Hold(Reason.NOT_READY, "it is on no node yet")
        if not (vpa.status.advice and case.scene):
            return Hold(Reason.NO_RECOMMENDATION, "there is no advice yet")
        if pod.uid in case.scene.unsettled:
            return case.scene.unsettled[pod.uid]
        if pod.boosted and flags.feature_gates.cpu_startup_boost:
            return Hold(Reason.BOOSTED, "its startup boost is not over")
        survey = Survey(vpa, self.updater.policies.settings_of(vpa), case.scene.fleet)
        sizing, priority = survey.assess(pod)
        if priority.changes:
            age = span(flags.in_recommendation_bounds_eviction_lifetime_threshold)
            return Hold(
                Reason.UP_TO_DATE,
                f"within the bounds and {priority.diff:.0%} off the target; "
                f"an update takes {flags.pod_update_threshold:.0%} and an age of {age}",
            )
        if sizing.held:
            return Hold(sizing.held[0].reason, sizing.held[0].message)
        return Hold(Reason.UP_TO_DATE, "it has the advised requests")


def _requests(spec: PodSpec) -> dict[str, Amounts]:
    return {each.name: amounts(each.resources.requests) for each in spec.lasting}
