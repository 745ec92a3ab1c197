"""The closed loop: advice sets requests, and a request that is too low hides the true demand.

Each workload is one pod with one container, whose memory limit is its request. It has no CPU
limit. A change takes effect at once and always fits.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kubectl_vpa.simulate.trace import WARM_UP_SECONDS, Trace
from kubectl_vpa.simulate.variants import Variant
from recommender.flags import Flags
from recommender.history.oom import Oom
from recommender.history.table import Bools, Floats, Ints
from recommender.recommend.recommendations import (
    RecommendationRequest,
    recommendation_for,
    rounded,
)
from recommender.strategies.strategy import LOWER, TARGET, UPPER, Batch
from updater.flags import Flags as UpdaterFlags
from updater.plan.causes import cause_of
from updater.plan.timer import Timer
from updater.snapshot.priority import priority_of
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Container, ContainerStatus, Kill, Pod, PodSpec
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES, amount_of
from vpa.model.sizing import Resized, Sizing
from vpa.model.times import MINUTE

_CONTAINER = "app"
_UNSIZED = PodSpec((Container(_CONTAINER),))
# Any instant would do, since every workload starts at it.
_START = 1_800_000_000.0


class Replay:
    """One trace, run through one variant a step at a time."""

    def __init__(self, trace: Trace, variant: Variant, flags: Flags, updater: UpdaterFlags) -> None:
        flags = replace(flags, recommender_interval=trace.step_seconds)
        if not variant.oom_floor:
            flags = replace(flags, memory_aggregation_interval_count=0)
        self._trace = trace
        self._updater = updater
        self._settings = flags.settings.model_copy(update={"strategy": variant.strategy})
        self._strategy, self._post = flags.strategies()[variant.strategy], flags.post_processing()
        self._request = RecommendationRequest(Autoscaler("", "", mode=variant.mode), {})
        self._history = history = flags.empty_history()
        self._rows = np.array([history.row(Ref("", "", name), _CONTAINER) for name in trace.names])
        self._streams = np.array([history.open_stream(row) for row in self._rows])
        history.follow_settings([(self._settings, self._rows)])
        count = len(trace.names)
        self._specs = [_UNSIZED] * count
        self._requests: Floats = np.full((2, count), np.nan)
        self._started_at: Floats = np.zeros(count)
        self._killed: Bools = np.zeros(count, bool)

    def run(self, on_step: Callable[[], None] = lambda: None) -> Floats:
        """Gives the requests, shaped like the trace's usage; NaN before there are any."""
        trace = self._trace
        requests = np.full(trace.usage.shape, np.nan)
        for step, elapsed in enumerate(trace.elapsed.tolist()):
            present = np.isfinite(trace.stamps[step])
            if elapsed >= WARM_UP_SECONDS:
                self._decide(present, now=_START + elapsed)
                requests[:, step] = self._requests
            self._observe(present, *trace.usage[:, step], now=_START + elapsed)
            on_step()
        return requests

    def _observe(self, present: Bools, millis: Floats, demand: Floats, *, now: float) -> None:
        history, limits = self._history, self._requests[1]
        times = np.full(len(millis), now)
        # The recommender would have taken a sample a minute.
        history.add_cpu(
            self._streams, times, millis, minutes=round(self._trace.step_seconds / MINUTE)
        )
        history.add_memory(self._streams, times, np.where(demand > limits, limits, demand))
        np.copyto(self._killed, demand > limits, where=present)
        for column in np.flatnonzero(self._killed & present):
            limit = int(limits[column])
            history.add_oom(self._streams[column], Oom(now, limit, limit))

    def _decide(self, present: Bools, *, now: float) -> None:
        in_place = self._request.vpa.mode.resizes
        found = self._strategy.estimate(
            Batch(self._history, self._rows, self._settings, in_place, now)
        )
        cpu, memory = rounded(found, np.ones(len(self._rows), np.int64), self._post)
        amounts, known = (
            np.array([cpu.amounts, memory.amounts]),
            np.array([cpu.known, memory.known]),
        )
        for column in np.flatnonzero(present & self._may_move(amounts, known, now)).tolist():
            own = [amounts[n, column].tolist() if known[n, column] else None for n in range(2)]
            self._update(column, own, now)

    def _may_move(self, amounts: Ints, known: Bools, now: float) -> Bools:
        """False only where the updater's rules are sure to leave a pod alone."""
        if self._post.humanize_memory or self._post.max_allowed:
            return np.ones(len(self._rows), bool)  # These amounts are not yet the advice.
        flags, has = self._updater, np.fmax(self._requests, -1)
        outside = ((has < amounts[..., LOWER]) | (has > amounts[..., UPPER])) & known
        diff = (np.abs(has - amounts[..., TARGET]) / np.maximum(has, 1) * known).sum(axis=0)
        old = now - self._started_at >= flags.in_recommendation_bounds_eviction_lifetime_threshold
        drifted = old & (diff > flags.pod_update_threshold - 1e-9)
        may: Bools = (diff > 0) & (outside.any(axis=0) | drifted | self._killed)
        return may

    def _update(self, column: int, amounts: list[list[int] | None], now: float) -> None:
        advice = recommendation_for(self._request, _CONTAINER, amounts, self._post)
        if advice is None:
            return
        vpa, spec = self._request.vpa, self._specs[column]
        # No policy, LimitRange or node stands between this pod and its advice.
        target, lower, upper = (
            Sizing(spec, {_CONTAINER: Resized(spec.containers[0], dict(requests))})
            for requests in (advice.target, advice.lower, advice.upper)
        )
        # A trace does not say how long a container would have lasted, so every kill is a quick one.
        status = ContainerStatus(_CONTAINER, kill=Kill(now, now) if self._killed[column] else None)
        pod = Pod("", "", "", spec, spec, started_at=self._started_at[column], statuses=(status,))
        if cause_of(pod, priority_of(target, lower, upper, None), vpa, self._updater, Timer(now)):
            self._specs[column] = target.after
            for resource, request in target.containers[_CONTAINER].requests.items():
                self._requests[RESOURCES.index(resource), column] = amount_of(resource, request)
            if spec is _UNSIZED or not vpa.mode.resizes:
                self._started_at[column] = now
                self._history.close_stream(self._streams[column])
                self._streams[column] = self._history.open_stream(self._rows[column])
