"""Whose pods these were: by their owners, else by their labels, else by their names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from vpa.model.reference import Ref
from vpa.model.selector import Selector
from vpa.model.workload import Workload
from vpa.prometheus.promql import sanitized

# A kind and a name, within one namespace. kube-state-metrics does not say the group.
Name = tuple[str, str]

# Generated names have no vowels, which is what tells `web-<hash>` from `web-worker`.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_SCHEDULED = r"[23]\d{7}|1\d{9}"  # A CronJob's minutes, or seconds, since 1970.
_HASH = rf"(?!(?:{_SCHEDULED})(?:-|$))(?:{_RANDOM}{{6,10}}|[0-9a-f]{{8,10}})"
_POD_NAMES = (
    (re.compile(rf"(.+)-{_HASH}-[a-z0-9]{{5}}"), ("Deployment",)),
    (re.compile(rf"(.+)-(?:{_SCHEDULED})(?:-\d+)?-[a-z0-9]{{5}}"), ("CronJob",)),
    (re.compile(rf"(.+)-\d+-{_RANDOM}{{5}}"), ("Job",)),
    (
        re.compile(rf"(.+)-{_RANDOM}{{5}}"),
        ("DaemonSet", "Job", "ReplicaSet", "ReplicationController"),
    ),
    (re.compile(r"(.+)-(?:0|[1-9]\d{0,3})"), ("StatefulSet",)),
)
_CHILD_NAMES = {
    "ReplicaSet": (re.compile(rf"(.+)-{_HASH}"), "Deployment"),
    "Job": (re.compile(rf"(.+)-(?:{_SCHEDULED})"), "CronJob"),
}
# The API server cuts a generated name's stem here, and then adds five letters.
_LONGEST_STEM = 58
_CUT_TAILS = {
    "Deployment": re.compile(rf"{_RANDOM}{{0,10}}"),
    "CronJob": re.compile(r"\d{0,10}"),
}


@dataclass(slots=True)
class PodInventory:
    """What Prometheus remembers of one namespace."""

    pods: set[str] = field(default_factory=set)
    # Of pods, ReplicaSets and Jobs. None is an object that is known to have had no controller.
    owners: dict[Name, Name | None] = field(default_factory=dict)
    # By pod, under their sanitized names.
    labels: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class LiveObjects:
    """What the cluster has in that namespace now."""

    workloads: list[Workload]
    # Every pod, with the workloads that it counts for.
    pods: Mapping[str, list[Ref]]


def attribute(
    inventory: PodInventory, live: LiveObjects, targets: list[Ref]
) -> dict[Ref, list[str]]:
    """The pods of each target."""
    attributor = _Attributor(inventory, live, targets)
    pods: dict[Ref, list[str]] = {target: [] for target in targets}
    for pod in sorted(inventory.pods):
        for target in live.pods[pod] if pod in live.pods else attributor.targets_of(pod):
            if target in pods:
                pods[target].append(pod)
    return pods


def guess_workloads(inventory: PodInventory, namespace: str) -> dict[str, list[Ref]]:
    """Each pod's topmost owner, by name alone, with no cluster to ask. A bare pod is its own."""
    return {pod: [Ref(namespace, "", _top_name(inventory, pod))] for pod in inventory.pods}


def _top_name(inventory: PodInventory, pod: str) -> str:
    name: Name = "Pod", pod
    if name not in inventory.owners:
        return next(
            (found[1] for pattern, _ in _POD_NAMES if (found := pattern.fullmatch(pod))), pod
        )
    seen = {name}
    while (owner := inventory.owners.get(name)) and owner not in seen and owner[0] != "Node":
        seen.add(name := owner)
    if name not in inventory.owners and name[0] in _CHILD_NAMES:
        found = _CHILD_NAMES[name[0]][0].fullmatch(name[1])
        return found[1] if found else name[1]
    return name[1]


