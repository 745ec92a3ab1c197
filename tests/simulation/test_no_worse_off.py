"""`adaptive` against upstream, on loads that are hard for it."""

from functools import cache

import numpy as np
import pytest

from kubectl_vpa.simulate.replay import Replay
from kubectl_vpa.simulate.rules import Rules
from kubectl_vpa.simulate.scores import ReplayResult, losses, scores_of, sums_of
from kubectl_vpa.simulate.variants import VARIANTS
from recommender.flags import Flags
from recommender.strategies.strategy import Batch
from tests.simulation import test_replay
from tests.simulation.loads import CPU_LOADS, MEMORY_LOADS, STEP, trace_of
from updater.flags import Flags as UpdaterFlags
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.model.times import DAY, MINUTE

LOADS = MEMORY_LOADS | CPU_LOADS
TRACE = trace_of(LOADS)


def run(trace, name, ratio=None):
    replay = Replay(trace, VARIANTS[name], Flags(), UpdaterFlags(), Rules(ratio, False))
    requests = replay.run()
    sums = sums_of(trace, requests, replay.limits)
    return replay, ReplayResult(name, requests, sums, replay.limits)


@cache
def six_weeks(name):
    return run(TRACE, name)


def scores(name, load):
    column = TRACE.names.index(load)
    return scores_of(six_weeks(name)[1], six_weeks("upstream")[1], slice(column, column + 1))


@pytest.mark.parametrize("load", LOADS)
@pytest.mark.parametrize(("name", "resizes"), [("adaptive", 12), ("adaptive-steady", 1)])
def test_no_load_is_worse_off_or_resized_often(name, resizes, load):
    assert losses(scores(name, load), scores("upstream", load)) == []
    assert scores(name, load)["resizesPerDay"] <= resizes


@pytest.mark.parametrize("load", ["each morning", "each morning at 8:20", "working days"])
def test_a_daily_cycle_still_saves_half(load):
    assert scores("adaptive", load)["cpuSaved"] > 0.5


def test_a_burst_that_classic_leaves_unserved_is_not_paid_for_all_day():
    assert scores("adaptive", "10 minutes in two hours")["cpuSaved"] > -1.5


@pytest.mark.parametrize(
    ("load", "resource", "verdict"),
    [
        ("each morning", "cpu", "adaptive is in charge"),
        ("half an hour in four", "cpu", "classic sets a floor"),
        ("each morning", "memory", "adaptive is in charge"),
        ("now and then 8% more", "memory", "classic sets a floor"),
    ],
)
def test_it_says_which_is_in_charge(load, resource, verdict):
    history = six_weeks("adaptive")[0]._history
    rows = np.array([TRACE.names.index(load)])
    batch = Batch(history, rows, DEFAULT_SETTINGS, True, 0)
    strategy = Flags().strategies()["adaptive"]
    steps = strategy.explain(batch, resource)
    assert steps[1].detail.startswith(verdict)
    assert steps[-1].amount == strategy.estimate(batch)[resource == "memory"].amounts[0, 1]


def each_against_upstream(trace, ratio=None):
    own, theirs = (run(trace, name, ratio)[1] for name in ("adaptive", "upstream"))
    for column, name in enumerate(trace.names):
        yield name, *(scores_of(each, theirs, slice(column, column + 1)) for each in (own, theirs))


@pytest.mark.parametrize("ratio", [1, 4])
def test_bursts_are_not_chased_under_a_limit_either(ratio):
    for name, own, theirs in each_against_upstream(trace_of(CPU_LOADS, days=8), ratio):
        assert (losses(own, theirs), own["resizesPerDay"] <= 12) == ([], True), name
        assert own["cpuSaved"] > -1.5, name


def test_bursts_within_a_slot_count():
    minutes = np.arange(4 * 24 * 60)
    cores = [np.where(minutes % every < lasting, 2, 0.1) for every, lasting in [(5, 1), (15, 2)]]
    trace = test_replay.trace_of(cores, np.full_like(cores, 500), MINUTE)
    for name, own, theirs in each_against_upstream(trace):
        assert losses(own, theirs) == [], name


def test_a_morning_rise_under_a_limit_is_foreseen_from_the_third_day():
    trace = trace_of({name: CPU_LOADS[name] for name in CPU_LOADS if "morning" in name}, days=6)
    throttled = trace.usage[0] > run(trace, "adaptive", ratio=1)[1].limits[0]
    minutes = throttled.reshape(6, int(DAY / STEP), -1).sum(axis=1) * STEP / MINUTE
    assert minutes[1].max() <= 10
    assert minutes[2:].max() == 0
