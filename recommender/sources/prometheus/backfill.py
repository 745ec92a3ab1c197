"""Loading history beside the passes, for each workload that has a VPA and lacks it."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterable

from recommender.history.coverage import BackfillStatus
from recommender.history.tracker import PodTracker
from recommender.sources.flags import SourceFlags
from recommender.sources.prometheus.attribution import LiveObjects
from recommender.sources.prometheus.builder import (
    BackfillRequest,
    BackfillResult,
    missing_history,
)
from recommender.sources.prometheus.connection import Connection, Unreachable
from recommender.sources.prometheus.discovery import Discovery
from recommender.sources.prometheus.grid import grid_over
from recommender.sources.prometheus.loader import HistoryLoader, live_objects
from recommender.sources.prometheus.state_metrics import Gaps
from recommender.sources.prometheus.states import Batch, with_states
from recommender.sources.source import SourceError
from vpa.kube.cluster import Cluster
from vpa.model.pod import Pod
from vpa.model.reference import Ref
from vpa.model.status import read_instant
from vpa.runtime.logs import Logger

log = Logger(__name__)


class Backfill:
    """Works out what the live history lacks, has it loaded, and merges it in."""

    def __init__(
        self,
        flags: SourceFlags,
        connection: Connection,
        discovery: Discovery,
        cluster: Cluster,
        tracker: PodTracker,
        pods: Iterable[Pod],
    ) -> None:
        self._flags = flags
        self._connection = connection
        self._discovery = discovery
        self._cluster = cluster
        self._tracker = tracker
        self._pods = pods
        self._round: asyncio.Task[None] | None = None
        self._logged: set[str] = set()
        self.states: dict[Ref, BackfillStatus] = {}
        # Rows that have gained history, for the passes to take and to save soon.
        self.changed: set[tuple[Ref, str]] = set()

    async def advance(
        self, workloads: Iterable[Ref], tasks: asyncio.TaskGroup, *, patience: float
    ) -> None:
        """Start on what is missing unless that is under way. Only a first attempt is waited for."""
        self.states = {
            workload: self.states.get(workload, BackfillStatus()) for workload in workloads
        }
        history = self._tracker.history
        unfilled = history.totals.unfilled.union(
            *(each.unfilled for each in history.states.values())
        )
        for workload, state in self.states.items() if unfilled else ():
            if state.loaded and not unfilled.isdisjoint(history.rows.get(workload, {}).values()):
                self.states[workload] = BackfillStatus()  # It has changed its settings since.
        missing = [workload for workload, state in self.states.items() if not state.loaded]
        if not missing or (self._round and not self._round.done()):
            return
        self._round = tasks.create_task(self._load(missing))
        if any(not self.states[workload].problem for workload in missing):
            await asyncio.wait([self._round], timeout=patience)

    async def _load(self, workloads: list[Ref]) -> None:
        gaps: dict[str, Gaps] = {}
        try:
            async for batch in with_states(self._read(workloads, gaps), self._tracker.history):
                self._finish(*batch, gaps)
        except Exception:  # Left to the task group, it would end the program.
            log.exception("Loading history failed")
            self._fail(workloads, "Loading history failed; the recommender's log has the cause")
        if loaded := sum(self.states[each].loaded for each in workloads if each in self.states):
            log.info("Loaded history from Prometheus", workloads=loaded)
        self._logged &= {state.problem for state in self.states.values()}

    async def _read(self, workloads: list[Ref], gaps: dict[str, Gaps]) -> AsyncIterator[Batch]:
        """Notes each namespace's `gaps`, and the workloads for which Prometheus fails."""
        try:
            schema = await self._discovery.schema(now=self._cluster.clock.now())
            loader = HistoryLoader(self._flags, self._connection, schema)
            by_namespace: dict[str, list[Ref]] = {}
            # Those that failed before come last, so that they cannot starve the rest.
            for workload in sorted(workloads, key=self._has_failed):
                by_namespace.setdefault(workload.namespace, []).append(workload)
            live = self._live_objects(by_namespace)
            for namespace, theirs in by_namespace.items():
                try:
                    async for batch in self._read_namespace(loader, theirs, live[namespace], gaps):
                        yield batch
                except Unreachable:
                    raise
                except SourceError as error:
                    self._fail(theirs, str(error))
                    yield [], []  # Those that wait for their states have waited for this too.
        except SourceError as error:
            self._fail(workloads, str(error))

    async def _read_namespace(
        self, loader: HistoryLoader, workloads: list[Ref], live: LiveObjects, gaps: dict[str, Gaps]
    ) -> AsyncIterator[Batch]:
        end, resolution = int(self._cluster.clock.now()), self._flags.history_resolution
        state = await loader.state_metrics(workloads[0].namespace, now=end)
        gaps[state.scope] = state.gaps
        # After a restart most lack only minutes, and should not be read for days.
        brief: list[tuple[float, BackfillRequest]] = []
        long: list[tuple[float, BackfillRequest]] = []
        for workload in workloads:
            start = max(end - self._flags.history_length, self._reset_at(workload))
            request = self._request(workload, min(start, end - 1), end)
            if (since := request.since) is None:
                self._finish([request], [], gaps)
            else:
                (brief if end - since < resolution else long).append((since, request))
        for group in filter(None, (brief, long)):
            grid = grid_over(min(since for since, _ in group), end, resolution)
            requests = [request for _, request in group]
            async for batch in loader.read(state, requests, live, grid, self._tracker.history):
                yield batch

    def _finish(
        self, requests: list[BackfillRequest], results: list[BackfillResult], gaps: dict[str, Gaps]
    ) -> None:
        """No await in here: a workload gets all of its history or none, so a retry is safe."""
        history = self._tracker.history
        due = {each.workload for each in requests if self._is_still_wanted(each)}
        for result in results:
            if result.workload in due:
                row = history.row(result.workload, result.container)
                history.merge(row, result.snapshot, new=True)
                for pod, stream in self._tracker.streams(result.workload, result.container).items():
                    if pod in result.open_peaks:
                        history.raise_open_peak(stream, result.open_peaks[pod])
                self.changed.add((result.workload, result.container))
        for request in requests:
            if request.workload in due:
                found = self._cluster.workload(request.workload)
                lacking = gaps[request.workload.namespace].about(found.template if found else None)
                self.states[request.workload] = BackfillStatus(loaded=True, gaps=lacking)
                rows = history.rows.get(request.workload, {})
                for container, need in request.containers.items():
                    for strategy in need.state_spans if container in rows else ():
                        history.states[strategy].unfilled.discard(rows[container])
                    if need.total_spans and container in rows:
                        history.totals.unfilled.discard(rows[container])

    def _is_still_wanted(self, request: BackfillRequest) -> bool:
        """Not if the VPA has gone since it was asked for, or been told to forget that time."""
        since, now = request.since or math.inf, self._cluster.clock.now()
        # A request that follows a reset at once begins a second before it.
        forgotten = since + 1 < self._reset_at(request.workload) <= now
        return request.workload in self.states and not forgotten

    def _reset_at(self, workload: Ref) -> float:
        vpas = self._cluster.autoscalers_for(workload)
        return max((read_instant(vpa.reset) or 0 for vpa in vpas), default=0)

    def _fail(self, workloads: list[Ref], problem: str) -> None:
        self._discovery.forget()
        for workload in workloads:
            if workload in self.states and not self.states[workload].loaded:
                self.states[workload] = BackfillStatus(problem=problem)
        if problem not in self._logged:
            self._logged.add(problem)
            log.warning("History is unavailable, so no advice shrinks", cause=problem)

    def _has_failed(self, workload: Ref) -> bool:
        return bool(self.states.get(workload, BackfillStatus()).problem)

    def _request(self, workload: Ref, start: float, end: float) -> BackfillRequest:
        history = self._tracker.history
        rows, found = history.rows.get(workload, {}), self._cluster.workload(workload)
        template = found.template if found else None
        names = {*rows, *(each.name for each in (template.lasting if template else ()))}
        needs = {}
        for name in names:
            streams = self._tracker.streams(workload, name)
            since = {pod: history.open_since(stream) for pod, stream in streams.items()}
            needs[name] = missing_history(history, rows.get(name), since, start, end)
        return BackfillRequest(
            workload, needs, None if needs else missing_history(history, None, {}, start, end)
        )

    def _live_objects(self, targets: dict[str, list[Ref]]) -> dict[str, LiveObjects]:
        pods: dict[str, dict[str, list[Ref]]] = {namespace: {} for namespace in targets}
        for pod in self._pods:
            # One that is newer than the last pass is judged like one that is gone.
            if pod.namespace in targets and self._tracker.follows(pod):
                pods[pod.namespace][pod.name] = []
        for namespace, theirs in targets.items():
            for target in theirs:
                for pod in self._tracker.pods_of.get(target, ()):
                    pods[namespace].setdefault(pod.name, []).append(target)
        return {ns: live_objects(self._cluster, ns, targets[ns], pods[ns]) for ns in targets}
