"""A clock jumps under a recommender that has no network, where hours cost nothing."""

import json
from types import SimpleNamespace

import pytest

from tests.faults.scene import FLOOR_MIB, JUMPS, KILLABLE
from tests.support.recommending import World
from vpa.model.times import DAY, HOUR, format_instant
from vpa.runtime import clock

WITH_DAYS = JUMPS | {"20 days ahead": 20 * DAY}
jumps = pytest.mark.parametrize("seconds", WITH_DAYS.values(), ids=WITH_DAYS)


class Skewed(World):
    """`ahead` is how wrong each clock is. The recommender works the time out as it really does."""

    def __init__(self, monkeypatch):
        self.ahead = {"own": 0, "metrics": 0, "server": 0}
        wrong = SimpleNamespace(
            time=lambda: self.clock.at + self.ahead["own"], monotonic=lambda: self.clock.at
        )
        monkeypatch.setattr(clock, "time", wrong)
        super().__init__()

    def restart(self, *flags, now=None):
        super().restart(*flags, now=now)
        self.real = clock.Clock()
        self.clock.now = self.real.now

    def pod_metrics(self):
        dated = {"timestamp": format_instant(self.clock.at + self.ahead["metrics"])}
        return [each | dated for each in super().pod_metrics()]

    async def run(self, passes=1):
        for _ in range(passes):
            self.real.compare(self.clock.at + self.ahead["server"])
            await super().run()

    def saved(self):
        checkpoint = self.checkpoints["n", "web-app"]
        state = json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"])
        return checkpoint["status"] | state


@pytest.fixture
async def world(monkeypatch):
    """Twenty replicas, so that only the floor keeps one's kill in the advice."""
    world = Skewed(monkeypatch)
    world.deploy("web", KILLABLE, replicas=20)
    await world.run(5)
    world.kill()
    await world.run()
    return world


def use(world, cpu):
    for pod in world.usage:
        world.use(pod, cpu=cpu, memory="300Mi")


@jumps
@pytest.mark.parametrize("whose", ["own", "metrics", "server"])
async def test_nothing_is_lost_and_learning_goes_on(world, whose, seconds):
    advised, before = world.target(), world.saved()
    assert world.memory_mib() >= FLOOR_MIB
    use(world, "100m")
    world.ahead[whose] = seconds
    await world.run(12)
    assert world.target() == advised
    world.ahead[whose] = 0
    use(world, "2")
    await world.run(4)
    assert world.target() == advised | {"cpu": "2406m"}
    after = world.saved()
    for fact in ("floors", "peaks", "firstSampleStart"):
        assert after[fact] == before[fact]
    assert after["lastSampleStart"] <= after["lastUpdateTime"] <= format_instant(world.clock.at)


@jumps
async def test_a_recommender_that_starts_by_a_wrong_clock_loads_everything(world, seconds):
    advised = world.target()
    use(world, "2")
    world.objects["VerticalPodAutoscaler", "n", "web"].pop("status")
    world.ahead["own"] = seconds
    world.restart()
    await world.run(2)
    assert world.target() == advised | {"cpu": "2406m"}


@jumps
async def test_a_kill_during_the_jump_counts(world, seconds):
    world.ahead["own"] = seconds
    world.kill("web-1")
    await world.run()
    assert world.saved()["floors"][-1][0] == world.clock.at - 60


@pytest.mark.parametrize("seconds", [HOUR, 365 * DAY, -365 * DAY])
async def test_a_node_whose_clock_stays_wrong_is_learned_from_at_our_time(world, seconds):
    world.ahead["metrics"] = seconds
    world.deploy("new")
    await world.run()
    status = world.checkpoints["n", "new-app"]["status"]
    assert status["firstSampleStart"] == format_instant(world.clock.at)


async def test_time_that_both_clocks_say_has_passed_has_passed(world):
    """As after a suspend, in which the monotonic clock stands still."""
    world.ahead |= dict.fromkeys(world.ahead, 9 * DAY)
    await world.run()
    assert world.memory_mib() < FLOOR_MIB


async def test_a_misdated_sample_that_is_served_again_counts_once():
    world = World()
    world.deploy()
    same = [
        each | {"timestamp": format_instant(world.clock.at + DAY)} for each in world.pod_metrics()
    ]
    world.pod_metrics = lambda: same
    await world.run(5)
    assert world.recommender.model.history.facts["count"].sum() == 1
