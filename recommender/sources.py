"""Putting together the sources that the flags ask for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from recommender.flags import Flags
from recommender.learner import Learner
from recommender.prometheus.flags import EXTERNAL, PROMETHEUS
from recommender.usage.external import ExternalMetrics
from recommender.usage.metrics_server import MetricsServer
from recommender.usage.source import Source
from vpa.model.pod import Pod
from vpa.program import Context

if TYPE_CHECKING:
    from recommender.prometheus.backfill import Backfill


def open_sources(
    flags: Flags, context: Context, learner: Learner, pods: Iterable[Pod]
) -> "tuple[Source, Backfill | None]":
    """Live usage, and history if there is to be any."""
    cluster = context.cluster
    source: Source = MetricsServer(cluster.client, cluster.scope.namespace)
    if flags.live_source == EXTERNAL:
        source = ExternalMetrics(
            cluster.client, flags, lambda: {vpa.namespace for vpa in learner.served()}
        )
    if not flags.uses_prometheus:
        return source, None

    # Only now: the HTTP libraries behind these cost memory that most installations can keep.
    from recommender.prometheus.backfill import Backfill
    from recommender.prometheus.connection import Connection
    from recommender.prometheus.discovery import Discovery
    from recommender.prometheus.live import Live

    connection = Connection(flags.access(), context.registry)
    discovery = Discovery(flags, connection)
    if flags.live_source == PROMETHEUS:
        source = Live(
            connection,
            discovery,
            cluster.clock,
            namespace=flags.vpa_object_namespace,
            interval_seconds=flags.recommender_interval,
        )
    if not flags.reads_history:
        return source, None
    return source, Backfill(flags, connection, discovery, cluster, learner.tracker, pods)
