"""CPU targets from total demand, in place of a strategy's per-replica ones."""

from collections.abc import Mapping

from msgspec.structs import astuple

from vpa.model.resources import CPU, quantity_of
from vpa.model.status import Recommendation


def with_cpu(
    advised: Mapping[str, Recommendation], millis: Mapping[str, int]
) -> Mapping[str, Recommendation]:
    """Both bounds are the target: an HPA divides by the requests, so all replicas need the same."""
    changed = {
        name: Recommendation(
            *({**each, CPU: quantity_of(CPU, millis[name])} for each in astuple(own))
        )
        for name, own in advised.items()
        if name in millis
    }
    return {**advised, **changed} if changed else advised
