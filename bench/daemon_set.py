"""CPU for DaemonSets with VPAs, whose pods are each tied to a node of their own.

Run with `python -m bench.daemon_set`. The time for a pod should not grow with the nodes.
"""

import argparse
import asyncio
import time
from collections.abc import Awaitable
from typing import Any

from tests.support import objects
from tests.support.reviews import admit
from tests.support.scenario import Scenario

REVIEWS = 200
# What the pods of a Scenario have, and more than that.
ADVICE = {"fitting": "100m", "growing": "500m"}


def cluster(nodes: int, daemon_sets: int, cpu: str) -> Scenario:
    world = Scenario()
    world.put(*(node(number) for number in range(nodes)))
    advised = [objects.advice(cpu=cpu, memory="200Mi")]
    for name in (f"agent-{number}" for number in range(daemon_sets)):
        world.workload(name, kind="DaemonSet", replicas=0, advised=advised)
        counts = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady")
        world.put(world.owners[name] | {"status": dict.fromkeys(counts, nodes)})
        for number in range(nodes):
            pod = world.add_pod(new_pod(world, name, number))
            pod["spec"]["nodeName"] = f"node-{number}"
            world.put(pod)
    return world


def node(number: int, **labels: str) -> dict[str, Any]:
    name = f"node-{number}"
    return objects.node(name, "64", "256Gi", {"kubernetes.io/hostname": name, **labels})


def new_pod(world: Scenario, daemon_set: str, number: int) -> dict[str, Any]:
    pod = world.blank_pod(daemon_set)
    pod["spec"] |= objects.tied_to(f"node-{number}")
    return pod


async def cpu_seconds(work: Awaitable[object]) -> float:
    started = time.process_time()
    await work
    return time.process_time() - started


async def measure(nodes: int, daemon_sets: int, advice: str) -> str:
    world = cluster(nodes, daemon_sets, ADVICE[advice])
    first = await cpu_seconds(world.run())
    # The second pass must not rest: a node has changed, and so has a pod of each DaemonSet.
    world.put(node(0, changed="yes"))
    for pod in list(world.pods.values())[::nodes]:
        world.set_state(pod, "ready")
    second = await cpu_seconds(world.run())
    pods = [new_pod(world, "agent-0", number % nodes) for number in range(REVIEWS)]
    review = sum([await cpu_seconds(admit(world.reviewer, pod)) for pod in pods]) / REVIEWS
    return f"{nodes:6,} {advice:>8} {first:10.2f} s {second:10.2f} s {review * 1000:8.2f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 2000, 5000])
    parser.add_argument("--daemon-sets", type=int, default=1)
    parser.add_argument("--advice", choices=ADVICE, nargs="+", default=list(ADVICE))
    options = parser.parse_args()
    print(f"{'nodes':>6} {'advice':>8} {'first pass':>12} {'next pass':>12} {'a review':>11}")
    for nodes in options.nodes:
        for advice in options.advice:
            print(asyncio.run(measure(nodes, options.daemon_sets, advice)), flush=True)


if __name__ == "__main__":
    main()
