"""Putting together the sources that the flags ask for."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from recommender.history.tracker import PodTracker
from recommender.sources.external import ExternalMetrics
from recommender.sources.flags import EXTERNAL, PROMETHEUS, SourceFlags
from recommender.sources.metrics_server import MetricsServer
from recommender.sources.oom_kills import OomWatcher
from recommender.sources.source import Source
from vpa.model.pod import Pod
from vpa.program import Context

if TYPE_CHECKING:
    from recommender.sources.prometheus.backfill import Backfill
    from recommender.sources.prometheus.child_kills import ChildKillPoller


def open_sources(
    flags: SourceFlags,
    context: Context,
    tracker: PodTracker,
    pods: Iterable[Pod],
    kills: OomWatcher,
    served_namespaces: Callable[[], Iterable[str]],
) -> "tuple[Source, Backfill | None, ChildKillPoller | None]":
    """Live usage and, as far as there is a Prometheus for them, history and children's kills."""
    cluster = context.cluster
    source: Source = MetricsServer(cluster.client, cluster.scope.namespace)
    if flags.live_source == EXTERNAL:
        source = ExternalMetrics(cluster.client, flags, served_namespaces)
    if not flags.uses_prometheus:
        return source, None, None

    # Only now: the HTTP libraries behind these cost memory that most installations can keep.
    from recommender.sources.prometheus.backfill import Backfill
    from recommender.sources.prometheus.child_kills import ChildKillPoller
    from recommender.sources.prometheus.connection import Connection
    from recommender.sources.prometheus.discovery import Discovery
    from recommender.sources.prometheus.live import PrometheusUsage

    connection = Connection(flags.access(), context.registry)
    discovery = Discovery(flags, connection)
    if flags.live_source == PROMETHEUS:
        source = PrometheusUsage(
            connection,
            discovery,
            cluster.clock,
            namespace=flags.vpa_object_namespace,
            interval_seconds=tracker.history.interval_seconds,
        )
    backfill = None
    if flags.reads_history:
        backfill = Backfill(flags, connection, discovery, cluster, tracker, pods)
    child_kills = ChildKillPoller(
        connection,
        discovery,
        cluster.clock,
        kills.note_child_kill,
        namespace=flags.vpa_object_namespace,
    )
    return source, backfill, child_kills
