"""The work on a workload grows with its pods, and not with their square. Nothing here is timed."""

import cProfile
import pstats
from unittest import mock

from tests.support.applications import MIB, App, Applications
from tests.support.objects import advice
from updater.plan import trials
from updater.plan.guards import probation
from updater.progress.probation import review
from vpa.sandbox.manifests import container

PODS = 40


def shrinking():
    world, pod = Applications(), container(memory="1000Mi", memory_limit="1000Mi")
    smaller = [advice(memory="400Mi")]
    world.deploy(App(), pod, advised=smaller, mode="InPlaceOrRecreate", replicas=PODS)
    return world


async def test_pods_that_may_not_be_the_first_do_not_each_look_at_all_others():
    world = shrinking()
    for pod in world.of()[: PODS // 3]:
        world.end(pod, "Error")
        world.run_pod(pod, App(), "web")
    with cProfile.Profile() as profile:
        await world.step()
    files = probation.__file__, trials.__file__
    steps = sum(n for (file, *_), (n, *_) in pstats.Stats(profile).stats.items() if file in files)
    assert world.sizes().count(400 * MIB) == 1
    assert PODS < steps < 6 * PODS


async def test_a_review_does_not_copy_all_watches_for_each_one_that_changes():
    world = shrinking()
    await world.until(lambda: world.sizes()[-1] == 400 * MIB)
    with mock.patch.object(review, "replace", wraps=review.replace) as changes:
        await world.step()
    copied = sum(len(each.kwargs.get("watches", ())) for each in changes.call_args_list)
    assert PODS <= copied <= 2 * PODS
