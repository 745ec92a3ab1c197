"""What is saved, what comes back, and what is thrown away."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.checkpoints import codec
from recommender.checkpoints.store import Store
from recommender.flags import Flags
from recommender.history.oom import Oom
from tests.support.offline import ManualClock, flags_from, instant
from tests.support.recommending import CHECKPOINTS, World
from vpa.kube.client import ApiError, connect
from vpa.kube.cluster import Cluster, Scope
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR, format_instant
from vpa.sandbox.manifests import container

SAMPLES = ("upstream", "v3-state-1", "v3-state-1-child-floors", "v3-state-1-highest")
SAMPLES += ("v3-state-1-total-cpu",)
WEB = Ref("n", "Deployment", "web")
FLAGS = flags_from(Flags)


def sample(name):
    return json.loads((Path(__file__).with_name("samples") / f"{name}.json").read_text())


def decoded(manifest, history, now):
    checkpoint = msgspec.json.decode(json.dumps(manifest), type=codec.Checkpoint)
    return codec.decode(checkpoint, history, now=now).snapshot


def written_at(manifest):
    return instant(manifest["status"]["lastUpdateTime"])


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_sample_loads_whole(name):
    stored = sample(name)
    now = written_at(stored)
    status, state = codec.encode(decoded(stored, FLAGS.empty_history(), now), now=now)
    assert status == stored["status"]
    if annotations := stored["metadata"].get("annotations"):
        assert json.loads(state) == json.loads(annotations[codec.STATE_ANNOTATION])


async def test_a_stored_sample_gives_the_advice_of_its_day():
    stored = sample("v3-state-1")
    world = World(now=written_at(stored))
    world.checkpoints["n", "web-app"] = stored
    world.set_vpa()
    await world.run()
    assert world.target() == {"cpu": "813m", "memory": "1555165137"}


async def test_a_stored_floor_of_a_child_is_under_the_lower_bound():
    stored = sample("v3-state-1-child-floors")
    world = World(now=written_at(stored))
    world.checkpoints["n", "web-app"] = stored
    world.set_vpa()
    await world.run()
    assert world.advice()["app"]["lowerBound"]["memory"] == "1Gi"


def test_the_annotation_is_ignored_once_upstream_has_written():
    stored = sample("v3-state-1")
    stored["status"]["lastUpdateTime"] = format_instant(written_at(stored) + 60)
    snapshot = decoded(stored, FLAGS.empty_history(), written_at(stored))
    assert (snapshot.peaks, snapshot.floors, snapshot.count) == ({}, [], 62)


async def test_what_we_write_is_v3_and_the_api_server_keeps_all_of_it(sandbox, namespace, world):
    world.deploy()
    await world.run(12, every=4 * HOUR)
    ours, theirs = world.checkpoints["n", "web-app"], sample("upstream")
    status, state = ours["status"], ours["metadata"]["annotations"][codec.STATE_ANNOTATION]
    assert status.keys() == theirs["status"].keys()
    for name in ("cpuHistogram", "memoryHistogram"):
        assert status[name].keys() == theirs["status"][name].keys()

    theirs["metadata"]["namespace"] = namespace
    sandbox.apply(theirs)
    pairs = [("web", "app"), ("a-b", "c"), ("a", "b-c"), ("v" * 253, "c" * 63)]
    async with connect(str(sandbox.kubeconfig), agent="test", qps=0, burst=0) as client:
        store = Store(Cluster(client, Scope(), ManualClock()))
        # First under a name that is another's, that has no annotations, or that is not there.
        for vpa, name in pairs:
            spec = {"vpaObjectName": vpa, "containerName": name}
            used = await store.write(namespace, "web-app", spec, {}, "")
            assert await store.write(namespace, used, spec, status, state) == used
            found = sandbox.get("VerticalPodAutoscalerCheckpoint", used, namespace)
            assert (found["spec"], found["status"]) == (spec, status)
            assert found["metadata"]["annotations"] == ours["metadata"]["annotations"]
    assert len(sandbox.list("VerticalPodAutoscalerCheckpoint", namespace)) == len(pairs)


STEPS = st.tuples(
    st.integers(0, 2), st.integers(1, 30_000), st.integers(0, 10**5), st.integers(0, 10**11)
)


@given(st.lists(st.tuples(STEPS, st.booleans()), min_size=1, max_size=30))
def test_a_round_trip_keeps_facts_exactly_and_weights_closely(steps):
    history, now = FLAGS.empty_history(), 1_800_000_000.0
    row = history.row(WEB, "app")
    streams = {f"web-{n}": history.open_stream(row) for n in range(3)}
    for (stream, seconds, millis, used), killed in steps:
        now += seconds
        where = np.array([streams[f"web-{stream}"]]), np.array([now])
        history.add_cpu(*where, np.array([float(millis)]))
        history.add_memory(*where, np.array([float(used)]))
        if killed:
            history.add_oom(streams[f"web-{stream}"], Oom(now, used))
    saved = history.snapshot(row, streams, now=now)
    status, state = codec.encode(saved, now=now)
    manifest = {"metadata": {"annotations": {codec.STATE_ANNOTATION: state}}, "status": status}
    loaded = decoded(manifest, history, now)
    for fact in ("first_at", "last_at", "count", "peaks", "floors"):
        assert getattr(loaded, fact) == getattr(saved, fact)

    twin = history.row(WEB, "twin")
    history.merge(twin, loaded)
    for histograms in (history.cpu, history.memory):
        before, after = histograms.take(row), histograms.take(twin)
        assert after.reference == before.reference
        assert after.weights == pytest.approx(before.weights, abs=before.total * 2e-3)


@pytest.mark.parametrize("killed", [False, True])
async def test_a_restart_keeps_the_open_peak_and_counts_nothing_twice(world, killed):
    world.deploy("web", container(memory_limit="2Gi"))
    await world.run()
    world.use("web-0", cpu="500m", memory="1536Mi")
    if killed:
        world.kill()
    await world.run()
    raised, saved = world.target(), world.checkpoints["n", "web-app"]
    assert world.memory_mib() > (2457 if killed else 1536)
    world.use("web-0", cpu="500m", memory="400Mi")
    world.objects["VerticalPodAutoscaler", "n", "web"].pop("status")
    world.restart()
    await world.run(every=0)
    assert (world.target(), world.checkpoints["n", "web-app"]) == (raised, saved)


async def test_a_rise_in_memory_is_saved_before_it_is_published(world):
    world.deploy()
    await world.run()
    world.use("web-0", cpu="500m", memory="2Gi")
    world.client.requests.clear()
    await world.run()
    written = [request.path.rpartition("/")[2] for request in world.client.sent("PATCH")]
    assert written == ["web-app", "status", "web"]  # The last is the record, with the peak.


async def learn_a_peak(world, **vpa):
    world.deploy(**vpa)
    world.use("web-0", cpu="500m", memory="2Gi")
    await world.run(2, every=DAY)
    world.use("web-0", cpu="500m", memory="300Mi")
    return world.target()


async def test_history_outlives_a_missing_target_and_a_new_selector(world):
    advised = await learn_a_peak(world)
    world.delete("Deployment", "web")
    world.delete("Pod", "web-0")
    world.restart()
    await world.run(2, every=HOUR)
    assert (world.target(), "ConfigUnsupported" in world.conditions()) == (advised, True)
    world.deploy()
    world.objects["Deployment", "n", "web"]["spec"]["selector"] = {"matchLabels": {}}
    world.restart()
    await world.run()
    assert world.target() == advised


@pytest.mark.parametrize("saver", ["true", "false"])
async def test_a_vpa_that_is_handed_over_brings_its_history(world, saver):
    advised = await learn_a_peak(world)
    world.restart("--recommender-name=other", f"--memory-saver={saver}")
    await world.run(2)
    world.set_vpa(recommenders=[{"name": "other"}])
    await world.run(11)
    assert world.target() == advised
    assert world.checkpoints["n", "web-app"]["status"]["totalSamplesCount"] > 2


async def test_a_vpa_that_is_handed_back_brings_what_the_other_learned(world):
    world.restart("--memory-saver")
    world.deploy()
    await world.run()
    world.set_vpa(recommenders=[{"name": "other"}])
    await world.run()
    other = World(now=world.clock.at)
    other.checkpoints = world.checkpoints
    advised = await learn_a_peak(other)
    world.clock.at = other.clock.at
    world.set_vpa()
    await world.run()
    assert world.target() == advised


async def test_nothing_is_written_until_the_checkpoints_could_be_read(world):
    advised = await learn_a_peak(world)
    world.restart()
    world.client.answers["GET", CHECKPOINTS] = ApiError(500, "down")
    await world.run(2)
    assert {request.method for request in world.client.requests} == {"GET"}
    world.client.answers.clear()
    await world.run()
    assert world.target() == advised


def both(**fields):
    def damage(status):
        status["cpuHistogram"] |= fields
        status["memoryHistogram"] |= fields

    return damage


FAR = "2125-01-01T00:00:00Z"
DAMAGE = {
    "negative weight": both(bucketWeights={"3": -1}),
    "a word as a bucket": both(bucketWeights={"abc": 1}),
    "no such bucket": both(bucketWeights={"176": 1}),
    "negative total": both(totalWeight=-1),
    "huge total": both(totalWeight=1e308),
    "reference years ahead": both(referenceTimestamp=FAR),
    "all times years ahead": lambda status: (
        both(referenceTimestamp=FAR)(status),
        status.update(lastUpdateTime=FAR, firstSampleStart=FAR, lastSampleStart=FAR),
    ),
    "another version": lambda status: status.update(version="v2"),
    "empty": dict.clear,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
async def test_a_damaged_checkpoint_stops_neither_the_pass_nor_learning(world, damage):
    stored = world.checkpoints["n", "web-app"] = sample("upstream")
    world.restart(now=written_at(stored))
    damage(stored["status"])
    world.deploy("other")
    world.deploy(replicas=30)
    for number in range(30):
        world.use(f"web-{number}", cpu="8", memory="64Gi")
    await world.run(48, every=HOUR / 2)
    assert world.target("other")["cpu"] == "587m"
    assert (world.target()["cpu"], world.memory_mib() > 65536) == ("9616m", True)


@pytest.mark.parametrize(
    "state", ["", "{", '{"version": 2}', '{"version":1,"written":"%s","floors":[[1e300,5]]}']
)
async def test_a_damaged_annotation_leaves_the_status_usable(world, state):
    stored = world.checkpoints["n", "web-app"] = sample("v3-state-1")
    state = state.replace("%s", stored["status"]["lastUpdateTime"])
    stored["metadata"]["annotations"][codec.STATE_ANNOTATION] = state
    world.restart(now=written_at(stored))
    world.set_vpa()
    await world.run()
    assert world.target()["cpu"] == "813m"


async def test_only_checkpoints_without_a_vpa_are_collected(world):
    for vpa in ("gone", "theirs", "too-new", ""):
        spec = {"vpaObjectName": vpa, "containerName": "app"}
        world.checkpoints["n", f"{vpa}x"] = {"metadata": {"namespace": "n", "name": f"{vpa}x"}}
        world.checkpoints["n", f"{vpa}x"]["spec"] = spec
    world.set_vpa("theirs", recommenders=[{"name": "other"}])
    world.client.answers["GET", "verticalpodautoscalers/too-new"] = {}
    await world.run(9)
    assert len(world.checkpoints) == 4
    await world.run()
    assert {name for _, name in world.checkpoints} == {"theirsx", "too-newx"}


async def test_a_workload_that_is_gone_frees_its_memory(world):
    world.deploy()
    await world.run()
    for kind, name in [("VerticalPodAutoscaler", "web"), ("Deployment", "web"), ("Pod", "web-0")]:
        world.delete(kind, name)
    await world.run(every=HOUR)
    assert (world.recommender.model.history.rows, world.checkpoints) == ({}, {})
