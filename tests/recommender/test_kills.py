"""OOM kills and evictions, from the pod's status to the memory target."""

import logging

import pytest

from recommender.history.oom import Floor, with_floor
from tests.support.recommending import CHECKPOINTS, MIB, World
from vpa.kube.client import ApiError
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY, HOUR, format_instant
from vpa.sandbox import manifests
from vpa.sandbox.manifests import container

GIB = 2**30
AT_LIMIT, AT_REQUEST = int(1.2 * GIB), 300 * MIB


@pytest.fixture
async def needs(world, caplog):
    """One pod at 200Mi/1Gi that uses 180Mi. Gives a function for the needs counted so far."""
    caplog.set_level(logging.INFO, "snug")
    world.deploy("web", container(memory="200Mi", memory_limit="1Gi"))
    world.use("web-0", cpu="1", memory="180Mi")
    await world.run()
    return lambda: [r.fields["need_bytes"] for r in caplog.records if "need_bytes" in r.fields]


def event(world, reason, about, at=None, **annotations):
    metadata = {"namespace": "n", "name": reason, "annotations": annotations}
    metadata["creationTimestamp"] = format_instant(at or world.clock.at)
    return {"kind": "Event", "metadata": metadata, "involvedObject": about, "reason": reason}


async def test_a_kill_counts_once_from_the_limit_however_the_state_moves(world, needs):
    at = world.clock.at
    for where in ("state", "lastState", "lastState"):
        world.kill(at=at, where=where)
        await world.run()
    assert needs() == [AT_LIMIT]
    assert world.memory_mib() * MIB >= AT_LIMIT


async def test_a_kill_that_goes_straight_to_waiting_in_a_pod_that_is_gone(world, needs):
    world.kill()
    world.delete("Pod", "web-0")
    await world.run()
    assert needs() == [AT_LIMIT]


async def test_a_pod_that_lived_only_between_two_passes(world, needs):
    world.add_pod("web-1", "web", container(memory="200Mi"))
    world.kill("web-1")
    world.delete("Pod", "web-1")
    await world.run()
    assert needs() == [AT_REQUEST]


@pytest.mark.parametrize("seconds_ago, counted", [(120, [AT_LIMIT]), (DAY + 120, [])])
async def test_a_kill_before_the_intervals_start(world, needs, seconds_ago, counted):
    await world.run(every=DAY)
    world.kill(at=world.clock.at - seconds_ago)
    await world.run()
    assert needs() == counted


@pytest.mark.parametrize(
    "node, seconds_ago, need",
    [("node", 5, AT_REQUEST), ("node", HOUR, AT_LIMIT), ("x", 5, AT_LIMIT)],
)
async def test_a_system_oom_excuses_the_limit(world, needs, node, seconds_ago, need):
    about = {"kind": "Node", "name": node}
    world.apply(event(world, "SystemOOM", about, world.clock.at - seconds_ago))
    world.kill()
    await world.run()
    assert needs() == [need]


def roomy_pod(world, name, limit="8Gi"):
    world.add_pod(name, "web", container(memory="200Mi", memory_limit=limit))
    world.use(name, cpu="1", memory="180Mi")


def node_of(memory):
    status = {"allocatable": {"memory": memory}}
    return {"kind": "Node", "metadata": {"name": "node"}, "status": status}


async def test_a_lone_kill_far_above_all_usage_is_believed_only_when_it_comes_again(world, needs):
    roomy_pod(world, "web-1")
    for _ in range(2):  # It restarts into the same shortage.
        world.kill("web-1")
        await world.run()
    assert needs() == [AT_REQUEST] * 2
    assert world.memory_mib() < 400
    await world.run(every=HOUR)
    world.kill("web-1")
    await world.run()
    assert needs()[-1] == int(1.2 * 8 * GIB)


