"""Which workloads a pass has to look at. In most passes that is few of them."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from updater.snapshot.grouping import VpaPods
from updater.snapshot.quota_needs import QuotaNeeds
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Named
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards import ClusterView
from vpa.model.horizontal import HorizontalAutoscaler
from vpa.model.ownership import owner_chain
from vpa.model.policy import Policy
from vpa.model.quota import Quota
from vpa.model.reference import Ref
from vpa.model.state import StateRecord
from vpa.model.status import Status
from vpa.model.volume import Volume
from vpa.model.workload import Workload
from vpa.runtime.backlog import has_turn
from vpa.runtime.workers import in_slices

# In case a rule depends on something that no watch tells of.
_RESYNC_PASSES = 30
_SHARES_A_SLICE = 500
# The namespace of nodes and policies.
_EVERYWHERE = ""


class _Settled(NamedTuple):
    seen: VpaPods
    # Its UID, which stands for its record, its namespace and its controllers.
    depends_on: tuple[str | Ref, ...]
    quota_needs: QuotaNeeds
    until: float

    def is_like(self, group: VpaPods) -> bool:
        """The VPA's version also moves with our own write, and with fields that are not read."""
        seen, vpa = self.seen, group.vpa
        if (seen.pods, seen.rival) != (group.pods, group.rival):
            return False
        return vpa is seen.vpa or vpa == replace(seen.vpa, resource_version=vpa.resource_version)


class Changes:
    """Make it after all of the program's caches, since it listens to each."""

    def __init__(self, cluster: Cluster, view: ClusterView) -> None:
        self._view, self._autoscalers = view, cluster.autoscalers
        self._settled: dict[str, _Settled] = {}
        self._due: dict[str, VpaPods] = {}
        self._dirty: set[str | Ref] = set()
        # The namespaces in which the workloads' shares of a quota may have moved.
        self._reshared: set[str] = set()
        self._passes = 0
        # Of the classes of nodes, by their records' names.
        self._uids: dict[tuple[str, str], str] = {}
        for cache in cluster.caches:
            if cache.kind != kinds.POD:
                cache.listen(self._on_change)

    @property
    def settled(self) -> Iterable[str]:
        """The UIDs of the VPAs that are not due."""
        return self._settled.keys()

    async def due(self, groups: list[VpaPods], *, now: float) -> list[VpaPods]:
        """Each stays due until it is settled."""
        dirty, self._dirty, self._passes = self._dirty, set(), self._passes + 1
        reshared, self._reshared = self._reshared, set()
        self._settled = {
            uid: settled
            for group in (() if _EVERYWHERE in dirty else groups)
            if (settled := self._settled.get(uid := group.vpa.uid))
            and now < settled.until
            and settled.is_like(group)
            and dirty.isdisjoint(settled.depends_on)
            and not has_turn(uid, self._passes, every=_RESYNC_PASSES)
        }
        sharing = [(uid, e) for uid, e in self._settled.items() if e.seen.vpa.namespace in reshared]
        async for some in in_slices(sharing, _SHARES_A_SLICE):
            for uid in (uid for uid, each in some if not each.quota_needs.are_met):
                self._settled.pop(uid, None)
        classes = [group.vpa for group in groups if group.vpa.parent]
        self._uids = {(each.namespace, each.name): each.uid for each in classes}
        for each in classes:  # A VPA's condition tells of its classes of nodes too.
            if each.uid not in self._settled:
                self._settled.pop(each.real.uid, None)
        self._due = {group.vpa.uid: group for group in groups if group.vpa.uid not in self._settled}
        return list(self._due.values())

    def settle(self, uid: str, status: Status, needs: QuotaNeeds, *, until: float) -> None:
        """Pass over a VPA that has this status until then, unless something about it changes."""
        group = self._due.pop(uid)
        vpa, directory = group.vpa, self._view.directory
        if not (vpa.target and vpa.target.built_in):
            return  # A custom kind's scale is not watched.
        if not (vpa.parent or status is vpa.status):
            group = VpaPods(replace(vpa, status=status), group.pods, group.rival)
        owners = {vpa.target, *(pod.owner for pod in group.pods)}
        chains = {ref for owner in owners for ref in owner_chain(owner, directory)}
        self._settled[uid] = _Settled(group, (uid, vpa.namespace, *chains), needs, until)

    def _uid_of(self, record: StateRecord) -> str:
        vpa = self._autoscalers.get(record.namespace, record.name)
        return vpa.uid if vpa else self._uids.get((record.namespace, record.name), "")

    def _on_change(self, old: Named | None, new: Named | None) -> None:
        changed = new or old
        assert changed
        if isinstance(changed, StateRecord):  # Unless it is deleted, the rest is our own doing.
            if new is None or _from_the_recommender(old) != _from_the_recommender(new):
                self._dirty.update(filter(None, [self._uid_of(changed)]))
            return
        if isinstance(changed, Volume):
            self._dirty |= {each.claim[0] for each in (old, new) if isinstance(each, Volume)}
            return
        # Under a quota, every workload's share depends on all the others.
        if self._view.quotas(changed.namespace):
            self._reshared.add(changed.namespace)
        if isinstance(changed, Workload):
            self._dirty.add(changed.namespace if changed.failure else changed.ref)
            same = isinstance(old, Workload) and new and old.revision == changed.revision
            if changed.ref.kind == "DaemonSet" and not same:  # It takes room on every node.
                self._dirty.add(_EVERYWHERE)
        elif not _same_spec(old, new):
            self._dirty.update(_reach(each) for each in (old, new) if each)


def _reach(changed: Named) -> str | Ref:
    """An autoscaler bears on no workload but its target, short of a quota."""
    target = changed.target if isinstance(changed, Autoscaler | HorizontalAutoscaler) else None
    return target or changed.namespace


def _from_the_recommender(record: object) -> object:
    return (
        (record.memory_peaks, record.total_demand)
        if isinstance(record, StateRecord)
        else ({}, None)
    )


def _same_spec(old: object, new: object) -> bool:
    if isinstance(old, Policy) and isinstance(new, Policy):
        return old.same_spec(new)
    if isinstance(old, Quota) and isinstance(new, Quota):
        return (old.scopes, old.allowances.keys()) == (new.scopes, new.allowances.keys())
    vpas = [(each.uid, each.generation) for each in (old, new) if isinstance(each, Autoscaler)]
    return len(vpas) == 2 and vpas[0] == vpas[1]
