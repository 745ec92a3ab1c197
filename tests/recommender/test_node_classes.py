"""The setting `size-by`, through the recommender's own passes."""

import pytest

from recommender.node_classes.plan import chosen
from tests.support.objects import node
from tests.support.recommending import MIB, advice_in
from vpa.kube.kinds import STATE
from vpa.model.node import NodeClass, Size
from vpa.model.node_class import MOST_CLASSES
from vpa.model.quantity import parse_quantity
from vpa.model.settings import parse_settings
from vpa.model.times import HOUR, format_instant
from vpa.sandbox import manifests

HOURLY = "--recommender-interval=1h"
BY_SIZE = {"snug.vpa/size-by": "size"}
AGENT = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent"}
SMALL, LARGE = "63m", "1038m"


def deploy(world, annotations=BY_SIZE, **counts):
    world.apply(manifests.deployment("n", "agent", manifests.container()) | {"kind": "DaemonSet"})
    for size, count in counts.items():
        for number in range(count):
            add_node(world, f"{size}-{number}", size)
    world.set_vpa("agent", annotations, targetRef=AGENT)


def add_node(world, name, size):
    limited = manifests.container(cpu="100m", memory="1Gi", memory_limit="1Gi")
    pod = manifests.pod("n", name, limited, labels={"app": "agent"})
    owners = [AGENT | {"controller": True}]
    born = format_instant(world.clock.at)
    pod["metadata"] |= {"uid": name, "creationTimestamp": born, "ownerReferences": owners}
    pod["spec"]["nodeName"] = name
    world.apply(node(name, labels={"size": size}), pod | {"status": {"phase": "Running"}})
    world.use(name, cpu="900m" if size == "large" else "50m", memory="512Mi")


def classes(world, resource="cpu"):
    """By value, each one's target; None while it has none."""
    records = (each for (kind, *_), each in world.objects.items() if kind == STATE.name)
    found = filter(None, (each["status"]["recommender"].get("nodeClass") for each in records))
    advice = {each["value"]: advice_in({"recommendation": each}) for each in found}
    return {
        value: each["app"]["target"][resource] if each else None for value, each in advice.items()
    }


async def test_each_class_has_its_size_and_the_status_keeps_the_overall_one(world):
    other = type(world)()
    for each, annotations in (world, BY_SIZE), (other, None):
        deploy(each, annotations, small=8, large=2)
        await each.run(3)
    assert classes(world) == {"small": SMALL, "large": LARGE}
    assert world.status("agent") == other.status("agent")
    assert (classes(other), len(other.checkpoints)) == ({}, 1)


@pytest.mark.parametrize(("unlabelled", "writes"), [([], 1), (["small-0"], 30)])
async def test_overall_bounds_are_written_at_once_only_for_a_pod_that_goes_by_them(
    world, unlabelled, writes
):
    deploy(world, small=2, large=2)
    world.apply(*map(node, unlabelled))
    await world.run(100)
    usage = world.usage
    world.client.requests.clear()
    # Half of the samples are a small node's, so whichever kind is ahead has the median.
    for number in range(30):
        ahead = ("large", "small")[number % 2]
        names = [f"{ahead}-0", f"{ahead}-1"][: 2 if number else 1]
        world.usage = {name: usage[name] for name in names}
        await world.run()
    assert len(world.client.sent("PATCH", "/status")) == writes


async def test_each_history_outlives_a_restart(world):
    world.restart(HOURLY)
    deploy(world, small=8, large=2)
    await world.run(30, every=HOUR)
    await world.recommender.save_all()
    world.restart(HOURLY)
    for name in world.usage:
        world.use(name, cpu="200m", memory="512Mi")
    await world.run(every=HOUR)
    assert classes(world) == {"small": SMALL, "large": LARGE}


async def test_a_class_that_comes_late_has_no_advice_for_a_day(world):
    deploy(world, small=1)
    world.clock.at += 60
    await world.run(1700)
    add_node(world, "large-0", "large")
    await world.run(1439)
    assert classes(world) == {"small": SMALL, "large": None}
    await world.run(2)
    assert classes(world)["large"] == LARGE


async def test_a_kill_raises_its_own_class_alone(world):
    deploy(world, small=2, large=1)
    await world.run(3)
    before = classes(world, "memory")
    world.kill("large-0")
    await world.run()
    after = classes(world, "memory")
    assert after["small"] == before["small"]
    assert parse_quantity(after["large"]).whole >= 1228 * MIB


async def test_a_class_without_nodes_is_forgotten_after_eight_days(world):
    world.restart(HOURLY)
    deploy(world, small=1, large=1)
    await world.run(3, every=HOUR)
    world.delete("Pod", "large-0")
    await world.run(100, every=HOUR)
    world.restart(HOURLY)
    await world.run(91, every=HOUR)
    assert classes(world)["large"] == LARGE
    await world.run(5, every=HOUR)
    assert classes(world) == {"small": SMALL}
    assert len(world.checkpoints) == len(world.recommender.model.history.rows) == 2


@pytest.mark.parametrize(("setting", "kept"), [({"snug.vpa/size-by": "a b"}, 3), (None, 1)])
async def test_a_typo_loses_nothing_and_a_removal_leaves_nothing(world, setting, kept):
    deploy(world, small=1, large=1)
    await world.run(3)
    world.set_vpa("agent", setting, targetRef=AGENT)
    world.restart()
    await world.run(25)
    assert (len(world.checkpoints), len(classes(world))) == (kept, kept - 1)


async def test_another_recommender_leaves_the_checkpoints_until_the_vpa_is_gone(world):
    deploy(world, small=1, large=1)
    await world.run(3)
    world.restart("--recommender-name=other")
    await world.run(11)
    assert len(world.checkpoints) == 3
    world.delete("VerticalPodAutoscaler", "agent")
    await world.run(11)
    assert world.checkpoints == {}


async def test_a_reset_reaches_the_classes(world):
    deploy(world, large=1)
    await world.run(30)
    world.use("large-0", cpu="50m", memory="512Mi")
    world.set_vpa("agent", BY_SIZE | {"snug.vpa/reset": "2027-01-15T09:00:00Z"}, targetRef=AGENT)
    await world.run(2)
    assert classes(world) == {"large": SMALL}


async def test_other_kinds_have_no_classes(world):
    world.apply(node("node", labels={"size": "large"}))
    world.deploy(annotations=BY_SIZE)
    await world.run(3)
    assert world.advice() and classes(world) == {}


def test_beyond_the_bound_large_nodes_come_first_and_nobody_with_pods_is_displaced():
    named = [NodeClass("host", f"{number:03}") for number in range(MOST_CLASSES + 3)]
    gone, long_gone, small, large, *staying = named
    known = dict.fromkeys(staying, 0) | {gone: 20, long_gone: 10}
    present = dict.fromkeys(staying, Size()) | {small: Size(1, 1), large: Size(1, 2)}
    assert set(chosen(known, present)) == {*staying, large}
    del present[small], present[large]
    assert set(chosen(known, present)) == {*staying, gone}


@pytest.mark.parametrize("text", ["a b", "size=large", "/size", "example.com/", "x" * 64])
def test_what_is_no_label_is_refused(text):
    with pytest.raises(ValueError, match="size-by: it must be the key of a label"):
        parse_settings(f"size-by={text}")
