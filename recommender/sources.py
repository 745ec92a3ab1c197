"""Putting together the sources that the flags ask for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from recommender.flags import Flags
from recommender.learner import Learner
from recommender.prometheus.flags import EXTERNAL, PROMETHEUS
from recommender.usage.external import ExternalMetrics
from recommender.usage.kills import Kills
from recommender.usage.metrics_server import MetricsServer
from recommender.usage.source import Source
from vpa.model.pod import Pod
from vpa.program import Context

if TYPE_CHECKING:
    from recommender.prometheus.backfill import Backfill
    from recommender.prometheus.child_kills import ChildKills


def open_sources(
    flags: Flags, context: Context, learner: Learner, pods: Iterable[Pod], kills: Kills
) -> "tuple[Source, Backfill | None, ChildKills | None]":
    """Live usage and, as far as there is a Prometheus for them, history and children's kills."""
    cluster = context.cluster
    source: Source = MetricsServer(cluster.client, cluster.scope.namespace)
    if flags.live_source == EXTERNAL:
        source = ExternalMetrics(
            cluster.client, flags, lambda: {vpa.namespace for vpa in learner.served()}
        )
    if not flags.uses_prometheus:
        return source, None, None

    # Only now: the HTTP libraries behind these cost memory that most installations can keep.
    from recommender.prometheus.backfill import Backfill
    from recommender.prometheus.child_kills import ChildKills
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
    backfill = None
    if flags.reads_history:
        backfill = Backfill(flags, connection, discovery, cluster, learner.tracker, pods)
    child_kills = ChildKills(
        connection,
        discovery,
        cluster.clock,
        kills.note_child_kill,
        namespace=flags.vpa_object_namespace,
    )
    return source, backfill, child_kills
