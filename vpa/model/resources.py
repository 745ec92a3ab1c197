"""Requests and limits."""

import math
from collections.abc import Iterable, Mapping

from msgspec import Struct

from vpa.model.quantity import Format, Quantity

CPU = "cpu"
MEMORY = "memory"
RESOURCES = (CPU, MEMORY)
MIB = 2**20
# No advice is higher than this many millicores or bytes.
MOST_AMOUNT = 10**14

ResourceList = Mapping[str, Quantity]


class Resources(Struct, frozen=True, gc=False):
    """The requests and limits of a container or a pod."""

    requests: ResourceList = {}
    limits: ResourceList = {}

    def amounts(self, resource: str) -> tuple[int, ...]:
        """Its request and its limit as a node takes them, which makes `1.2Gi` whole bytes."""
        request, limit = self.requests.get(resource), self.limits.get(resource)
        return (
            0 if request is None else amount_of(resource, request),
            0 if limit is None else amount_of(resource, limit),
        )

    def only(self, resources: Iterable[str]) -> "Resources":
        names, sides = list(resources), (self.requests, self.limits)
        if {*self.requests, *self.limits}.issubset(names):
            return self
        return Resources(*({name: side[name] for name in names if name in side} for side in sides))

    def updated(self, other: "Resources") -> "Resources":
        return Resources({**self.requests, **other.requests}, {**self.limits, **other.limits})


def nanos_per_amount(resource: str) -> int:
    return 10**6 if resource == CPU else 10**9


def amount_of(resource: str, quantity: Quantity) -> int:
    """Millicores of CPU, or whole units of anything else, rounded up."""
    nanos, unit = quantity.nanos, 10**6 if resource == CPU else 10**9
    return -(-nanos // unit) if nanos > 0 else nanos // unit


def quantity_of(resource: str, amount: int, family: Format | None = None) -> Quantity:
    if resource == CPU:
        return Quantity(amount * 10**6, family or Format.DECIMAL)
    return Quantity(amount * 10**9, family or Format.BINARY)


def rounded_up(resource: str, amount: float) -> Quantity:
    """To a whole millicore or MiB."""
    unit = MIB if resource == MEMORY else 1
    return quantity_of(resource, math.ceil(amount / unit) * unit)


def as_text(resources: ResourceList) -> dict[str, str]:
    return {name: str(quantity) for name, quantity in resources.items()}


def readable(resource: str, quantity: Quantity | None) -> str:
    """For messages: memory to the nearest MiB, where the exact bytes would say nothing."""
    if quantity is None:
        return "none"
    if resource == MEMORY and quantity.whole >= MIB:
        quantity = quantity_of(MEMORY, round(quantity.whole / MIB) * MIB)
    return str(quantity)
