"""The PodDisruptionBudgets that would refuse an eviction now."""

from msgspec import Raw, Struct, field, json

from vpa.kube.kinds import Kind
from vpa.kube.wire.common import LabelSelector, Meta, Wire, selector
from vpa.model.selector import Selector

DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")


class SpentBudget(Struct, frozen=True):
    """A PodDisruptionBudget that allows no disruption at the moment."""

    namespace: str
    name: str
    selector: Selector


class _Spec(Wire):
    selector: LabelSelector | None = None


class _Status(Wire):
    disruptions_allowed: int = 0


class _Budget(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def decode_spent_budget(raw: Raw) -> SpentBudget | None:
    wire = json.decode(raw, type=_Budget)
    if wire.status.disruptions_allowed or wire.spec.selector is None:
        return None
    return SpentBudget(wire.metadata.namespace, wire.metadata.name, selector(wire.spec.selector))
