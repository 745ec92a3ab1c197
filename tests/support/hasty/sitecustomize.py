"""On a program's PYTHONPATH, this spares a test the wait until a new CRD is noticed."""

from vpa.kube.cluster import Cluster

Cluster.discovery_seconds = 1.0
