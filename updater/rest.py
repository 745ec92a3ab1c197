"""Passing over workloads for which a pass would come to what the last one did.

In most passes that is nearly all of them.
"""

import math
from dataclasses import dataclass
from functools import partial

from updater.cases import Case
from updater.scene import Scene
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import Kind
from vpa.kube.reflector import Named
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards import ClusterView
from vpa.model.reasons import Hold
from vpa.model.status import SIZE_HELD
from vpa.runtime.backlog import has_turn

# In case a rule depends on something that nothing here follows.
_LONGEST_PASSES = 30
_EVERYWHERE = ""


@dataclass(frozen=True, slots=True)
class _Rest:
    scene: Scene
    conclusion: Hold
    until: float


def calm_until(scene: Scene) -> float:
    """Until when only a change to some object can alter what is done and said about this VPA."""
    rollout, resizes, now = scene.rollout, scene.rollout.resizes, scene.fleet.now
    busy = rollout.trials or rollout.back_off or resizes.under_way or resizes.refused
    behind = scene.candidates or scene.held or scene.unsettled or resizes.limits_refused
    if busy or behind or scene.vpa.status.condition(SIZE_HELD):
        return -math.inf
    if not (scene.vpa.target and scene.vpa.target.built_in):
        return -math.inf  # A custom kind's scale is not watched.
    if any(pod.boosted or any(each.kill for each in pod.statuses) for pod in scene.pods):
        return -math.inf
    least_age = scene.fleet.flags.in_recommendation_bounds_eviction_lifetime_threshold
    of_age = (pod.started_at + least_age for pod in scene.pods if pod.started_at is not None)
    return min((at for at in of_age if at > now), default=math.inf)


class Resting:
    """Make it after all of the program's caches, since it listens to each."""

    def __init__(self, cluster: Cluster, view: ClusterView) -> None:
        self._view = view
        self._rests: dict[str, _Rest] = {}
        self._stirred: set[str] = set()
        self._passes = 0
        for cache in cluster.caches:
            if cache is cluster.autoscalers:
                cache.listen(self._on_autoscaler)
            elif cache.kind != kinds.POD:  # Those are compared, as is the VPA itself.
                cache.listen(partial(self._on_change, cache.kind))

    def settle(self, cases: list[Case], *, now: float) -> None:
        """Give each case that is still at rest the scene and the conclusion that it had."""
        before, stirred, self._rests, self._stirred = self._rests, self._stirred, {}, set()
        self._passes += 1
        for case in () if _EVERYWHERE in stirred else cases:
            vpa, rest = case.vpa, before.get(case.vpa.uid)
            if (
                rest
                and now < rest.until
                and vpa.namespace not in stirred
                and (rest.scene.vpa, rest.scene.pods) == (vpa, case.pods)
                and not has_turn(vpa.uid, self._passes, every=_LONGEST_PASSES)
            ):
                case.scene, case.hold, case.at_rest = rest.scene, rest.conclusion, True
                self._rests[vpa.uid] = rest

    def note(self, scene: Scene, conclusion: Hold, *, at_most_seconds: float) -> None:
        now = scene.fleet.now
        if (until := min(calm_until(scene), now + at_most_seconds)) > now:
            self._rests[scene.vpa.uid] = _Rest(scene, conclusion, until)

    def _on_change(self, kind: Kind, old: Named | None, new: Named | None) -> None:
        if changed := new or old:
            # A DaemonSet takes room on the nodes from every namespace.
            self._stirred.add(_EVERYWHERE if kind.name == "DaemonSet" else changed.namespace)

    def _on_autoscaler(self, old: Autoscaler | None, new: Autoscaler | None) -> None:
        """Its status matters to others only where they share a quota."""
        same_spec = old and new and (old.uid, old.generation) == (new.uid, new.generation)
        if (vpa := new or old) and (not same_spec or self._view.quotas(vpa.namespace)):
            self._stirred.add(vpa.namespace)
