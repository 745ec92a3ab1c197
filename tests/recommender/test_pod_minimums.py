"""The setting `pod-minimums`."""

import copy

import msgspec
import pytest

from kubectl_vpa.explain.derivation import Recomputation
from recommender.checkpoints.codec import Checkpoint
from recommender.flags import Flags
from tests.support.offline import flags_from
from vpa.model.times import DAY
from vpa.sandbox.manifests import container

IF_NEEDED = {"snug.vpa/pod-minimums": "if-needed"}
SMALL = container(cpu="15m", memory="64Mi")
OWN, MINIMUMS = {"cpu": "15m", "memory": "64Mi"}, {"cpu": "25m", "memory": "250Mi"}


def deploy(world, stated, annotations=IF_NEEDED, *, template=True, **vpa):
    world.deploy("web", stated, annotations=annotations, **vpa)
    world.use("web-0", cpu="2m", memory="10Mi")
    if not template:  # As for an injected sidecar, or a custom kind.
        deployment = copy.deepcopy(world.objects["Deployment", "n", "web"])
        deployment["spec"]["template"]["spec"]["containers"] = []
        world.apply(deployment)


def resize(world, requests):
    pod = copy.deepcopy(world.objects["Pod", "n", "web-0"])
    pod["spec"]["containers"][0]["resources"] = {"requests": requests}
    world.apply(pod)


CASES = {
    "by default": (SMALL, None, MINIMUMS),
    "enough": (SMALL, IF_NEEDED, OWN),
    "in the careful profile": (SMALL, {"snug.vpa/profile": "careful"}, OWN),
    "above the minimums": (container(cpu="1", memory="1Gi"), IF_NEEDED, MINIMUMS),
    "no request is not enough": (container(cpu="15m"), IF_NEEDED, MINIMUMS | {"cpu": "15m"}),
    "only limits": (container(cpu_limit="15m", memory_limit="64Mi"), IF_NEEDED, OWN),
}


@pytest.mark.parametrize("stated, annotations, target", CASES.values(), ids=CASES)
async def test_how_far_an_idle_container_is_lifted(world, stated, annotations, target):
    deploy(world, stated, annotations)
    await world.run(2)
    assert world.target() == world.advice()["app"]["lowerBound"] == target


async def test_rounding_does_not_take_the_minimum_past_the_request(world):
    world.restart("--round-memory-bytes=50000000")
    deploy(world, SMALL)
    await world.run(2)
    assert world.target() == OWN


@pytest.mark.parametrize("template", [True, False])
async def test_advice_rises_by_need_and_returns_although_the_pods_follow_it(world, template):
    deploy(world, SMALL, template=template)
    await world.run()
    world.use("web-0", cpu="2m", memory="100Mi")
    await world.run()
    assert 115 <= world.memory_mib() < 130
    world.use("web-0", cpu="2m", memory="10Mi")
    seen = []
    for _ in range(12):
        resize(world, world.target())
        await world.recommender.save_all()
        world.restart()
        await world.run(every=DAY)
        seen.append(world.memory_mib())
    assert seen == sorted(seen, reverse=True)
    assert world.target() == OWN


async def test_pods_that_nothing_sizes_are_taken_as_they_are(world):
    deploy(world, SMALL, template=False, mode="Off")
    await world.run()
    resize(world, {"cpu": "20m", "memory": "128Mi"})
    await world.run()
    assert world.target() == {"cpu": "20m", "memory": "128Mi"}


@pytest.mark.parametrize("template", [True, False])
async def test_explain_derives_the_same_number(world, template):
    deploy(world, SMALL, template=template)
    await world.run(2)
    resize(world, {"cpu": "20m", "memory": "128Mi"})
    cluster, recommender = world.offline.cluster, world.recommender
    saved = msgspec.json.decode(
        msgspec.json.encode(world.checkpoints["n", "web-app"]), type=Checkpoint
    )
    vpa, pods = cluster.autoscalers.get("n", "web"), list(recommender.pods)
    found = Recomputation(vpa, pods, [saved], flags_from(Flags), cluster, recommender._policies)
    cpu, memory = found.containers()[0].resources
    assert (cpu.steps[-1].amount, memory.steps[-1].amount) == (cpu.target, memory.target)
    assert memory.steps[-1].detail == "250Mi a pod, but no more than its request of 64Mi"
