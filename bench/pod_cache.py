"""Bytes kept for each pod in a cache, for pods of 12 KB with two containers.

Run with `python bench/pod_cache.py`. It fails if a kind misses the target.
"""

import gc
import json
import sys
import tracemalloc
import uuid
from typing import Any, cast

from msgspec import Raw

from vpa.kube.client import Client
from vpa.kube.kinds import POD
from vpa.kube.reflector import Cache
from vpa.kube.wire.pod import decode_pod
from vpa.model.times import format_instant

WORKLOADS, REPLICAS = 1000, 10
TARGET_BYTES = 1500
CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")


def container(name: str, workload: int) -> dict[str, Any]:
    """Each workload has sizes of its own, as it does once a VPA has sized it."""
    requests = {"cpu": f"{100 + workload}m", "memory": str(300_000_000 + 1001 * workload)}
    limits = {"cpu": f"{200 + 2 * workload}m", "memory": str(600_000_000 + 2002 * workload)}
    return {
        "name": name,
        "image": f"example.com/team/{name}:1.{workload}",
        "env": [{"name": f"SETTING_{n}", "value": f"value-{n}-{workload}"} for n in range(64)],
        "resources": {"requests": requests, "limits": limits},
    }


def pod(kind: str, workload: int, replica: int) -> bytes:
    app, revision = f"checkout-service-{workload}", f"7d9f8c{workload:04}"
    labels = {f"app.kubernetes.io/{key}": app for key in ("name", "instance", "part-of")}
    if kind == "StatefulSet":
        owner, name = app, f"{app}-{replica}"
        labels["controller-revision-hash"] = f"{app}-{revision}"
        labels["statefulset.kubernetes.io/pod-name"] = name
        labels["apps.kubernetes.io/pod-index"] = str(replica)
    else:
        owner, name = f"{app}-{revision}", f"{app}-{revision}-x{replica:04}"
        labels["pod-template-hash"] = revision
    at = format_instant(1_800_000_000 + workload * REPLICAS + replica)
    containers = [container(each, workload) for each in ("app", "proxy")]
    running = {"state": {"running": {"startedAt": at}}, "lastState": {}}
    manifest = {
        "metadata": {
            "namespace": f"team-{workload % 100}",
            "name": name,
            "uid": str(uuid.uuid4()),
            "creationTimestamp": at,
            "labels": labels,
            "annotations": {"vpaObservedContainers": "app, proxy", "checksum/config": "0" * 64},
            "ownerReferences": [
                {"apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": True}
            ],
            "managedFields": [{"fieldsV1": {f"f:field-{n}": {} for n in range(215)}}],
        },
        "spec": {"nodeName": f"node-{(workload * 7 + replica) % 300}", "containers": containers},
        "status": {
            "phase": "Running",
            "startTime": at,
            "conditions": [
                {"type": each, "status": "True", "lastTransitionTime": at} for each in CONDITIONS
            ],
            "containerStatuses": [
                running | {key: each[key] for key in ("name", "image", "resources")}
                for each in containers
            ],
        },
    }
    return json.dumps(manifest).encode()


def bytes_kept(kind: str) -> float:
    # In the order of a list, where replicas are neighbours. The index is the updater's.
    cache = Cache(cast(Client, None), POD, decode_pod, index=lambda pod: pod.owner)
    gc.collect()
    tracemalloc.start()
    for workload in range(WORKLOADS):
        for replica in range(REPLICAS):
            cache.put(Raw(pod(kind, workload, replica)))
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(cache) == WORKLOADS * REPLICAS
    return kept / len(cache)


def main() -> int:
    size = len(pod("ReplicaSet", 0, 0))
    print(f"{WORKLOADS * REPLICAS:,} pods of {size:,} bytes, {REPLICAS} to a workload")
    missed = False
    for name, kind in {"Deployment": "ReplicaSet", "StatefulSet": "StatefulSet"}.items():
        kept = bytes_kept(kind)
        missed |= kept >= TARGET_BYTES
        print(f"  {name:14}{kept:6,.0f} bytes a pod  (target: under {TARGET_BYTES:,})")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
