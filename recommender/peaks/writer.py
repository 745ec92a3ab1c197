"""Writing the peaks that have moved, as far as a pass has requests and time for it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from recommender.checkpoints.sync import CheckpointSync
from recommender.history.coverage import BackfillStatus
from recommender.history.tracker import PodTracker
from recommender.peaks.plan import Peaks, has_fallen, risen, to_store
from recommender.records import RecordField, Records
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import STATE
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.reference import Ref
from vpa.model.resources import MEMORY, quantity_of
from vpa.runtime.backlog import Backlog
from vpa.runtime.logs import Logger
from vpa.runtime.workers import for_each, in_slices

log = Logger(__name__)

_VPAS_A_SLICE = 1000


class _Due(NamedTuple):
    vpa: Autoscaler
    peaks: Peaks
    rises: bool
    # The containers whose checkpoints go first, or the next process would take the peak back.
    to_save: list[str]


class PeakWriter:
    """Keeps `status.recommender.memoryPeaks` of each VPA's record in step with its history."""

    def __init__(
        self, cluster: Cluster, records: Records, tracker: PodTracker, checkpoints: CheckpointSync
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._tracker = tracker
        self._checkpoints = checkpoints
        self._records = records
        self._field = RecordField(
            cluster,
            records,
            "memoryPeaks",
            manager="vpa-recommender",
            needed_for="recording memory peaks",
        )
        self._backlog = Backlog()
        self._warned = False

    async def write(
        self,
        vpas: list[Autoscaler],
        backfills: Mapping[Ref, BackfillStatus],
        *,
        most_requests: float,
        deadline: float,
        workers: int,
    ) -> int:
        """Gives how many requests it has made."""
        if not self._records.available:
            self._warn_once()
            return 0
        due, spent = await self._due(vpas, backfills), 0

        def affordable() -> Iterator[_Due]:
            nonlocal spent
            for each in due:
                # The first goes however short the time, or a short time-out would write nothing.
                out = spent and (spent >= most_requests or self._clock.monotonic() >= deadline)
                if out or not self._field.worth_trying(each.vpa):
                    self._backlog.put_off(each.vpa.uid)
                    continue
                unsaved = [name for name in each.to_save if self._checkpoints.lags(each.vpa, name)]
                spent += 1 + len(unsaved)
                yield each._replace(to_save=unsaved)

        await for_each(affordable(), self._write, workers=workers)
        return spent

    async def _due(
        self, vpas: list[Autoscaler], backfills: Mapping[Ref, BackfillStatus]
    ) -> list[_Due]:
        """The most urgent first: a rise protects pods, unless the VPA sizes none."""
        self._backlog.begin_pass()
        due = []
        async for some in in_slices(vpas, _VPAS_A_SLICE):
            changes = filter(None, (self._change(vpa, backfills) for vpa in some))
            due += [each for each in changes if self._field.worth_trying(each.vpa)]
        waited = self._backlog.waited
        return sorted(due, key=lambda d: (not d.rises, d.vpa.mode is Mode.OFF, -waited(d.vpa.uid)))

    def _change(self, vpa: Autoscaler, backfills: Mapping[Ref, BackfillStatus]) -> _Due | None:
        if vpa.target is None:
            return None
        history, now = self._tracker.history, self._clock.now()
        record = self._records.get(vpa.namespace, vpa.name)
        stored = record.bytes_by_container if record else {}
        rows = history.containers(vpa.target).items()
        used = {
            name: size for name, row in rows if (size := history.highest.bytes_of(row, now=now))
        }
        higher = risen(used, stored)
        # While history is still to come, what is known may raise a peak and do no more.
        held = vpa.target in backfills and not backfills[vpa.target].loaded
        if not (higher or (not held and has_fallen(used, stored))):
            return None
        workload = self._cluster.workload(vpa.target)
        specs = [pod.spec for pod in self._tracker.pods_of.get(vpa.target, ())]
        peaks = to_store(used, [workload.template] if workload and workload.template else specs)
        if held:
            peaks = {**stored, **{name: peaks[name] for name in higher}}
        # A new container's first checkpoint is due anyway, and those of a new fleet are spread out.
        return _Due(vpa, peaks, bool(higher), [name for name in higher if name in stored])

    async def _write(self, due: _Due) -> None:
        vpa = due.vpa
        with log.containing("Could not record memory peaks", vpa=vpa):
            for container in due.to_save:
                await self._checkpoints.save(vpa, container)
            peaks = {name: str(quantity_of(MEMORY, size)) for name, size in due.peaks.items()}
            await self._field.write(vpa, peaks)

    def _warn_once(self) -> None:
        if not (self._warned or self._records.forbidden):
            self._warned = True
            log.warning(
                "Memory peaks are not recorded, so the guard peak has none to go by",
                needs=f"the CRD {STATE}",
            )
