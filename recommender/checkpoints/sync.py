"""When history is loaded from checkpoints, saved to them, and thrown away."""

import sys
from dataclasses import dataclass, field

from msgspec.structs import replace

from recommender.checkpoints import codec
from recommender.checkpoints.codec import Checkpoint, Loaded
from recommender.checkpoints.store import Store
from recommender.history.tracker import PodTracker
from vpa.kube.client import ApiError
from vpa.model.autoscaler import Autoscaler
from vpa.model.node_class import parent_name
from vpa.model.reference import Ref
from vpa.runtime.backlog import has_turn
from vpa.runtime.clock import Clock
from vpa.runtime.logs import Logger
from vpa.runtime.workers import in_slices

log = Logger(__name__)

# History that changes no target is saved once in this many passes, each VPA in its own turn.
_TURN_PASSES = 20
# Twice a turn's share. Young histories change their targets in most passes.
_MOST_SHARE_A_PASS, _LEAST_A_PASS = 1 / 10, 100
_ROWS_A_SLICE = 500


@dataclass(slots=True)
class _SavedContainer:
    """A container's checkpoint, as it was last read or written."""

    name: str = ""
    changes: int = 0
    at: float = 0.0
    # The advice has changed since, so a restart would not arrive at the same advice.
    outdated: bool = True


@dataclass(slots=True)
class _SyncedVpa:
    """A VPA whose checkpoints have been read."""

    uid: str
    target: Ref
    # The VPA's reset annotation as it was last obeyed.
    reset: str
    containers: dict[str, _SavedContainer] = field(default_factory=dict)


