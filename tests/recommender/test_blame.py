"""Which limit a kill is counted against, when the pod has been resized."""

import copy
import logging

import pytest

from tests.support.recommending import MIB
from vpa.model.pod import RESIZED_ANNOTATION, UNCONFIRMED_ANNOTATION
from vpa.model.times import format_instant
from vpa.sandbox.manifests import container


class Story:
    """One container that starts with 256Mi, told a status at a time."""

    def __init__(self, world, caplog):
        caplog.set_level(logging.INFO, "snug")
        self.world, self._caplog = world, caplog
        world.deploy("web", container(memory="256Mi", memory_limit="256Mi"))
        world.use("web-0", cpu="1", memory="100Mi")
        self.pod = copy.deepcopy(world.objects["Pod", "n", "web-0"])
        self.status = {"name": "app"}
        self.pod["status"]["containerStatuses"] = [self.status]
        self.start()

    def start(self):
        self.status["lastState"] = self.status.get("state", {})
        self.status["state"] = {"running": {"startedAt": format_instant(self.world.clock.at)}}
        self.tell()

    def end(self, exit_code=137):
        ended = {"reason": "OOMKilled", "exitCode": exit_code}
        ended |= self.status["state"]["running"] | {
            "finishedAt": format_instant(self.world.clock.at)
        }
        self.status["state"] = {"terminated": ended}
        self.tell()

    def resize(self, memory):
        resources = container(memory=memory, memory_limit=memory)["resources"]
        self.pod["spec"]["containers"][0]["resources"] = self.status["resources"] = resources
        self.pod["metadata"]["annotations"][RESIZED_ANNOTATION] = "true"
        self.tell()

    def tell(self):
        self.world.apply(copy.deepcopy(self.pod))
        self.world.clock.at += 30

    async def blamed(self):
        """In Mi, for each kill so far. At these sizes a bump adds 100Mi."""
        await self.world.run()
        counted = (r.fields for r in self._caplog.records if "need_bytes" in r.fields)
        return [each["need_bytes"] // MIB - 100 for each in counted]


@pytest.fixture
async def story(world, caplog):
    story = Story(world, caplog)
    await world.run()
    return story


async def test_a_limit_that_came_while_it_ran_counts(story):
    story.resize("400Mi")
    story.end()
    assert await story.blamed() == [400]


async def test_one_that_came_while_it_was_stopped_counts_once_it_is_confirmed(story):
    story.end()
    for memory in ("356Mi", "400Mi"):
        story.resize(memory)
        story.start()
        story.end()
    story.start()
    story.resize("399Mi")
    story.end()
    assert await story.blamed() == [256, 256, 256, 399]


async def test_a_pending_lower_limit_is_not_blamed_for_the_run_before_it(story):
    story.pod["spec"]["containers"][0] = container(memory="120Mi", memory_limit="120Mi")
    story.status["resources"] = container(memory="256Mi", memory_limit="256Mi")["resources"]
    story.tell()
    del story.status["resources"]
    story.end()
    assert await story.blamed() == [256]


@pytest.mark.parametrize("exit_code", [0, 1])
async def test_an_exit_long_after_a_childs_kill_is_blamed_on_the_least_of_that_run(
    story, exit_code
):
    story.resize("356Mi")
    story.resize("400Mi")
    story.end(exit_code)
    story.start()
    story.end(exit_code)
    assert await story.blamed() == [256, 400]


async def test_a_new_recommender_is_told_by_the_updaters_annotation(story):
    annotations = story.pod["metadata"]["annotations"]
    story.end()
    annotations[UNCONFIRMED_ANNOTATION] = (
        '{"app":{"requests":{"memory":"256Mi"},"limits":{"memory":"256Mi"}}}'
    )
    story.resize("400Mi")
    await story.blamed()
    story.world.restart()
    story.start()
    story.end()
    del annotations[UNCONFIRMED_ANNOTATION]
    story.start()
    story.end()
    assert await story.blamed() == [256, 256, 400]


@pytest.mark.parametrize("text", ["", "{", "[]", '{"app": 1}', '{"app":{"limits":{"memory":"x"}}}'])
async def test_a_garbled_annotation_is_no_annotation(story, text):
    story.pod["metadata"]["annotations"][UNCONFIRMED_ANNOTATION] = text
    story.end()
    assert await story.blamed() == [256]


async def test_a_childs_kill_is_blamed_on_the_least_between_its_two_scrapes(story):
    clock, kills = story.world.clock, story.world.recommender._kills
    before = clock.at - 5
    story.resize("400Mi")
    for since in (before, clock.at - 5):
        kills.note_child_kill("n", "web-0", "app", since=since, at=clock.at)
    assert await story.blamed() == [256, 400]


async def test_a_kill_that_both_status_and_counter_show_counts_once(story):
    clock, kills = story.world.clock, story.world.recommender._kills
    story.end()
    kills.note_child_kill("n", "web-0", "app", since=clock.at - 60, at=clock.at)
    assert await story.blamed() == [256]


async def test_a_childs_kill_is_not_blamed_on_the_next_pod_of_that_name(story):
    world, at = story.world, story.world.clock.at - 5
    world.delete("Pod", "web-0")
    await world.run()
    world.add_pod("web-0", "web", container(memory="1Gi", memory_limit="1Gi"))
    world.recommender._kills.note_child_kill("n", "web-0", "app", since=at - 30, at=at)
    assert await story.blamed() == []


async def test_nor_on_the_one_before(story):
    world = story.world
    world.delete("Pod", "web-0")
    world.add_pod("web-0", "web", container(memory="300Mi", memory_limit="300Mi"))
    world.use("web-0", cpu="1", memory="100Mi")
    at = world.clock.at + 30
    world.recommender._kills.note_child_kill("n", "web-0", "app", since=at - 15, at=at)
    assert await story.blamed() == [300]
