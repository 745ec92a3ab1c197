"""Guardrails: the `resourcePolicy` and `minReplicas` that a policy gives its VPAs.

People edit those VPAs too. `containerPolicies` is an atomic list, which server-side apply cannot
share between two owners, so an annotation tells the policy's values from theirs.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

# Not under `snug.vpa/`, where an earlier release would take it for a misspelt setting.
APPLIED_ANNOTATION = "policy.snug.vpa/applied"

_NAME = "containerName"
_BY_RESOURCE = ("minAllowed", "maxAllowed")

# By container, field and, for a bound, resource.
_Values = dict[tuple[str, ...], Any]


class Guardrails(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Of a policy or a VPA, as they are written."""

    min_replicas: int | None = None
    container_policies: tuple[dict[str, Any], ...] = ()

    @property
    def containers(self) -> set[str]:
        return {entry.get(_NAME, "") for entry in self.container_policies}


class Applied(Struct, frozen=True, omit_defaults=True):
    """The annotation: what a policy has given a VPA, and people's values that made way for it."""

    given: Guardrails = Guardrails()
    displaced: Guardrails = Guardrails()

    def as_annotation(self) -> str | None:
        return None if self == Applied() else msgspec.json.encode(self, order="sorted").decode()


def last_applied(annotations: Mapping[str, str]) -> Applied:
    """Without a readable annotation every value counts as a person's, and so none is lost."""
    try:
        return msgspec.json.decode(annotations.get(APPLIED_ANNOTATION, "{}"), type=Applied)
    except msgspec.DecodeError:
        return Applied()


def merge(stored: Guardrails, last: Applied, given: Guardrails) -> tuple[Guardrails, Applied]:
    """Each value is the policy's if it gives one, and else the last that a person wrote."""
    if given == Guardrails() and last == Applied():
        return stored, last
    present, earlier, displaced, wanted = map(_values, (stored, last.given, last.displaced, given))
    own = {key: value for key, value in present.items() if earlier.get(key) != value}
    own = {key: value for key, value in displaced.items() if key in present} | own
    merged = own | wanted
    applied = Applied(given, _guardrails((key, own[key]) for key in wanted if key in own))
    return stored if merged == present else _guardrails(merged.items()), applied


def _values(guardrails: Guardrails) -> _Values:
    entries: dict[str, dict[str, Any]] = {}
    for entry in guardrails.container_policies:
        # Of entries with one name, only the one that `Autoscaler.policy_for` would choose.
        if (name := str(entry.get(_NAME, ""))) == "*" or name not in entries:
            entries[name] = entry
    values: _Values = {} if guardrails.min_replicas is None else {(): guardrails.min_replicas}
    for name, entry in entries.items():
        for field, value in entry.items():
            if field in _BY_RESOURCE and isinstance(value, dict):
                values |= {(name, field, resource): each for resource, each in value.items()}
            else:
                values[name, field] = value
    return values


def _guardrails(values: Iterable[tuple[tuple[str, ...], Any]]) -> Guardrails:
    min_replicas = None
    entries: dict[str, dict[str, Any]] = {}
    for key, value in values:
        match key:
            case (name, field, resource):
                entries.setdefault(name, {_NAME: name}).setdefault(field, {})[resource] = value
            case (name, field):
                entries.setdefault(name, {_NAME: name})[field] = value
            case _:
                min_replicas = value
    return Guardrails(min_replicas, tuple(entries.values()))
