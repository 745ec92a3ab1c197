"""What the node estimate costs on a large cluster, and how tightly it packs.

    python -m bench.nodes [--pods 10000] [--nodes 500]

The figure is the CPU time of everything that `vpa report --nodes` does between the API server's
answers and the printed table: decoding, finding each pod's VPA, sizing and packing. The objects
are made up, from a fixed seed, and no server is asked.
"""

import argparse
import contextlib
import io
import math
import random
import time
from collections.abc import Iterator

import msgspec

from kubectl_vpa.report.nodes.collect import Estimator
from kubectl_vpa.report.nodes.formats import print_estimate
from kubectl_vpa.report.sizing import PodSizer
from kubectl_vpa.report.targets import find_targets
from updater.flags import Flags
from vpa.kube.client import Client
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.policies import Policies
from vpa.runtime.clock import Clock
from vpa.sandbox import manifests
from vpa.sandbox.manifests import Manifest

MOST_CPU_SECONDS, AT_PODS, AT_NODES = 5, 10_000, 500
NODE_MILLIS, NODE_MIB = 16_000, 65_536
DAEMON_SETS, ZONES = 2, 3
# Pools, and the replicas of a workload.
SHAPES = {"four pools": (4, 5), "one pool": (1, 5), "one pool, no two pods alike": (1, 1)}


class Objects:
    """Nodes, and pods that are spread over them at random."""

    def __init__(self, pods: int, nodes: int, pools: int, replicas: int) -> None:
        self._random = random.Random(1)
        self._free = [[NODE_MILLIS, NODE_MIB] for _ in range(nodes)]
        self._pools = pools
        # Millicores and MiB.
        self.requested, self.advised = [0, 0], [0, 0]
        # As the API server would send them, by kind.
        self.raws: dict[str, list[msgspec.Raw]] = {}
        self._add(map(self._node, range(nodes)))
        for number in range(DAEMON_SETS):
            self._add(self._workload(f"agent-{number}", "DaemonSet", nodes))
        for number in range(max(0, pods - DAEMON_SETS * nodes) // replicas):
            self._add(self._workload(f"app-{number}", "Deployment", replicas))

    def _add(self, things: Iterator[Manifest]) -> None:
        for each in things:
            self.raws.setdefault(each["kind"], []).append(msgspec.Raw(msgspec.json.encode(each)))

    def _labels(self, node: int) -> dict[str, str]:
        return {"karpenter.sh/nodepool": f"pool-{node % self._pools}", "zone": f"z{node % ZONES}"}

    def _node(self, number: int) -> Manifest:
        name, size = f"node-{number}", {"cpu": f"{NODE_MILLIS}m", "memory": f"{NODE_MIB}Mi"}
        labels = {"kubernetes.io/hostname": name, **self._labels(number)}
        status = {"allocatable": size | {"pods": "110"}}
        return {"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}

    def _workload(self, name: str, kind: str, replicas: int) -> Iterator[Manifest]:
        draw, daemon = self._random, kind == "DaemonSet"
        size = (100, 128) if daemon else (draw.randint(50, 1200), draw.randint(64, 4800))
        wish = [round(each * draw.uniform(0.2, 1.2)) for each in size]
        zone = None if daemon or draw.random() > 0.3 else draw.randrange(ZONES)
        where = {} if zone is None else {"nodeSelector": {"zone": f"z{zone}"}}
        container = manifests.container(cpu=f"{size[0]}m", memory=f"{size[1]}Mi")
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}
        target = {"cpu": f"{wish[0]}m", "memory": f"{wish[1]}Mi"}
        advice = {"containerRecommendations": [{"containerName": "app", "target": target}]}
        yield manifests.deployment("shop", name, container, **where) | {"kind": kind}
        yield manifests.vpa("shop", name, targetRef=owner) | {"status": {"recommendation": advice}}
        for replica in range(replicas):
            node = replica if daemon else self._place(size, zone)
            for resource in (0, 1):
                self._free[node][resource] -= size[resource]
                self.requested[resource] += 0 if daemon else size[resource]
                self.advised[resource] += 0 if daemon else wish[resource]
            pod = manifests.pod(
                "shop", f"{name}-{replica}", container, labels={"app": name}, **where
            )
            pod["metadata"]["ownerReferences"] = [owner]
            pod["spec"]["nodeName"] = f"node-{node}"
            yield pod | {"status": {"phase": "Running"}}

    def _place(self, size: tuple[int, int], zone: int | None) -> int:
        nodes = range(len(self._free)) if zone is None else range(zone, len(self._free), ZONES)
        for node in (self._random.choice(nodes) for _ in range(10 * len(nodes))):
            if self._free[node][0] >= size[0] and self._free[node][1] >= size[1]:
                return node
        raise SystemExit("the pods do not fit; give more --nodes")


def fewest(total: list[int]) -> int:
    """No packing needs fewer nodes, even with free DaemonSets and pods that can be split."""
    return math.ceil(max(total[0] / NODE_MILLIS, total[1] / NODE_MIB))


def measure(objects: Objects) -> tuple[float, int, int]:
    """CPU seconds, and the nodes needed when repacked and when advised."""
    raws, started = objects.raws, time.process_time()
    # The caches are filled by hand, so the client is never used.
    cluster = Cluster(Client.__new__(Client), Scope(), Clock())
    estimator, flags = Estimator(cluster), Flags()
    sizer = PodSizer(cluster, flags, Policies(cluster, flags.settings))
    for cache in cluster.caches:
        for raw in raws.get(cache.kind.name, ()):
            cache.put(raw)
    workloads = [each for cache in cluster.workloads.values() for each in cache]
    pods = list(estimator.pods())
    targets = find_targets(cluster, cluster.autoscalers, workloads, pods)
    for target in targets:
        target.sizer = sizer
    estimate = estimator.estimate(targets, now=time.time())
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
        print_estimate(estimate, "table", [], now=time.time())
    seconds, total = time.process_time() - started, estimate.total
    if total.advised_pods != len(pods):
        raise SystemExit(f"only {total.advised_pods} of {len(pods)} pods were sized")
    return seconds, total.repacked.nodes, total.advised.nodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=AT_PODS)
    parser.add_argument("--nodes", type=int, default=AT_NODES)
    given, missed = parser.parse_args(), []
    print(f"{given.pods} pods on {given.nodes} nodes; in brackets, a bound that no packing beats")
    print(f"{'':28} CPU s   repacked    advised")
    for name, shape in SHAPES.items():
        objects = Objects(given.pods, given.nodes, *shape)
        seconds, repacked, advised = measure(objects)
        print(
            f"{name:28} {seconds:5.1f} {repacked:4} ({fewest(objects.requested)}) "
            f"{advised:4} ({fewest(objects.advised)})",
            flush=True,
        )
        if seconds > MOST_CPU_SECONDS and given.pods <= AT_PODS and given.nodes <= AT_NODES:
            missed.append(name)
    if missed:
        raise SystemExit(f"over {MOST_CPU_SECONDS} CPU s: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
