"""The `adaptive` strategy and per-VPA settings, through the recommender's own passes."""

import copy
import json
from pathlib import Path

import pytest

from recommender.flags import Flags
from tests.support.offline import flags_from, instant
from tests.support.recommending import MIB
from vpa.model.quantity import parse_quantity
from vpa.model.times import HOUR, format_instant
from vpa.runtime.errors import UsageError
from vpa.sandbox import manifests

ADAPTIVE = {"snug.vpa/strategy": "adaptive"}
IN_PLACE = "InPlaceOrRecreate"
ANNOTATION = "snug.vpa/state"
HOURLY = "--recommender-interval=1h"
# For a steady 500m: classic's target, and adaptive's, which adds one and a half times the root.
CLASSIC_CPU, ADAPTIVE_CPU = 587, 534
# Each with its CPU target. The first has no score.
SAMPLES = {"v3-state-1-adaptive": 523, "v3-state-1-adaptive-score": 534}


def stored_sample(name):
    return json.loads((Path(__file__).with_name("samples") / f"{name}.json").read_text())


def millis(world, bound="target"):
    return parse_quantity(world.advice()["app"][bound]["cpu"]).millis


def policy(**settings):
    spec = {"settings": settings}
    return {"kind": "AutoscalingPolicy", "metadata": {"name": "all", "uid": "1"}, "spec": spec}


def state_of(world):
    (checkpoint,) = world.checkpoints.values()
    return json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"])


async def wander(world, passes, first=0):
    seen = []
    for number in range(first, first + passes):
        world.use(
            "web-0", cpu=f"{300 + number * 7919 % 900}m", memory=f"{500 + number * 31 % 400}Mi"
        )
        await world.run(every=HOUR)
        seen.append(world.target())
    return seen


CHOICES = {
    "default": ([], None, None, CLASSIC_CPU),
    "flag": (["--strategy=adaptive"], None, None, ADAPTIVE_CPU),
    "settings": (["--settings=strategy=adaptive"], None, None, ADAPTIVE_CPU),
    "policy": ([], "adaptive", None, ADAPTIVE_CPU),
    "annotation": ([], None, "adaptive", ADAPTIVE_CPU),
    "annotation beats both": (["--strategy=adaptive"], "adaptive", "classic", CLASSIC_CPU),
}


@pytest.mark.parametrize("flags, by_policy, annotated, expected", CHOICES.values(), ids=CHOICES)
async def test_choosing_a_strategy(world, flags, by_policy, annotated, expected):
    world.restart(*flags)
    world.deploy(mode=IN_PLACE, annotations=annotated and {"snug.vpa/strategy": annotated})
    if by_policy:
        world.apply(policy(strategy=by_policy))
    await world.run(14, every=300)
    assert millis(world) == expected


def test_two_flags_may_not_disagree():
    with pytest.raises(UsageError, match="contradicts"):
        flags_from(Flags, {"strategy": "adaptive", "settings": "strategy=classic"})


async def test_in_place_goes_up_fast_and_down_with_hysteresis(world):
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(14, every=300)
    assert millis(world, "lowerBound") == millis(world) == millis(world, "upperBound")
    world.use("web-0", cpu="480m", memory="512Mi")
    await world.run(6, every=300)
    assert millis(world) == ADAPTIVE_CPU
    world.use("web-0", cpu="2", memory="512Mi")
    await world.run(2, every=300)
    assert millis(world) > 2000
    world.use("web-0", cpu="500m", memory="512Mi")
    await world.run(24, every=300)
    assert millis(world) < 800


