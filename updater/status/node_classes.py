"""One reason for a VPA whose pods are in classes of nodes, each with a reason of its own."""

from collections import defaultdict
from collections.abc import Container

from updater.plan.context import PlanContext
from updater.plan.turns import OTHER_NODES
from updater.status.summary import all_up_to_date
from vpa.model.reasons import Hold, Reason

_SETTLED = (Reason.UP_TO_DATE, Reason.REVERTED)


class ClassHolds:
    """Keeps each class's latest, since a class is looked at only when something has changed."""

    def __init__(self) -> None:
        # By the UIDs of the VPA and of the class: where it is, and its reason.
        self._holds: dict[str, dict[str, tuple[str, Hold]]] = defaultdict(dict)

    def keep_only(self, uids: Container[str]) -> None:
        for vpa, holds in list(self._holds.items()):
            self._holds[vpa] = {uid: each for uid, each in holds.items() if uid in uids}
            if not self._holds[vpa]:
                del self._holds[vpa]

    def note(self, context: PlanContext, hold: Hold) -> Hold:
        """Give it a VPA after its classes. It then tells of trouble first, and then of work."""
        vpa, workload, state = context.vpa, context.workload, context.state
        if workload.replicas is None:
            self._holds.pop(vpa.uid, None)
            return hold
        holds = self._holds[vpa.real.uid]
        holds[vpa.uid] = f"with {vpa.node_class}" if vpa.parent else "of no class", hold
        if not (workload.pods or state.pending or state.back_off):
            del holds[vpa.uid]
        if vpa.parent or not (holds and workload.updating):
            return hold
        where, first = min(holds.values(), key=_rank)
        if first.reason in _SETTLED:
            return all_up_to_date(workload)  # A class's own count of all pods may be old.
        return Hold(first.reason, f"{first.message} (on nodes {where})")


def _rank(entry: tuple[str, Hold]) -> tuple[bool, bool, bool, str]:
    where, hold = entry
    return hold.reason.routine, hold.reason in _SETTLED, OTHER_NODES in hold.message, where
