"""The parts that every kind has. Go sends `null` for an empty list or map, hence the unions."""

import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TypeVar

import msgspec
from msgspec import Struct

from vpa.model.quantity import parse_quantity
from vpa.model.reference import Ref, reference
from vpa.model.resources import ResourceList, Resources
from vpa.model.selector import Requirement, Selector, equalities

W = TypeVar("W")
R = TypeVar("R")

WireQuantity = str | int | float
WireResourceList = dict[str, WireQuantity] | None

_REMEMBERED = 4096


class Wire(Struct, rename="camel", gc=False):
    pass


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Meta(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[OwnerReference] | None = None

    @property
    def created_at(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0

    @property
    def controller(self) -> Ref | None:
        for owner in self.owner_references or ():
            if owner.controller:
                return _shared_ref((self.namespace, owner.api_version, owner.kind, owner.name))
        return None

    def annotations_under(self, prefixes: tuple[str, ...]) -> Mapping[str, str]:
        every = self.annotations or {}
        return shared_map({key: every[key] for key in every if key.startswith(prefixes)})


class WireResources(Wire):
    requests: WireResourceList = None
    limits: WireResourceList = None


class Expression(Wire):
    key: str
    operator: str
    values: tuple[str, ...] | None = None


class LabelSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[Expression] | None = None


def shared(build: Callable[[W], R]) -> Callable[[W], R]:
    """Make equal inputs give the very same record, so that replicas cost little memory."""
    known: dict[bytes, R] = {}

    def look_up(wire: W) -> R:
        key = msgspec.json.encode(wire)
        if key not in known:
            if len(known) >= _REMEMBERED:
                known.clear()
            known[key] = build(wire)
        return known[key]

    return look_up


@shared
def shared_map(texts: dict[str, str]) -> Mapping[str, str]:
    return {sys.intern(key): value for key, value in texts.items()}


@shared
def _shared_ref(parts: tuple[str, str, str, str]) -> Ref:
    return reference(*map(sys.intern, parts))


def resource_list(wire: WireResourceList) -> ResourceList:
    return {sys.intern(name): parse_quantity(str(text)) for name, text in (wire or {}).items()}


@shared
def resources(wire: WireResources | None) -> Resources:
    return Resources(resource_list(wire.requests), resource_list(wire.limits)) if wire else _NONE


_NONE = Resources()


def requirements(expressions: list[Expression] | None) -> tuple[Requirement, ...]:
    return tuple(Requirement(e.key, e.operator, e.values or ()) for e in expressions or ())


def selector(wire: LabelSelector) -> Selector:
    return Selector(equalities(wire.match_labels or {}) + requirements(wire.match_expressions))
