"""A replay with a CPU limit, with Snug's guards and with its settings."""

from dataclasses import replace

import numpy as np
import pytest

from kubectl_vpa.simulate.guarded_pods import GuardedPods
from kubectl_vpa.simulate.replay import Replay
from kubectl_vpa.simulate.rules import GUARDS, Rules
from kubectl_vpa.simulate.scores import losses, sums_of
from kubectl_vpa.simulate.variants import VARIANTS
from recommender.flags import Flags
from recommender.history.history import History
from tests.simulation.test_replay import trace_of, wild
from tests.support.offline import flags_from
from updater.flags import Flags as UpdaterFlags
from vpa.model.resources import MIB
from vpa.model.settings import parse_settings

CPU, MEMORY = 0, 1


def sizes(trace, name="classic-in-place", settings="", *, guards=(), ratio=None):
    """The requests and the limits."""
    flags = replace(Flags(), settings=parse_settings(settings))
    updater = flags_from(UpdaterFlags, {"disable-guards": ",".join({*GUARDS} - {*guards})})
    replay = Replay(trace, VARIANTS[name], flags, updater, Rules(ratio, bool(guards)))
    return replay.run(), replay.limits


def one(*, cores=None, mebibytes=None, **more):
    steps = len(cores or mebibytes)
    return trace_of([cores or [1] * steps], [mebibytes or [500] * steps], **more)


@pytest.mark.parametrize("guards", [(), GUARDS], ids=["plain", "guarded"])
@pytest.mark.parametrize("name", ["classic", "adaptive"])
def test_demand_above_the_cpu_limit_stays_hidden(name, guards):
    def wanting(cores, ratio):
        return sizes(one(cores=[1] * 30 + [cores] * 10), name, guards=guards, ratio=ratio)

    requests, limits = wanting(5e6, 1.5)
    np.testing.assert_allclose(limits[CPU], requests[CPU] * 1.5, rtol=0.002)
    np.testing.assert_array_equal(requests, wanting(9e6, 1.5)[0])
    assert (wanting(5e6, None)[0][CPU, 24:] > requests[CPU, 24:]).any()


def test_the_history_hears_of_the_limit_of_each_sample(monkeypatch):
    heard, add_cpu = [], History.add_cpu

    def listening(self, streams, *samples, **options):
        heard.append(self._streams["cpu_limit"][streams[0]])
        return add_cpu(self, streams, *samples, **options)

    monkeypatch.setattr(History, "add_cpu", listening)
    _, limits = sizes(one(cores=[1] * 30 + [5] * 30), "classic", ratio=2)
    assert heard == [0] * 24 + limits[CPU, 24:, 0].tolist()
    assert len(set(heard)) > 2


@pytest.mark.parametrize("ratio", [None, 1, 2])
@pytest.mark.parametrize("name", ["classic", "classic-in-place", "adaptive"])
def test_the_whole_updater_agrees_with_a_plain_replay_where_nothing_restricts_it(name, ratio):
    trace = wild(3, 90)
    plain = sizes(trace, name, ratio=ratio)
    np.testing.assert_array_equal(
        plain, sizes(trace, name, "memory-limit-ceiling=900Gi", ratio=ratio)
    )
    assert sums_of(trace, *plain)["overruns"].any()


@pytest.mark.parametrize("settings, ratio", [("", 1), ("profile=careful", 2)])
@pytest.mark.parametrize("name", ["classic", "adaptive"])
def test_skipping_passes_changes_no_decision(name, settings, ratio, monkeypatch):
    trace = wild(2, 260)
    trace.usage[:, 40:] = np.ceil(trace.usage[:, 40:] / 3)
    quick = sizes(trace, name, settings, guards=GUARDS, ratio=ratio)
    monkeypatch.setattr(GuardedPods, "_worth_a_pass", lambda *_: np.ones(2, bool))
    np.testing.assert_array_equal(quick, sizes(trace, name, settings, guards=GUARDS, ratio=ratio))


def test_upstream_has_neither_guards_nor_a_profile():
    trace = wild(2, 80)
    trace.usage[CPU, :, 0] = 1
    for name in ("upstream", "classic"):
        careful = sizes(trace, name, "profile=careful", guards=GUARDS)
        assert np.array_equal(careful, sizes(trace, name), equal_nan=True) == (name == "upstream")


def test_the_careful_profile_waits_a_week_and_steps_down_and_keeps_limits():
    trace = one(cores=[4] * 26 + [0.5] * 170, mebibytes=[4000] * 26 + [500] * 170)
    requests, limits = sizes(trace, "adaptive", "profile=careful", ratio=2)
    cpu = requests[CPU, :, 0]
    assert cpu[7 * 24 - 1] == np.nanmax(cpu) > cpu[7 * 24]
    assert (cpu[25:] / cpu[24:-1]).min() == pytest.approx(0.7, abs=0.002)
    assert cpu[-1] < 1000
    assert (np.diff(limits[:, 24:], axis=1) >= 0).all()


