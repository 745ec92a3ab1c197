"""Kills that only cAdvisor's counter shows, as they happen and in history."""

import asyncio

import pytest

from tests.prometheus.rig import MIB, STEADY, advice, amount, condition, passing_on
from tests.prometheus.victoria import on_both
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import Installation, Life, Load, Scrape

COUNTER = "container_oom_events_total"
LIVE = {"storage": "", "usage-source": "prometheus"}
USUAL = Load(0.5, 512 * MIB)
USAGE = {"cpu": "500m", "memory": "512Mi"}
GONE = "web-7d9f8c6b54-x2k4p"


def run_with(scrape, life, kills, *, gap=(0, 0), reset_at=0, **labels):
    """A container's usage and its counter, which a restart of the kubelet resets."""
    cpu, memory = scrape.container(life, USUAL)
    counts = [
        (at, sum(kill <= at and not kill < reset_at <= at for kill in kills))
        for at, _ in memory.samples
        if not gap[0] < at < gap[1]
    ]
    return [cpu, memory, Series(COUNTER, memory.labels | labels, counts)]


class Watched:
    """A pod that is scraped each 30 s. Times are seconds from the first pass."""

    def __init__(self, prometheus, space, now, start):
        self.prometheus, self.space, self.start = prometheus, space, start
        self.zero = now - 2 * HOUR
        self.noted = []
        self.rig = None

    def write(self, *kills, life=(-HOUR, HOUR), gap=(0, 0), reset_at=-DAY, **labels):
        life = Life(self.space, "web-live", *self._instants(life))
        times = {"gap": self._instants(gap), "reset_at": self.zero + reset_at}
        kills = self._instants(kills)
        self.prometheus.write(run_with(Scrape(every_seconds=30), life, kills, **times, **labels))

    def restart(self, values=LIVE):
        self.rig = self.start(values, at=self.zero, after=self.rig)
        self.rig.deploy(usage=USAGE)
        self.rig.recommender._child_kills._listener = self._note

    async def run(self, *times):
        for at in self._instants(times):
            self.rig.world.clock.at = at
            await self.rig.run_pass()

    def _instants(self, times):
        return [self.zero + each for each in times]

    def _note(self, *key, since, at):
        assert key == (self.space, "web-live", "app")
        self.noted.append((since - self.zero, at - self.zero))


@pytest.fixture
def pod(prometheus, space, now, start):
    watched = Watched(prometheus, space, now, start)
    watched.restart()
    return watched


@pytest.mark.parametrize("values", [LIVE, {}], ids=["live", "beside metrics-server"])
async def test_a_kill_raises_the_lower_bound_in_the_next_pass(
    prometheus, space, now, start, values
):
    life = Life(space, "web-live", now - HOUR, now)
    prometheus.write(run_with(Scrape(every_seconds=30), life, [now - 40]))
    rig = start(values, at=now - MINUTE)
    rig.deploy(usage=USAGE)
    await rig.run_pass()
    assert advice(rig.status())["target"] == STEADY
    rig.world.clock.at = now
    await rig.run_pass()
    (floor,) = rig.snapshot().floors
    assert (floor.at, floor.need_bytes, floor.child) == (now - 30, int(4096 * MIB * 1.2), True)
    assert amount(advice(rig.status())["lowerBound"]["memory"]) >= floor.need_bytes


@on_both
async def test_each_rise_after_the_first_poll_counts_once(pod):
    pod.write(-600, -10, 70, 100, 500)
    await pod.run(*range(0, 1500, 120))
    assert pod.noted == [(60, 90), (90, 120), (480, 510)]


async def test_a_series_that_appears_above_zero_counts(pod):
    pod.write(life=(-HOUR, 60))
    pod.write(80, life=(90, HOUR))
    await pod.run(*range(0, 1200, 120))
    assert pod.noted == [(90 - 5 * MINUTE, 90)]


async def test_a_new_label_on_the_node_is_no_kill(pod):
    life = Life(pod.space, "web-live", pod.zero - HOUR, pod.zero + HOUR)
    *usage, counter = run_with(Scrape(every_seconds=30), life, [pod.zero - 1800, pod.zero + 400])
    labelled = counter.labels | {"team": "shop"}
    old = Series(COUNTER, counter.labels, [s for s in counter.samples if s[0] < pod.zero + 100])
    pod.prometheus.write(
        [*usage, old, Series(COUNTER, labelled, counter.samples[len(old.samples) :])]
    )
    await pod.run(*range(0, 600, 120))
    assert pod.noted == [(390, 420)]


async def test_a_restart_counts_nothing_again(pod):
    pod.write(10, 130)
    await pod.run(0, 60)
    pod.restart()
    await pod.run(120, 180)
    assert pod.noted == [(0, 30), (120, 150)]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_gap_in_the_scrapes_counts_nothing_again(pod, restart):
    pod.write(10, 2500, gap=(60, 2400))
    await pod.run(0, 60, 600, 1200)
    if restart:
        pod.restart()
    await pod.run(1800, 2340, 2400, 2460, 2520)
    assert pod.noted == [(0, 30), (2490, 2520)]


async def test_a_kill_in_a_gap_is_dated_from_before_it(pod):
    pod.write(1000, gap=(60, 2400))
    await pod.run(0, 600, 1200, 1800, 2340, 2400, 2460)
    ((since, at),) = pod.noted
    assert since <= 60 < at == 2400


async def test_a_counter_that_was_reset_counts_on(pod):
    pod.write(10, 200, reset_at=100)
    await pod.run(*range(0, 480, 60))
    assert pod.noted == [(0, 30), (180, 210)]


