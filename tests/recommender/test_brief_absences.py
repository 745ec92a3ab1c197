"""What was learned outlasts a workload, namespace, policy or VPA that is unseen for a while."""

import json

import pytest

from tests.support.recommending import World
from vpa.model.quantity import parse_quantity
from vpa.model.times import HOUR
from vpa.sandbox import manifests

IN_PLACE = "InPlaceOrRecreate"
ADAPTIVE = {"snug.vpa/strategy": "adaptive"}
TYPO = {"snug.vpa/cpu-percentile": "95"}
# For a steady 500m. A lost state shows as classic's for the next hour.
CLASSIC_CPU, ADAPTIVE_CPU = "587m", "534m"
VPA = "VerticalPodAutoscaler", "n", "web"
WORKLOAD = "Deployment", "n", "web"
NAMESPACE = "Namespace", "", "n"
POLICY = "AutoscalingPolicy", "", "chosen"


def policy(**settings):
    spec = {
        "workloadSelector": {"matchLabels": {"tier": "web"}},
        "namespaceSelector": {"matchLabels": {"team": "x"}},
        "settings": settings,
    }
    return {"kind": "AutoscalingPolicy", "metadata": {"name": "chosen", "uid": "1"}, "spec": spec}


async def learn(world, chooser=None):
    world.deploy(mode=IN_PLACE)
    world.objects[WORKLOAD]["metadata"]["labels"] = {"tier": "web"}
    world.apply(world.objects[WORKLOAD], manifests.namespace("n", {"team": "x"}))
    world.apply(chooser or policy(strategy="adaptive"))
    await world.run(14, every=300)


def hide(world, key):
    thing = world.objects.pop(key)
    world.offline.remove(thing)
    return thing


def saved_state(world, name="web-app"):
    return json.loads(world.checkpoints["n", name]["metadata"]["annotations"]["snug.vpa/state"])


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted meanwhile"])
@pytest.mark.parametrize("key", [WORKLOAD, NAMESPACE, POLICY, VPA], ids=lambda key: key[0])
async def test_a_strategys_state_outlasts_an_absence(world, key, restart):
    await learn(world)
    assert world.target()["cpu"] == ADAPTIVE_CPU
    await world.recommender.save_all()
    thing = hide(world, key)
    for _ in range(2 if restart else 1):
        await world.run(every=1)
        await world.recommender.save_all()
        assert "adaptive" in saved_state(world)
        if restart:
            world.restart()
    world.apply(thing)
    await world.run()
    assert world.target()["cpu"] == ADAPTIVE_CPU


@pytest.mark.parametrize("key", [WORKLOAD, NAMESPACE], ids=lambda key: key[0])
async def test_settings_stand_while_the_labels_that_chose_them_are_unseen(world, key):
    await learn(world, policy(strategy="adaptive", **{"cpu-half-life": "7d"}))
    before = world.advice()
    hide(world, key)
    for _ in range(2):
        await world.run(70)
        await world.recommender.save_all()
        assert world.advice() == before
        assert saved_state(world).keys() >= {"adaptive", "halfLives"}
        world.restart()


async def test_a_vpas_caps_still_apply_while_its_workload_is_unseen(world):
    await learn(world)
    hide(world, WORKLOAD)
    world.set_vpa(container_policies=[{"containerName": "*", "maxAllowed": {"cpu": "100m"}}])
    await world.run()
    assert world.target()["cpu"] == "100m"


async def test_a_policy_that_is_gone_for_good_loses_its_say_at_once_and_its_state_later(world):
    await learn(world)
    hide(world, POLICY)
    await world.run(60)
    await world.recommender.save_all()
    assert (world.target()["cpu"], "adaptive" in saved_state(world)) == (CLASSIC_CPU, True)
    await world.run()
    await world.recommender.save_all()
    assert "adaptive" not in saved_state(world)


@pytest.mark.parametrize("mistake", ["absent policy", "bad policy", "bad annotation"])
async def test_the_state_goes_on_learning_meanwhile_even_after_a_restart(world, mistake):
    undisturbed = World()
    for each in (world, undisturbed):
        await learn(each)
        await each.recommender.save_all()
        each.restart()
        each.use("web-0", cpu="2", memory="512Mi")
    if mistake == "absent policy":
        hide(world, POLICY)
    elif mistake == "bad policy":
        world.apply(policy(strategy="adaptive", direction="sideways"))
    else:
        world.set_vpa(mode=IN_PLACE, annotations=TYPO)
    for each in (world, undisturbed):
        await each.run(6, every=300)
        each.apply(policy(strategy="adaptive"))
        each.set_vpa(mode=IN_PLACE)
        await each.run(every=300)
    assert world.target() == undisturbed.target()
    assert parse_quantity(world.target()["cpu"]).millis > 2000


@pytest.mark.parametrize("passes, deleted", [(70, False), (1, True)], ids=["typo", "deleted"])
async def test_a_second_vpa_on_classic_does_not_cost_the_first_its_state(world, passes, deleted):
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    world.set_vpa("watcher", targetRef=world.objects[VPA]["spec"]["targetRef"], mode="Off")
    await world.run(14, every=300)
    if deleted:
        hide(world, VPA)
    else:
        world.set_vpa(mode=IN_PLACE, annotations=ADAPTIVE | TYPO)
    await world.run(passes)
    world.set_vpa(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run()
    assert world.target()["cpu"] == ADAPTIVE_CPU


async def test_an_unreadable_spec_does_not_shorten_the_life_of_an_oom_floor(world):
    world.restart("--feature-gates=PerVPAConfig=true", "--memory-aggregation-interval-count=1")
    lasting = {"containerName": "*", "memoryAggregationIntervalCount": 8}
    world.deploy(container_policies=[lasting])
    await world.run()
    world.kill()
    await world.run(2, every=24 * HOUR)
    world.set_vpa(container_policies=[lasting | {"minAllowed": {"cpu": "much"}}])
    await world.run()
    await world.recommender.save_all()
    assert world.conditions()["ConfigUnsupported"][1] == "InvalidSpec"
    assert len(saved_state(world).get("floors", ())) == 1


async def test_an_idle_workload_that_is_applied_again_keeps_its_history_through_a_sweep(world):
    world.deploy()
    await world.run(5)
    world.delete("Pod", "web-0")
    await world.run(14)
    things = [hide(world, key) for key in (VPA, WORKLOAD)]
    await world.run()
    assert not world.checkpoints  # The sweep has come.
    world.apply(*things)
    await world.run()
    assert world.checkpoints["n", "web-app"]["status"].get("totalSamplesCount") == 5


@pytest.mark.parametrize(
    "elsewhere",
    [
        {"kinds": ["StatefulSet"]},
        {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}},
    ],
    ids=["kind", "namespace"],
)
@pytest.mark.parametrize("key", [WORKLOAD, NAMESPACE], ids=lambda key: key[0])
async def test_a_policy_that_cannot_apply_does_not_stop_the_advice(world, key, elsewhere):
    other = policy()
    await learn(world, other | {"spec": other["spec"] | elsewhere})
    before = world.memory_mib()
    hide(world, key)
    world.kill()
    await world.run(2)
    assert world.memory_mib() > before
