"""The recommender's passes for a flat core of demand on 4 replicas of 2 CPU."""

import asyncio
import json

import pytest

from tests.horizontal.service import SIZE, Service
from vpa.kube import kinds
from vpa.kube.client import ApiError
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.sandbox.manifests import container

# What `classic` advises for a replica's 250m.
PER_REPLICA = 296


def flat(**service):
    return Service(lambda _: 1000, **service)


async def after_a_day(service):
    await service.live(DAY + 8 * HOUR, every=60)
    return service


def saved_hours(service):
    (checkpoint,) = service.checkpoints.values()
    return json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"]).get("totalCpu", [])


@pytest.mark.parametrize("strategy", ["classic", "adaptive"])
async def test_it_holds_for_a_day_and_then_steps_down_with_no_new_replica(strategy):
    service = flat(annotations=SIZE | {"snug.vpa/strategy": strategy})
    await service.live(23 * HOUR, every=60)
    assert (service.step()["reason"], service.requests) == ("ShortHistory", [2000])
    await service.live(9 * HOUR, every=60)
    assert (service.requests, service.scale_events) == ([2000, 1000, 500, 358], 0)
    assert service.cpu("lowerBound") == service.cpu("upperBound") == 358
    assert service.recorded()["memoryPeaks"] == {"app": "512Mi"}


async def test_without_the_setting_nothing_is_kept():
    service = await after_a_day(flat(annotations={}))
    assert (service.step(), saved_hours(service), service.cpu()) == ({}, [], PER_REPLICA)


async def test_the_totals_and_the_step_outlive_a_restart():
    service = flat()
    await service.live(20 * HOUR, every=60)
    await service.recommender.save_all()
    service.restart()
    await service.live(5 * HOUR, every=60)
    assert service.requests == [2000, 1000]
    service.restart()
    await service.live(MINUTE, every=1)
    assert (service.step()["reason"], service.cpu()) == ("Stabilizing", 1000)


async def test_the_totals_are_bounded():
    service = flat()
    await service.live(9 * DAY, every=60)
    await service.recommender.save_all()
    assert len(saved_hours(service)) == 8 * 24


async def test_a_settled_service_costs_no_write():
    service = await after_a_day(flat())
    await service.live(HOUR, every=10)
    service.client.requests.clear()
    await service.run(70)
    assert service.client.sent("PATCH", f"{kinds.STATE.plural}/web") == []


def switch_off(service):
    service.set_vpa(annotations={})


@pytest.mark.parametrize("end", [switch_off, Service.remove_hpa])
async def test_per_replica_advice_returns_and_the_totals_wait(end):
    service = await after_a_day(flat())
    end(service)
    await service.run()
    assert (service.step(), service.cpu()) == ({}, PER_REPLICA)
    assert "memoryPeaks" in service.recorded()
    service.apply(service.hpa)
    service.set_vpa(annotations=SIZE)
    await service.run()
    assert (service.step()["reason"], service.cpu()) == ("InRange", 358)


EDITS = {
    "minReplicas": ({}, {"least": 16}, 358),
    "maxReplicas": ({"most": 5}, {}, 650),
    "the target": ({"percent": 50}, {"percent": 90}, 500),
}


@pytest.mark.parametrize(("usual", "edited", "millis"), EDITS.values(), ids=EDITS)
async def test_a_passing_edit_of_the_hpa_leaves_no_smaller_request(usual, edited, millis):
    service = await after_a_day(flat(**usual))
    service.edit_hpa(**edited)
    await service.live(HOUR, every=20)
    await service.recommender.save_all()
    service.restart()
    await service.live(2 * HOUR, every=20)
    service.edit_hpa(**usual)
    await service.live(2 * HOUR, every=20)
    assert (min(service.requests), len(service.pods)) == (millis, 4)


async def test_a_lasting_edit_of_the_hpa_moves_the_goal():
    service = await after_a_day(flat())
    service.edit_hpa(least=8)
    await service.live(7 * DAY, every=60)
    assert service.request == 358
    await service.live(DAY + 4 * HOUR, every=60)
    assert (service.request, len(service.pods)) == (225, 8)


