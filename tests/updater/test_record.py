"""What outlives the updater's process."""

import json
from pathlib import Path

import pytest
import yaml
from msgspec import inspect

from tests.support.objects import advice, requests, restarts_for
from tests.support.scenario import (
    BUDGET_SPENT,
    NS,
    PATIENCE_PASSES,
    SMALL,
    UNWATCHED,
    Scenario,
    annotate,
)
from updater.record.format import Updater
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.model.times import HOUR
from vpa.sandbox.manifests import container
from vpa.sandbox.sandbox import CRD_DIRECTORY

SAMPLES = Path(__file__).with_name("samples")


def writes(world):
    return [each for each in world.client.sent("PATCH") if STATE.plural in each.path]


def pause(world, value):
    annotate(world.vpas["web"], {"snug.vpa/paused": value})
    world.put(world.vpas["web"])


async def sized(world, evicted, _):
    await world.replace(evicted)


async def slow(world, evicted, number):
    for pod in world.pods.values() if number % 5 == 0 else ():
        world.set_state(pod, "ready")
    await world.replace(evicted, "starting")


async def unsized(world, evicted, _):
    await world.replace(evicted, webhook=False)


async def too_large(world, evicted, _):
    for pod in await world.replace(evicted):
        if requests(pod)["cpu"] == "500m":
            world.set_state(pod, "unschedulable")


async def refusing(world, evicted, _):
    for pod in evicted:
        world.delete(pod)
    if len(world.pods) < 6 and requests(pod := await world.admitted())["cpu"] != "500m":
        world.add_pod(pod)
    failure = [{"type": "ReplicaFailure", "status": "True", "message": "no " * 600}]
    world.put(world.owners["web"] | {"status": {"conditions": failure * (len(world.pods) < 6)}})


async def lingering(world, evicted, number):
    """Pods take some passes to end."""
    leaving = [pod for pod in world.pods.values() if "deletionTimestamp" in pod["metadata"]]
    await world.replace(leaving if number % 3 == 0 else [])
    for pod in evicted:
        pod["metadata"]["deletionTimestamp"] = world.ago(0)
        world.put(pod)


async def history(play, *, restarts, passes):
    """What each pass did and said."""
    world, seen = Scenario(), []
    world.workload(replicas=6)
    for number in range(passes):
        evicted = await world.run()
        names = [pod["metadata"]["name"] for pod in evicted]
        seen.append((names, world.condition()["message"], world.condition(type_="SizeHeld")))
        if restarts:
            world.restart()
        await play(world, evicted, number)
    return seen


@pytest.mark.parametrize("play", [sized, slow, lingering, unsized, too_large, refusing])
async def test_an_updater_that_starts_anew_in_each_pass_does_what_one_that_runs_on_does(play):
    passes = 20 if play in (sized, slow, lingering) else 135
    usual = await history(play, restarts=False, passes=passes)
    assert sum(len(evicted) for evicted, *_ in usual) >= 2
    assert await history(play, restarts=True, passes=passes) == usual


class Killed(BaseException):
    pass


@pytest.mark.parametrize("play", [unsized, too_large, refusing])
async def test_a_kill_after_any_one_write_costs_no_further_pod(play):
    async def evictions(killed_at):
        world, count, sent = Scenario(), 0, 0
        world.workload(replicas=6)
        request = world.client.request

        async def fatal(method, *arguments, **more):
            nonlocal sent
            answer = await request(method, *arguments, **more)
            if method != "GET" and (sent := sent + 1) == killed_at:
                raise Killed
            return answer

        world.client.request = fatal
        for number in range(PATIENCE_PASSES + 8):
            try:
                await world.run()
            except* Killed:
                world.restart()
            asked = world.client.sent("POST", "/eviction")
            await play(world, [world.pods[r.body["metadata"]["name"]] for r in asked], number)
            count += len(asked)
        return sent, (count, world.reason(), bool(world.condition(type_="SizeHeld")))

    all_writes, usual = await evictions(0)
    assert usual[1] in ("NoEffect", "Unschedulable", "Refused")
    for moment in range(1, all_writes + 1):
        assert (moment, (await evictions(moment))[1]) == (moment, usual)


