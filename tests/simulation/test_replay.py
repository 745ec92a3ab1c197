"""The closed loop, on generated usage."""

from dataclasses import replace

import numpy as np
import pytest

from kubectl_vpa.simulate.pods import Pods
from kubectl_vpa.simulate.replay import Replay
from kubectl_vpa.simulate.scores import ReplayResult, riskier, scores_of, sums_of
from kubectl_vpa.simulate.traces.trace import on_a_grid
from kubectl_vpa.simulate.variants import VARIANTS
from recommender.flags import Flags
from tests.support.offline import flags_from
from tests.support.recommending import MIB, World
from updater.flags import Flags as UpdaterFlags
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY, HOUR
from vpa.sandbox import manifests

# Every change of the advice is applied at once.
EAGER = {"pod-update-threshold": 0, "in-recommendation-bounds-eviction-lifetime-threshold": 0}


def trace_of(cores, mebibytes, step=HOUR):
    """By workload and step."""
    count, steps = np.shape(cores)
    workloads, times = np.repeat(range(count), steps), np.tile(np.arange(steps) * step, count)
    names = [f"w{number}" for number in range(count)]
    return on_a_grid("test", names, workloads, times, np.ravel(cores), np.ravel(mebibytes) * MIB)


def wild(count, steps, step=HOUR):
    random = np.random.default_rng(5)
    cores, mebibytes = random.lognormal(0, 0.5, (count, steps)), random.pareto(3, (count, steps))
    return trace_of(cores, np.round(400 + 300 * mebibytes), step)


def replay(trace, name, updater=None):
    return Replay(trace, VARIANTS[name], Flags(), flags_from(UpdaterFlags, updater)).run()


@pytest.mark.parametrize("name", VARIANTS)
def test_no_decision_depends_on_a_later_sample(name):
    trace = wild(6, 80)
    changed = trace.usage.copy()
    changed[:, 50:] *= 3
    plain, other = replay(trace, name), replay(replace(trace, usage=changed), name)
    np.testing.assert_array_equal(plain[:, :51], other[:, :51])
    assert (plain[:, 51] != other[:, 51]).any()


@pytest.mark.parametrize("name", VARIANTS)
def test_demand_above_the_limit_stays_hidden(name):
    def killed_by(mebibytes):
        return replay(trace_of([[1] * 40], [[500] * 30 + [mebibytes] + [500] * 9]), name)

    requests = killed_by(2000)
    np.testing.assert_array_equal(requests, killed_by(9000))
    assert requests[1, 31, 0] >= requests[1, 30, 0] * 1.199


@pytest.mark.parametrize("name", VARIANTS)
def test_skipping_the_rules_changes_no_decision(name, monkeypatch):
    trace = wild(8, 120)
    quick = replay(trace, name)
    monkeypatch.setattr(Pods, "_sift", lambda *_: (np.zeros(8, bool), np.ones(8, bool)))
    np.testing.assert_array_equal(quick, replay(trace, name))


@pytest.mark.parametrize(
    "name, step, steps",
    [("classic-in-place", 600, 200), ("adaptive", 900, 220), ("adaptive-steady", HOUR, 200)],
)
async def test_the_live_recommender_agrees_on_the_same_samples(name, step, steps):
    trace, first = wild(1, steps, step), int(DAY / step)
    trace.usage[:, first + 20] *= 20
    requests = replay(trace, name, EAGER)[:, :, 0]
    variant = VARIANTS[name]
    # Its first sample comes at a full hour, as a replay's does.
    flags = f"--strategy={variant.strategy}", f"--recommender-interval={step}s"
    world = World(*flags, now=1_800_000_000.0 - step)
    world.deploy(mode=variant.mode)
    kills = 0
    for number, (millis, demand) in enumerate(trace.usage[:, :, 0].T):
        limit = requests[1, number]
        if number >= first:
            cpu, memory = (parse_quantity(world.target()[each]) for each in ("cpu", "memory"))
            assert [cpu.millis, memory.whole] == requests[:, number].tolist(), number
        if demand > limit:
            sized = manifests.container(memory=f"{limit:.0f}", memory_limit=f"{limit:.0f}")
            world.add_pod("web-0", "web", sized)
            world.kill(at=world.clock.at + step)
            kills += 1
        world.use("web-0", cpu=f"{millis:.0f}m", memory=f"{np.fmin(demand, limit):.0f}")
        await world.run(every=step)
    assert kills


@pytest.mark.parametrize("first_day", [0, 3, 4], ids=["monday", "thursday", "friday"])
def test_the_weekend_costs_no_eviction_and_no_shortfall(first_day):
    hours = np.arange(first_day * 24, 19 * 24)
    busy = (hours // 24 % 7 < 5) & (hours % 24 >= 9) & (hours % 24 < 17)
    trace = trace_of([np.where(busy, 2, 0.2)], [np.full(len(hours), 500)])
    steady, classic = (replay(trace, name)[0, 24:, 0] for name in ("adaptive-steady", "classic"))
    assert 2000 < steady.min() == steady.max() < 2400
    assert (classic < trace.usage[0, 24:, 0]).any()


def test_a_gap_is_neither_learned_from_nor_scored():
    trace = trace_of(np.ones((2, 80)), np.full((2, 80), 500))
    trace.usage[:, 30:70, 0] = trace.stamps[30:70, 0] = np.nan
    requests = replay(trace, "adaptive")
    np.testing.assert_array_equal(requests[:, 70:, 0], requests[:, 70:, 1])
    assert sums_of(trace, requests)["days"] * 24 == pytest.approx([16, 56])


def test_scores():
    trace = trace_of([[9] * 24 + [1, 3, 1, 1, 1, 1]], [[9] * 24 + [1, 3, 3, 1, 3, 1]])
    requests = np.full(trace.usage.shape, np.nan)
    requests[0, 24:, 0], requests[1, 24:] = [2000, 2000, 2000, 1000, 1000, 2000], 2 * MIB
    own, ample = (ReplayResult("", each, sums_of(trace, each)) for each in (requests, requests * 2))
    scores = scores_of(own, ample)
    assert scores == pytest.approx(
        dict.fromkeys(["cpuSaved", "cpuSavedTypical", "memorySaved", "memorySavedTypical"], 0.5)
        | {"cpuReservedOverUsed": 10 / 8, "memoryReservedOverUsed": 1}
        | {"cpuShortTime": 1 / 6, "cpuShortDemand": 1 / 8}
        | {"throttledMinutesPerDay": 0, "throttledDemand": 0}
        | {"overruns": 2, "overrunsPerDay": 8, "overrunTime": 0.5}
        | {"resizesPerDay": 8, "resizesPerDayP95": 8}
    )
    assert len(riskier(scores, scores_of(ample, ample))) == 4
