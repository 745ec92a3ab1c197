"""Works through one VPA's candidates, deciding each afresh just before acting on it."""

from updater.actuator import Actuator, Unanswered
from updater.flags import Flags
from updater.guards import restart_budget
from updater.metrics import Metrics
from updater.outcome import Outcome
from updater.premises import Premises
from updater.resizes import Refusal
from updater.rules import decide
from updater.scene import Action, Candidate, Move, Scene
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Cache
from vpa.model.pod import Pod
from vpa.model.reasons import Hold, Reason
from vpa.runtime.rate import RateLimit

_FAILURES = {Action.EVICT: "Eviction", Action.RESIZE: "InPlaceUpdate"}
OUT_OF_TIME = Hold(Reason.RATE_LIMIT, "the pass has run out of time; raise --kube-api-qps")
# A pod that is held for one of these shows that its like would be held too. They can last, and
# for a whole fleet, so it pays not to decide on each replica.
_FOR_ALL_ALIKE = frozenset(
    {
        Reason.UPDATE_MODE,
        Reason.STALE_ADVICE,
        Reason.WEBHOOK_UNREACHABLE,
        Reason.TOO_FEW_REPLICAS,
        Reason.EVICTION_REQUIREMENTS,
        Reason.SCHEDULED_BUDGET,
        Reason.CLUSTER_BUDGET,
    }
)


class Executor:
    def __init__(
        self, flags: Flags, cluster: Cluster, pods: Cache[Pod], actuator: Actuator, metrics: Metrics
    ) -> None:
        self._flags = flags
        self._cluster = cluster
        self._premises = Premises(cluster, pods, confirm="stale-advice" not in flags.disable_guards)
        self._actuator = actuator
        self._metrics = metrics
        rate = flags.eviction_rate_limit, flags.eviction_rate_burst
        self._limits = {action: RateLimit(*rate, cluster.clock) for action in Action}
        # Tokens that were waited for and then not used.
        self._in_hand: set[Action] = set()
        # Of the scene at hand, by `_likeness`.
        self._alike: dict[object, Hold] = {}

    async def run(self, scene: Scene) -> Outcome:
        outcome, self._alike = Outcome(), {}
        # Resizes first, so that evictions do not use up the room for the gentler way.
        later = [
            each
            for each in scene.candidates
            if not (scene.vpa.mode.resizes or each.in_place_only)
            or not await self._try(each, scene, outcome, Action.RESIZE)
        ]
        for candidate in later:
            await self._try(candidate, scene, outcome, Action.EVICT)
        return outcome

    async def _try(
        self, candidate: Candidate, scene: Scene, outcome: Outcome, turn: Action
    ) -> bool:
        """False if the candidate is to be looked at again in the evictions' turn."""
        likeness = _likeness(candidate, scene)
        verdict = self._alike.get(likeness) or decide(candidate, scene)
        if isinstance(verdict, Hold) and verdict.reason in _FOR_ALL_ALIKE:
            self._alike[likeness] = verdict
        if turn is Action.RESIZE and not (isinstance(verdict, Move) and verdict.resize):
            return False
        if isinstance(verdict, Hold):
            outcome.holds.append(verdict)
        elif hold := await self._carry_out(verdict, scene):
            refused = hold.reason is Reason.RESIZE_INFEASIBLE and not candidate.unboosts
            if refused and turn is Action.RESIZE:
                scene.rollout.resizes.refused[candidate.pod.uid] = Refusal(verdict.after, hold)
                return False
            if _refuses_all_alike(hold, candidate):
                self._alike[likeness] = hold
            outcome.holds.append(hold)
        else:
            outcome.moves.append(verdict)
            self._record(verdict, scene)
        return True

    async def _carry_out(self, move: Move, scene: Scene) -> Hold | None:
        action, flags = move.action, self._flags
        if flags.dry_run:
            return Hold(
                Reason.DRY_RUN, f"without --dry-run the updater would {action} {move.summary}"
            )
        if hold := self._premises.given_up(scene):
            return hold
        if self._cluster.clock.monotonic() > scene.fleet.deadline:
            return OUT_OF_TIME
        deadline = scene.fleet.monotonic + flags.updater_interval
        if action not in self._in_hand and not await self._limits[action].acquire(
            deadline=deadline
        ):
            self._metrics.failed(scene, action, f"{_FAILURES[action]}RateLimiterWaitFailed")
            return Hold(Reason.RATE_LIMIT, "--eviction-rate-limit allows no more in this pass")
        if hold := await self._premises.check(move, scene):
            self._in_hand.add(action)
            return hold
        self._in_hand.discard(action)

        ask = restart_budget.must_ask(move) and "restart-budget" not in flags.disable_guards
        if ask and (hold := await self._actuator.ask_to_evict(move.pod, dry_run=True)):
            return hold
        send = self._actuator.resize if move.resize else self._actuator.evict
        hold = await send(move, scene.vpa)
        if isinstance(hold, Unanswered) and move.disrupts:
            self._premises.give_up(scene, hold)  # There is no telling how many pods are up.
        # A request that was kept back because the Lease has run out has not failed.
        if hold and not self._cluster.client.read_only:
            failure = "Unboost" if move.candidate.unboosts else _FAILURES[action]
            self._metrics.failed(scene, action, f"{failure}Error")
        return hold

    def _record(self, move: Move, scene: Scene) -> None:
        pod, fleet, rollout = move.pod, scene.fleet, scene.rollout
        if group := scene.groups.get(pod.owner):
            group.disturbed.add(pod.uid)
        fleet.room.claim(pod, move.after)
        fleet.in_flight += move.disrupts and pod.ready
        if move.resize:
            unboosts = bool(move.candidate.unboosts)
            rollout.resizes.start(
                pod, move.resize, move.summary, unboosts=unboosts, monotonic=fleet.monotonic
            )
            fleet.restarting[pod.namespace] += move.resize.restarts
        else:
            rollout.start_trial(pod, move.after, scene.pods, down=move.candidate.down)
            self._metrics.evicted(scene)


def _refuses_all_alike(hold: Hold, candidate: Candidate) -> bool:
    owner = candidate.pod.owner
    # A StatefulSet's pod has labels of its own, by which a budget may cover it alone.
    interchangeable = owner is not None and owner.kind in ("ReplicaSet", "DaemonSet")
    refused = hold.reason is Reason.DISRUPTION_BUDGET and interchangeable
    return refused or hold.reason is Reason.DRY_RUN or hold is OUT_OF_TIME


def _likeness(candidate: Candidate, scene: Scene) -> object:
    """Equal for replicas that the rules cannot tell apart, short of their nodes."""
    pod, rollout = candidate.pod, scene.rollout
    if rollout.trials or rollout.resizes.under_way or rollout.resizes.refused or pod.boosted:
        return object()
    shared = id(pod.spec), id(pod.labels), id(candidate.sizing)
    return pod.owner, shared, pod.phase, pod.ready, candidate.cause
