"""The updater's passes: snapshot, review, plan, apply, report."""

import asyncio
from dataclasses import replace

from updater.apply.applier import OUT_OF_TIME, Applier
from updater.apply.pods import PodRequests
from updater.apply.reapply import Reapplier
from updater.apply.rollouts import RolloutRequests
from updater.flags import Flags
from updater.metrics import Metrics
from updater.plan import queue
from updater.plan.budgets import Budgets
from updater.plan.candidates import Selection, select
from updater.plan.planner import Plan, plan
from updater.progress.handover import with_arrivals
from updater.progress.probation.watches import questions
from updater.progress.review import review
from updater.progress.state import UpdateState
from updater.record.store import StateStore
from updater.snapshot.changes import Changes
from updater.snapshot.cluster import ClusterSnapshot
from updater.snapshot.grouping import VpaPods
from updater.snapshot.observer import Observer
from updater.snapshot.prometheus import Prometheus
from updater.status.reporter import Report, Reporter
from vpa.kube.events import Events
from vpa.model.reasons import Hold
from vpa.program import Context
from vpa.runtime.backlog import Backlog, time_for_a_pass
from vpa.runtime.logs import Logger
from vpa.runtime.workers import one_by_one

log = Logger(__name__)


class Updater:
    def __init__(self, flags: Flags, context: Context) -> None:
        self._flags, self._context = flags, context
        self._cluster, self._clock = cluster, clock = context.cluster, context.cluster.clock
        events = Events(cluster.client, "vpa-updater", clock)
        self.observer = observer = Observer(flags, cluster)
        self._changes = Changes(cluster, observer.view)
        self._states = states = StateStore(cluster, observer.records)
        self._metrics = metrics = Metrics(context.registry)
        self._requests = requests = PodRequests(cluster.client, events)
        self._rollouts = rollouts = RolloutRequests(cluster.client, events, states, metrics)
        self._applier = Applier(flags, cluster, observer.pods, requests, rollouts, states, metrics)
        self._reapplier = Reapplier(cluster, observer, requests)
        self._prometheus = Prometheus(flags, clock)
        self._reporter = Reporter(cluster, events, states, self._changes, metrics)
        self._wanting_more, self._unserved = Backlog(), Backlog()

    async def run(self) -> None:
        await self._cluster.start(self._context.tasks)
        self._context.tasks.create_task(self._reapplier.run())
        self._context.health.ready = True
        log.info("Started", vpas=len(self._cluster.autoscalers), pods=len(self.observer.pods))
        async for _ in self._clock.every(self._flags.updater_interval):
            self._context.health.expect_pass(self._flags.updater_interval)
            with log.containing("A pass failed"):
                await self.run_pass()

    async def run_pass(self) -> None:
        # Either has logged why. Old pods would be miscounted, and patience would run out.
        if self._cluster.stale or not self._context.leading:
            self._reapplier.allow([])
            self._metrics.end_pass(set())
            return
        watch, span = self._metrics.steps.start(), time_for_a_pass(self._flags.updater_interval)
        await self._cluster.refresh_custom_targets()
        watch.lap("ListVPAs")
        cluster = await self.observer.cluster(self.observer.pods)
        watch.lap("AdmissionInit")
        groups = await self.observer.pods_by_vpa()
        watch.lap("ListPods")
        due = await self._changes.due(groups, now=cluster.now)
        selections, reports = await self._select(due, cluster)
        watch.lap("FilterPods")
        self._reapplier.allow(selections)
        await self._reapplier.catch_up()
        await self._rollouts.undo_failed(selections)
        plans = await self._act(selections, groups, deadline=cluster.monotonic + span)
        watch.lap("EvictPods")
        self._reporter.keep_only(uids := {group.vpa.uid for group in groups})
        selections.sort(key=lambda each: not each.context.vpa.parent)
        async for selection in one_by_one(selections):
            reports += self._report_on(selection, plans.get(selection.context.vpa.uid))
        await self._reporter.write(reports, deadline=self._clock.monotonic() + span / 2)
        await self._states.forget_all_but(group.vpa for group in groups)
        self._metrics.end_pass(uids)
        self._metrics.keep_only(uids)
        watch.stop()

    async def _select(
        self, due: list[VpaPods], cluster: ClusterSnapshot
    ) -> tuple[list[Selection], list[Report]]:
        """Of an idle workload only its report is kept, since in a first pass all are due."""
        selections, reports = [], []
        self._wanting_more.begin_pass()
        for uid in filter(self._wanting_more.waited, self._changes.settled):
            self._wanting_more.put_off(uid)  # It is held as it was.
        related = await self._related_states(due, cluster)
        async for group in one_by_one(due):
            with log.containing("Could not look at a VPA", vpa=group.vpa):
                others = related.get((group.vpa.namespace, group.vpa.real.name))
                selection = await self._look_at(group, cluster, others)
                if queue.is_idle(selection) and not self._reapplier.marked(selection):
                    reports += self._report_on(selection)
                else:
                    selections.append(selection)
        return selections, reports

    async def _look_at(
        self, group: VpaPods, cluster: ClusterSnapshot, others: list[UpdateState] | None
    ) -> Selection:
        workload = await self.observer.workload(group, cluster)
        state = self._states.of(workload)
        if others:
            state = with_arrivals(state, workload, others)
        if asked := questions(state.probation, workload):
            workload = replace(workload, readings=await self._prometheus.read(asked))
        state = review(state, workload)
        self._metrics.reviewed(state.probation)
        self._states.remember(group.vpa, state)
        selection = select(workload, state)
        if queue.wants_more(selection):
            self._wanting_more.put_off(group.vpa.uid)
        for pod, summary in state.resizes.finished:
            self._metrics.resized(workload)
            await self._requests.confirm_resize(pod, group.vpa.real, summary)
        return selection

    async def _related_states(
        self, due: list[VpaPods], cluster: ClusterSnapshot
    ) -> dict[tuple[str, str], list[UpdateState]]:
        """Of the VPAs with classes of nodes, before any review drops a pod that has moved."""
        async for group in one_by_one(each for each in due if each.replicas is not None):
            if not self._states.remembered([group.vpa]):
                with log.containing("Could not look at a VPA", vpa=group.vpa):
                    workload = await self.observer.workload(group, cluster)
                    self._states.remember(group.vpa, self._states.of(workload))
        return self._states.by_vpa()

    async def _act(
        self, selections: list[Selection], groups: list[VpaPods], *, deadline: float
    ) -> dict[str, Plan]:
        """By the VPA's UID, the plans that had a candidate, as they were carried out."""
        self._unserved.begin_pass()
        if not (due := [each for each in selections if each.candidates]):
            return {}
        lacks_a_node, plans = False, {}
        async for selection in one_by_one(due):
            lacks_a_node = lacks_a_node or queue.lacks_a_node(selection)
        budgets = Budgets.left_by(
            self._states.remembered(group.vpa for group in groups),
            self._flags.max_pods_in_flight.of(sum(len(group.pods) for group in groups)),
            can_add_node=lacks_a_node and await self.observer.can_add_node(),
        )
        tight = any(map(queue.lacks_quota, selections))
        tickets = [queue.ticket(each, self._wanting_more, self._unserved) for each in due]
        for selection in (due[n] for n in queue.order(tickets, short=lacks_a_node or tight)):
            vpa = selection.context.vpa
            if self._clock.monotonic() > deadline:
                self._unserved.put_off(vpa.uid)
                late: dict[object, Hold] = {c.pod.uid: OUT_OF_TIME for c in selection.candidates}
                plans[vpa.uid] = plan(selection, budgets, late)
                continue
            with log.containing("Could not update a VPA's pods", vpa=vpa):
                plans[vpa.uid] = await self._applier.apply(selection, budgets, deadline=deadline)
                budgets = plans[vpa.uid].after.budgets
                self._states.remember(vpa, plans[vpa.uid].after.state)
            await asyncio.sleep(0)
        return plans

    def _report_on(self, selection: Selection, made: Plan | None = None) -> list[Report]:
        """At most one. Without a plan, there is a report only if none was needed."""
        vpa = selection.context.vpa
        with log.containing("Could not report on a VPA", vpa=vpa):
            if vpa.name and (made or not selection.candidates):
                return [self._reporter.report_on(selection, made or plan(selection, Budgets()))]
        return []
