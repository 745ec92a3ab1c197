"""A remembered patch is the one that would be worked out anew."""

import copy
import random
from unittest import mock

import pytest

from admission import pod_patches
from admission.flags import Flags
from admission.pods import GuardedPod
from admission.review import Reviewer
from tests.support import random_pods
from tests.support.objects import advice, hpa, namespaced, requests
from tests.support.offline import Offline, flags_from
from tests.support.reviews import admit
from tests.support.scenario import NS, Scenario
from vpa.kube.kinds import OVERRIDE
from vpa.sandbox.manifests import container

FLAGS = flags_from(Flags, {"feature-gates": "CPUStartupBoost=true"})


def sizings():
    return mock.patch.object(GuardedPod, "size", autospec=True, side_effect=GuardedPod.size)


def surroundings(rng, owner, pod):
    """Any of what bears on a size besides the VPA."""
    target = {key: pod["metadata"]["ownerReferences"][0][key] for key in ("apiVersion", "kind")}
    target["name"] = owner["metadata"]["name"]
    scaler = hpa(NS, "web")
    scaler["spec"]["scaleTargetRef"] = target
    size = {"app": {"requests": {"cpu": "300m"}, "limits": random_pods.amounts(rng, 600, 900)}}
    spec = {"action": "Revert", "targetRef": target, "size": size}
    revert = namespaced(OVERRIDE.api_version, OVERRIDE.name, NS, "web", **spec)
    return random_pods.constraints(rng, NS) + [x for x in (scaler, revert) if rng.random() < 0.3]


def variants(rng, pod, sized):
    """Of a pod as it came, and as the webhook left it."""
    resized, bare, empty, annotated, updated, injected = map(copy.deepcopy, [pod] * 5 + [sized])
    resized["spec"]["containers"][0]["resources"] = random_pods.resources(rng)
    bare["spec"]["containers"][0].pop("resources")
    empty["spec"]["containers"][0]["resources"] = {}
    annotated["metadata"]["annotations"] = {}
    updated["metadata"]["annotations"] = {"vpaUpdates": "some"}
    injected["spec"]["containers"].append(container("late", cpu="900m", memory="900Mi"))
    return pod, sized, resized, bare, empty, annotated, updated, injected


@pytest.mark.parametrize("seed", range(5))
async def test_no_change_of_one_input_is_missed(seed):
    rng = random.Random(seed)
    for _ in range(4):
        owner, pod, vpa = random_pods.workload(rng, NS)
        world, around = Offline(), []
        remembering, forgetting = (Reviewer(FLAGS, world.cluster) for _ in range(2))
        for _ in range(12):
            other = random_pods.workload(rng, NS)[2]
            if (part := rng.choice(["metadata", "spec", "status", None, None])) is None:
                world.remove(*around)
                around = surroundings(rng, owner, pod)
            else:
                vpa[part] = other[part]
            world.put(owner, vpa, *around)
            for each in variants(rng, pod, (await admit(remembering, pod))[1]):
                with mock.patch.object(pod_patches, "MOST_PATCHES", 0):
                    anew = await admit(forgetting, each)
                assert await admit(remembering, each) == anew


async def test_advice_that_is_equal_but_written_otherwise_is_another_input():
    world = Scenario()
    for memory in "1Gi", "2Gi", "1073741824":
        world.workload(advised=[advice(memory=memory)])
        assert requests(await world.admitted())["memory"] == memory


async def test_replicas_are_sized_once_until_other_workloads_take_their_place(monkeypatch):
    monkeypatch.setattr(pod_patches, "MOST_PATCHES", 2)
    world = Scenario()
    for name in "abc":
        world.workload(name)
    counts = []
    with sizings() as size:
        for name in "aabacab":
            assert requests(await world.admitted(name))["cpu"] == "500m"
            counts.append(size.call_count)
    assert counts == [1, 1, 2, 2, 3, 3, 4]


async def test_a_large_patch_is_not_kept():
    world, names = Scenario(), [f"c{number}" for number in range(100)]
    advised = [advice(name, cpu="500m") for name in names]
    world.workload("web", *(container(name, cpu="1") for name in names), advised=advised)
    with sizings() as size:
        for _ in range(2):
            await world.admitted()
    assert size.call_count == 2
