"""The OOM floors that `vpa doctor --going-back` lists, against a recommender that has lost them."""

import re

import msgspec
import pytest

from kubectl_vpa.doctor.going_back import lost_floors
from kubectl_vpa.output.terminal import amount
from recommender.checkpoints.codec import Checkpoint
from recommender.flags import Flags
from tests.support.recommending import World
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY, HOUR
from vpa.sandbox import manifests


async def killed_once(*, hours=48, **options):
    """One of 30 replicas that use 512Mi is killed at 1Gi, which moves no percentile."""
    world = World(**options)
    world.deploy("web", manifests.container(memory="1Gi", memory_limit="1Gi"), replicas=30)
    await world.run(6, every=hours * HOUR / 6)
    world.kill()
    await world.run()
    await world.recommender.save_all()
    return world


def listed(world, *, after=0):
    saved = [msgspec.json.encode(each) for each in world.checkpoints.values()]
    checkpoints = [msgspec.json.decode(each, type=Checkpoint) for each in saved]
    vpa = world.offline.cluster.autoscalers.get("n", "web")
    return list(lost_floors(vpa, checkpoints, Flags(), now=world.clock.at + after))


async def lose_the_floor(world):
    world.checkpoints["n", "web-app"]["metadata"]["annotations"] = {}
    world.delete("Pod", "web-0")  # Its status would tell of the kill again.
    world.restart()
    await world.run()


async def test_it_tells_what_the_advice_falls_to_and_what_keeps_it():
    world = await killed_once()
    floor, (finding,) = world.memory_mib(), listed(world)
    await lose_the_floor(world)
    assert world.memory_mib() < floor / 2
    fallen = amount("memory", parse_quantity(world.target()["memory"]))
    assert finding.message.endswith(f"from its OOM floor of 1.2Gi to {fallen}")
    keep = re.search(r"memory: (\w+)", finding.fix)[1]
    world.set_vpa(container_policies=[{"containerName": "app", "minAllowed": {"memory": keep}}])
    await world.run()
    assert floor <= world.memory_mib() < floor + 1


POLICIES = {
    "kept already": ({"minAllowed": {"memory": "1229Mi"}}, None),
    "kept in part": ({"minAllowed": {"memory": "1Gi"}}, "1229Mi"),
    "never above maxAllowed": ({"maxAllowed": {"memory": "1G"}}, "1G"),
    "capped to what upstream advises": ({"maxAllowed": {"memory": "300Mi"}}, None),
    "memory is not sized": ({"controlledResources": ["cpu"]}, None),
    "turned off": ({"mode": "Off"}, None),
}


@pytest.mark.parametrize(("policy", "keep"), POLICIES.values(), ids=POLICIES)
async def test_the_vpas_own_bounds_count(policy, keep):
    world = await killed_once()
    world.set_vpa(container_policies=[{"containerName": "*", **policy}])
    fixes = [re.search(r"memory: (\w+)", each.fix)[1] for each in listed(world)]
    assert fixes == ([keep] if keep else [])


async def test_a_floor_that_has_expired_is_not_listed():
    world = await killed_once()
    assert (len(listed(world, after=7 * DAY)), len(listed(world, after=8 * DAY))) == (1, 0)


async def test_on_the_first_day_upstream_has_no_peak_at_all():
    (finding,) = listed(await killed_once(hours=1))
    assert finding.message.endswith("to 250Mi")


async def test_a_damaged_checkpoint_is_no_pass():
    world = await killed_once()
    world.checkpoints["n", "web-app"]["status"]["version"] = "v9"
    assert [each.level for each in listed(world)] == ["unknown"]
