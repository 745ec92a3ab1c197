"""The parts of a pod's spec that choose its nodes."""

from vpa.kube.wire.common import Expression, Wire, requirements, shared
from vpa.model.node import NodeTerm, Placement, Toleration
from vpa.model.selector import Selector, equalities


class _Term(Wire):
    match_expressions: list[Expression] | None = None
    match_fields: list[Expression] | None = None


class _Required(Wire):
    node_selector_terms: list[_Term] | None = None


class _NodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: _Required | None = None


class Affinity(Wire):
    node_affinity: _NodeAffinity | None = None


@shared
def placement(
    wire: tuple[dict[str, str] | None, Affinity | None, tuple[Toleration, ...] | None],
) -> Placement:
    node_selector, affinity, tolerations = wire
    nodes = affinity.node_affinity if affinity else None
    required = nodes.required_during_scheduling_ignored_during_execution if nodes else None
    terms = tuple(
        NodeTerm(
            Selector(requirements(term.match_expressions)),
            Selector(requirements(term.match_fields)),
        )
        for term in (required.node_selector_terms if required else None) or ()
    )
    return Placement(Selector(equalities(node_selector or {})), terms, tolerations or ())
