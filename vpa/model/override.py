"""Overrides: a person's order to stop or to revert, which beats every VPA, policy and setting."""

import hashlib
from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import Struct

from vpa.model.reference import Ref
from vpa.model.resources import Resources

_LONGEST_NAME = 253
# Requests and limits, by container.
PodSize = Mapping[str, Resources]


class Order(StrEnum):
    STOP = "Stop"
    REVERT = "Revert"


class Override(Struct, frozen=True, gc=False):
    """A VerticalPodAutoscalerOverride or, without a namespace, the cluster-scoped kind."""

    namespace: str
    name: str
    order: Order
    since: float
    # None for every workload.
    target: Ref | None = None
    # What to revert to; None for the template's size.
    size: PodSize | None = None

    @property
    def reverts(self) -> bool:
        return self.order is Order.REVERT

    @property
    def subject(self) -> str:
        if self.target:
            return f"{self.target.kind} {self.target.name}"
        return f"namespace {self.namespace}" if self.namespace else "the whole cluster"

    @property
    def resume_command(self) -> str:
        if self.target:
            return f"vpa resume {self.target.kind.lower()}/{self.target.name} -n {self.namespace}"
        return f"vpa resume -n {self.namespace}" if self.namespace else "vpa resume -A"


def override_name(target: Ref | None) -> str:
    """The name that the command line gives it, so that a later order replaces an earlier one."""
    if target is None:
        return "all"
    name = f"{target.kind.lower()}.{target.name}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{target.kind.lower()}.{hashlib.sha256(name.encode()).hexdigest()}"


def latest(overrides: Iterable[Override]) -> Override | None:
    """The one that has the say. So a stop halts a revert, and a revert can follow a stop."""
    return max(overrides, key=lambda each: (each.since, not each.reverts, each.name), default=None)
