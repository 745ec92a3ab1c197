"""Asking Prometheus which pods a namespace had, and what it knows of their owners and labels."""

from collections.abc import Container, Mapping

from recommender.sources.flags import SourceFlags
from recommender.sources.prometheus.attribution import Name, PodInventory
from recommender.sources.prometheus.connection import Connection
from recommender.sources.prometheus.discovery import Schema, in_scope
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.reader import Reader
from vpa.prometheus.promql import (
    Selection,
    equal,
    highest,
    parse_selection,
    peak,
    unequal,
)

# The label that names each kind. `pod` is last, since the others may carry the exporter's.
_OWNED = {"ReplicaSet": "replicaset", "Job": "job_name", "Pod": "pod"}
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
    reader: Reader, flags: SourceFlags, running: Container[str]
) -> PodInventory:
    """Owners and labels are asked for only if some pod is not `running` any more."""
    connection, schema, namespace, grid = (
        reader.connection,
        reader.schema,
        reader.namespace,
        reader.grid,
    )
    inventory = PodInventory()
    memory = schema.memory.where(equal(schema.namespace, namespace))
    for piece in grid.pieces():
        query = highest([schema.pod], peak(memory, piece.seconds))
        found = await connection.instant(query, piece.end)
        inventory.pods.update(each.labels.get(schema.pod, "") for each in found)
    gone = [pod for pod in inventory.pods if pod not in running]
    if not gone:
        return inventory
    for piece in grid.pieces():
        query = _owners_query(reader, piece.seconds)
        for each in await connection.instant(query, piece.end):
            _note_owner(inventory.owners, each.labels)
    if any(("Pod", pod) not in inventory.owners for pod in gone):
        for query, at in _label_queries(schema, flags, namespace, grid):
            found = await connection.instant(query, at)
            for each in sorted(found, key=lambda series: series.times.max(initial=0)):
                if pod := _pod_of(each.labels, flags, namespace):
                    known = inventory.labels.setdefault(pod, {})
                    known |= _pod_labels(each.labels, flags)
    return inventory


def _owners_query(reader: Reader, seconds: float) -> str:
    parts = []
    for kind, label in _OWNED.items():
        series = reader.state_series(f"kube_{kind.lower()}_owner")
        controllers = series.where(unequal("owner_is_controller", "false"))
        parts.append(highest((label, "owner_kind", "owner_name"), peak(controllers, seconds)))
    return " or ".join(parts)


def _note_owner(owners: dict[Name, Name | None], labels: Mapping[str, str]) -> None:
    owned = next(((kind, labels[key]) for kind, key in _OWNED.items() if key in labels), None)
    if owned is None:
        return
    if labels.get("owner_name", "<none>") == "<none>":
        owners.setdefault(owned, None)  # An orphan counts for the owner that it once had.
    else:
        owners[owned] = labels.get("owner_kind", ""), labels["owner_name"]


def _label_queries(
    schema: Schema, flags: SourceFlags, namespace: str, grid: Grid
) -> list[tuple[str, float]]:
    sources: tuple[Selection, ...] = _LABEL_SERIES
    if flags.metric_for_pod_labels:
        given = parse_selection(flags.metric_for_pod_labels)
        if given is None:
            return [(flags.metric_for_pod_labels, grid.end)]
        sources = (given,)
    selections = [
        source.where(equal(label, namespace), *schema.matchers)
        for source in sources
        for label in _choices(flags.pod_namespace_label, _NAMESPACE_LABELS)
    ]
    return [
        (" or ".join(peak(each, piece.seconds) for each in selections), piece.end)
        for piece in grid.pieces()
    ]


def _pod_of(labels: Mapping[str, str], flags: SourceFlags, namespace: str) -> str:
    # kube-state-metrics' own namespace and name are in the `kubernetes_` labels under old charts.
    own = any(key.startswith("label_") for key in labels) and "pod" in labels
    namespaces = _choices(flags.pod_namespace_label, ("namespace",) if own else _NAMESPACE_LABELS)
    pods = _choices(flags.pod_name_label, ("pod",) if own else _POD_LABELS)
    if next((labels[key] for key in namespaces if key in labels), None) != namespace:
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
