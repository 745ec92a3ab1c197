"""Under which labels Prometheus has kube-state-metrics' series, and which series it lacks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from recommender.sources.prometheus.connection import Connection, Series
from recommender.sources.prometheus.discovery import Schema, names_a_cluster
from recommender.sources.prometheus.oom_events import counter
from vpa.model.pod import PodSpec, Role
from vpa.model.times import DAY
from vpa.prometheus.promql import (
    EXPORTED,
    TAG,
    Matcher,
    Selection,
    among,
    equal,
    peak,
    tagged,
    unequal,
)

# What the names of containers' series begin with. A native sidecar is an init container.
MAIN, INIT = "kube_pod_container", "kube_pod_init_container"
RESTARTS, LAST_REASON, REASON = (
    "status_restarts_total",
    "status_last_terminated_reason",
    "status_terminated_reason",
)

# A matcher on one of these picks containers, which the usage has done already.
_OF_A_CONTAINER = {"pod", "container", "node", "id", "name", "image", "cpu"}
# These differ from one scrape job to the next, within one cluster.
_OF_A_SCRAPE = {"job", "instance", "service", "endpoint", "metrics_path"}
_LIMITS = "resource_limits"
_NO_CHILD_KILLS = "OOM kills of child processes cannot be seen (no container_oom_events_total)"


@dataclass(frozen=True, slots=True)
class Gaps:
    """What Prometheus cannot tell, although it has usage. Each is a clause, or empty."""

    owners: str = ""
    kills: str = ""
    sidecar_kills: str = ""
    child_kills: str = ""

    def about(self, template: PodSpec | None) -> str:
        """In one line, those that concern such pods."""
        sidecars = template and any(each.role is Role.SIDECAR for each in template.containers)
        every = self.owners, self.kills, self.sidecar_kills if sidecars else "", self.child_kills
        return "; ".join(filter(None, every))


@dataclass(frozen=True, slots=True)
class StateMetrics:
    """kube-state-metrics' series of one namespace or, if that is empty, of all."""

    scope: str
    # Those of the user's that are not meant for cAdvisor alone.
    matchers: tuple[Matcher, ...]
    namespace: str = "namespace"
    pod: str = "pod"
    container: str = "container"
    gaps: Gaps = Gaps()

    def series(self, metric: str) -> Selection:
        scope = [equal(self.namespace, self.scope) if self.scope else unequal(self.namespace, "")]
        if self.namespace == "namespace":
            scope.append(equal(f"{EXPORTED}namespace", ""))  # Or that one is the exporter's.
        return Selection(metric, (*scope, *self.matchers))


async def find_state_metrics(
    connection: Connection, schema: Schema, scope: str, *, now: float, longest_seconds: float = DAY
) -> StateMetrics:
    """Judged by the last day or, if that has no usage, by the longest time."""
    seconds = DAY
    cadvisor = {
        "usage": schema.within(scope, schema.memory),
        "kills": schema.within(scope, counter(schema)),
    }
    counted = await _samples(connection, cadvisor, seconds, now)
    if "usage" not in counted and longest_seconds > seconds:
        seconds = longest_seconds
        counted = await _samples(connection, cadvisor, seconds, now)

    # The matcher that has picked the usage's cluster may be one that is given up for these series.
    usage = counted["usage"].labels if "usage" in counted else {}
    own = (among(label, [usage[label], ""]) for label in schema.cluster_labels if label in usage)
    schema = replace(schema, matchers=(*schema.matchers, *own))
    state, found = await _Search(connection, scope, seconds, now).run(schema)
    if "usage" not in counted:
        return state
    return replace(state, gaps=_gaps(found, state.matchers, has_counter="kills" in counted))


@dataclass(frozen=True, slots=True)
class _Search:
    """Gives up the matchers that silence kube-state-metrics, but none that may pick a cluster."""

    connection: Connection
    scope: str
    seconds: float
    now: float

    async def run(self, schema: Schema) -> tuple[StateMetrics, dict[str, Series]]:
        picking = _OF_A_CONTAINER.union(schema.identity)
        every = tuple(each for each in schema.matchers if each.label not in picking)
        shared = tuple(each for each in every if each.label not in _OF_A_SCRAPE)
        for matchers in dict.fromkeys((every, shared)):
            state, found = await self._under(matchers)
            if found:
                return state, found
        # Charts copy a node's labels to cAdvisor's series, and to no others.
        carried = tuple([each for each in shared if await self._is_carried(each.label)])
        if carried != shared and (last := await self._under(carried))[1]:
            return last
        return state, {}

    async def _under(self, matchers: tuple[Matcher, ...]) -> tuple[StateMetrics, dict[str, Series]]:
        plain = StateMetrics(self.scope, matchers)
        for state in (plain, replace(plain, namespace=f"{EXPORTED}namespace")):
            wanted = dict(_signs(state))
            if found := await _samples(self.connection, wanted, self.seconds, self.now):
                names = {name for each in found.values() for name in each.labels}
                pod, container = (
                    EXPORTED + name if EXPORTED + name in names else name
                    for name in ("pod", "container")
                )
                return replace(state, pod=pod, container=container), found
        return plain, {}

    async def _is_carried(self, label: str) -> bool:
        return names_a_cluster(label) or bool((await self._under((unequal(label, ""),)))[1])


def _signs(state: StateMetrics) -> Iterator[tuple[str, Selection]]:
    yield "owner", state.series("kube_pod_owner")
    ended = among("phase", ["Succeeded", "Failed"])
    yield "ended", state.series("kube_pod_status_phase").where(ended)
    for name in (RESTARTS, LAST_REASON, REASON, _LIMITS):
        yield name, state.series(f"{MAIN}_{name}")
    yield INIT, state.series(f"{INIT}_{RESTARTS}")


async def _samples(
    connection: Connection, wanted: dict[str, Selection], seconds: float, now: float
) -> dict[str, Series]:
    """The highest series of each selection that has any."""
    query = tagged({name: f"topk(1, {peak(series, seconds)})" for name, series in wanted.items()})
    return {each.labels.get(TAG, ""): each for each in await connection.instant(query, now)}


def _gaps(found: dict[str, Series], matchers: tuple[Matcher, ...], *, has_counter: bool) -> Gaps:
    """A reason's series exists only after an exit, so it is missed only if there has been one."""

    def unless(present: object, unknown: str, metric: str) -> str:
        asked = Selection(metric, matchers) if matchers else metric
        return "" if present else f"{unknown} (no {asked})"

    happened = {name for name, each in found.items() if each.values.any()}
    kills = unless(
        LAST_REASON in found or (RESTARTS in found and RESTARTS not in happened),
        "past OOM kills cannot be found",
        f"{MAIN}_{LAST_REASON}",
    )
    final_kills = unless(
        REASON in found or "ended" not in happened,
        "past OOM kills of containers that were not restarted cannot be found",
        f"{MAIN}_{REASON}",
    )
    # A namespace in which nothing has a limit has no such series either.
    limits = unless(
        _LIMITS in found or not found.keys() & {LAST_REASON, REASON},
        "past OOM kills count from usage, not from a limit",
        f"{MAIN}_{_LIMITS}",
    )
    return Gaps(
        owners=unless("owner" in found, "deleted pods' owners are guessed", "kube_pod_owner"),
        kills=kills or final_kills or limits,
        sidecar_kills=unless(
            INIT in found or kills,
            "past OOM kills of native sidecars cannot be found",
            f"{INIT}_{RESTARTS}",
        ),
        child_kills="" if has_counter else _NO_CHILD_KILLS,
    )