async def test_a_container_that_restarts_for_a_resize_is_not_followed_closely(world):
    restarts = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    container = manifests.container(resizePolicy=restarts)
    world.deploy("web", container, mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(14, every=300)
    assert millis(world) == CLASSIC_CPU


@pytest.mark.parametrize("strategy, covered", [("adaptive", True), ("classic", False)])
async def test_monday_morning_after_a_quiet_weekend(world, strategy, covered):
    monday = instant("2027-01-04T00:00:00Z")
    world.restart(HOURLY, f"--strategy={strategy}", now=monday)
    world.deploy(mode="Recreate")
    for hour in range(7 * 24 + 9):
        busy = hour // 24 < 5 and 9 <= hour % 24 < 17
        world.use("web-0", cpu="2" if busy else "200m", memory="512Mi")
        await world.run(every=HOUR)
    assert (2000 <= millis(world) < 2400) == covered


async def test_a_start_up_spike_sets_no_request(world):
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(14, every=300)
    world.add_pod("web-1")
    pod = copy.deepcopy(world.objects["Pod", "n", "web-1"])
    running = {"running": {"startedAt": format_instant(world.clock.at)}}
    pod["status"]["containerStatuses"] = [{"name": "app", "state": running}]
    world.apply(pod)
    world.use("web-1", cpu="4", memory="512Mi")
    await world.run(9)
    assert millis(world) == ADAPTIVE_CPU
    await world.run(15)
    assert millis(world) > 4000  # It was no spike after all.


async def test_many_replicas_are_sized_for_the_busy_ones_and_not_for_an_outlier(world):
    world.deploy(replicas=30, mode=IN_PLACE, annotations=ADAPTIVE)
    for number in range(30):
        world.use(f"web-{number}", cpu=f"{400 + 10 * number}m" if number else "2", memory="1Gi")
    await world.run(14, every=300)
    assert 690 < millis(world) < 1300


@pytest.mark.parametrize("seconds", [30, 60, 300, 900])
async def test_any_interval_gives_the_same_advice(world, seconds):
    world.restart(f"--recommender-interval={seconds}s")
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(3600 // seconds - 1, every=seconds)
    assert millis(world) == CLASSIC_CPU
    await world.run(every=seconds)
    assert millis(world) == ADAPTIVE_CPU


async def test_the_memory_margin_follows_volatility(world):
    world.restart(HOURLY, "--strategy=adaptive")
    world.deploy("calm")
    world.deploy("spiky")
    for hour in range(25):
        world.use("calm-0", cpu="1", memory="1Gi")
        world.use("spiky-0", cpu="1", memory="700Mi" if hour % 2 else "1Gi")
        await world.run(every=HOUR)
    assert world.memory_mib("calm") == pytest.approx(1024 * 1.08 * 1.05)
    assert world.memory_mib("spiky") >= 1024 * 1.22


async def test_an_oom_floor_comes_at_once_and_expires(world):
    world.restart(HOURLY)
    container = manifests.container(memory="1Gi", memory_limit="1Gi")
    world.deploy("web", container, mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(25, every=HOUR)
    world.kill()
    await world.run(every=1)
    assert world.memory_mib() == 1536
    world.restart(HOURLY)
    await world.run(25, every=HOUR)
    assert world.memory_mib() == 1536
    await world.run(2, every=HOUR)
    assert 1024 < world.memory_mib() < 1200  # One of its two days had a peak at the limit.
    await world.run(3 * 24, every=HOUR)
    assert world.memory_mib() < 700


async def test_a_switch_keeps_classics_memory_until_a_week_is_known(world):
    world.restart(HOURLY)
    world.deploy(mode=IN_PLACE)
    await world.run(30, every=HOUR)
    before = world.memory_mib()
    assert "adaptive" not in state_of(world)
    world.set_vpa(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(7 * 24 - 1, every=HOUR)
    assert (millis(world), world.memory_mib()) == (ADAPTIVE_CPU, before)
    await world.run(every=HOUR)
    assert world.memory_mib() < before
    world.set_vpa(mode=IN_PLACE)
    await world.run(every=HOUR)
    assert (millis(world), world.memory_mib()) == (CLASSIC_CPU, before)
    assert "adaptive" not in state_of(world)


@pytest.mark.parametrize("mode", [IN_PLACE, "Recreate"])
async def test_a_restart_changes_no_advice(world, mode):
    world.restart(HOURLY)
    world.deploy(mode=mode, annotations=ADAPTIVE)
    await wander(world, 30)
    before = world.advice()
    world.restart(HOURLY)
    world.usage.clear()
    world.objects["VerticalPodAutoscaler", "n", "web"].pop("status")
    world.apply(world.objects["VerticalPodAutoscaler", "n", "web"])
    await world.run(every=0)
    assert world.advice() == before


async def test_after_a_shutdown_it_goes_on_as_if_there_had_been_none(world):
    other = type(world)()
    for each in (world, other):
        each.restart(HOURLY)
        each.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
        await wander(each, 30)
    await world.recommender.save_all()
    world.restart(HOURLY)
    assert await wander(world, 30, first=30) == await wander(other, 30, first=30)


DAMAGE = {
    "whole": lambda cpu: None,
    "missing": lambda cpu: cpu.pop("level"),
    "negative": lambda cpu: cpu.update(level=-1),
    "too short": lambda cpu: cpu.update(days=[1, 2]),
    "no number": lambda cpu: cpu.update(level={}),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("sample", "target"), SAMPLES.items())
async def test_a_stored_sample_gives_its_advice_or_else_classics(world, sample, target, damage):
    stored = stored_sample(sample)
    state = json.loads(stored["metadata"]["annotations"]["snug.vpa/state"])
    DAMAGE[damage](state["adaptive"]["cpu"])
    stored["metadata"]["annotations"]["snug.vpa/state"] = json.dumps(state)
    world.restart(now=instant(stored["status"]["lastUpdateTime"]))
    world.checkpoints["n", "web-app"] = stored
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run()
    assert millis(world) == (target if damage == "whole" else CLASSIC_CPU)


async def test_a_state_without_a_score_goes_on_without_a_jump(world):
    stored = stored_sample("v3-state-1-adaptive")
    before = json.loads(stored["metadata"]["annotations"]["snug.vpa/state"])["adaptive"]
    world.restart(now=instant(stored["status"]["lastUpdateTime"]))
    world.checkpoints["n", "web-app"] = stored
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(24, every=300)
    await world.recommender.save_all()
    after = state_of(world)["adaptive"]
    assert millis(world) == 523
    assert after["cpu"]["classic"] == CLASSIC_CPU
    for resource, fields in before.items():
        assert after[resource]["began_at"] == fields["began_at"]
        assert after[resource]["days"][1:] == fields["days"][1:]


async def test_a_state_without_a_score_is_not_raised_to_classics_in_a_quiet_hour(world):
    world.restart(HOURLY, now=instant("2027-01-04T00:00:00Z"))
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    for hour in range(4 * 24 + 22):
        world.use("web-0", cpu="2" if 9 <= hour % 24 < 17 else "20m", memory="512Mi")
        await world.run(every=HOUR)
    await world.recommender.save_all()
    old = json.loads(stored_sample("v3-state-1-adaptive")["metadata"]["annotations"][ANNOTATION])
    state = state_of(world)
    for resource, fields in state["adaptive"].items():
        state["adaptive"][resource] = {name: fields[name] for name in old["adaptive"][resource]}
    state["adaptive"]["cpu"]["target"] = 30
    world.checkpoints["n", "web-app"]["metadata"]["annotations"][ANNOTATION] = json.dumps(state)
    world.restart()
    await world.run(30)
    assert millis(world) < 100


async def test_a_throttled_slot_costs_classic_only_what_was_seen(world):
    world.restart(HOURLY)
    container = manifests.container(cpu="500m", cpu_limit="550m")
    world.deploy("web", container, mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(30, every=HOUR)
    world.use("web-0", cpu="550m", memory="512Mi")
    await world.run(every=HOUR)
    await world.recommender.save_all()
    score = state_of(world)["adaptive"]["cpu"]
    assert score["short"] > score["classic_short"] == 0


@pytest.mark.parametrize(("limit", "throttled"), [("500m", True), ("600m", False)])
async def test_usage_at_a_cpu_limit_counts_as_more(world, limit, throttled):
    container = manifests.container(cpu="500m", cpu_limit=limit)
    world.deploy("web", container, mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(14, every=300)
    assert (1000 < millis(world) < 1300) if throttled else (millis(world) < 600)
    # Where the limit is not raised, the advice does not run away.
    before = millis(world)
    await world.run(300, every=300)
    assert millis(world) < 1.2 * before


async def test_percentile_and_margin_are_each_vpas_own(world):
    own = {"snug.vpa/cpu-percentile": "0.99", "snug.vpa/cpu-margin": "0"}
    world.deploy(annotations=own)
    world.deploy("other")
    await world.run(30)
    for pod in ("web-0", "other-0"):
        world.use(pod, cpu="2", memory="512Mi")
    await world.run()
    assert 2000 < millis(world) < 2120 < millis(world, "upperBound")
    assert world.target("other") == {"cpu": "587m", "memory": world.target()["memory"]}


async def test_a_new_half_life_keeps_the_history_and_survives_a_restart(world):
    brief = {"snug.vpa/cpu-half-life": "1h", "snug.vpa/memory-half-life": "12h"}
    world.restart(HOURLY)
    world.deploy()
    world.deploy("other")
    await world.run(30, every=HOUR)
    before = world.target()
    world.set_vpa(annotations=brief)
    for pod in ("web-0", "other-0"):
        world.use(pod, cpu="100m", memory="512Mi")
    await world.run(2, every=HOUR)
    assert world.target() == before
    await world.recommender.save_all()
    world.restart(HOURLY)
    await world.run(every=HOUR)
    assert world.target() == before
    await world.run(5, every=HOUR)
    assert millis(world) < 150
    assert world.target("other") == before


async def test_an_open_peak_is_still_replaced_after_a_new_half_life(world):
    world.deploy(annotations={"snug.vpa/memory-percentile": "0.01"})
    await world.run()
    world.set_vpa(
        annotations={"snug.vpa/memory-percentile": "0.01", "snug.vpa/memory-half-life": "9d"}
    )
    world.use("web-0", cpu="500m", memory="2Gi")
    await world.run()
    assert world.memory_mib() > 2048


async def test_a_bad_setting_holds_the_advice_and_loses_nothing(world):
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(14, every=300)
    world.set_vpa(mode=IN_PLACE, annotations=ADAPTIVE | {"snug.vpa/cpu-percentile": "95"})
    world.use("web-0", cpu="2", memory=f"{512 * MIB}")
    await world.run(3, every=300)
    assert millis(world) == ADAPTIVE_CPU
    assert "snug.vpa/cpu-percentile" in world.conditions()["ConfigUnsupported"][2]
    world.set_vpa(mode=IN_PLACE, annotations=ADAPTIVE)
    await world.run(every=300)
    assert millis(world, "lowerBound") == millis(world) > 2000
    assert "ConfigUnsupported" not in world.conditions()


@pytest.mark.parametrize("minute", [0, 20, 40])
async def test_a_daily_rise_is_foreseen_from_hourly_samples_at_any_minute(world, minute):
    world.restart(HOURLY, now=instant(f"2027-01-04T00:{minute:02}:00Z"))
    world.deploy(mode=IN_PLACE, annotations=ADAPTIVE)
    seen = []
    for hour in range(7 * 24 + 12):
        world.use("web-0", cpu="2" if hour % 24 >= 12 else "100m", memory="512Mi")
        await world.run(every=HOUR)
        seen.append(millis(world))
    assert seen[-7] < 1500 and seen[-1] > 2000
