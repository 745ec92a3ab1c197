"""Asking Prometheus which pods a namespace had, and what it knows of their owners and labels."""

from collections.abc import Container, Mapping

from recommender.sources.flags import SourceFlags
from recommender.sources.prometheus.attribution import Name, PodInventory
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Schema, in_scope
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.reader import Reader
from recommender.sources.prometheus.state_metrics import StateMetrics
from vpa.prometheus.promql import (
    Selection,
    equal,
    highest,
    parse_selection,
    peak,
    unequal,
)

_LABEL_SERIES = (Selection("kube_pod_labels"), Selection("up", (equal("job", "kubernetes-pods"),)))
_NAMESPACE_LABELS = ("kubernetes_namespace", "namespace")
_POD_LABELS = ("kubernetes_pod_name", "pod", "pod_name")
_PREFIXES = ("label_", "pod_label_")


async def read_namespaces(
    connection: Connection, schema: Schema, scope: str, grid: Grid
) -> list[str]:
    memory, found = schema.memory.where(in_scope(schema, scope)), []
    for piece in grid.pieces():
        query = highest([schema.namespace], peak(memory, piece.seconds))
        found += await connection.instant(query, piece.end)
    return sorted({each.labels[schema.namespace] for each in found})


async def read_inventory(
    reader: Reader, flags: SourceFlags, pods: set[str], running: Container[str]
) -> PodInventory:
    """Owners and labels are asked for only if some pod is not `running` any more."""
    connection, state, grid = reader.connection, reader.state, reader.grid
    inventory = PodInventory(pods)
    gone = [pod for pod in inventory.pods if pod not in running]
    if not gone:
        return inventory
    for piece in grid.pieces():
        query = _owners_query(state, piece.seconds)
        for each in await connection.instant(query, piece.end):
            _note_owner(inventory.owners, each.labels, state)
    if any(("Pod", pod) not in inventory.owners for pod in gone):
        for query, at in _label_queries(state, flags, grid):
            found = await connection.instant(query, at)
            for each in sorted(found, key=lambda series: series.times.max(initial=0)):
                if pod := _pod_of(each.labels, flags, state):
                    known = inventory.labels.setdefault(pod, {})
                    known |= _pod_labels(each.labels, flags)
    return inventory


def _owned(state: StateMetrics) -> dict[str, str]:
    """The label that names each kind. A pod's is last, since others may carry the exporter's."""
    return {"ReplicaSet": "replicaset", "Job": "job_name", "Pod": state.pod}


def _owners_query(state: StateMetrics, seconds: float) -> str:
    parts = []
    for kind, label in _owned(state).items():
        series = state.series(f"kube_{kind.lower()}_owner")
        controllers = series.where(unequal("owner_is_controller", "false"))
        parts.append(highest((label, "owner_kind", "owner_name"), peak(controllers, seconds)))
    return " or ".join(parts)


def _note_owner(
    owners: dict[Name, Name | None], labels: Mapping[str, str], state: StateMetrics
) -> None:
    owned = next(
        ((kind, labels[key]) for kind, key in _owned(state).items() if key in labels), None
    )
    if owned is None:
        return
    if labels.get("owner_name", "<none>") == "<none>":
        owners.setdefault(owned, None)  # An orphan counts for the owner that it once had.
    else:
        owners[owned] = labels.get("owner_kind", ""), labels["owner_name"]


def _label_queries(state: StateMetrics, flags: SourceFlags, grid: Grid) -> list[tuple[str, float]]:
    sources: tuple[Selection, ...] = _LABEL_SERIES
    if flags.metric_for_pod_labels:
        given = parse_selection(flags.metric_for_pod_labels)
        if given is None:
            return [(flags.metric_for_pod_labels, grid.end)]
        sources = (given,)
    usual = tuple(dict.fromkeys((*_NAMESPACE_LABELS, state.namespace)))
    selections = [
        source.where(equal(label, state.scope), *state.matchers)
        for source in sources
        for label in _choices(flags.pod_namespace_label, usual)
    ]
    return [
        (" or ".join(peak(each, piece.seconds) for each in selections), piece.end)
        for piece in grid.pieces()
    ]


def _pod_of(labels: Mapping[str, str], flags: SourceFlags, state: StateMetrics) -> str:
    # kube-state-metrics' own namespace and name are in the `kubernetes_` labels under old charts.
    own = any(key.startswith("label_") for key in labels) and state.pod in labels
    namespaces = _choices(
        flags.pod_namespace_label, (state.namespace,) if own else _NAMESPACE_LABELS
    )
    pods = _choices(flags.pod_name_label, (state.pod,) if own else _POD_LABELS)
    if next((labels[key] for key in namespaces if key in labels), None) != state.scope:
        return ""
    return next((labels[key] for key in pods if key in labels), "")


def _pod_labels(labels: Mapping[str, str], flags: SourceFlags) -> dict[str, str]:
    prefix = flags.pod_label_prefix
    if "pod-label-prefix" not in flags.given:
        prefix = next((p for p in _PREFIXES if any(key.startswith(p) for key in labels)), "")
        if not prefix and "uid" in labels:
            return {}  # kube-state-metrics with no labels allowed. These are the exporter's.
    return {k.removeprefix(prefix): value for k, value in labels.items() if k.startswith(prefix)}


def _choices(given: str, usual: tuple[str, ...]) -> tuple[str, ...]:
    return (given,) if given else usual
