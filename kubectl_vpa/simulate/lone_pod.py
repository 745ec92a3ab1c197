"""The updater's own pass, over a workload of one pod in a cluster that has nothing else."""

import math
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from kubectl_vpa.simulate.pods import CONTAINER
from updater.flags import Flags
from updater.plan.actions import Resize
from updater.plan.budgets import Budgets
from updater.plan.candidates import select
from updater.plan.planner import plan
from updater.progress.review import review
from updater.progress.state import UpdateState
from updater.snapshot.cluster import ClusterSnapshot, WebhookHealth
from updater.snapshot.nodes import Nodes
from updater.snapshot.sizer import Sizer
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.guards.direction import may_fall_at
from vpa.model.guards.ledger import Ledger
from vpa.model.horizontal import HorizontalAutoscaler
from vpa.model.limit_range import LimitRange
from vpa.model.node import Node, Placement, Size
from vpa.model.originals import annotations_for
from vpa.model.pin import InEffect
from vpa.model.pod import (
    RESIZED_ANNOTATION,
    UPDATES_ANNOTATION,
    ContainerStatus,
    Kill,
    Pod,
    PodSpec,
)
from vpa.model.quantity import Quantity
from vpa.model.quota import Quota
from vpa.model.reference import Ref
from vpa.model.resizability import ResizeSupport
from vpa.model.state import ClassAdvice, StateRecord
from vpa.model.status import Status
from vpa.model.workload import Workload

_OWNER = Ref("", "ReplicaSet", "replayed")
_NO_RANGES = LimitRange()


class LonePod:
    """A change takes effect at once, and a container that starts is Ready at once."""

    def __init__(self, template: PodSpec, mode: Mode, flags: Flags) -> None:
        self.template, self._flags = template, flags
        self._view = _BareCluster(template)
        self._nodes = Nodes(self._view, ())
        self._vpa = Autoscaler("", "", target=_OWNER, mode=mode, min_replicas=1)
        self._state = UpdateState()
        self.pod = Pod("", "", "", template, template, owner=_OWNER)
        # Until then only other advice, another peak or a kill could lead to a change.
        self.look_again_at = 0.0

    def kill(self, *, now: float) -> None:
        """A trace does not say how long a container would have lasted, so it is a quick kill."""
        restarts = 1 + sum(each.restarts for each in self.pod.statuses)
        status = ContainerStatus(CONTAINER, now, Kill(now, now), restarts)
        self.pod = replace(self.pod, statuses=(status,), ready_since=now)

    def follow(self, status: Status, peaks: Mapping[str, Quantity], *, now: float) -> None:
        self._vpa = replace(self._vpa, status=status)
        self._view.recorded = replace(self._view.recorded, memory_peaks=peaks)
        if not self.pod.live:
            self._create(self._snapshot(now).sizer.predict(self.pod).after, now)
        made = plan(select(self._reviewed(now), self._state), Budgets())
        self._state = made.after.state
        for action in made.actions:
            if isinstance(action, Resize):
                notes = {**self.pod.annotations, **action.patch.annotations, RESIZED_ANNOTATION: ""}
                self.pod = replace(
                    self.pod, spec=action.after, actual=action.after, annotations=notes
                )
            else:
                self._create(action.after, now)
            self._reviewed(now)  # Its probation begins now, and not a step later.
        # The plan's own answer is "at once" for as long as any floor holds a request back.
        ends = [floor.until for floor in self._state.bounds.floors]
        ends += [may_fall_at(self._flags.settings, status), made.after.timer.next_at]
        # After a size has failed, the next try waits for the last one's watch to end.
        retrying = self._state.probation.failed and self._state.probation.watches
        busy = made.actions or made.holds or self._state.busy or retrying
        self.look_again_at = now if busy else min((e for e in ends if e > now), default=math.inf)

    def _create(self, spec: PodSpec, now: float) -> None:
        unsized = replace(self.pod, spec=self.template, annotations={})
        notes = annotations_for(unsized, spec, self.template, self._flags.settings)
        self.pod = replace(
            unsized,
            uid=str(now),
            spec=spec,
            actual=spec,
            annotations={**notes, UPDATES_ANNOTATION: ""},
            node="node",
            phase="Running",
            created_at=now,
            started_at=now,
            ready_since=now,
            statuses=(ContainerStatus(CONTAINER, now),),
        )

    def _reviewed(self, now: float) -> WorkloadSnapshot:
        """The webhook hears at once of what the review has learned."""
        workload = self._snapshot(now)
        self._state = review(self._state, workload)
        if self._state.bounds == self._view.recorded.bounds:
            return workload
        self._view.recorded = replace(self._view.recorded, bounds=self._state.bounds)
        return self._snapshot(now)

    def _snapshot(self, now: float) -> WorkloadSnapshot:
        vpa, settings = self._vpa, self._flags.settings
        cluster = ClusterSnapshot(self._flags, now, now, self._view, self._nodes, WebhookHealth())
        return WorkloadSnapshot(
            cluster,
            vpa,
            vpa,
            [self.pod],
            settings,
            Sizer(InEffect(vpa, settings), cluster),
            quotas=(),
            revision=0,
            failing_controller=None,
            size_hold=None,
            unconfirmed={},
        )


class _BareCluster:
    """A `ClusterView` and its `Directory`, with one controller and one record."""

    resize_support = ResizeSupport.FULL
    knows_volumes = False

    def __init__(self, template: PodSpec) -> None:
        self.directory = self
        self.recorded = StateRecord("", "")
        self._owner = Workload(_OWNER, replicas=1, template=template, desired=1, present=1)

    def workload(self, ref: Ref) -> Workload:
        return self._owner

    def record(self, vpa: Autoscaler) -> StateRecord:
        return self.recorded

    def autoscalers_for(self, target: Ref) -> list[Autoscaler]:
        return []

    def custom_targets(self, namespace: str) -> Iterable[Ref]:
        return ()

    def limit_range(self, namespace: str) -> LimitRange:
        return _NO_RANGES

    def quotas(self, namespace: str) -> list[Quota]:
        return []

    def ledger(self, namespace: str) -> Ledger:
        raise LookupError("only a namespace with quotas has a ledger")

    def horizontal_autoscalers(self, target: Ref) -> list[HorizontalAutoscaler]:
        return []

    def node_classes(self, vpa: Autoscaler) -> list[ClassAdvice]:
        return []

    def override(self, vpa: Autoscaler) -> None:
        return None

    def nodes(self) -> Iterable[Node]:
        return ()

    def node(self, name: str) -> None:
        return None

    def with_volumes(
        self, placement: Placement, namespace: str, claims: Sequence[str]
    ) -> Placement:
        return placement

    def tied_nodes(self, placement: Placement) -> None:
        return None

    def addable_rooms(self, placement: Placement) -> Sequence[Size]:
        return ()

    def rooms(self, placement: Placement, owner: Ref) -> Sequence[Size]:
        return ()