class CheckpointSync:
    """Keeps the history in memory and each VPA's checkpoints in step."""

    def __init__(self, store: Store, tracker: PodTracker, clock: Clock) -> None:
        self._store = store
        self._tracker = tracker
        self._history = tracker.history
        self._clock = clock
        self._synced: dict[tuple[str, str], _SyncedVpa] = {}
        # When the checkpoints that a workload's history came from were written; 0 with none.
        self.restored: dict[Ref, float] = {}
        # False where there are no checkpoints to be had, and Prometheus is the only memory.
        self.enabled = True

    def loaded(self, vpa: Autoscaler) -> bool:
        """Until then, writing its status or checkpoint could replace what was learned before."""
        synced = self._synced.get((vpa.namespace, vpa.name))
        return vpa.target is None or bool(
            synced and (synced.uid, synced.target) == (vpa.uid, vpa.target)
        )

    async def load(self, served: list[Autoscaler]) -> None:
        """Read the checkpoints of VPAs that are new to this process."""
        by_key = {(vpa.namespace, vpa.name): vpa for vpa in served}
        self._synced = {key: synced for key, synced in self._synced.items() if key in by_key}
        new = {
            key: _SyncedVpa(vpa.uid, vpa.target, vpa.reset)
            for key, vpa in by_key.items()
            if vpa.target and not self.loaded(vpa)
        }
        if not new or not self.enabled:
            await self._restore(new, {}, set())
            return
        now, known, namespace = self._clock.now(), set(self.restored), ""
        best: dict[tuple[Ref, str], Loaded] = {}
        read: dict[tuple[str, str], _SyncedVpa] = {}
        async for checkpoint in self._store.read({namespace for namespace, _ in new}):
            # A list goes namespace by namespace, so only one's checkpoints are held at a time.
            if checkpoint.metadata.namespace != namespace:
                await self._restore(read, best, known)
                namespace, read, best = checkpoint.metadata.namespace, {}, {}
            key = checkpoint.metadata.namespace, checkpoint.spec.vpa_object_name
            if key not in new:
                continue
            vpa = by_key[key]
            synced = read.setdefault((vpa.namespace, vpa.name), new[key])
            container = sys.intern(checkpoint.spec.container_name)
            synced.containers[container] = _SavedContainer(checkpoint.metadata.name, outdated=False)
            if (obeyed := codec.reset_of(checkpoint)) != vpa.reset:
                synced.reset = obeyed
            if self._was_retargeted(vpa) and self._has_samples(synced.target, container):
                synced.containers[container].outdated = True
                continue  # This is another workload's history, and the new one has its own.
            # Two VPAs on one workload saved the same samples. The fuller copy stands for both.
            if (loaded := self._decode(checkpoint, now)) and (
                (rival := best.get((synced.target, container))) is None
                or rival.snapshot.count < loaded.snapshot.count
            ):
                best[synced.target, container] = loaded
        await self._restore(new, best, known)

    def obey_resets(self, served: list[Autoscaler]) -> list[Autoscaler]:
        """Forget what users have asked to. Gives the VPAs without the advice that goes with it."""
        forgotten = set()
        for vpa in served:
            synced = self._synced.get((vpa.namespace, vpa.name))
            if synced and vpa.reset and vpa.reset != synced.reset and self.loaded(vpa):
                synced.reset = vpa.reset
                forgotten.add(synced.target)
                log.info("Forgetting a workload's history, as asked", vpa=vpa)
        if not forgotten:
            return served
        for workload in forgotten:
            for container in list(self._history.rows.get(workload, ())):
                self._tracker.forget(workload, container)
            self.restored[workload] = 0.0
        # Every checkpoint of the workload is overwritten, or a restart would bring it all back.
        for synced in self._synced.values():
            for container, saved in synced.containers.items() if synced.target in forgotten else ():
                self._history.row(synced.target, container)
                saved.changes, saved.outdated = -1, True
        return [
            replace(vpa, status=replace(vpa.status, advice={})) if vpa.target in forgotten else vpa
            for vpa in served
        ]

    def outdate(self, vpa: Autoscaler, container: str) -> None:
        containers = self._synced[vpa.namespace, vpa.name].containers
        containers.setdefault(container, _SavedContainer()).outdated = True

    def lags(self, vpa: Autoscaler, container: str) -> bool:
        """Whether there is history that its checkpoint does not hold."""
        synced = self._synced[vpa.namespace, vpa.name]
        saved, row = synced.containers.get(container), self._history.row(synced.target, container)
        return self.enabled and not (saved and saved.changes == self._history.facts["changes"][row])

    def due(self, served: list[Autoscaler], turn: int | None) -> list[tuple[Autoscaler, str]]:
        """What to save in this pass, or all that is unsaved; the most valuable first."""
        due, rows = [], 0
        changes = self._history.facts["changes"].tolist()
        for vpa in served:
            if vpa.target is None or not self.loaded(vpa) or not self.enabled:
                continue
            its_turn = turn is None or has_turn(vpa.uid, turn, every=_TURN_PASSES)
            containers = self._synced[vpa.namespace, vpa.name].containers
            for container, row in self._history.containers(vpa.target).items():
                rows += 1
                saved = containers.setdefault(container, _SavedContainer())
                unsaved = changes[row] != saved.changes or not saved.name
                if unsaved and (saved.outdated or its_turn):
                    due.append((not saved.outdated, saved.at, vpa, container))
        due.sort(key=lambda each: each[:2])
        most = None if turn is None else max(_LEAST_A_PASS, int(rows * _MOST_SHARE_A_PASS))
        return [(vpa, container) for *_, vpa, container in due[:most]]

    async def save(self, vpa: Autoscaler, container: str) -> bool:
        """Gives whether it failed in a way that may pass."""
        if not self.enabled:
            return False
        synced, now = self._synced[vpa.namespace, vpa.name], self._clock.now()
        saved = synced.containers.setdefault(container, _SavedContainer())
        changes = int(self._history.facts["changes"][self._history.row(synced.target, container)])
        snapshot = self._tracker.snapshot(synced.target, container, now=now)
        spec = {"vpaObjectName": vpa.name, "containerName": container}
        try:
            status, state = codec.encode(snapshot, now=now, reset=synced.reset)
            name = await self._store.write(vpa.namespace, saved.name, spec, status, state)
        except ApiError as error:
            log.warning("Could not save a checkpoint", vpa=vpa, container=container, cause=error)
            return error.transient
        synced.containers[container] = _SavedContainer(name, changes, now, outdated=False)
        return False

    async def collect(self, expired: set[tuple[Ref, str]]) -> None:
        """Delete checkpoints whose VPA is gone, or whose container has `expired`."""
        claimed = {synced.target for synced in self._synced.values()}
        for workload in self.restored.keys() - self._history.rows.keys() - claimed:
            del self.restored[workload]
        if not self.enabled:
            return
        async for checkpoint in self._store.read():
            synced = self._synced.get(
                (checkpoint.metadata.namespace, checkpoint.spec.vpa_object_name)
            )
            container = checkpoint.spec.container_name
            if synced and (synced.target, container) in expired:
                await self._store.delete(checkpoint)
                synced.containers.pop(container, None)
            elif not synced and await self._is_orphan(checkpoint):
                await self._store.delete(checkpoint)

    async def _is_orphan(self, checkpoint: Checkpoint) -> bool:
        namespace, name = checkpoint.metadata.namespace, checkpoint.spec.vpa_object_name
        # Which classes of nodes a VPA has is known only to the recommender that serves it.
        vpa = parent_name(name)
        if (
            vpa
            and (namespace, vpa) not in self._synced
            and not await self._store.is_gone(namespace, vpa)
        ):
            return False
        return await self._store.is_gone(namespace, name)

    async def _restore(
        self,
        new: dict[tuple[str, str], _SyncedVpa],
        best: dict[tuple[Ref, str], Loaded],
        known: set[Ref],
    ) -> None:
        """`known` are the workloads that had been restored before this load began."""
        for synced in new.values():
            self.restored.setdefault(synced.target, 0.0)
        async for some in in_slices(best.items(), _ROWS_A_SLICE):
            for (workload, container), loaded in some:
                row = self._history.rows.get(workload, {}).get(container)
                # Newer than what we hold if another recommender has served the VPA meanwhile.
                ours_end = -1 if row is None else self._history.facts["last_at"][row]
                if workload not in known or ours_end < (loaded.snapshot.last_at or 0):
                    self._tracker.restore(
                        workload, container, loaded.snapshot, now=self._clock.now()
                    )
                    self.restored[workload] = max(self.restored[workload], loaded.written_at)
        self._synced |= new

    def _was_retargeted(self, vpa: Autoscaler) -> bool:
        synced = self._synced.get((vpa.namespace, vpa.name))
        return synced is not None and synced.target != vpa.target

    def _has_samples(self, workload: Ref, container: str) -> bool:
        row = self._history.rows.get(workload, {}).get(container)
        return row is not None and bool(self._history.facts["count"][row])

    def _decode(self, checkpoint: Checkpoint, now: float) -> Loaded | None:
        try:
            return codec.decode(checkpoint, self._history, now=now)
        except ValueError as error:
            name = f"{checkpoint.metadata.namespace}/{checkpoint.metadata.name}"
            log.warning("Discarding an unusable checkpoint", checkpoint=name, cause=error)
            return None
