"""Kupid's scheduling policies, and how they are merged into a new pod.

The merge works on the pod's JSON, so that fields which Snug does not know pass through. What the
pod says itself always stays, and merging a merged pod changes nothing.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from vpa.model.node import NAME_FIELD, NodeTerm, Placement, Toleration
from vpa.model.patches import Operation, add
from vpa.model.selector import NAMESPACE_NAME_LABEL, Selector, equalities

Json = dict[str, Any]

# The fields of a pod's spec that a policy can set.
FIELDS = ("nodeName", "schedulerName", "nodeSelector", "tolerations", "affinity")
# Policies multiply each other's terms, so a dozen small ones could make a pod too large to store.
MOST_TERMS = 256

_DEFAULT_SCHEDULER = "default-scheduler"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_NODE_TERMS = ("affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms")
_TERM_PARTS = ("matchExpressions", "matchFields")
_APPENDED = (
    ("tolerations",),
    ("affinity", "nodeAffinity", _PREFERRED),
    ("affinity", "podAffinity", _REQUIRED),
    ("affinity", "podAffinity", _PREFERRED),
    ("affinity", "podAntiAffinity", _REQUIRED),
    ("affinity", "podAntiAffinity", _PREFERRED),
)


class SchedulingPolicy(Struct, frozen=True):
    name: str
    # Empty for the cluster-wide kind.
    namespace: str
    # A selector that is absent matches nothing.
    pods: Selector | None
    namespaces: Selector | None
    # Those of `FIELDS` that it sets.
    spec: Json

    def covers(self, namespace: str, labels: Mapping[str, str] | None) -> bool:
        """`labels` are the namespace's, or None if they cannot be read."""
        if self.namespace or self.namespaces is None:
            return self.namespace == namespace
        if labels is None:
            # Unknown is not absent: `NotIn` would claim namespaces that were meant to be spared.
            if any(each.key != NAMESPACE_NAME_LABEL for each in self.namespaces.requirements):
                return False
            labels = {NAMESPACE_NAME_LABEL: namespace}
        return self.namespaces.matches(labels)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.pods is not None and self.pods.matches(labels)


def merged(spec: Json, policies: Iterable[SchedulingPolicy]) -> Json:
    """A copy of a pod's spec with the policies in it. Raises ValueError beyond `MOST_TERMS`."""
    wishes = [each.spec for each in sorted(policies, key=lambda p: (p.name, p.namespace))]
    spec = copy.deepcopy(spec)
    # The API server refuses a pod that has both a node and a gate.
    if not (spec.get("nodeName") or spec.get("schedulingGates")):
        _set_first(spec, "nodeName", wishes)
    if spec.get("schedulerName") in (None, "", _DEFAULT_SCHEDULER):
        _set_first(spec, "schedulerName", wishes)
    for wish in wishes:
        if labels := wish.get("nodeSelector"):
            spec["nodeSelector"] = labels | (spec.get("nodeSelector") or {})
        for path in _APPENDED:
            if more := _get(wish, path):
                _set(spec, path, _appended(_get(spec, path), more))
        if terms := list(filter(_is_stated, _get(wish, _NODE_TERMS))):
            _set(spec, _NODE_TERMS, _both(_get(spec, _NODE_TERMS), terms))
    return spec


def operations(before: Json, after: Json) -> list[Operation]:
    changed = (name for name in FIELDS if after.get(name) != before.get(name))
    return [add(f"/spec/{name}", after[name]) for name in changed]


def pinned(placement: Placement, node: str) -> Placement:
    """For a pod with a `nodeName`. It skips the scheduler, and with it `NoSchedule` taints."""
    named = placement.also_in((NodeTerm(fields=Selector(equalities({NAME_FIELD: node}))),))
    bypass = Toleration(operator="Exists", effect="NoSchedule")
    return structs.replace(named, tolerations=(*placement.tolerations, bypass))


def _set_first(spec: Json, name: str, wishes: list[Json]) -> None:
    if value := next((each[name] for each in wishes if each.get(name)), None):
        spec[name] = value


def _both(own: list[Json], wanted: list[Json]) -> list[Json]:
    """Node selector terms that hold where one of `own` and one of `wanted` do."""
    terms: list[Json] = []
    for term in own:
        combined = [_joined(term, each) for each in wanted]
        # An empty term matches no node, and must not start to. A term that already demands all
        # that one of the policy's does allows the same nodes as its combinations together.
        stays = not _is_stated(term) or term in combined
        terms += [term] if stays else combined
        if len(terms) > max(MOST_TERMS, len(own)):
            raise ValueError(f"required node affinity would have over {MOST_TERMS} terms")
    return terms or wanted


def _joined(term: Json, other: Json) -> Json:
    parts = (part for part in _TERM_PARTS if other.get(part))
    return term | {part: _appended(term.get(part) or [], other[part]) for part in parts}


def _is_stated(term: Json) -> bool:
    return any(term.get(part) for part in _TERM_PARTS)


def _appended(own: list[Json], more: list[Json]) -> list[Json]:
    entries, seen = list(own), [_meaning(each) for each in own]
    for entry in more:
        if (meaning := _meaning(entry)) not in seen:
            entries.append(entry)
            seen.append(meaning)
    return entries


def _meaning(value: object) -> object:
    """Without empty and default fields, which the API server drops between two calls to us."""
    if isinstance(value, list):
        return [_meaning(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: each if key == "matchLabels" else _meaning(each)
        for key, each in value.items()
        if each not in (None, "", [])
        and (key, each) != ("operator", "Equal")
        # An empty selector matches everything, and an absent one does not.
        and (each != {} or key.endswith("Selector"))
    }


def _get(spec: Json, path: Sequence[str]) -> list[Json]:
    for key in path[:-1]:
        spec = spec.get(key) or {}
    return spec.get(path[-1]) or []


def _set(spec: Json, path: Sequence[str], entries: list[Json]) -> None:
    for key in path[:-1]:
        spec[key] = spec.get(key) or {}
        spec = spec[key]
    spec[path[-1]] = entries
