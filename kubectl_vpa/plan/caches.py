"""Telling the caches of something that is only supposed, as a watch would if it were true."""

from vpa.kube.cluster import Cluster
from vpa.kube.kinds import Kind
from vpa.kube.reflector import Named


def suppose(cluster: Cluster, kind: Kind, record: Named) -> None:
    """Programs with different flags each have a cache of their own."""
    for cache in cluster.caches:
        if cache.kind is kind:
            cache.store((record.namespace, record.name), record)


def suppose_gone(cluster: Cluster, kind: Kind, record: Named) -> None:
    for cache in cluster.caches:
        if cache.kind is kind:
            cache.remove((record.namespace, record.name))
