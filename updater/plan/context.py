"""What the rules and the guards look at."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from updater.flags import Flags
from updater.plan.actions import Action, Replace, Rollout
from updater.plan.budgets import Budgets, Replicas
from updater.plan.causes import Cause
from updater.plan.journal import journaled
from updater.plan.timer import Timer
from updater.plan.trials import Trials
from updater.progress import rounds
from updater.progress.resizes import Resizes
from updater.progress.state import UpdateState
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Autoscaler
from vpa.model.comparison import lowered_memory_limits
from vpa.model.pod import Pod, PodSpec
from vpa.model.reasons import Hold
from vpa.model.reference import Ref
from vpa.model.resizability import MEMORY_LIMIT_KEPT, ResizeSupport
from vpa.model.unconfirmed import Unconfirmed


class PlanContext(Struct, frozen=True):
    """A workload, with the state and the budgets that the actions so far have left."""

    workload: WorkloadSnapshot
    state: UpdateState
    replicas: Mapping[Ref | None, Replicas]
    timer: Timer
    budgets: Budgets = Budgets()
    trials: Trials = Trials()

    @property
    def vpa(self) -> Autoscaler:
        return self.workload.vpa

    @property
    def flags(self) -> Flags:
        return self.workload.cluster.flags

    @property
    def resizes(self) -> Resizes:
        return self.state.resizes

    def unconfirmed(self, pod: Pod) -> Unconfirmed:
        return self.workload.unconfirmed.get(pod.uid, {})

    def waited(self, pod: Pod) -> float:
        """Seconds for which its resize has been pending."""
        return self.resizes.waited(pod, self.workload.cluster.monotonic)

    def kept_limit(self, pod: Pod, after: PodSpec) -> Hold | None:
        """Why the pod keeps a memory limit that is above this size's."""
        support = self.workload.cluster.view.resize_support
        if support is ResizeSupport.NO_LOWER_MEMORY_LIMIT:
            lowered = lowered_memory_limits(after, pod.actual)
            if any(c.name in lowered and support.keeps_memory_limit(c) for c in pod.spec.lasting):
                return MEMORY_LIMIT_KEPT
        return self.resizes.limit_refusal(pod, after)

    def awaits_first_answer(self, pod: Pod) -> bool:
        """Whether another pod is to show if a lower memory limit can be had."""
        resizes = self.resizes
        return any(uid != pod.uid and uid in resizes.under_way for uid in resizes.trying_limit)

    def after(self, action: Action) -> "PlanContext":
        pod, workload, replicas = action.pod, self.workload, dict(self.replicas)
        if own := replicas.get(pod.owner):
            replicas[pod.owner] = replace(own, disturbed=own.disturbed | {pod.uid})
        state = action.applied_to(self.state, workload)
        state = replace(state, journal=journaled(state.journal, action, workload))
        if counts_as_a_round(action, self):
            pods = sum(max(len(r.pods), r.configured, r.desired) for r in replicas.values())
            pods = pods if workload.replicas is None else len(workload.pods)
            pods = 1 if isinstance(action, Rollout) else pods  # It is a whole round.
            counted = rounds.counted(state.rounds, action.after, workload, pods=pods)
            state = replace(state, rounds=counted)
        budgets = self.budgets.after(action, workload)
        trials = self.trials.after(action, state, workload)
        return PlanContext(workload, state, replicas, self.timer, budgets, trials)


def counts_as_a_round(action: Action, context: PlanContext) -> bool:
    """A rescue in place may take several restarts, and giving a pod the held size is no repeat."""
    if isinstance(action, Replace):
        stuck = action.candidate.cause is Cause.UNSCHEDULABLE
        hold = context.workload.size_hold if stuck else context.state.probation.held
        return not (
            action.candidate.undoes_our_own and hold and action.pod.created_at <= hold.since
        )
    return action.disrupts and not (action.candidate.urgent or action.candidate.undoes_our_own)