async def test_a_restart_that_broke_the_first_pod_is_not_tried_by_the_next_updater():
    world, resized = Scenario(UNWATCHED), 0
    app = container(cpu="100m", memory="1Gi", resizePolicy=restarts_for("memory"))
    world.workload("web", app, replicas=10, mode="InPlaceOrRecreate")
    for _ in range(10):
        await world.run()
        world.restart()
        for pod in world.resized:
            world.answer_resize(pod, state="starting")
            resized += 1
    assert resized == 1


async def backed_off(play=too_large, **scenario):
    world = Scenario(**scenario)
    world.workload(replicas=6)
    for number in range(PATIENCE_PASSES + 4):
        await play(world, await world.run(), number)
    return world


@pytest.mark.parametrize("records", [True, False])
@pytest.mark.parametrize("play, reason", [(too_large, "Unschedulable"), (refusing, "Refused")])
@pytest.mark.parametrize("setting", ["true", "nonsense"])
async def test_a_restart_in_a_pause_keeps_the_back_off_and_the_hold(records, play, reason, setting):
    world = await backed_off(play, records=records)
    pause(world, setting)
    await world.run()
    world.restart()
    await world.run_times(2)
    pause(world, None)
    assert (await world.run_times(5), world.reason()) == ([], reason)
    assert requests(await world.admitted())["cpu"] == "100m"
    assert bool(world.record()) == records


async def test_the_messages_are_output_only():
    world = await backed_off()
    for said in world.vpas["web"]["status"]["conditions"]:
        said["message"] = "Reworded"
    world.put(world.vpas["web"])
    world.restart()
    assert requests(await world.admitted())["cpu"] == "100m"
    assert (await world.run_times(3), world.reason()) == ([], "Unschedulable")