async def test_two_scrapers_of_one_node_count_once(pod):
    *usage, counter = run_with(
        Scrape(every_seconds=30), Life(pod.space, "web-live", pod.zero, pod.zero + HOUR), []
    )
    pod.prometheus.write(usage)
    for replica, late in [("a", 0), ("b", 15)]:
        counts = [(at + late, at + late >= pod.zero + 50) for at, _ in counter.samples]
        pod.prometheus.write([Series(COUNTER, counter.labels | {"replica": replica}, counts)])
    await pod.run(*range(0, 1200, 60))
    assert pod.noted == [(30, 60)]


async def test_a_quiet_pass_takes_one_query(pod, front):
    pod.write(-600)
    front.script = passing_on(pod.prometheus)
    pod.restart(LIVE | {"prometheus-address": front.url})
    await pod.run(0)
    front.asked.clear()
    await pod.run(60)
    assert sum(COUNTER in asked.form["query"] for asked in front.asked) == 1


@pytest.mark.parametrize("failing", ["> 0", "web-live"], ids=["first query", "second query"])
async def test_a_failing_poll_is_logged_once_and_loses_nothing(pod, front, caplog, failing):
    def script(asked):
        fails = COUNTER in asked.form["query"] and failing in asked.form["query"]
        return (503, "") if fails else passing_on(pod.prometheus)(asked)

    pod.write(10, 100)
    front.script = passing_on(pod.prometheus)
    pod.restart(LIVE | {"prometheus-address": front.url})
    await pod.run(0, 60)
    front.script = script
    await pod.run(120, 600, 1800)
    assert condition(pod.rig.status(), "UsageAvailable")["status"] == "True"
    assert sum("child" in message for message in caplog.messages) == 1
    front.script = passing_on(pod.prometheus)
    await pod.run(1860, 1920)
    assert pod.noted == [(0, 30), (90, 120)]


async def test_a_poll_that_hangs_holds_up_no_pass(pod, front, monkeypatch):
    monkeypatch.setattr("recommender.loop._POLL_PATIENCE_SECONDS", 0)
    pod.write()
    real = passing_on(pod.prometheus)
    front.script = lambda asked: None if COUNTER in asked.form["query"] else real(asked)
    pod.restart(LIVE | {"prometheus-address": front.url})
    async with asyncio.TaskGroup() as pod.rig.world.context.tasks:
        for _ in range(3):
            await pod.rig.recommender.run_pass()
        pod.rig.recommender._child_kills._poll.cancel()
    assert advice(pod.rig.status())["target"] == STEADY
    assert sum(COUNTER in asked.form["query"] for asked in front.asked) == 1


async def floors_of_history(start, values=None):
    rig = start(values)
    rig.deploy()
    await rig.run_pass()
    return rig, [(floor.need_bytes, floor.child) for floor in rig.snapshot().floors]


@pytest.mark.parametrize("installation", Installation)
@pytest.mark.parametrize("minutes", [2, 30], ids=["between steps", "within a step"])
async def test_history_with_cadvisor_alone(prometheus, space, now, start, installation, minutes):
    life, at = Life(space, GONE, now - 4 * DAY - 60, now - 60), now - 3 * DAY + minutes * MINUTE
    prometheus.write(run_with(Scrape(installation), life, [at]))
    rig, floors = await floors_of_history(start)
    assert floors == [(int(512 * MIB * 1.2), True)]
    assert amount(advice(rig.status())["lowerBound"]["memory"]) >= floors[0][0]


@pytest.mark.parametrize("late", [None, 0, 10 * MINUTE], ids=["child", "both", "in two steps"])
async def test_history_with_kube_state_metrics(prometheus, space, now, start, late):
    scrape, life, at = Scrape(), Life(space, GONE, now - DAY, now), now - 5 * HOUR - 5 * MINUTE
    limit, *kill = scrape.oom_kill(life, at + (late or 0), 2**30)
    prometheus.write([*run_with(scrape, life, [at]), limit, *([] if late is None else kill)])
    assert (await floors_of_history(start))[1] == [(int(2**30 * 1.2), late is None)]


HISTORIES = {
    "a kill before the history": ([-30], {}, 0),
    "and a gap where it begins": ([-30], {"gap": (-28, -20)}, 0),
    "a gap after a kill": ([-20], {"gap": (-15, -10)}, 1),
    "a kill after a reset": ([-30, -5], {"reset_at": -10}, 1),
}


@pytest.mark.parametrize("kills, changes, count", HISTORIES.values(), ids=HISTORIES)
async def test_history_counts_only_rises(prometheus, space, now, start, kills, changes, count):
    gap = [now + hours * HOUR for hours in changes.get("gap", (0, 0))]
    reset_at = now + changes.get("reset_at", 1) * HOUR
    life, kills = Life(space, GONE, now - 2 * DAY, now), [now + hours * HOUR for hours in kills]
    prometheus.write(run_with(Scrape(), life, kills, gap=gap, reset_at=reset_at))
    assert len((await floors_of_history(start, {"history-length": "1d"}))[1]) == count


async def test_without_ids_a_dead_runs_count_is_no_baseline(prometheus, space, now, start):
    for node, since, until, kills in [("a", 4, 3, [3.5, 3.4]), ("b", 2, 0, [1.5])]:
        life = Life(space, GONE, now - since * DAY, now - until * DAY)
        for each in run_with(Scrape(), life, [now - days * DAY for days in kills]):
            labels = each.labels | {"node": node, "id": "", "name": ""}
            prometheus.write([Series(each.name, labels, each.samples)])
    assert (await floors_of_history(start, {"history-length": "1d"}))[1] == []
