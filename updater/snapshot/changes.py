"""Which workloads a pass has to look at. In most passes that is few of them."""

from typing import NamedTuple

from updater.snapshot.grouping import VpaPods
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.reflector import Named
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards import ClusterView
from vpa.model.ownership import owner_chain
from vpa.model.policy import Policy
from vpa.model.reference import Ref
from vpa.model.state import StateRecord
from vpa.model.volume import Volume
from vpa.model.workload import Workload
from vpa.runtime.backlog import has_turn

# In case a rule depends on something that no watch tells of.
_RESYNC_PASSES = 30
# The namespace of nodes and policies.
_EVERYWHERE = ""


class _Settled(NamedTuple):
    seen: VpaPods
    # Its namespace and its controllers.
    depends_on: set[str | Ref]
    until: float


class Changes:
    """Make it after all of the program's caches, since it listens to each."""

    def __init__(self, cluster: Cluster, view: ClusterView) -> None:
        self._view, self._autoscalers = view, cluster.autoscalers
        self._settled: dict[str, _Settled] = {}
        self._due: dict[str, VpaPods] = {}
        self._dirty: set[str | Ref] = set()
        self._passes = 0
        # Of the classes of nodes, by their records' names.
        self._uids: dict[tuple[str, str], str] = {}
        for cache in cluster.caches:
            if cache.kind != kinds.POD:
                cache.listen(self._on_change)

    def due(self, groups: list[VpaPods], *, now: float) -> list[VpaPods]:
        """Each stays due until it is settled."""
        dirty, self._dirty, self._passes = self._dirty, set(), self._passes + 1
        self._settled = {
            uid: settled
            for group in (() if _EVERYWHERE in dirty else groups)
            if (settled := self._settled.get(uid := group.vpa.uid))
            and now < settled.until
            and settled.seen == group
            and dirty.isdisjoint(settled.depends_on)
            and not has_turn(uid, self._passes, every=_RESYNC_PASSES)
        }
        classes = [group.vpa for group in groups if group.vpa.parent]
        self._uids = {(each.namespace, each.name): each.uid for each in classes}
        for each in classes:  # A VPA's condition tells of its classes of nodes too.
            if each.uid not in self._settled:
                self._settled.pop(each.real.uid, None)
        self._due = {group.vpa.uid: group for group in groups if group.vpa.uid not in self._settled}
        return list(self._due.values())

    def settle(self, uid: str, *, until: float) -> None:
        """Pass over this VPA until then, unless something about it changes."""
        group = self._due[uid]
        vpa, directory = group.vpa, self._view.directory
        owners = {vpa.target, *(pod.owner for pod in group.pods)}
        chains = {ref for owner in owners for ref in owner_chain(owner, directory)}
        if vpa.target and vpa.target.built_in:  # A custom kind's scale is not watched.
            self._settled[vpa.uid] = _Settled(group, {vpa.namespace, *chains}, until)

    def _uid_of(self, record: StateRecord) -> str:
        vpa = self._autoscalers.get(record.namespace, record.name)
        return vpa.uid if vpa else self._uids.get((record.namespace, record.name), "")

    def _on_change(self, old: Named | None, new: Named | None) -> None:
        changed = new or old
        assert changed
        if isinstance(changed, StateRecord):  # The rest of it is our own doing.
            if changed.memory_peaks != (old.memory_peaks if isinstance(old, StateRecord) else {}):
                self._settled.pop(self._uid_of(changed), None)
            if changed.total_demand != (old.total_demand if isinstance(old, StateRecord) else None):
                self._settled.pop(self._uid_of(changed), None)
            return
        if isinstance(changed, Volume):
            self._dirty |= {each.claim[0] for each in (old, new) if isinstance(each, Volume)}
            return
        # Under a quota, every workload's share depends on all the others.
        alone = not self._view.quotas(changed.namespace)
        if isinstance(changed, Workload):
            self._dirty.add(changed.ref if alone and not changed.failure else changed.namespace)
            same = isinstance(old, Workload) and new and old.revision == changed.revision
            if changed.ref.kind == "DaemonSet" and not same:  # It takes room on every node.
                self._dirty.add(_EVERYWHERE)
        elif not (alone and _same_spec(old, new)):
            self._dirty.add(changed.namespace)


def _same_spec(old: object, new: object) -> bool:
    if isinstance(old, Policy) and isinstance(new, Policy):
        return old.same_spec(new)
    vpas = [(each.uid, each.generation) for each in (old, new) if isinstance(each, Autoscaler)]
    return len(vpas) == 2 and vpas[0] == vpas[1]
