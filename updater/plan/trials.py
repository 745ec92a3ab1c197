"""Which pods are trying a smaller size, and whether another could. Each candidate asks the same."""

from msgspec import Struct
from msgspec.structs import replace

from updater.plan.actions import Action, Evict, Resize
from updater.progress.probation import signs
from updater.progress.probation.sizes import is_risky, is_unproven, sizes_of
from updater.progress.probation.watches import probation_seconds
from updater.progress.state import UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.pod import PodSpec


class Trials(Struct, frozen=True):
    # The UIDs of the pods that are on probation, or on their way to it.
    trying: frozenset[str] = frozenset()
    # Beside any one pod that is well, so many are failing that it could not be judged.
    others_fail: bool = False
    # As in `Probation`.
    stalled: bool = False

    @classmethod
    def of(cls, state: UpdateState, workload: WorkloadSnapshot) -> "Trials":
        pods, trying = [p for p in workload.pods if not p.deleting], set(state.probation.canaries)
        # These are not watched yet.
        for each in state.pending:
            if not each.replacement and is_a_first_try(each.before, each.after, state, workload):
                trying.add(each.uid)
        unboosts = workload.cluster.flags.feature_gates.cpu_startup_boost
        for pod in pods:
            resize = state.resizes.under_way.get(pod.uid)
            if resize and resize.after and is_a_first_try(pod.spec, resize.after, state, workload):
                trying.add(pod.uid)
            if unboosts and pod.boosted and workload.sizer.boosted(pod):
                trying.add(pod.uid)  # It tries its CPU only once its boost is over.
        since = workload.cluster.now - probation_seconds(workload)
        well = next((pod for pod in pods if signs.is_well(pod, since)), None)
        others_fail = signs.are_failing([pod for pod in pods if pod is not well], since)
        return cls(frozenset(trying), others_fail, state.probation.stalled)

    def after(self, action: Action, state: UpdateState, workload: WorkloadSnapshot) -> "Trials":
        """`state` is what the action has left."""
        before = state.pending[-1].before if isinstance(action, Evict) else action.pod.spec
        tries = isinstance(action, Evict | Resize) and is_a_first_try(
            before, action.after, state, workload
        )
        return replace(self, trying=self.trying | {action.pod.uid}) if tries else self


def is_a_first_try(
    before: PodSpec, after: PodSpec, state: UpdateState, workload: WorkloadSnapshot
) -> bool:
    old, new = sizes_of(before, workload), sizes_of(after, workload)
    return is_risky(new, old) and is_unproven(new, old, state.probation.proven)
