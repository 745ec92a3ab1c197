"""What many AutoscalingPolicies cost the webhook and the recommender.

Run with `python -m bench.policies`. Each VPA has a Deployment and a pod, and each namespace a
quota. Times are CPU. A start is the filling of the caches; a review is all but its HTTP; the stall
is the recommender's longest run, in its start and two passes, without giving a probe its turn.
"""

import argparse
import asyncio
import sys
from collections.abc import Callable
from typing import Any

from admission.flags import Flags
from admission.review import Reviewer
from bench.daemon_set import cpu_seconds
from bench.fleet.offline import as_webhook
from bench.fleet.reviews import patch_in, review_of
from tests.support.objects import advice, policy, recommendation
from tests.support.offline import Offline
from tests.support.recommending import World
from vpa.kube.kinds import POD, VPA
from vpa.runtime.memory import tune_memory
from vpa.runtime.workers import in_slices
from vpa.sandbox import manifests

Json = dict[str, Any]

VPAS_A_NAMESPACE = 10
OBJECTS_A_SLICE = 25  # As a cache takes them in.


def term(side: str, key: str, operator: str, *values: str) -> Json:
    expression = {"key": key, "operator": operator, "values": values}
    return {f"{side}Selector": {"matchExpressions": [expression]}}


SHAPES: dict[str, Callable[[int], Json]] = {
    "namespace": lambda n: term("namespace", "team", "In", f"team-{n}"),
    "workload": lambda n: term("workload", "app", "In", f"app-{n}"),
    "in-50": lambda n: term("workload", "app", "In", *(f"app-{n * 7 + i}" for i in range(50))),
    "exists": lambda n: term("workload", f"has-{n}", "Exists"),
    # With these two, every policy selects every workload, or all but one.
    "empty": lambda _: {},
    "not-in": lambda n: term("workload", "app", "NotIn", f"app-{n}"),
}


def fleet(vpas: int, policies: int, shape: str) -> list[Json]:
    """Policies come last, as they do at a start."""
    things: list[Json] = []
    for number in range(vpas):
        namespace, name = f"team-{number // VPAS_A_NAMESPACE}", f"app-{number}"
        if number % VPAS_A_NAMESPACE == 0:
            meta = {"namespace": namespace, "name": "quota"}
            hard = {"hard": {"requests.cpu": "100"}}
            things.append(manifests.namespace(namespace, {"team": namespace}))
            things.append({"kind": "ResourceQuota", "metadata": meta, "spec": hard, "status": hard})
        deployment, vpa = manifests.deployment(namespace, name), manifests.vpa(namespace, name)
        deployment["metadata"]["labels"] = {"app": name, f"has-{number}": "yes"}
        vpa["metadata"]["uid"] = name
        pod = manifests.pod(namespace, name, labels={"app": name})
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
        things += [deployment, vpa, pod | {"status": {"phase": "Running"}}]
    return things + [
        policy(f"policy-{n}", settings={"max-decrease": f"{n % 50 + 1}%"}, **SHAPES[shape](n))
        for n in range(policies)
    ]


async def fill(put: Callable[..., None], things: list[Json]) -> None:
    async for some in in_slices(things, OBJECTS_A_SLICE):
        put(*some)


async def webhook(things: list[Json], reviews: int) -> str:
    world = Offline()
    answer = as_webhook(Reviewer(Flags(), world.cluster))
    advised = {"status": recommendation(advice(cpu="150m", memory="300Mi"))}
    things = [each | advised if each["kind"] == VPA.name else each for each in things]
    start = await cpu_seconds(fill(world.put, things))
    bodies = [review_of(each) for each in things if each["kind"] == POD.name][:reviews]

    async def review() -> None:
        for body in bodies:
            await answer(body)

    cold, warm = [await cpu_seconds(review()) / len(bodies) * 1000 for _ in range(2)]
    if not patch_in(await answer(bodies[0])):
        sys.exit("the webhook sized no pod")
    return f"{start:7.2f} s {cold:7.3f} ms {warm:7.3f} ms"


async def recommender(things: list[Json]) -> str:
    world, stall = World(), 0.0

    async def probe() -> None:
        nonlocal stall
        while True:
            stall = max(stall, await cpu_seconds(asyncio.sleep(0)))

    world.client.answers["PATCH", "/status"] = {}
    probing = asyncio.create_task(probe())
    start = await cpu_seconds(fill(world.apply, things))
    first, second = [await cpu_seconds(world.run()) for _ in range(2)]
    await asyncio.sleep(0)
    probing.cancel()
    return f"{start:7.2f} s {first:7.2f} s {second:7.2f} s {stall:7.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vpas", type=int, default=2000)
    parser.add_argument("--policies", type=int, nargs="+", default=[0, 5000])
    parser.add_argument("--shapes", choices=SHAPES, nargs="+", default=list(SHAPES))
    parser.add_argument("--reviews", type=int, default=200)
    options = parser.parse_args()
    tune_memory()
    print(f"{'':19}{'webhook: start, cold and warm review':38}recommender: start, 2 passes, stall")
    for count in options.policies:
        for shape in options.shapes if count else [""]:
            things = fleet(options.vpas, count, shape)
            figures = (
                asyncio.run(webhook(things, options.reviews)),
                asyncio.run(recommender(things)),
            )
            print(f"{count:6,} {shape:10}", *figures, sep="  ", flush=True)


if __name__ == "__main__":
    main()
