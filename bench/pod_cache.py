"""Bytes kept for each pod in a cache, for the fleet's pods.

Run with `python -m bench.pod_cache`. It fails if a kind misses the target.
"""

import gc
import sys
import tracemalloc
from collections.abc import Iterator
from typing import cast

import msgspec

from bench.fleet import objects
from vpa.kube.client import Client
from vpa.kube.kinds import POD
from vpa.kube.reflector import Cache
from vpa.kube.wire.pod import decode_pod

FLEET = objects.Fleet(1000)
TARGET_BYTES = 1500


def pods(*, stateful: bool) -> Iterator[bytes]:
    """In the order of a list, where replicas are neighbours."""
    for member in FLEET:
        owner = objects.deployment(member, FLEET.replicas)
        owner["metadata"]["uid"] = member.name
        blank = objects.new_pod(owner)
        for replica in range(FLEET.replicas):
            name = f"{member.name}-{replica}" if stateful else f"{member.name}-7d9f8c-x{replica:04}"
            pod = objects.running(blank, name, f"node-{replica}", since=1.8e9 + replica)
            if stateful:
                own = {
                    "statefulset.kubernetes.io/pod-name": name,
                    "apps.kubernetes.io/pod-index": str(replica),
                }
                pod["metadata"]["labels"] = pod["metadata"]["labels"] | own
            yield msgspec.json.encode(pod)


def bytes_kept(listed: list[bytes]) -> float:
    cache = Cache(cast(Client, None), POD, decode_pod)
    gc.collect()
    tracemalloc.start()
    for pod in listed:
        cache.put(msgspec.Raw(pod))
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(cache) == len(listed)
    return kept / len(cache)


def main() -> int:
    missed = False
    for kind in ("Deployment", "StatefulSet"):
        listed = list(pods(stateful=kind == "StatefulSet"))
        kept = bytes_kept(listed)
        missed |= kept >= TARGET_BYTES
        size = f"{len(listed):,} pods of {len(listed[0]):,} bytes"
        print(f"{kind:13}{size}: {kept:6,.0f} kept for each (target: under {TARGET_BYTES:,})")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
