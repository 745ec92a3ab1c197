"""Each VPA's state: in memory, and in its record wherever there can be one."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Raw
from msgspec.structs import replace

from updater.plan.actions import Action, Evict
from updater.plan.context import PlanContext
from updater.progress.journal.entry import latest_number
from updater.progress.savings import can_wait
from updater.progress.state import PendingReplacement, UpdateState
from updater.record import format as stored
from updater.record import savings
from updater.record.encode import encode
from updater.record.restore import restore, take_over
from updater.snapshot.workload import WorkloadSnapshot
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import STATE
from vpa.kube.permission import NamespacedPermission
from vpa.kube.records import apply_record
from vpa.kube.reflector import Cache, Key
from vpa.kube.wire.state import canonical
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.state import StateRecord
from vpa.model.times import HOUR
from vpa.runtime.logs import Logger

log = Logger(__name__)

# So that a VPA that is deleted and created again, as a deployment tool may do, forgets nothing.
KEPT_SECONDS = HOUR
_DELETIONS_A_PASS = 100
_MANAGER = "vpa-updater"


class StateStore:
    def __init__(self, cluster: Cluster, records: Cache[StateRecord]) -> None:
        self._cluster, self._records = cluster, records
        self._states: dict[Key, UpdateState] = {}
        # The states that were not restored from a record, and have not been written to one.
        self._unrecorded: set[Key] = set()
        # The records that have been written in this pass ahead of an eviction, each with the
        # number of its journal's latest change.
        self._ahead: dict[Key, int] = {}
        # For each class of nodes among them, its VPA.
        self._classes: dict[Key, Key] = {}
        self._gone_since: dict[Key, float] = {}
        self._may_write = NamespacedPermission(
            f"create, patch and delete {STATE}", needed_for=STATE.name, clock=cluster.clock
        )
        self._warned = False

    def of(self, workload: WorkloadSnapshot) -> UpdateState:
        """Once a pass, before anything is done to the workload."""
        key = workload.vpa.namespace, workload.vpa.name
        self._ahead.pop(key, None)
        state, record = self._states.get(key), self._own_record(*key)
        # The records may have been out of reach at the start.
        if state and not (key in self._unrecorded and record and not state.busy):
            return state
        self._unrecorded.discard(key)
        if record:
            try:
                return restore(record, workload)
            except ValueError as error:
                log.warning("Replacing a record that cannot be read", vpa=workload.vpa, cause=error)
        else:
            self._unrecorded.add(key)
        return take_over(workload)

    def remember(self, vpa: Autoscaler, state: UpdateState) -> None:
        self._states[key := (vpa.namespace, vpa.name)] = state
        if vpa.parent:
            self._classes[key] = vpa.namespace, vpa.parent.name

    def remembered(self, vpas: Iterable[Autoscaler]) -> list[tuple[Autoscaler, UpdateState]]:
        states = ((vpa, self._states.get((vpa.namespace, vpa.name))) for vpa in vpas)
        return [(vpa, state) for vpa, state in states if state]

    def by_vpa(self) -> dict[Key, list[UpdateState]]:
        """Of those that have or lately had classes of nodes, the states of all their groups."""
        found: dict[Key, list[UpdateState]] = {}
        for key, parent in self._classes.items():
            found.setdefault(parent, []).append(self._states[key])
        for parent, states in found.items():
            states.extend(filter(None, [self._states.get(parent)]))
        return found

    async def save_ahead(self, action: Action, context: PlanContext) -> None:
        """Before a pod is taken down, so that the next process would know of it.

        One write covers all evictions of a pass, and holds until the next pass.
        """
        workload, key = context.workload, (context.vpa.namespace, context.vpa.name)
        after = context.after(action).state
        if not isinstance(action, Evict):
            self._ahead.pop(key, None)
            await self._write(workload, after, None)
        elif key not in self._ahead and await self._write(
            workload, context.state, after.pending[-1]
        ):
            self._ahead[key] = latest_number(context.state.journal)

    async def save_for_certain(self, workload: WorkloadSnapshot, state: UpdateState) -> bool:
        """Ahead of what must not be done from memory alone. False unless the record has it."""
        key = workload.vpa.namespace, workload.vpa.name
        self._ahead.pop(key, None)
        possible = self._records.available and self._may_write.worth_trying(workload.vpa.namespace)
        return possible and await self._write(workload, state, None)

    async def save(self, workload: WorkloadSnapshot, state: UpdateState) -> bool:
        return await self.write(workload.vpa, self.unsaved(workload, state))

    def unsaved(self, workload: WorkloadSnapshot, state: UpdateState) -> bytes | None:
        """At the end of a pass, the fields that the record is to get, if any."""
        key = workload.vpa.namespace, workload.vpa.name
        covered = self._ahead.get(key) == latest_number(state.journal)
        return None if covered else self._new_fields(workload, state, None)

    async def write(self, vpa: Autoscaler, fields: bytes | None) -> bool:
        """False if that failed, and is worth trying again."""
        if fields is not None and self._is_possible(vpa.namespace):
            status = {"updater": Raw(fields)}
            try:
                client = self._cluster.client
                await apply_record(client, self._records, vpa, status, manager=_MANAGER)
            except ApiError as error:
                if error.denied:
                    self._may_write.note_denial(vpa.namespace, quietly=True)
                    self._warn_once(vpa.namespace)
                else:
                    log.warning("Could not write a record", vpa=vpa, cause=error)
                return False
            self._may_write.note_success(vpa.namespace)
            self._unrecorded.discard((vpa.namespace, vpa.name))
        self._share_with_record((vpa.namespace, vpa.name))
        return True

    async def _write(
        self,
        workload: WorkloadSnapshot,
        state: UpdateState,
        evicting: PendingReplacement | None,
    ) -> bool:
        return await self.write(workload.vpa, self._new_fields(workload, state, evicting))

    def _new_fields(
        self,
        workload: WorkloadSnapshot,
        state: UpdateState,
        evicting: PendingReplacement | None,
    ) -> bytes | None:
        vpa = workload.vpa
        record = self._own_record(vpa.namespace, vpa.name)
        unwanted = not vpa.name or workload.problem or (vpa.mode is Mode.OFF and not record)
        if unwanted or not self._is_possible(vpa.namespace):
            return None
        fields = canonical(encoded := encode(state, workload, evicting))
        if record and (
            record.updater == fields or _only_savings_lag(record, state, encoded, workload)
        ):
            return None
        return fields

    def _is_possible(self, namespace: str) -> bool:
        if not (possible := self._records.available and self._may_write.worth_trying(namespace)):
            self._warn_once(namespace)
        return possible

    def _share_with_record(self, key: Key) -> None:
        """Sizes that both have are held once, to save memory."""
        if (state := self._states.get(key)) and (record := self._records.get(*key)):
            self._states[key] = replace(
                state,
                running=record.running if record.running == state.running else state.running,
                bounds=record.bounds if record.bounds == state.bounds else state.bounds,
            )

    async def forget_all_but(self, vpas: Iterable[Autoscaler]) -> None:
        now, present = self._cluster.clock.monotonic(), {(v.namespace, v.name) for v in vpas}
        # A class of nodes is the recommender's to end, whether or not it has pods to size now.
        present |= {
            (each.namespace, each.name)
            for each in self._records
            if each.node_class and (each.namespace, each.node_class.vpa) in present
        }
        keys = self._states.keys() | {(each.namespace, each.name) for each in self._records}
        self._gone_since = {key: self._gone_since.get(key, now) for key in keys - present}
        expired = [key for key, since in self._gone_since.items() if now - since >= KEPT_SECONDS]
        for key in expired:
            self._states.pop(key, None)
            self._ahead.pop(key, None)
            self._classes.pop(key, None)
            self._unrecorded.discard(key)
        for key in [each for each in expired if self._records.get(*each)][:_DELETIONS_A_PASS]:
            del self._gone_since[key]  # If it fails, it is tried again as much later.
            with suppress(ApiError):
                await self._cluster.client.delete(STATE.path(*key))

    def _own_record(self, namespace: str, name: str) -> StateRecord | None:
        """One that only the recommender has written to is as good as none."""
        record = self._records.get(namespace, name)
        return record if record and record.updater != b"{}" else None

    def _warn_once(self, namespace: str) -> None:
        if not (self._warned or self._records.forbidden):
            self._warned = True
            log.warning(
                "Working from memory: a restart will forget rollouts under way, the last good "
                "sizes and how long each back-off has lasted",
                needs=f"the CRD {STATE}, and to list, watch, create, patch and delete them",
                first_in_namespace=namespace,
            )


def _only_savings_lag(
    record: StateRecord, state: UpdateState, encoded: stored.Updater, workload: WorkloadSnapshot
) -> bool:
    """And those by so little that they can wait for another write."""
    try:
        recorded = savings.savings_in(record)
    except ValueError:
        return False
    if not (
        recorded and state.savings and can_wait(recorded, state.savings, now=workload.cluster.now)
    ):
        return False
    return record.updater == canonical(replace(encoded, savings=savings.encode(recorded)))
