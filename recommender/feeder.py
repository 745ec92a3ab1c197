"""Each pass's live usage and OOM kills, on their way into the history."""

import asyncio
from collections.abc import Awaitable

import numpy as np

from recommender.history.samples import as_samples
from recommender.history.table import Records
from recommender.metrics.quality import QualityMetrics
from recommender.metrics.recommender import RecommenderMetrics
from recommender.model import UsageModel
from recommender.sources.oom_kills import OomKill
from recommender.sources.source import Source, SourceError
from vpa.model.reference import Ref
from vpa.model.times import DAY, MINUTE
from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger

log = Logger(__name__)

_OLDEST_SECONDS = 30 * DAY
_MOST_AHEAD_SECONDS = MINUTE


class UsageFeeder:
    """Reads the source of live usage, and feeds its samples and the OOM kills to the model."""

    def __init__(
        self,
        source: Source,
        model: UsageModel,
        metrics: RecommenderMetrics,
        quality: QualityMetrics,
        clock: Clock,
    ) -> None:
        self._source = source
        self._model = model
        self._metrics = metrics
        self._quality = quality
        self._clock = clock
        self.problem = ""
        # The times that the source last gave, for containers whose node's clock is wrong.
        self._misdated: dict[int, float] = {}
        # The namespaces that the problem is confined to, if it is.
        self.confined_to: set[str] | None = None
        self._unjudged: list[OomKill] = []
        self._ahead: asyncio.Task[Records] | None = None
        self._ahead_at = 0.0

    def read_ahead(self, *, timeout: float) -> None:
        """Have the first pass's usage on its way while the caches fill."""
        self._ahead = asyncio.create_task(self._source.read_samples(timeout=timeout))
        self._ahead_at = self._clock.monotonic()
        # Or asyncio would log a failure that no pass came to ask for.
        self._ahead.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def add_usage(self, *, timeout: float) -> None:
        problem = ""
        try:
            ahead = self._take_ahead(young_seconds=timeout)
            samples = await (ahead or self._source.read_samples(timeout=timeout))
        except SourceError as error:
            problem, self.confined_to = str(error), error.namespaces
            samples = as_samples(error.readings)
        self._metrics.count_response(is_error=bool(problem))
        if len(samples := self._dated(samples)):
            self._model.tracker.add_usage(samples, self._quality.observe_usage)
        if problem and not self.problem:
            log.warning("Usage is unavailable", cause=problem)
        elif self.problem and not problem:
            log.info("Usage is available again")
        self.problem = problem

    def add_kills(
        self, kills: list[OomKill], restored: dict[Ref, float]
    ) -> dict[Ref | None, set[str]]:
        """Gives the containers that were killed, by workload."""
        killed: dict[Ref | None, set[str]] = {}
        kills, self._unjudged = self._unjudged + kills, []
        for each in kills:
            if not self._model.can_judge(each, restored):
                self._unjudged.append(each)
                continue
            for workload, need in self._model.add_kill(each, restored).items():
                killed.setdefault(workload, set()).add(each.container)
                self._quality.observe_kill(workload, each.container, need)
                pod = f"{each.pod.namespace}/{each.pod.name}"
                log.info("Counted an OOM kill", pod=pod, container=each.container, need_bytes=need)
        return killed

    def _take_ahead(self, *, young_seconds: float) -> Awaitable[Records] | None:
        """Unless it has failed or grown old. It is then let go first, since it may be large."""
        ahead, self._ahead = self._ahead, None
        old = self._clock.monotonic() - self._ahead_at >= young_seconds
        return None if ahead and ahead.done() and (old or ahead.exception()) else ahead

    def _dated(self, samples: Records) -> Records:
        """A node's clock may be wrong. A sample from the future would outweigh history and shut
        out those that follow, and one from long ago would make the history seem that old."""
        now, before, self._misdated = self._clock.now(), self._misdated, {}
        times = samples["at"]
        sane = (now - _OLDEST_SECONDS < times) & (times < now + _MOST_AHEAD_SECONDS)
        for index in np.flatnonzero(~sane & (times > 0)).tolist():
            key, at, *_ = samples.item(index)
            self._misdated[key] = at
            if before.get(key) != at:
                times[index], sane[index] = now // 1, True
        return samples if sane.all() else samples.compress(sane)
