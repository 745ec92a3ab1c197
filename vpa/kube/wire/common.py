"""The parts that every kind has. Go sends `null` for an empty list or map, hence the unions."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping
from datetime import datetime
from hashlib import blake2b
from typing import TypeVar
from weakref import WeakValueDictionary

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


class Wire(Struct, rename="camel", gc=False):
    """A part of an object as the API server sends it, in camel case."""


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Meta(Wire):
    """An object's `metadata`."""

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
                return shared_ref(self.namespace, owner.api_version, owner.kind, owner.name)
        return None

    def annotations_under(self, prefixes: tuple[str, ...]) -> Mapping[str, str]:
        every = self.annotations or {}
        return shared_map({key: every[key] for key in every if key.startswith(prefixes)})


class WireResources(Wire):
    requests: WireResourceList = None
    limits: WireResourceList = None


class Expression(Wire):
    """One of `matchExpressions` or `matchFields`."""

    key: str
    operator: str
    values: tuple[str, ...] | None = None


class LabelSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[Expression] | None = None


def shared(build: Callable[[W], R]) -> Callable[[W], R]:
    """Make equal inputs give the very same record, for as long as anything holds that record.

    So replicas cost little memory, and what is worked out for one holds for all.
    """
    known: WeakValueDictionary[bytes, R] = WeakValueDictionary()

    def look_up(wire: W) -> R:
        key = blake2b(msgspec.json.encode(wire), digest_size=15).digest()
        if (record := known.get(key)) is None:
            record = known[key] = build(wire)
        return record

    return look_up


def lately_shared(count: int, *, most_bytes: int) -> Callable[[Callable[[W], R]], Callable[[W], R]]:
    """As `shared`, for records that cannot be weakly referenced: the latest few small ones.

    They outlive their objects, which the webhook sees before the API server has checked their size.
    """

    def decorate(build: Callable[[W], R]) -> Callable[[W], R]:
        known: OrderedDict[bytes, R] = OrderedDict()

        def look_up(wire: W) -> R:
            if (record := known.get(key := msgspec.json.encode(wire))) is not None:
                known.move_to_end(key)
                return record
            record = build(wire)
            if len(key) <= most_bytes:
                known[key] = record
                if len(known) > count:
                    known.popitem(last=False)
            return record

        return look_up

    return decorate


class _Texts(dict[str, str]):
    """Labels or annotations. A plain dict cannot be weakly referenced."""

    __slots__ = ("__weakref__",)


_NO_TEXTS = _Texts()


def shared_map(texts: dict[str, str]) -> Mapping[str, str]:
    return _shared_texts(texts) if texts else _NO_TEXTS


@shared
def _shared_texts(texts: dict[str, str]) -> _Texts:
    return _Texts({sys.intern(key): value for key, value in texts.items()})


def shared_ref(namespace: str, api_version: str, kind: str, name: str) -> Ref:
    """A workload, what it owns and its VPA all hold the same."""
    return _shared_ref(reference(sys.intern(namespace), api_version, sys.intern(kind), name))


@shared
def _shared_ref(ref: Ref) -> Ref:
    return ref


def resource_list(wire: WireResourceList) -> ResourceList:
    return _resource_list(wire) if wire else _NONE.requests


@lately_shared(2048, most_bytes=256)
def _resource_list(wire: dict[str, WireQuantity]) -> ResourceList:
    """People request round sizes, and targets are buckets' ends, so many are held only once."""
    return {sys.intern(name): parse_quantity(str(amount)) for name, amount in wire.items()}


def resources(wire: WireResources | None) -> Resources:
    return Resources(resource_list(wire.requests), resource_list(wire.limits)) if wire else _NONE


_NONE = Resources()


def requirements(expressions: list[Expression] | None) -> tuple[Requirement, ...]:
    return tuple(Requirement(e.key, e.operator, e.values or ()) for e in expressions or ())


def selector(wire: LabelSelector) -> Selector:
    return Selector(equalities(wire.match_labels or {}) + requirements(wire.match_expressions))