class _Attributor:
    """Traces a pod that is gone to the targets that it belonged to."""

    def __init__(self, inventory: PodInventory, live: LiveObjects, targets: list[Ref]) -> None:
        self._inventory = inventory
        self._targets: dict[Name, list[Ref]] = {}
        for target in targets:
            self._targets.setdefault(_name(target), []).append(target)
        self._custom = {ref.name: _name(ref) for ref in targets if not ref.built_in}
        self._owners = inventory.owners | {
            _name(each.ref): _name(each.owner) if each.owner else None for each in live.workloads
        }
        self._known = self._owners.keys() | self._targets.keys()
        self._long = [
            (kind, name)
            for kind, name in self._known
            if kind not in ("Pod", "StatefulSet") and len(name) > _LONGEST_STEM - 12
        ]
        exported = {key for labels in inventory.labels.values() for key in labels}
        # By one label that each requires, so that nothing loops over pods and workloads.
        self._selectors: dict[tuple[str, str] | None, list[tuple[Name, Selector]]] = {}
        self._selectable: set[Name] = set()
        for each in live.workloads:
            if _name(each.ref) in self._targets and each.selector:
                self._index(_name(each.ref), each.selector, exported)

    def targets_of(self, pod: str) -> list[Ref]:
        if ("Pod", pod) in self._inventory.owners:
            names = self._chain(self._inventory.owners["Pod", pod])
        else:
            names = self._chain(self._namer(pod))
            if pod in self._inventory.labels:
                names = self._by_labels(self._inventory.labels[pod], names)
        return [target for name in names for target in self._targets.get(name, ())]

    def _index(self, name: Name, selector: Selector, exported: set[str]) -> None:
        terms = tuple(structs.replace(r, key=sanitized(r.key)) for r in selector.requirements)
        # kube-state-metrics exports only the labels that it is told to.
        if terms and all(term.key in exported for term in terms):
            self._selectable.add(name)
            required = next((term for term in terms if term.operator == "In"), None)
            for key in [(required.key, v) for v in required.values] if required else [None]:
                self._selectors.setdefault(key, []).append((name, Selector(terms)))

    def _by_labels(self, labels: Mapping[str, str], by_name: list[Name]) -> list[Name]:
        selecting = [
            name
            for key in (None, *labels.items())
            for name, selector in self._selectors.get(key, ())
            if selector.matches(labels)
        ]
        if by_name:  # Selectors overlap, so labels never take a pod that another workload named.
            return [name for name in by_name if name in selecting or name not in self._selectable]
        return selecting if len(selecting) == 1 else []

    def _chain(self, name: Name | None) -> list[Name]:
        chain: list[Name] = []
        while name is not None and name not in chain:
            chain.append(name)
            name = self._owners[name] if name in self._owners else self._parent_by_name(name)
        return chain

    def _parent_by_name(self, child: Name) -> Name | None:
        if child[0] not in _CHILD_NAMES:
            return None
        pattern, kind = _CHILD_NAMES[child[0]]
        found = pattern.fullmatch(child[1])
        return self._likeliest([(kind, found[1])]) if found else None

    def _namer(self, pod: str) -> Name | None:
        names = [
            (kind, found[1])
            for pattern, kinds in _POD_NAMES
            if (found := pattern.fullmatch(pod))
            for kind in kinds
        ]
        if len(pod) == _LONGEST_STEM + 5 and (cut := set(self._cut_namers(pod[:_LONGEST_STEM]))):
            tops = {self._chain(name)[-1] for name in cut}
            return tops.pop() if len(tops) == 1 else None
        return self._likeliest(names)

    def _cut_namers(self, stem: str) -> Iterator[Name]:
        for kind, name in self._long:
            head, tail = f"{name}-"[:_LONGEST_STEM], stem[len(name) + 1 :]
            fits = not tail or (kind in _CUT_TAILS and _CUT_TAILS[kind].fullmatch(tail))
            if fits and stem.startswith(head):
                yield kind, name

    def _likeliest(self, names: list[Name]) -> Name | None:
        """The longest that exists. If two could have made the name, neither is believed."""
        known = {name for name in names if name in self._known}
        known = known or {self._custom[name] for _, name in names if name in self._custom}
        longest = max((len(name) for _, name in known), default=0)
        best = [name for name in known if len(name[1]) == longest]
        return best[0] if len(best) == 1 else None


def _name(ref: Ref) -> Name:
    return ref.kind, ref.name
