"""CPU for a DaemonSet with the setting `size-by`, in each of the three programs.

Run with `python -m bench.node_classes`. The time for a pod should not grow with the nodes.
"""

import argparse
import asyncio
from typing import Any

from bench.daemon_set import REVIEWS, cluster, cpu_seconds, new_pod, node
from tests.support.recommending import World
from tests.support.reviews import admit
from tests.support.scenario import NS
from vpa.kube.kinds import STATE
from vpa.sandbox import manifests

LABELS = {"none": "", "type": "type", "hostname": "kubernetes.io/hostname"}
AGENT = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent-0"}
TYPES = 10


def typed_node(number: int) -> dict[str, Any]:
    return node(number, type=f"type-{number % TYPES}")


async def recommend(nodes: int, label: str) -> tuple[float, list[dict[str, Any]]]:
    """Gives the CPU of a pass, and the records that it has written."""
    world = World("--kube-api-qps=0")
    world.apply(manifests.deployment("n", "agent-0", manifests.container()) | {"kind": "DaemonSet"})
    world.set_vpa("agent-0", {"snug.vpa/size-by": label}, targetRef=AGENT)
    for number in range(nodes):
        pod = manifests.pod("n", f"pod-{number}", manifests.container(), labels={"app": "agent-0"})
        pod["metadata"] |= {"uid": str(number), "ownerReferences": [AGENT | {"controller": True}]}
        pod["spec"]["nodeName"] = f"node-{number}"
        world.apply(typed_node(number), pod | {"status": {"phase": "Running"}})
        world.use(f"pod-{number}", cpu=f"{500 + number % TYPES * 100}m", memory="100Mi")
    await world.run(30)
    seconds = await cpu_seconds(world.run(10)) / 10
    return seconds, [each for (kind, *_), each in world.objects.items() if kind == STATE.name]


async def measure(nodes: int, by: str) -> str:
    recommending, records = await recommend(nodes, LABELS[by])
    world = cluster(nodes, 1, "500m")
    world.vpas["agent-0"]["metadata"]["annotations"] = {"snug.vpa/size-by": LABELS[by]}
    world.put(world.vpas["agent-0"], *map(typed_node, range(nodes)))
    world.put(*(each | {"metadata": each["metadata"] | {"namespace": NS}} for each in records))
    updating = await cpu_seconds(world.run())
    pods = [new_pod(world, "agent-0", number % nodes) for number in range(REVIEWS)]
    review = sum([await cpu_seconds(admit(world.reviewer, pod)) for pod in pods]) / REVIEWS
    times = f"{recommending:10.3f} s {updating:8.2f} s {review * 1000:8.2f} ms"
    return f"{nodes:6,} {by:>9} {len(records) - 1:8} {times}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 1000, 2000])
    parser.add_argument("--by", choices=LABELS, nargs="+", default=list(LABELS))
    options = parser.parse_args()
    print(" nodes        by  classes  recommender    updater    a review")
    for by in options.by:
        for nodes in options.nodes:
            print(asyncio.run(measure(nodes, by)), flush=True)


if __name__ == "__main__":
    main()
