"""The memory peaks in each VPA's record."""

import json
from pathlib import Path

import pytest

from recommender.history.coverage import BackfillStatus
from tests.support.offline import instant
from tests.support.recommending import World
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR, format_instant
from vpa.sandbox.manifests import container

RECORD = "PATCH", f"{STATE.plural}/web"


def writes(world):
    """The records that were written since the last call."""
    sent = [each for each in world.client.sent("PATCH") if STATE.plural in each.path]
    world.client.requests.clear()
    return [each.body["metadata"]["name"] for each in sent]


async def spike(world, memory="2Gi"):
    world.use("web-0", cpu="500m", memory=memory)
    await world.run()
    world.use("web-0", cpu="500m", memory="512Mi")


async def test_one_sample_of_one_replica_is_the_peak_for_a_window(world):
    world.restart("--memory-histogram-decay-half-life=1h")
    world.deploy(replicas=20, mode="Off")
    await spike(world)
    await world.run(2, every=DAY)
    await spike(world, "1Gi")
    await world.run(11, every=12 * HOUR)
    assert (world.peaks(), world.memory_mib() < 1024) == ({"app": "2Gi"}, True)
    await world.run(3, every=12 * HOUR)
    assert world.peaks() == {"app": "1Gi"}
    await world.run(2, every=DAY)
    assert world.peaks() == {"app": "512Mi"}


async def test_it_leaves_the_window_without_any_new_sample(world):
    world.deploy()
    await world.run()
    world.delete("Pod", "web-0")
    await world.run(every=9 * DAY)
    assert world.peaks() == {}


async def test_a_vpas_own_window_counts_also_after_a_restart(world):
    flag = "--feature-gates=PerVPAConfig=true"
    world.restart(flag)
    world.deploy(container_policies=[{"containerName": "*", "memoryAggregationIntervalCount": 24}])
    await spike(world)
    await world.run(20, every=DAY)
    await world.recommender.save_all()
    world.restart(flag)
    await world.run(3, every=DAY)
    assert world.peaks() == {"app": "2Gi"}
    await world.run(4, every=DAY)
    assert world.peaks() == {"app": "512Mi"}


async def test_a_peak_that_was_written_outlives_a_crash(world):
    world.deploy(replicas=30)  # So many that the spike moves no advice, which would be saved.
    await world.run(3)
    await spike(world)
    world.delete("Pod", "web-0")
    world.restart()
    await world.run(2)
    assert world.peaks() == {"app": "2Gi"}


@pytest.mark.parametrize("name, peak", [("v3-state-1", "592Mi"), ("v3-state-1-highest", "1536Mi")])
async def test_a_stored_checkpoint_gives_what_was_really_used(name, peak):
    stored = json.loads((Path(__file__).with_name("samples") / f"{name}.json").read_text())
    world = World(now=instant(stored["status"]["lastUpdateTime"]))
    world.checkpoints["n", "web-app"] = stored
    world.deploy()
    await world.run()
    assert world.peaks() == {"app": peak}


async def test_a_reset_clears_it_for_good(world):
    world.deploy()
    await spike(world)
    world.set_vpa(annotations={"snug.vpa/reset": format_instant(world.clock.at)})
    await world.run()
    assert world.peaks() == {"app": "512Mi"}
    world.restart()
    await world.run()
    assert world.peaks() == {"app": "512Mi"}


async def test_a_kill_counts_as_the_limit_and_rounding_does_not_pass_that(world):
    world.deploy("web", container(memory="600Mi", memory_limit="1000Mi"))
    await world.run()
    world.kill()
    await world.run()
    assert (world.peaks(), round(world.memory_mib()) >= 1200) == ({"app": "1000Mi"}, True)


async def test_a_kill_without_a_limit_proves_no_usage(world):
    world.deploy("web", container(memory="4Gi"))
    await world.run()
    world.kill()
    await world.run()
    assert world.peaks() == {"app": "512Mi"}


async def test_an_eviction_counts_as_the_usage_that_the_node_reported(world):
    world.deploy()
    await world.run()
    blame = {
        "offending_containers": "app",
        "offending_containers_usage": "3Gi",
        "starved_resource": "memory",
    }
    created = format_instant(world.clock.at)
    meta = {"namespace": "n", "name": "evicted", "creationTimestamp": created, "annotations": blame}
    about = {"kind": "Pod", "namespace": "n", "name": "web-0"}
    world.apply({"kind": "Event", "metadata": meta, "involvedObject": about})
    await world.run()
    assert world.peaks() == {"app": "3Gi"}


async def test_only_a_move_that_matters_is_written(world):
    world.deploy()
    counts = []
    for mib in (1030, 1040, 1056, 900, 1057):
        await spike(world, f"{mib}Mi")
        counts.append(len(writes(world)))
    assert (counts, world.peaks()) == ([1, 0, 0, 0, 1], {"app": "1088Mi"})
    world.use("web-0", cpu="500m", memory="1040Mi")
    await world.run(10, every=DAY)
    assert writes(world) == []


async def test_a_deleted_record_is_written_again(world):
    world.deploy()
    await world.run()
    world.delete(STATE.name, "web")
    await world.run()
    assert world.peaks() == {"app": "512Mi"}


async def test_no_peak_falls_while_history_is_still_to_come(world):
    world.deploy()
    await spike(world)
    world.checkpoints.clear()
    world.restart()
    loading = {Ref("n", "Deployment", "web"): BackfillStatus()}
    publisher = world.recommender._publisher
    save = publisher.save_peaks_and_checkpoints
    publisher.save_peaks_and_checkpoints = lambda vpas, _: save(vpas, loading)
    await world.run()
    assert world.peaks() == {"app": "2Gi"}
    loading.clear()
    await world.run()
    assert world.peaks() == {"app": "512Mi"}


async def test_peaks_keep_to_their_share_of_requests_and_vpas_that_size_go_first(world):
    world.restart("--kube-api-qps=0.2")
    for number in range(5):
        world.deploy(f"web{number}", mode="Recreate" if number else "Off")
    rounds = []
    for _ in range(4):
        await world.run()
        rounds.append(writes(world))
    assert rounds == [["web1", "web2"], ["web3", "web4"], ["web0"], []]


async def test_peaks_keep_to_their_share_of_time(world):
    def slow(_):
        world.clock.at += 30
        return ApiError(504, "timed out")

    world.restart("--update-worker-count=1")
    world.deploy()
    world.deploy("other")
    world.client.answers[RECORD] = slow
    await world.run()
    assert writes(world) == ["web"]
    await world.run()
    assert writes(world) == ["other", "web"]


REFUSALS = {
    "no CRD": None,
    "no permission": ApiError(403, f'User "r" cannot patch resource "{STATE.plural}"'),
    "an older CRD": ApiError(500, ".status.recommender: field not declared in schema"),
}


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
async def test_without_records_all_else_works_and_it_is_said_once(world, refusal, caplog):
    world.deploy()
    world.client.answers[RECORD] = refusal
    for cache in world.offline.cluster.caches:
        cache.available = cache.kind != STATE or refusal is not None
    await world.run(30)
    assert world.memory_mib() > 512
    assert len(writes(world)) < 10
    (warning,) = (each for each in caplog.records if each.levelname == "WARNING")
    assert "memory peaks" in warning.fields.get("feature", warning.message).lower()