@pytest.mark.parametrize(("reported", "later"), [(True, HOUR), (False, 5 * DAY)])
async def test_being_a_bystander_twice_is_no_repeat(world, needs, reported, later):
    roomy_pod(world, "web-1")
    if reported:
        world.apply(event(world, "SystemOOM", {"kind": "Node", "name": "node"}))
    for _ in range(2):
        world.kill("web-1")
        await world.run()
        await world.run(every=later)
    assert needs() == [AT_REQUEST] * 2


async def test_a_limit_above_the_nodes_size_is_never_the_one_that_was_hit(world, needs):
    world.apply(node_of("6Gi"))
    roomy_pod(world, "web-1")
    for _ in range(3):
        world.kill("web-1")
        await world.run(every=HOUR)
    assert needs() == [AT_REQUEST] * 3


@pytest.mark.parametrize(
    ("others_limit", "seconds_ago", "need"),
    [(None, 5, AT_REQUEST), ("15500Mi", 5, AT_REQUEST), ("2Gi", 5, AT_LIMIT), (None, 50, AT_LIMIT)],
)
async def test_victims_of_one_moment_that_the_node_could_not_hold_together(
    world, needs, others_limit, seconds_ago, need
):
    world.apply(node_of("16Gi"))
    world.add_pod("hog-0", "hog", container(memory="200Mi", memory_limit=others_limit))
    world.kill("hog-0", at=world.clock.at - seconds_ago)
    world.kill()
    await world.run()
    assert needs()[-1] == need


async def test_a_node_under_pressure_cannot_raise_a_bystander_for_ever(world, needs):
    status = {"conditions": [{"type": "MemoryPressure", "status": "True"}]}
    world.apply({"kind": "Node", "metadata": {"name": "node"}, "status": status})
    for number in range(1, 9):
        request = str(max(needs(), default=200 * MIB))
        world.add_pod(f"web-{number}", "web", container(memory=request, memory_limit="9Gi"))
        world.use(f"web-{number}", cpu="1", memory="180Mi")
        world.kill(f"web-{number}")
        await world.run()
    assert (needs()[0], max(needs())) == (AT_REQUEST, 2 * AT_REQUEST)


@pytest.mark.parametrize(
    "names, usages, starved, counted",
    [
        ("other,app", "1Mi,1Gi", "memory", [AT_LIMIT]),
        ("other,app", "lots,1Gi", "memory,memory", [AT_LIMIT]),
        ("app", "1Gi", "ephemeral-storage", []),
        ("other,app", "1Gi", "memory", []),
    ],
)
async def test_an_eviction_counts_once(world, needs, names, usages, starved, counted):
    evicted = event(
        world,
        "Evicted",
        {"kind": "Pod", "namespace": "n", "name": "web-0"},
        offending_containers=names,
        offending_containers_usage=usages,
        starved_resource=starved,
    )
    for _ in range(2):
        world.apply(evicted)
        await world.run()
    assert needs() == counted


async def test_a_restart_counts_only_the_kill_that_it_missed(world, needs):
    world.kill()
    for _ in range(2):
        await world.run()
        world.restart()
    assert len(needs()) == 1
    world.clock.at += 60
    world.kill()
    world.restart()
    await world.run()
    assert len(needs()) == 2


async def test_a_missed_kill_waits_for_checkpoints_that_are_slow_to_load(world, needs):
    await world.run()
    world.clock.at += 60
    world.kill()
    world.restart()
    world.client.answers["GET", CHECKPOINTS] = ApiError(503, "away")
    await world.run(2)
    assert needs() == []
    world.client.answers.clear()
    await world.run(2)
    assert len(needs()) == 1


async def test_a_node_with_a_wrong_clock_does_not_end_learning(world, needs):
    world.kill(at=world.clock.at + 3650 * DAY)
    await world.run()
    world.use("web-0", cpu="1", memory="4Gi")
    await world.run(2, every=DAY)
    assert world.memory_mib() > 4096


