"""What holds for every strategy that is registered."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from recommender.flags import STRATEGY_NAMES, Flags
from recommender.history import tracker
from recommender.strategies.strategy import TARGET, Batch
from tests.support.recommending import World
from vpa.model.quantity import parse_quantity
from vpa.model.resources import RESOURCES
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.model.times import HOUR

CRD = Path(__file__).parents[2] / "crds" / "autoscalingpolicies.yaml"

every_strategy = pytest.mark.parametrize("name", STRATEGY_NAMES)


async def learn_for_a_day(world, name):
    world.restart("--recommender-interval=1h")
    world.deploy(annotations={"snug.vpa/strategy": name})
    await world.run(25, every=HOUR)


def test_the_setting_and_the_policies_schema_name_the_same_strategies():
    schema = yaml.safe_load(CRD.read_text())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    setting = schema["properties"]["spec"]["properties"]["settings"]["properties"]["strategy"]
    assert list(Flags().strategies()) == list(STRATEGY_NAMES) == setting["enum"]


@every_strategy
async def test_it_covers_steady_usage_and_says_the_same_after_a_restart(world, name):
    await learn_for_a_day(world, name)
    before = world.target()
    assert parse_quantity(before["cpu"]).millis >= 500 and world.memory_mib() >= 512
    await world.recommender.save_all()
    world.restart("--recommender-interval=1h")
    world.usage.clear()
    vpa = world.objects["VerticalPodAutoscaler", "n", "web"]
    world.apply(vpa | {"status": {}})
    await world.run(every=0)
    assert world.target() == before


@every_strategy
async def test_it_raises_memory_after_a_kill(world, name):
    await learn_for_a_day(world, name)
    before = world.memory_mib()
    world.kill()
    await world.run()
    assert world.memory_mib() > before


@every_strategy
async def test_its_explanation_ends_at_its_target(world, name):
    await learn_for_a_day(world, name)
    strategy, history = Flags().strategies()[name], world.recommender.model.history
    batch = Batch(history, np.array([0]), DEFAULT_SETTINGS, in_place=False, now=world.clock.at)
    explained = [strategy.explain(batch, resource)[-1].amount for resource in RESOURCES]
    assert explained == [each.amounts[0, TARGET] for each in strategy.estimate(batch)]


@every_strategy
async def test_it_learns_the_same_from_usage_that_is_added_in_batches(monkeypatch, name):
    async def learned():
        world = World()
        world.restart("--recommender-interval=1h")
        for workload in "abc":
            world.deploy(workload, replicas=3, annotations={"snug.vpa/strategy": name})
            world.use(f"{workload}-1", "app", cpu=f"{ord(workload) * 9}m", memory="1Gi")
        await world.run(5, every=HOUR)
        await world.recommender.save_all()
        return world.objects

    whole = await learned()
    monkeypatch.setattr(tracker, "SAMPLES_A_BATCH", 2)
    assert await learned() == whole
