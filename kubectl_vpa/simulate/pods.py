"""A replay's pods, one for each workload, under upstream's rules for when a pod is due."""

import numpy as np

from recommender.history.table import Bools, Floats, Ints
from recommender.recommend.recommendations import (
    PostProcessing,
    RecommendationRequest,
    recommendation_for,
)
from recommender.strategies.strategy import LOWER, TARGET, UPPER
from updater.flags import Flags
from updater.plan.causes import cause_of
from updater.plan.timer import Timer
from updater.snapshot.priority import priority_of
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.pod import Container, ContainerStatus, Kill, Pod, PodSpec
from vpa.model.resources import RESOURCES, ResourceList, Resources, amount_of, quantity_of
from vpa.model.sizing import Bound, Resized, Sizing
from vpa.model.status import Recommendation

CONTAINER = "app"


class Pods:
    """Each has one container. Its memory limit is its request, and its CPU limit a multiple."""

    def __init__(
        self, count: int, mode: Mode, post: PostProcessing, flags: Flags, cpu_ratio: float | None
    ) -> None:
        # By resource and workload. NaN where there is none.
        self.requests: Floats = np.full((2, count), np.nan)
        self.limits: Floats = np.full((2, count), np.nan)
        # In the latest sample.
        self.killed: Bools = np.zeros(count, bool)
        self._started_at: Floats = np.zeros(count)
        self._request = RecommendationRequest(Autoscaler("", "", mode=mode), {})
        self._post, self._flags = post, flags
        self._ratios = np.array([[cpu_ratio or np.nan], [1]])

    def update(self, amounts: Ints, known: Bools, present: Bools, *, now: float) -> list[int]:
        """Follow the advice, which is by resource and workload. Gives whose pods are new."""
        sure, unsure = self._sift(amounts, known, now)
        moved, targets = sure & present, amounts[..., TARGET].copy()
        for column in (unsure & present).nonzero()[0].tolist():
            advice = self._advice(amounts[:, column], known[:, column])
            if advice and self._is_due(column, advice, now):
                moved[column] = True
                for resource, request in advice.target.items():
                    targets[RESOURCES.index(resource), column] = amount_of(resource, request)
        if not moved.any():
            return []
        new = moved & np.isnan(self.requests).all(axis=0) if self._resizes else moved
        np.copyto(self.requests, targets, where=known & moved)
        self.limits = self._limits_for(self.requests)
        self._started_at[new] = now
        columns: list[int] = new.nonzero()[0].tolist()
        return columns

    @property
    def _resizes(self) -> bool:
        return self._request.vpa.mode.resizes

    @property
    def _amounts_are_advice(self) -> bool:
        return not (self._post.humanize_memory or self._post.max_allowed)

    def _limits_for(self, requests: Floats) -> Floats:
        # Down, as the sizing function does. The hair is for 1.15 * 100, which is just under 115.
        limits: Floats = np.floor(requests * self._ratios + 1e-6)
        return limits

    def _advice(self, amounts: Ints, known: Bools) -> Recommendation | None:
        own = [each if has else None for each, has in zip(amounts.tolist(), known, strict=True)]
        return recommendation_for(self._request, CONTAINER, own, self._post)

    def _sift(self, amounts: Ints, known: Bools, now: float) -> tuple[Bools, Bools]:
        """The pods that the rules are sure to move, and those that they have to be asked about."""
        if not self._amounts_are_advice:
            return np.zeros_like(self.killed), np.ones_like(self.killed)
        flags, has = self._flags, np.fmax(self.requests, -1)
        outside = (((has < amounts[..., LOWER]) | (has > amounts[..., UPPER])) & known).any(axis=0)
        diff = (np.abs(has - amounts[..., TARGET]) / np.maximum(has, 1) * known).sum(axis=0)
        old = now - self._started_at >= flags.in_recommendation_bounds_eviction_lifetime_threshold
        drifted = old & (diff > flags.pod_update_threshold - 1e-9)
        changes = diff > 0
        return changes & outside, changes & ~outside & (drifted | self.killed)

    def _is_due(self, column: int, advice: Recommendation, now: float) -> bool:
        container = Container(CONTAINER, resources=Resources(listed(self.requests[:, column])))
        spec = PodSpec((container,))

        # No policy, LimitRange or node stands between this pod and its advice.
        def size_for(bound: Bound) -> Sizing:
            return Sizing(spec, {CONTAINER: Resized(container, dict(getattr(advice, bound)))})

        # A trace does not say how long a container would have lasted, so every kill is a quick one.
        status = ContainerStatus(CONTAINER, kill=Kill(now, now) if self.killed[column] else None)
        pod = Pod("", "", "", spec, spec, started_at=self._started_at[column], statuses=(status,))
        priority = priority_of(size_for("target"), size_for, None)
        return cause_of(pod, priority, self._request.vpa, self._flags, Timer(now)) is not None


def listed(amounts: Floats) -> ResourceList:
    """From millicores and bytes, less those that are NaN."""
    pairs = zip(RESOURCES, amounts.tolist(), strict=True)
    return {name: quantity_of(name, int(amount)) for name, amount in pairs if amount >= 0}
