"""Carries out a workload's plan. Where an action fails, the other pods are planned again."""

from msgspec.structs import replace

from updater.apply.pods import PodRequests, Unanswered
from updater.apply.revalidator import Revalidator
from updater.apply.rollouts import RolloutRequests
from updater.flags import Flags
from updater.metrics import Metrics
from updater.plan.actions import Action, Evict, Resize, Rollout
from updater.plan.budgets import Budgets
from updater.plan.candidates import Selection
from updater.plan.context import PlanContext
from updater.plan.guards import restart_budget
from updater.plan.planner import Plan, likeness, plan
from updater.progress.resizes import Refusal
from updater.record.store import StateStore
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Cache
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason
from vpa.runtime.rate import RateLimit

OUT_OF_TIME = Hold(Reason.RATE_LIMIT, "the pass has run out of time; raise --kube-api-qps")
_RATE_LIMITED = Hold(Reason.RATE_LIMIT, "--eviction-rate-limit allows no more in this pass")
_KINDS = Evict, Resize, Rollout


class Applier:
    def __init__(
        self,
        flags: Flags,
        cluster: Cluster,
        pods: Cache[Pod],
        requests: PodRequests,
        rollouts: RolloutRequests,
        states: StateStore,
        metrics: Metrics,
    ) -> None:
        self._flags, self._cluster, self._pods = flags, cluster, pods
        self._requests, self._states, self._metrics = requests, states, metrics
        self._rollouts = rollouts
        rate = flags.eviction_rate_limit, flags.eviction_rate_burst
        self._replacing, self._resizing = (RateLimit(*rate, cluster.clock) for _ in range(2))
        # Tokens that were waited for and then not used.
        self._in_hand: set[RateLimit] = set()

    async def apply(self, selection: Selection, budgets: Budgets, *, deadline: float) -> Plan:
        """Gives the plan as it was carried out. Nothing is begun after the monotonic deadline."""
        revalidator = Revalidator(self._cluster, self._pods, selection.context.workload)
        with self._pods.listening(revalidator.on_pod):
            return await self._apply(selection, budgets, revalidator, deadline)

    async def _apply(
        self, selection: Selection, budgets: Budgets, revalidator: Revalidator, deadline: float
    ) -> Plan:
        context = replace(selection.context, budgets=budgets)
        done: dict[str, Action] = {}
        refusals: dict[object, Hold] = {}
        while True:
            left = [each for each in selection.candidates if each.pod.uid not in done]
            rest = replace(selection, context=context, candidates=left)
            made = plan(rest, context.budgets, refusals)
            for action in made.actions:
                result = await self._carry_out(action, context, revalidator, deadline)
                if isinstance(result, Hold):
                    context, keys = _refused(action, result, context)
                    refusals |= dict.fromkeys(_KINDS if revalidator.given_up else keys, result)
                    # If it concerns this pod alone, the rest of the plan only has more to spare.
                    if set(keys) - {action.pod.uid} or revalidator.given_up:
                        break
                else:
                    done[action.pod.uid], context = result, context.after(result)
                    self._states.remember(context.vpa, context.state)
            if all(action.pod.uid in done for action in made.actions):
                again_at = context.timer.now if done else made.look_again_at
                return Plan(list(done.values()), made.holds, again_at, context)

    async def _carry_out(
        self, action: Action, context: PlanContext, revalidator: Revalidator, deadline: float
    ) -> Action | Hold:
        """Gives the action as it was carried out, or why it was not."""
        flags, workload = self._flags, context.workload
        limit = self._resizing if isinstance(action, Resize) else self._replacing
        if self._cluster.clock.monotonic() > deadline:
            return OUT_OF_TIME
        next_pass = workload.cluster.monotonic + flags.updater_interval
        if limit not in self._in_hand and not await limit.acquire(deadline=next_pass):
            self._metrics.failed(workload, action, rate_limited=True)
            return _RATE_LIMITED
        self._in_hand.add(limit)
        ask = restart_budget.must_ask(action) and restart_budget.NAME not in flags.disable_guards
        if ask and (hold := await self._requests.ask_to_evict(action.pod, dry_run=True)):
            return hold
        if action.disrupts and not isinstance(action, Rollout):
            await self._states.save_ahead(action, context)
        if hold := await revalidator.check(action, context):
            return hold
        self._in_hand.remove(limit)
        if isinstance(action, Rollout):
            started = await self._rollouts.start(action, context)
            revalidator.given_up = isinstance(started, Hold)  # It would be so for each other pod.
            return started
        hold = await self._requests.send(action, workload.vpa.real)
        if isinstance(hold, Unanswered) and action.disrupts:
            revalidator.given_up = True  # There is no telling how many pods are up.
        # A request that was kept back because the Lease has run out has not failed.
        if hold and not self._cluster.client.read_only:
            self._metrics.failed(workload, action)
        elif not hold and isinstance(action, Evict):
            self._metrics.evicted(workload)
        return action.explained(hold) if hold and isinstance(action, Evict) else hold or action


def _refused(action: Action, hold: Hold, context: PlanContext) -> tuple[PlanContext, list[object]]:
    """What is known after this refusal, and what else it is no use trying in this pass."""
    pod, resizes = action.pod, context.resizes
    earlier = resizes.refused.get(pod.uid)
    for_good = hold.reason is Reason.RESIZE_INFEASIBLE and not action.candidate.unboosts
    if for_good and not (earlier and earlier.age == 0):
        # The pod gets another turn, in which the rules may evict it.
        refused = {**resizes.refused, pod.uid: Refusal(action.after, hold)}
        resizes = replace(resizes, refused=refused)
        return replace(context, state=replace(context.state, resizes=resizes)), []
    if hold.reason is Reason.RATE_LIMIT:
        return context, [type(action)]
    # A StatefulSet's pod has labels of its own, by which a budget may cover it alone.
    interchangeable = pod.owner and pod.owner.kind in ("ReplicaSet", "DaemonSet")
    alike = interchangeable and hold.reason is Reason.DISRUPTION_BUDGET
    return context, [likeness(action.candidate, context) if alike else pod.uid]
