"""The updater's passes."""

import asyncio
from collections.abc import Awaitable, Callable

from updater import queue
from updater.actuator import Actuator
from updater.cases import Case, Gathering
from updater.cluster_autoscaler import can_add_a_node
from updater.executor import OUT_OF_TIME, Executor
from updater.flags import Flags
from updater.metrics import Metrics
from updater.outcome import Outcome, conclusion
from updater.qos import class_change
from updater.reapply import Reapplier
from updater.report import Reporter
from updater.rest import Resting
from updater.rollout import IN_FLIGHT_PASSES, Rollout
from updater.room import Room
from updater.scene import Fleet, Scene
from updater.survey import Assessments, Survey
from updater.webhook import WebhookStatus
from vpa.kube import kinds
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.events import Events
from vpa.kube.policies import Policies
from vpa.kube.wire.pod import decode_pod
from vpa.model.autoscaler import Mode
from vpa.model.lint import lint
from vpa.model.pod import container_names
from vpa.model.reasons import Hold, Reason
from vpa.model.unconfirmed import UnconfirmedLimits
from vpa.program import Context
from vpa.runtime.backlog import Backlog, time_for_a_pass
from vpa.runtime.logs import Logger
from vpa.runtime.workers import for_each, in_slices

log = Logger(__name__)

_REPORTERS = 10
_PODS_A_SLICE = 5000
_SCENES_A_SLICE = 50


