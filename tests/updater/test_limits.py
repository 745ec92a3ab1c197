"""Limits over many resizes, and the QoS class."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.objects import advice, node, requests
from tests.support.scenario import UNWATCHED, Scenario
from vpa.sandbox.manifests import container

APP = container(cpu="100m", cpu_limit="150m")


async def resize(world, pod, **target):
    """Gives the limits that the pod has afterwards."""
    world.advise(advice(**target, lower=target, upper=target))
    await world.run()
    world.answer_resize(pod)
    await world.run()
    return requests(pod, side="limits")


def one_pod(app=APP, *, injected=False, **workload):
    world = Scenario(UNWATCHED)
    template = container("other") if injected else app
    (pod,) = world.workload("web", template, replicas=1, mode="InPlaceOrRecreate", **workload)
    if injected:
        pod["spec"]["containers"].append(copy.deepcopy(app))
        world.put(pod)
    return world, pod


@pytest.mark.parametrize("injected", [False, True])
async def test_round_trips_do_not_wear_a_limit_down(injected):
    world, pod = one_pod(injected=injected)
    for _ in range(17):
        assert await resize(world, pod, cpu="33m") == {"cpu": "49m"}
        assert await resize(world, pod, cpu="100m") == {"cpu": "150m"}
    assert ("snug.vpa/original-resources" in pod["metadata"]["annotations"]) == injected


@settings(max_examples=60)
@given(
    request=st.integers(1, 3000),
    headroom=st.integers(0, 3000),
    targets=st.lists(st.integers(1, 4000), min_size=2, max_size=5, unique=True),
    rules=st.sampled_from([{}, {"cpu-limit-ceiling": "6"}, {"cpu-limit": "headroom"}]),
    injected=st.booleans(),
)
async def test_any_sequence_gives_the_limit_of_one_step(
    request, headroom, targets, rules, injected
):
    app = container(cpu=f"{request}m", cpu_limit=f"{request + headroom}m")
    world, pod = one_pod(app, injected=injected, settings=rules)
    for target in targets:
        limits = await resize(world, pod, cpu=f"{target}m")
    world, pod = one_pod(app, injected=injected, settings=rules)
    assert limits == await resize(world, pod, cpu=f"{targets[-1]}m")


async def test_the_rounding_of_the_webhook_does_not_count_either():
    world, pod = one_pod(advised=[advice(cpu="33m")])
    (pod,) = await world.replace([pod])
    assert requests(pod, side="limits") == {"cpu": "49m"}
    assert await resize(world, pod, cpu="1") == {"cpu": "1500m"}


@pytest.mark.parametrize("injected", [False, True])
async def test_a_ratio_that_was_set_by_hand_is_kept(injected):
    world, pod = one_pod(injected=injected)
    await resize(world, pod, cpu="33m")
    requests(pod, side="limits")["cpu"] = "330m"
    world.put(pod)
    assert await resize(world, pod, cpu="100m") == {"cpu": "1"}


async def test_rounding_does_not_make_a_pod_guaranteed():
    app = container(cpu="2000m", cpu_limit="2001m", memory="1Gi", memory_limit="1Gi")
    world, pod = one_pod(app)
    assert (await resize(world, pod, cpu="100m"))["cpu"] == "101m"
    assert requests(await world.admitted(), side="limits")["cpu"] == "101m"
    assert (await resize(world, pod, cpu="2"))["cpu"] == "2001m"


@pytest.mark.parametrize(("rules", "told"), [({"cpu-limit": "keep"}, True), ({}, False)])
async def test_a_setting_that_changes_the_class_is_told_of(rules, told):
    world = Scenario()
    app = container(cpu="1", cpu_limit="1", memory="1Gi", memory_limit="1Gi")
    pods = world.workload("web", app, advised=[advice(cpu="300m")], settings=rules)
    await world.replace(pods)
    await world.run()
    words = "sized pods are Burstable, where their template is Guaranteed, under cpu-limit: keep"
    assert (("QoSClassChanged", words) in world.events()) == told
    assert (world.reason(), words in world.condition()["message"]) == ("UpToDate", told)


# On a node of 8Gi, with 10Gi advised: the template's request and limit, and the new pod's.
TOO_LARGE = {
    "a limit that kills rises to the node": (("100Mi", "100Mi"), ("8Gi", "8Gi")),
    "with no more request than that takes": (("100Mi", "400Mi"), ("2Gi", "8Gi")),
    "a limit that does not is left": (("100Mi", "8Gi"), ("100Mi", "8Gi")),
}


@pytest.mark.parametrize(("template", "gets"), TOO_LARGE.values(), ids=TOO_LARGE)
async def test_advice_that_fits_no_node(template, gets):
    world = Scenario()
    world.put(node("node-1"))
    app = container(memory=template[0], memory_limit=template[1])
    world.workload("web", app, advised=[advice(memory="10Gi")])
    pod = await world.admitted()
    assert (requests(pod)["memory"], requests(pod, side="limits")["memory"]) == gets
