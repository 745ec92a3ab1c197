"""The closed loop: advice sets requests, and a limit that is too low hides the true demand.

Each workload is one pod with one container. A change takes effect at once and always fits.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kubectl_vpa.simulate.pods import CONTAINER, Pods
from kubectl_vpa.simulate.rules import PLAIN, Rules
from kubectl_vpa.simulate.traces.trace import WARM_UP_SECONDS, Trace
from kubectl_vpa.simulate.variants import Variant
from recommender.flags import Flags
from recommender.history.oom import Oom
from recommender.history.table import Bools, Floats, Ints
from recommender.recommend.recommendations import rounded
from recommender.strategies.strategy import TARGET, Batch, Estimate
from updater.flags import Flags as UpdaterFlags
from vpa.model.reference import Ref
from vpa.model.times import MINUTE

# Any instant would do, since every workload starts at it.
_START = 1_800_000_000.0


class Replay:
    """One trace, run through one variant a step at a time."""

    def __init__(
        self,
        trace: Trace,
        variant: Variant,
        flags: Flags,
        updater: UpdaterFlags,
        rules: Rules = PLAIN,
    ) -> None:
        flags = replace(flags, recommender_interval=trace.step_seconds)
        if variant.upstream:
            flags = replace(flags, memory_aggregation_interval_count=0)
        self._trace, self._in_place = trace, variant.mode.resizes
        self._settings = settings = flags.settings.model_copy(update={"strategy": variant.strategy})
        self._strategy, self._post = flags.strategies()[variant.strategy], flags.post_processing()
        self._history = history = flags.empty_history()
        self._rows = np.array([history.row(Ref("", "", name), CONTAINER) for name in trace.names])
        self._streams = np.array([history.open_stream(row) for row in self._rows])
        history.follow_settings([(settings, self._rows)])
        count, mode, ratio = len(trace.names), variant.mode, rules.cpu_ratio
        self._siblings = np.ones(count, np.int64)
        self._pods = Pods(count, mode, self._post, updater, ratio)
        if rules.take_the_updater(settings) and not variant.upstream:
            # Only now, since the updater's whole pass takes a while to load.
            from kubectl_vpa.simulate.guarded_pods import GuardedPods

            updater = rules.updater_flags(updater, settings)
            self._pods = GuardedPods(history, self._rows, mode, self._post, updater, ratio)
        # By workload and resource, the requests that the pod minimums do not raise.
        if_needed = settings.pod_minimums == "if-needed" and not variant.upstream
        self._enough: Ints | None = np.zeros((count, 2), np.int64) if if_needed else None
        # Shaped like the trace's usage, and filled by `run`. NaN where there is none.
        self.limits: Floats = np.full(trace.usage.shape, np.nan)

    def run(self, on_step: Callable[[], None] = lambda: None) -> Floats:
        """Gives the requests, shaped like the trace's usage; NaN before there are any."""
        trace, pods = self._trace, self._pods
        requests, sampled = np.full(trace.usage.shape, np.nan), np.isfinite(trace.stamps)
        for step, elapsed in enumerate(trace.elapsed.tolist()):
            if elapsed >= WARM_UP_SECONDS:
                self._decide(sampled[step], now=_START + elapsed)
                requests[:, step], self.limits[:, step] = pods.requests, pods.limits
            self._observe(sampled[step], trace.usage[:, step], now=_START + elapsed)
            on_step()
        return requests

    def _observe(self, present: Bools, demand: Floats, *, now: float) -> None:
        history, streams, limits = self._history, self._streams, self._pods.limits
        times, above = np.full(len(streams), now), demand > limits
        seen = np.where(above, limits, demand)
        history.note_cpu_limits(streams, np.fmax(limits[0], 0))
        # The recommender would have taken a sample a minute.
        history.add_cpu(streams, times, seen[0], minutes=round(self._trace.step_seconds / MINUTE))
        history.add_memory(streams, times, seen[1])
        np.copyto(self._pods.killed, above[1], where=present)
        for column in (above[1] & present).nonzero()[0]:
            request, limit = int(self._pods.requests[1, column]), int(limits[1, column])
            history.add_oom(streams[column], Oom(now, request, limit))

    def _decide(self, present: Bools, *, now: float) -> None:
        history = self._history
        found = self._strategy.estimate(
            Batch(history, self._rows, self._settings, self._in_place, now)
        )
        cpu, memory = rounded(found, self._siblings, self._post, self._first(found, present))
        amounts = np.array([cpu.amounts, memory.amounts])
        known = np.array([cpu.known, memory.known])
        for column in self._pods.update(amounts, known, present, now=now):
            history.close_stream(self._streams[column])
            self._streams[column] = history.open_stream(self._rows[column])

    def _first(self, found: tuple[Estimate, Estimate], present: Bools) -> Ints | None:
        """With `pod-minimums=if-needed` the template asks for the first target, however small."""
        if self._enough is not None:
            for stated, each in zip(self._enough.T, found, strict=True):
                first = present & each.known & (stated == 0)
                stated[first] = np.maximum(each.amounts[first, TARGET], 1)
        return self._enough