@pytest.mark.parametrize("direction, sign", [("up", 1), ("down", -1)])
def test_direction(direction, sign):
    requests, _ = sizes(wild(2, 80), "adaptive", f"direction={direction}")
    changes = np.diff(requests[:, 24:], axis=1) * sign
    assert changes.min() == 0 < changes.max()


def test_pod_minimums_raise_no_request_that_is_enough():
    trace = one(cores=[0.001] * 30, mebibytes=[20] * 30)
    assert sizes(trace)[0][:, -1, 0].tolist() == [25, 250 * MIB]
    assert (sizes(trace, settings="pod-minimums=if-needed")[0][:, -1, 0] < [25, 50 * MIB]).all()


def test_only_memory_above_the_limit_is_an_overrun():
    trace = one(mebibytes=[500] * 30 + [900] + [500] * 5)
    rules = "", "memory-limit=headroom,memory-limit-headroom=1Gi", "memory-limit=remove"
    assert [sums_of(trace, *sizes(trace, settings=e))["overruns"][0] for e in rules] == [1, 0, 0]


# A busy first day, four quiet ones, and the first day's peak again.
RETURNS = [4000] * 24 + [500] * 120 + [4000] * 6


def test_peak_keeps_the_limit_above_what_was_used():
    trace = one(mebibytes=RETURNS)
    short = "memory-half-life=1h"
    assert sums_of(trace, *sizes(trace, settings=short))["overruns"] == [1]
    requests, limits = sizes(trace, settings=short, guards=["peak"])
    assert sums_of(trace, requests, limits)["overruns"] == [0]
    assert requests[MEMORY, 143, 0] < 1000 * MIB < 4600 * MIB <= limits[MEMORY, 143, 0]


@pytest.mark.parametrize("name", ["classic", "classic-in-place"])
def test_a_kill_under_a_lowered_limit_restores_the_templates(name):
    trace = one(mebibytes=RETURNS)
    for guards, killed in [((), 6), (["restore-limit"], 1)]:
        requests, limits = sizes(trace, name, "memory-half-life=1h", guards=guards)
        assert sums_of(trace, requests, limits)["overrun_steps"] == [killed]
    assert limits[MEMORY, 145, 0] == limits[MEMORY, 24, 0]


def test_a_kill_on_probation_is_rolled_back():
    def after_a_kill(guards):
        mebibytes = RETURNS[:144]
        _, limits = sizes(one(mebibytes=mebibytes), settings="memory-half-life=1h", guards=guards)
        fell = int(np.nanargmin(np.diff(limits[MEMORY, :, 0]))) + 1
        mebibytes[fell] = 4000
        _, limits = sizes(one(mebibytes=mebibytes), settings="memory-half-life=1h", guards=guards)
        return limits[MEMORY, fell + 1, 0] / limits[MEMORY, fell - 1, 0]

    assert after_a_kill(["probation", "rollback"]) == 1
    assert after_a_kill(["probation"]) < 0.5


def test_runaway_stops_a_leak():
    trace = one(mebibytes=[500] * 24 + [10**6] * 30)
    _, free = sizes(trace)
    _, limits = sizes(trace, settings="max-growth=2", guards=["runaway"])
    assert limits[MEMORY, -1, 0] == pytest.approx(2 * limits[MEMORY, 24, 0], abs=MIB)
    assert free[MEMORY, -1, 0] > 10 * free[MEMORY, 24, 0]


def test_memory_that_begins_late_gets_its_limit():
    trace = one(mebibytes=[np.nan] * 30 + [500] * 10)
    requests, limits = sizes(trace, guards=GUARDS)
    assert np.isnan(requests[MEMORY, 30, 0])
    assert limits[MEMORY, -1, 0] >= requests[MEMORY, -1, 0] > 500 * MIB


WORSE_OFF = {
    "exactly a point more": ((0.04, 0), (0.03, 0), []),
    "over a point more": ((0.0401, 0), (0.03, 0), ["cpu"]),
    "one more overrun": ((0, 1), (0, 0), []),
    "two more": ((0, 2), (0, 0), ["memory"]),
    "half as many again": ((0, 9), (0, 6), ["memory"]),
    "two more of many": ((0, 8), (0, 6), []),
    "both": ((0.5, 5), (0, 0), ["cpu", "memory"]),
    "no samples": ((None, None), (None, None), []),
}


@pytest.mark.parametrize("own, theirs, causes", WORSE_OFF.values(), ids=WORSE_OFF)
def test_worse_off(own, theirs, causes):
    scores = ({"cpuShortDemand": short, "overruns": overruns} for short, overruns in (own, theirs))
    assert [loss.resource for loss in losses(*scores)] == causes