RELEASED = json.loads((SAMPLES / "conditions.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
async def test_a_back_off_in_the_conditions_is_taken_over(name):
    world = Scenario()
    world.workload()
    world.vpas["web"]["status"]["conditions"] = RELEASED[name]
    world.put(world.vpas["web"])
    assert await world.run_times(100) == []
    assert world.record()["backOff"]["reason"] == world.reason() == name.split()[0]
    assert requests(await world.admitted())["cpu"] == ("500m" if name == "NoEffect" else "100m")
    assert len(await world.run_times(25)) == 1


async def test_a_stored_record_opens_whole():
    stored = json.loads((SAMPLES / "state-v1alpha1.json").read_text())
    world = Scenario()
    world.workload(replicas=0)
    world.put(*stored["objects"])
    world.clock.at = stored["now"]
    assert (await world.run(), world.reason()) == ([], "Unschedulable")
    (before,) = (each for each in stored["objects"] if each["kind"] == STATE.name)
    assert world.record().items() >= before["status"]["updater"].items()
    assert requests(await world.admitted())["cpu"] == "100m"


async def test_a_stored_rollback_opens_whole():
    stored = json.loads((SAMPLES / "state-v1alpha1-rollback.json").read_text())
    world = Scenario()
    world.workload(replicas=0)
    world.put(*stored["objects"])
    world.clock.at = stored["now"]
    assert (await world.run(), world.reason()) == ([], "RolledBack")
    (before,) = (each for each in stored["objects"] if each["kind"] == STATE.name)
    assert world.record().items() >= before["status"]["updater"].items()
    assert before["status"]["updater"]["probation"]["failedSizes"]


async def test_a_record_that_cannot_be_read_is_replaced(caplog):
    world = await backed_off()
    world.put(world.stored[STATE.name, NS, "web"] | {"status": {"updater": {"failures": "many"}}})
    world.restart()
    assert await world.run() == []
    assert "a record that cannot be read" in caplog.text
    assert world.record()["backOff"]["reason"] == "Unschedulable"


async def test_the_last_good_size_outlives_both_the_pod_and_the_updater():
    world = Scenario()
    pods = world.workload(replicas=1)
    await world.run()
    assert world.record()["lastGood"]["size"] == {"app": SMALL["resources"]}
    stuck = await world.replace(pods, "unschedulable")
    world.restart()
    assert await world.run_times(PATIENCE_PASSES + 2) == stuck


@pytest.mark.parametrize("state", ["quiet", "backed off", "refused by a budget", "in mode Off"])
async def test_a_record_is_written_only_when_it_changes(state):
    world = await backed_off() if state == "backed off" else Scenario()
    if state != "backed off":
        advised = advice(cpu="100m" if state == "quiet" else "1", memory="200Mi")
        mode = "Off" if state == "in mode Off" else "Recreate"
        world.workload(kind="StatefulSet", advised=[advised], mode=mode)
        world.client.answers["POST", "/eviction"] = BUDGET_SPENT
    await world.run()
    for _ in range(40):
        await world.run()
        assert writes(world) == []
    assert (world.record() is None) == (state == "in mode Off")


async def test_a_record_outlives_a_vpa_that_is_briefly_gone_and_no_other():
    world = await backed_off(unsized)
    vpa = world.vpas["web"]
    world.remove(vpa)
    await world.run_times(5)
    world.restart()
    vpa["metadata"] |= {"uid": "another", "generation": 7}
    vpa["status"]["conditions"] = []
    world.put(vpa)
    assert (await world.run(), world.reason()) == ([], "NoEffect")
    world.remove(vpa)
    await world.run()
    assert world.client.sent("DELETE") == []
    world.clock.at += HOUR
    await world.run()
    assert [each.path for each in world.client.sent("DELETE")] == [STATE.path(NS, "web")]


DENIED = ApiError(403, 'User "updater" cannot patch resource "verticalpodautoscalerstates"')


@pytest.mark.parametrize("lacking", ["the CRD", "the permission"])
async def test_without_records_all_else_works_and_the_loss_is_told_once(lacking, caplog):
    world = Scenario(records=lacking != "the CRD")
    world.client.answers["PATCH", f"{STATE.plural}/web"] = DENIED
    world.workload(replicas=6)
    for _ in range(5):
        await world.replace(await world.run())
    assert (world.reason(), caplog.text.count("a restart will forget")) == ("UpToDate", 1)


def test_the_crd_has_every_field_that_is_written():
    """The API server would refuse the whole record for one that it lacks."""

    def written(kind):
        if isinstance(kind, inspect.UnionType):
            return written(kind.types[0])
        if isinstance(kind, inspect.StructType):
            return {field.encode_name: written(field.type) for field in kind.fields}
        inner = getattr(kind, "value_type", None) or getattr(kind, "item_type", None)
        return inner and [written(inner)]

    def allowed(schema):
        if "properties" in schema:
            return {name: allowed(each) for name, each in schema["properties"].items()}
        inner = schema.get("additionalProperties") or schema.get("items")
        return inner and [allowed(inner)]

    crd = yaml.safe_load((CRD_DIRECTORY / f"{STATE.plural}.yaml").read_text())
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert written(inspect.type_info(Updater)) == allowed(schema)["status"]["updater"]


async def test_a_namespace_that_denies_writes_keeps_no_other_from_its_record_and_condition():
    world = Scenario()
    for name in ("first", "web", "last"):
        world.workload(name, namespace=NS if name == "web" else "locked")
        if name != "web":
            world.client.answers["PATCH", f"{STATE.plural}/{name}"] = DENIED
            world.client.answers["PATCH", f"/{name}/status"] = DENIED
    await world.run()
    assert world.record()
    assert world.condition()
    assert sum("/locked/" in each.path for each in world.client.sent("PATCH")) == 2
