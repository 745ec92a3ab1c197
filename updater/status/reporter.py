"""The end of a pass: each workload's condition, Events and record, as far as there is time."""

from math import inf
from typing import NamedTuple

from updater.metrics import Metrics
from updater.plan.candidates import Selection
from updater.plan.planner import Plan
from updater.record.store import StateStore
from updater.snapshot.changes import Changes
from updater.snapshot.quota_needs import QuotaNeeds
from updater.status.node_classes import ClassHolds
from updater.status.publisher import Publisher
from updater.status.statement import Statement, statement_on
from updater.status.summary import summarize
from vpa.kube.cluster import Cluster
from vpa.kube.events import Events
from vpa.model.autoscaler import Autoscaler
from vpa.runtime.backlog import Backlog
from vpa.runtime.logs import Logger
from vpa.runtime.workers import for_each

log = Logger(__name__)

_WRITERS = 10


class Report(NamedTuple):
    """What there is to write for one workload. It takes far less memory than its plan."""

    vpa: Autoscaler
    # None for a class of nodes, which has no status.
    statement: Statement | None
    # The record's fields, unless it has them already.
    record: bytes | None
    backs_off: bool
    can_wait: bool
    seen_at: float
    look_again_at: float
    quota_needs: QuotaNeeds


class Reporter:
    def __init__(
        self,
        cluster: Cluster,
        events: Events,
        states: StateStore,
        changes: Changes,
        metrics: Metrics,
    ) -> None:
        self._clock, self._states, self._changes = cluster.clock, states, changes
        self._metrics, self._publisher = metrics, Publisher(cluster, events)
        self._class_holds, self._unwritten = ClassHolds(), Backlog()

    def keep_only(self, uids: set[str]) -> None:
        self._class_holds.keep_only(uids)
        self._publisher.keep_only(uids)

    def report_on(self, selection: Selection, made: Plan) -> Report:
        """Give it a VPA after its classes of nodes, since it tells of them too."""
        workload, state = selection.context.workload, made.after.state
        hold = self._class_holds.note(made.after, summarize(selection, made))
        self._metrics.note(selection, made, hold.reason)
        # A back-off's start and end never wait, nor does a floor: the webhook goes by them.
        urgent = state.back_off or workload.size_hold or not workload.sizer.bounds_are_recorded
        return Report(
            workload.vpa,
            None if workload.vpa.parent else statement_on(workload, state, hold),
            self._states.unsaved(workload, state),
            backs_off=state.back_off is not None,
            can_wait=not urgent,
            seen_at=workload.cluster.now,
            look_again_at=made.look_again_at,
            quota_needs=workload.sizer.quota_needs,
        )

    async def write(self, reports: list[Report], *, deadline: float) -> None:
        """It empties the list on the way, which leaves memory for the records that come back."""

        async def write_or_put_off(report: Report) -> None:
            if report.can_wait and self._clock.monotonic() > deadline:
                self._unwritten.put_off(report.vpa.uid)
                return
            with log.containing("Could not report on a VPA", vpa=report.vpa):
                await self._write(report)

        def rank(report: Report) -> tuple[bool, int, bool]:
            at_rest = report.look_again_at > report.seen_at
            return report.can_wait, -self._unwritten.waited(report.vpa.uid), at_rest

        self._unwritten.begin_pass()
        reports[:] = sorted(reports, key=rank)[::-1]  # So that `pop` gives the first.
        in_turn = (reports.pop() for _ in range(len(reports)))
        await for_each(in_turn, write_or_put_off, workers=_WRITERS)

    async def _write(self, report: Report) -> None:
        vpa, states = report.vpa, self._states
        # The record is the first to have a back-off, so that no crash loses it, and the last to
        # drop it, or the webhook would fall back on the condition.
        saved = report.backs_off and await states.write(vpa, report.record)
        status, quiet = vpa.status, inf
        if report.statement:
            status, quiet = await self._publisher.publish(report.statement)
        until = min(report.look_again_at, report.seen_at + quiet)
        if (saved or await states.write(vpa, report.record)) and until > report.seen_at:
            self._changes.settle(vpa.uid, status, report.quota_needs, until=until)
