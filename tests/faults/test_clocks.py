"""A clock jumps under the real programs. `test_clocks_offline.py` has the finer points."""

import json
import time

import pytest

from tests.faults.scene import CHECKPOINT, FLOOR_MIB, JUMPS, KILLABLE, NOBODYS
from tests.support.objects import advice
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY, HOUR, format_instant
from vpa.sandbox import wait_for

NOTICED = "Going by the API server's clock"


def saved(scene):
    (checkpoint,) = scene.sandbox.list(CHECKPOINT, scene.namespace)
    state = json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"])
    return checkpoint["status"], state


def learn_a_kill(scene):
    scene.learn(KILLABLE, replicas=1, dated_back=False)
    scene.sandbox.nodes.oom_kill(scene.namespace, min(scene.first_pods))
    wait_for("more memory", lambda: scene.mib() >= FLOOR_MIB)
    return saved(scene)


def assert_learns(scene, cpus):
    """Samples come a second apart, so the new ones soon are a tenth of all."""
    scene.use("300Mi", cpu=str(cpus))
    wait_for(
        f"advice for {cpus} CPUs",
        lambda: parse_quantity(scene.target()["cpu"]).millis > 1100 * cpus,
    )


def assert_intact(scene, status, state):
    scene.rig.recommender.let_pass(0)
    new_status, new_state = saved(scene)
    assert new_status["totalSamplesCount"] > status["totalSamplesCount"]
    assert new_status["firstSampleStart"] == status["firstSampleStart"]
    assert new_status["lastSampleStart"] <= new_status["lastUpdateTime"] <= now()
    assert (new_state["floors"], new_state["peaks"]) == (state["floors"], state["peaks"])
    scene.assert_advice_never_fell()


def now():
    return format_instant(time.time())


@pytest.fixture
def set_clocks(rig):
    def set_all(seconds):
        for program in rig.programs:
            program.set_clock(seconds)

    yield set_all
    set_all(0)


@pytest.mark.usefixtures("set_clocks")
def test_the_recommenders_clock_jumps(scene, rig):
    before, recommender = learn_a_kill(scene), rig.recommender
    for cpus, seconds in enumerate(JUMPS.values(), 1):
        with recommender.logging(NOTICED):
            recommender.set_clock(seconds)
        assert_learns(scene, cpus)
        assert_intact(scene, *before)
        recommender.set_clock(0)
        recommender.let_pass(1)
    assert_learns(scene, 8)
    assert_intact(scene, *before)


def test_the_metrics_apis_clock_jumps(scene, rig):
    before = learn_a_kill(scene)
    for seconds in JUMPS.values():
        scene.sandbox.usage.skew(seconds, namespace=scene.namespace)
        rig.recommender.let_pass(1)
    scene.sandbox.usage.skew(0, namespace=scene.namespace)
    assert_learns(scene, 2)
    assert_intact(scene, *before)


@pytest.mark.parametrize("seconds", [HOUR, -365 * DAY], ids=["an hour ahead", "a year back"])
def test_a_rollout_goes_on_while_the_clocks_of_its_two_programs_part(
    scene, rig, set_clocks, seconds
):
    scene.deploy()
    with rig.updater.logging(NOTICED), rig.admission.logging(NOTICED):
        rig.updater.set_clock(seconds)
        rig.admission.set_clock(-seconds)
        scene.wait_for_a_beat()
        scene.advise(recommenders=NOBODYS)
    scene.assert_updater_resumes()
    scene.assert_rolls_out({"cpu": "500m"})
    set_clocks(0)
    scene.wait_for_a_beat()


def test_young_pods_are_not_evicted_for_their_age_by_a_clock_that_is_ahead(scene, rig, set_clocks):
    scene.deploy()
    # Within the bounds, so that only an age of twelve hours would make them due.
    drifted = advice(cpu="150m", memory="200Mi", lower={"cpu": "50m"})
    with rig.updater.logging(NOTICED):
        set_clocks(365 * DAY)
        scene.advise("web", drifted, recommenders=NOBODYS)
    scene.wait_for_reason("UpToDate")
    scene.assert_left_alone()