@pytest.mark.parametrize(
    ("status", "targets", "millis"),
    [(403, None, PER_REPLICA), (500, {"app": "358m"}, 358)],
    ids=["forbidden", "an outage"],
)
async def test_a_step_is_withdrawn_if_hpas_may_not_be_watched(status, targets, millis, caplog):
    service = await after_a_day(flat())
    await service.recommender.save_all()
    service.remove_hpa()
    service.restart()
    (cache,) = (each for each in service.offline.cluster.caches if each.kind == kinds.HPA)
    cache.available = False  # As it is until it has listed them.
    service.client.answers["GET", kinds.HPA.plural] = ApiError(status, "no")
    async with service.offline.context.tasks:
        await service.run()
        # The watch's pauses would move the clock past each pass's deadline.
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
    await service.run()
    assert (service.step().get("targets"), service.cpu()) == (targets, millis)
    assert caplog.text.count("A feature is off for lack of a permission") == (status == 403)


@pytest.mark.parametrize(
    "annotation", [{"snug.vpa/hpa": "sise"}, {"snug.vpa/reset": "2027-01-01T00:00:00Z"}], ids=str
)
async def test_neither_a_typo_nor_a_reset_sends_new_pods_back_to_the_template(annotation):
    service = await after_a_day(flat())
    service.set_vpa(annotations=SIZE | annotation)
    await service.run(3)
    assert (service.step()["targets"], service.cpu()) == ({"app": "358m"}, 358)


async def test_a_step_that_cannot_be_recorded_is_not_published(caplog):
    service = flat()
    await service.live(23 * HOUR, every=60)
    service.client.answers["PATCH", f"{kinds.STATE.plural}/web"] = ApiError(500, "no such field")
    await service.live(HOUR, every=60)
    await service.run(8)
    assert service.cpu() == PER_REPLICA
    assert caplog.text.count("Could not write to a VPA's record") == 1


async def test_the_record_covers_a_status_that_lags():
    service = flat()
    await service.live(25 * HOUR, every=60)
    service.client.answers["PATCH", "/status"] = ApiError(500, "down")
    await service.live(3 * HOUR, every=60)
    step = service.step()
    assert (service.cpu(), step["previous"], step["targets"]) == (
        1000,
        {"app": "1"},
        {"app": "500m"},
    )


async def test_a_vpa_that_leaves_cpu_alone_gets_no_record():
    service = flat()
    policy = {"containerName": "*", "controlledResources": ["memory"]}
    service.set_vpa(annotations=SIZE, container_policies=[policy])
    await after_a_day(service)
    assert (service.step(), list(service.target())) == ({}, ["memory"])


def give_pods(service, **fields):
    for name in service.pods:
        pod = service.objects["Pod", "n", name]
        service.apply(pod | {"spec": pod["spec"] | fields})


@pytest.mark.parametrize(
    ("mode", "targets"),
    [("Auto", {"app": "980m", "proxy": "121m"}), ("Off", {"app": "1"})],
    ids=["sized", "left alone"],
)
async def test_a_native_sidecar_counts_towards_the_pod(mode, targets):
    service = flat()
    service.set_vpa(annotations=SIZE, container_policies=[{"containerName": "proxy", "mode": mode}])
    give_pods(service, initContainers=[container("proxy", cpu="200m", restartPolicy="Always")])
    for name in service.pods:
        service.use(name, "proxy", cpu="50m", memory="10Mi")
    await service.live(DAY, every=60)
    assert service.step()["targets"] == targets
    assert service.step()["message"].startswith(f"the goal is {429 if mode == 'Auto' else 250}m")


async def test_a_request_of_the_whole_pod_holds():
    service = flat()
    give_pods(service, resources={"requests": {"cpu": "2"}})
    await after_a_day(service)
    assert (service.step()["reason"], service.requests) == ("NoRequest", [2000])
