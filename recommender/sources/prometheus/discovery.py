"""Which labels this Prometheus uses, and whether it holds more than one cluster."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from recommender.sources.flags import SourceFlags
from recommender.sources.prometheus.connection import Connection
from recommender.sources.source import SourceError
from vpa.model.times import HOUR, MINUTE
from vpa.prometheus.promql import EXPORTED, LABEL_FORMS, Matcher, Selection, equal, peak, unequal
from vpa.runtime.logs import Logger

log = Logger(__name__)

_CLUSTER_LABEL = re.compile(r"(.*_)?cluster(_?name|_?id)?", re.IGNORECASE)
_PER_RUN = {"__name__", "id", "name", "image", "uid"}
_PER_NODE = {"node", "instance", "kubernetes_io_hostname"}


@dataclass(frozen=True, slots=True)
class Schema:
    """The labels and series under which this Prometheus has cAdvisor's figures."""

    namespace: str
    pod: str
    container: str
    # Real containers only: neither pause containers nor pod totals.
    cpu: Selection
    memory: Selection
    # The user's.
    matchers: tuple[Matcher, ...]
    # Labels that would tell clusters apart, and that no matcher speaks of.
    cluster_labels: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[str, ...]:
        return self.namespace, self.pod, self.container

    @property
    def grouping(self) -> tuple[str, ...]:
        """What to group by, so that `refuse_mixed` can still tell clusters apart."""
        return *self.identity, *self.cluster_labels

    def within(self, namespace: str, series: Selection) -> Selection:
        """Its series in one namespace or, if that is empty, in all. Some may be of no pod."""
        return series.or_without(self.pod).where(in_scope(self, namespace))

    def refuse_mixed(
        self, found: Iterable[Mapping[str, str]], seen: dict[str, str] | None = None
    ) -> None:
        """The series must have been grouped by `cluster_labels`. `seen` spans several replies."""
        seen = {} if seen is None else seen
        for labels in found:
            for label in self.cluster_labels:
                value = labels.get(label)
                if value and seen.setdefault(label, value) != value:
                    raise _mixed([label])


def names_a_cluster(label: str) -> bool:
    return bool(_CLUSTER_LABEL.fullmatch(label))


def _mixed(labels: list[str]) -> SourceError:
    return SourceError(
        f"Prometheus holds more than one cluster, told apart by the label {' or '.join(labels)}; "
        f"name this one with --prometheus-label-matchers={labels[0]}=NAME"
    )


def candidates(flags: SourceFlags) -> Iterator[Schema]:
    """The forms that the series may have, given what the flags say."""
    given = (
        flags.container_namespace_label,
        flags.container_pod_name_label,
        flags.container_name_label,
    )
    job, extra = flags.prometheus_cadvisor_job_name, flags.prometheus_label_matchers
    forms = (
        tuple(own or usual for own, usual in zip(given, form, strict=True)) for form in LABEL_FORMS
    )
    for namespace, pod, container in dict.fromkeys(forms):
        matchers = [equal("job", job)] if job else []
        matchers += [unequal(pod, ""), unequal(container, ""), unequal(container, "POD"), *extra]
        cpu = Selection(flags.history_cpu_metric, tuple(matchers))
        memory = Selection(flags.history_memory_metric, tuple(matchers))
        yield Schema(namespace, pod, container, cpu, memory, extra)


def in_scope(schema: Schema, namespace: str) -> Matcher:
    return equal(schema.namespace, namespace) if namespace else unequal(schema.namespace, "")


class Discovery:
    """Finds the `Schema`, and remembers it until a query fails."""

    def __init__(self, flags: SourceFlags, connection: Connection) -> None:
        self._flags = flags
        self._connection = connection
        self._schema: Schema | None = None
        self._logged: Schema | None = None

    async def schema(self, *, now: float, look_back: bool = True) -> Schema:
        """To `look_back` is to accept series that have ended, which takes a costly query."""
        if self._schema is None:
            self._schema = await self._discover(now, look_back=look_back)
        schema = self._schema
        if schema != self._logged:
            self._logged = schema
            log.info("Found Prometheus's labels", labels=",".join(schema.identity))
        return schema

    def forget(self) -> None:
        """After a failure, since the cause may be that the series have changed."""
        self._schema = None

    async def _discover(self, now: float, *, look_back: bool) -> Schema:
        flags = self._flags
        longer = (3 * HOUR, flags.history_length) if look_back else ()
        for window in (10 * MINUTE, *longer):
            for schema in candidates(flags):
                memory = schema.memory.where(in_scope(schema, flags.vpa_object_namespace))
                if schema.namespace == "namespace" and not flags.container_namespace_label:
                    # Or that namespace is the scrape target's.
                    memory = memory.where(equal(f"{EXPORTED}namespace", ""))
                samples = await self._connection.instant(f"topk(5, {peak(memory, window)})", now)
                if samples:
                    names = {"cluster"}.union(*(sample.labels for sample in samples))
                    names -= {matcher.label for matcher in schema.matchers}
                    labels = sorted(filter(names_a_cluster, names))
                    schema = replace(schema, cluster_labels=tuple(labels))
                    await self._refuse_clusters(schema, peak(memory, window), now)
                    await self._refuse_twins(schema, memory, now)
                    return schema
        wanted = next(candidates(flags))
        raise SourceError(
            f"{self._connection.name} has no series like "
            f"{wanted.memory.where(in_scope(wanted, flags.vpa_object_namespace))}; "
            "check that it scrapes cAdvisor, and any label flags"
        )

    async def _refuse_clusters(self, schema: Schema, recent: str, now: float) -> None:
        if schema.cluster_labels:
            query = f"count by ({','.join(schema.cluster_labels)}) ({recent})"
            schema.refuse_mixed(each.labels for each in await self._connection.instant(query, now))

    async def _refuse_twins(self, schema: Schema, memory: Selection, now: float) -> None:
        """Whatever the label is called, one container does not run twice for half an hour."""
        # The kubelet's /metrics/resource has the same containers, with no `id`.
        runs = memory.where(unequal("id", ""))
        lasting = f"{runs} and {runs} offset 30m"
        identity = ",".join(schema.identity)
        twins = f"count by ({identity}) (count by ({identity},id) ({lasting})) > 1"
        query = f"({lasting}) and on ({identity}) topk(1, {twins})"
        found = [series.labels for series in await self._connection.instant(query, now)]
        names = {name for labels in found for name in labels} - _PER_RUN - _PER_NODE
        names -= {matcher.label for matcher in schema.matchers}
        differing = [name for name in names if len({labels.get(name) for labels in found}) > 1]
        if differing:
            raise _mixed(sorted(differing, key=lambda name: (len(name), name))[:3])