class Updater:
    """The steps of a pass are public, so that `vpa explain` can take them for one VPA."""

    def __init__(self, flags: Flags, context: Context) -> None:
        self._flags = flags
        self._context = context
        self._cluster = cluster = context.cluster
        self._clock = cluster.clock
        unfinished = "status.phase!=Succeeded,status.phase!=Failed"
        self.pods = cluster.watch(kinds.POD, decode_pod, fields=unfinished)
        self.policies = policies = Policies(cluster, flags.settings)
        self.view = CachedClusterView(cluster, flags.disable_guards, flags.largest_node, policies)
        events = Events(cluster.client, "vpa-updater", self._clock)
        self._metrics = Metrics(context.registry)
        self._actuator = Actuator(cluster.client, events, self._clock)
        self._executor = Executor(flags, cluster, self.pods, self._actuator, self._metrics)
        self._unconfirmed = UnconfirmedLimits(writes_annotation=True)
        self.pods.listen(self._unconfirmed.follow)
        self._reapplier = Reapplier(cluster, self.pods, self._actuator)
        self._reporter = Reporter(cluster, events)
        self._webhook = WebhookStatus(flags, cluster)
        self._resting = Resting(cluster, self.view)
        self._rollouts: dict[str, Rollout] = {}
        self._unserved, self._unreported = Backlog(), Backlog()
        self._assessments: dict[str, Assessments] = {}

    async def run(self) -> None:
        await self._cluster.start(self._context.tasks)
        self._context.tasks.create_task(self._reapplier.run())
        self._context.health.ready = True
        log.info("Started", vpas=len(self._cluster.autoscalers), pods=len(self.pods))
        async for _ in self._clock.every(self._flags.updater_interval):
            self._context.health.expect_pass(self._flags.updater_interval)
            with log.containing("A pass failed"):
                await self.run_pass()

    async def run_pass(self) -> list[Case]:
        # Either has logged why. Old pods would be miscounted, and back-offs would run on.
        if self._cluster.stale or not self._context.leading:
            self._reapplier.allow([])
            self._metrics.end_pass([], [], set(self._rollouts))
            return []
        watch = self._metrics.steps.start()
        await self._cluster.refresh_custom_targets()
        watch.lap("ListVPAs")
        cases = await self.gather()
        watch.lap("ListPods")
        fleet = await self.survey(cases)
        watch.lap("FilterPods")
        due = await self.line_up(cases, fleet)
        watch.lap("AdmissionInit")
        self._reapplier.allow([c.scene for c in cases if c.scene and not c.at_rest])
        await self._reapplier.catch_up()
        await self.act(due, self._executor.run)
        watch.lap("EvictPods")

        span = time_for_a_pass(self._flags.updater_interval)
        await self._report(cases, deadline=self._clock.monotonic() + span / 2)
        watch.stop()
        return cases

    async def gather(self) -> list[Case]:
        gathering = Gathering(self._cluster, self._cluster.autoscalers)
        async for some in in_slices(self.pods, _PODS_A_SLICE):
            gathering.add(some)
        cases = gathering.cases
        self._rollouts = {
            uid: self._rollouts.get(uid) or Rollout.resume(case.vpa) for uid, case in cases.items()
        }
        self._assessments = {uid: each for uid, each in self._assessments.items() if uid in cases}
        return list(cases.values())

    async def survey(self, cases: list[Case]) -> Fleet:
        """Gives each case its scene, its hold or both, and returns what the scenes share."""
        room = Room(self.view, self.pods)
        started, span = self._clock.monotonic(), time_for_a_pass(self._flags.updater_interval)
        now, unconfirmed = self._clock.now(), self._unconfirmed.of
        fleet = Fleet(self._flags, now, started, self.view, room, started + span, unconfirmed)
        self._resting.settle(cases, now=fleet.now)
        async for some in in_slices((c for c in cases if not c.at_rest), _SCENES_A_SLICE):
            for case in some:
                with log.containing("Could not look at a VPA", vpa=case.vpa):
                    await self._look_at(case, fleet)
        return fleet

    async def _look_at(self, case: Case, fleet: Fleet) -> None:
        vpa, rollout = case.vpa, self._rollouts[case.vpa.uid]
        try:
            settings = self.policies.settings_of(vpa)
        except ValueError as error:
            case.hold = Hold(
                Reason.INVALID_SETTINGS, f"nothing is sized until this is mended: {error}"
            )
            return
        if vpa.problem:
            case.hold = Hold(Reason.INVALID_SETTINGS, vpa.problem)
            return
        if settings.paused:
            case.hold = Hold(
                Reason.PAUSED, "running pods are left alone while the setting paused is on"
            )
        elif case.rival and not case.pods:
            message = f"the older VPA {case.rival} sizes these pods; delete one of the two"
            case.hold = Hold(Reason.SUPERSEDED, message)

        resized = rollout.resizes.review(case.pods, monotonic=fleet.monotonic)
        survey = Survey(vpa, settings, fleet, self._assessments.get(vpa.uid))
        self._assessments[vpa.uid] = survey.assessments
        if any(pod.owner and not pod.owner.built_in for pod in case.pods):
            await self._refresh_scales(case, survey)
        case.scene = survey.scene(case.pods, rollout)
        for pod, summary in resized:
            self._metrics.resized(case.scene)
            await self._actuator.confirm_resize(pod, vpa, summary)

    async def _refresh_scales(self, case: Case, survey: Survey) -> None:
        """A custom kind's size is not watched, and an old reading could let too many pods go."""
        if case.vpa.mode is not Mode.OFF:
            behind = (pod.owner for pod in case.pods if survey.assess(pod).priority.changes)
            owners = {owner for owner in behind if owner and not owner.built_in}
            await self._cluster.scales.refresh(owners, force=True)

    async def line_up(self, cases: list[Case], fleet: Fleet) -> list[tuple[Case, Scene]]:
        due = [(c, c.scene) for c in cases if c.scene and c.scene.candidates]
        if not due:
            return []
        await self._prepare(fleet, cases)
        lacks_a_node = False
        async for some in in_slices(due, _SCENES_A_SLICE):
            lacks_a_node = lacks_a_node or any(queue.lacks_a_node(scene) for _, scene in some)
        if lacks_a_node and "room" not in self._flags.disable_guards:
            where = self._flags.cluster_autoscaler_namespace
            fleet.room.groups_can_grow = await can_add_a_node(self._cluster.client, where)
        held = (each.reason for case in cases if case.scene for each in case.scene.held)
        tickets = [queue.ticket(scene) for _, scene in due]
        return [due[n] for n in queue.order(tickets, short=lacks_a_node or Reason.QUOTA in held)]

    async def act(
        self, due: list[tuple[Case, Scene]], execute: Callable[[Scene], Awaitable[Outcome]]
    ) -> None:
        """Whoever the last passes had no time for goes before all but killed pods."""

        def rank(each: tuple[Case, Scene]) -> tuple[bool, int]:
            case, scene = each
            return not scene.candidates[0].urgent, -self._unserved.waited(case.vpa.uid)

        self._unserved.begin_pass()
        for case, scene in sorted(due, key=rank):
            if self._clock.monotonic() > scene.fleet.deadline:
                case.outcome = Outcome(holds=[OUT_OF_TIME])
                self._unserved.put_off(case.vpa.uid)
                continue
            with log.containing("Could not update a VPA's pods", vpa=case.vpa):
                case.outcome = await execute(scene)
            await asyncio.sleep(0)

    async def _prepare(self, fleet: Fleet, cases: list[Case]) -> None:
        fleet.lease_problem, fleet.webhook_problem = await self._webhook.problems()
        fleet.can_resize = await self._actuator.can_resize()
        fleet.most_in_flight = self._flags.max_pods_in_flight.of(sum(len(c.pods) for c in cases))
        for case in cases:
            rollout = self._rollouts[case.vpa.uid]
            rollout.notice_webhook(self._webhook.start)
            fleet.in_flight += rollout.in_flight
            fleet.restarting[case.vpa.namespace] += rollout.resizes.restarting(
                younger_than=IN_FLIGHT_PASSES
            )

    async def _report(self, cases: list[Case], *, deadline: float) -> None:
        reasons = [case.hold.reason for case in cases if case.at_rest and case.hold]

        async def report(case: Case) -> None:
            with log.containing("Could not report on a VPA", vpa=case.vpa):
                hold = case.hold or (conclusion(case.scene, case.outcome) if case.scene else None)
                if not (hold and case.vpa.name):
                    return
                reasons.append(hold.reason)
                back_off = self._rollouts[case.vpa.uid].back_off
                # A back-off never waits, because the webhook and the next updater go by it.
                if back_off or self._clock.monotonic() < deadline:
                    size_hold = back_off.size_hold if back_off else None
                    findings = list(lint(case.vpa, self._cluster, container_names(case.pods)))
                    if case.scene and (change := class_change(case.scene)):
                        findings.append(change)
                        if hold.reason is Reason.UP_TO_DATE:  # An Event lasts only an hour.
                            hold = Hold(hold.reason, f"{hold.message}; {change.message}")
                    quiet = await self._reporter.report(case.vpa, hold, size_hold, findings)
                    if case.scene:
                        self._resting.note(case.scene, hold, at_most_seconds=quiet)
                else:
                    self._unreported.put_off(case.vpa.uid)

        self._unreported.begin_pass()
        awake = (case for case in cases if not case.at_rest)
        ordered = sorted(awake, key=lambda case: -self._unreported.waited(case.vpa.uid))
        await for_each(ordered, report, workers=_REPORTERS)
        self._reporter.keep_only(set(self._rollouts))
        results = [(case.scene, case.outcome) for case in cases if case.scene]
        self._metrics.end_pass(results, reasons, set(self._rollouts))