async def test_one_kill_among_many_is_a_floor_until_the_window_has_passed(world):
    world.deploy("web", container(memory_limit="1Gi"), replicas=30)
    await world.run()
    usual = world.target()
    world.kill()
    await world.run()
    world.restart()
    await world.run(every=8 * DAY - HOUR)
    assert world.target()["memory"] == str(AT_LIMIT)
    await world.run(every=HOUR)
    assert world.target() == usual


@pytest.mark.parametrize("gate, first", [("true", 3 * GIB), ("false", AT_LIMIT)])
async def test_a_vpas_own_bump_needs_the_gate_and_ends_with_its_field(world, needs, gate, first):
    world.restart(f"--feature-gates=PerVPAConfig={gate}")
    for fields in ({"oomBumpUpRatio": "3"}, {}):
        world.set_vpa(container_policies=[{"containerName": "app", **fields}])
        world.clock.at += 1
        world.kill()
        await world.run()
    assert needs() == [first, AT_LIMIT]


async def test_a_vpas_own_window(world):
    world.restart("--feature-gates=PerVPAConfig=true")
    own = {"memoryAggregationIntervalSeconds": 3600, "memoryAggregationIntervalCount": 2}
    own |= {"containerName": "*", "oomMinBumpUp": "1Gi"}
    world.deploy("web", container(memory_limit="1Gi"), replicas=30, container_policies=[own])
    await world.run()
    world.kill()
    await world.run()
    await world.run(every=1.9 * HOUR)
    assert world.target()["memory"] == "2Gi"
    await world.run(every=0.2 * HOUR)
    assert world.memory_mib() < 1024


def test_many_floors_are_bounded_without_ending_one_early():
    floors, kills = [], [Floor(at, 100 - at) for at in range(20)]
    for kill in kills:
        floors = with_floor(floors, kill)
    assert len(floors) == 8
    for kill in kills:
        assert any(each.at >= kill.at and each.need_bytes >= kill.need_bytes for each in floors)


async def test_a_sidecar_that_is_killed_before_its_pod_has_started_is_learned():
    world = World()
    sidecar = manifests.container("mesh", memory_limit="500Mi", restartPolicy="Always")
    world.apply(manifests.deployment("n", "web", initContainers=[sidecar]))
    world.add_pod("web-0", initContainers=[sidecar])
    world.set_vpa()
    ended = {"reason": "OOMKilled", "finishedAt": format_instant(world.clock.at)}
    killed = [{"name": "mesh", "lastState": {"terminated": ended}}]
    status = {"phase": "Pending", "initContainerStatuses": killed}
    world.apply(world.objects["Pod", "n", "web-0"] | {"status": status})
    await world.run()
    assert parse_quantity(world.target(container="mesh")["memory"]) >= parse_quantity("600Mi")


@pytest.mark.parametrize("failures", [0, 3])
async def test_a_kill_since_the_last_pass_is_saved_at_a_shutdown(world, monkeypatch, failures):
    errors, store = [ApiError(503, "away")] * failures, world.client.checkpoint

    def failing(*request):
        if errors:
            raise errors.pop()
        return store(*request)

    world.deploy("web", manifests.container(memory_limit="2Gi"))
    await world.run()
    world.kill()
    monkeypatch.setattr(world.client, "checkpoint", failing)
    await world.recommender.save_all()
    world.delete("Pod", "web-0")
    world.restart()
    await world.run()
    assert world.memory_mib() > 2457


@pytest.mark.parametrize("reset", [False, True])
async def test_a_kill_that_came_just_too_late_for_a_checkpoint_counts_after_a_crash(world, reset):
    world.deploy("web", manifests.container(memory_limit="2Gi"))
    if reset:
        world.set_vpa(annotations={"snug.vpa/reset": format_instant(world.clock.at + 59)})
    await world.run()
    world.kill(at=world.clock.at - 5)
    world.restart()
    await world.run()
    assert (world.memory_mib() > 2457) is not reset
