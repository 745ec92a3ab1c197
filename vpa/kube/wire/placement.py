"""The parts of a pod's spec that choose its nodes."""

from vpa.kube.wire.common import Expression, Wire, lately_shared, requirements, shared
from vpa.model.node import NodeTerm, Placement, Toleration
from vpa.model.selector import Selector, equalities

# EKS gives it to each pod that a Fargate profile selects.
_FARGATE_SCHEDULER = "fargate-scheduler"


class _Term(Wire):
    match_expressions: list[Expression] | None = None
    match_fields: list[Expression] | None = None


class NodeSelector(Wire):
    node_selector_terms: list[_Term] | None = None


class _NodeAffinity(Wire):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class Affinity(Wire):
    node_affinity: _NodeAffinity | None = None


class Placed(Wire):
    """Those parts of a pod's spec."""

    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    scheduler_name: str = ""


def placement(spec: Placed) -> Placement:
    on_fargate = spec.scheduler_name == _FARGATE_SCHEDULER
    return _placement((spec.node_selector, spec.affinity, spec.tolerations, on_fargate))


@shared
def _placement(
    wire: tuple[dict[str, str] | None, Affinity | None, tuple[Toleration, ...] | None, bool],
) -> Placement:
    node_selector, affinity, tolerations, on_fargate = wire
    nodes = affinity.node_affinity if affinity else None
    required = nodes.required_during_scheduling_ignored_during_execution if nodes else None
    selector = Selector(equalities(node_selector or {}))
    return Placement(selector, node_terms(required), _held_once(tolerations or ()), on_fargate)


@lately_shared(256, most_bytes=4096)
def _held_once(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    """A DaemonSet's pods each name their own node, but all tolerate the same."""
    return tolerations


def node_terms(required: NodeSelector | None) -> tuple[NodeTerm, ...]:
    return tuple(
        NodeTerm(
            Selector(requirements(term.match_expressions)),
            Selector(requirements(term.match_fields)),
        )
        for term in (required.node_selector_terms if required else None) or ()
    )
