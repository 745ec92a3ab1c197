"""ResourceQuotas."""

import msgspec
from msgspec import Raw, field

from vpa.kube.wire.common import Meta, Wire, WireResourceList, resource_list
from vpa.model.footprint import Side
from vpa.model.quota import Allowance, Quota
from vpa.model.resources import RESOURCES, amount_of
from vpa.model.selector import Requirement

_PREFIXES: dict[str, Side] = {"": "requests", "requests.": "requests", "limits.": "limits"}


class _Scope(Wire):
    scope_name: str
    operator: str
    values: tuple[str, ...] | None = None


class _ScopeSelector(Wire):
    match_expressions: list[_Scope] | None = None


class _Spec(Wire):
    hard: WireResourceList = None
    scopes: list[str] | None = None
    scope_selector: _ScopeSelector = field(default_factory=_ScopeSelector)


class _Status(Wire):
    used: WireResourceList = None


class _Quota(Wire):
    metadata: Meta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def decode_quota(raw: Raw | bytes) -> Quota:
    wire = msgspec.json.decode(raw, type=_Quota)
    hard, used = resource_list(wire.spec.hard), resource_list(wire.status.used)
    allowances: dict[tuple[str, Side], Allowance] = {}
    for resource in RESOURCES:
        for prefix, side in _PREFIXES.items():
            if (key := prefix + resource) in hard:
                taken = amount_of(resource, used[key]) if key in used else 0
                new = Allowance(amount_of(resource, hard[key]), taken)
                old = allowances.get((resource, side), new)
                allowances[resource, side] = min(old, new, key=lambda each: each.hard)
    scopes = [Requirement(name, "Exists") for name in wire.spec.scopes or ()]
    scopes += [
        Requirement(each.scope_name, each.operator, each.values or ())
        for each in wire.spec.scope_selector.match_expressions or ()
    ]
    counts = hard.keys() & used.keys() & {"pods", "count/pods"}
    full = any(used[key] >= hard[key] for key in counts)
    return Quota(wire.metadata.namespace, wire.metadata.name, allowances, tuple(scopes), full)
