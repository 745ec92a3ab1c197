"""What `vpa plan` makes of `replace-by: rollout`."""

import pytest

from kubectl_vpa.plan.hypothesis import Hypothesis
from kubectl_vpa.plan.planning import make_plan
from tests.support.deployments import Deployments
from tests.support.offline import RecordingClient
from tests.support.scenario import NS
from tests.updater.test_rollouts import LARGE, SHRINK, never_ready
from vpa.kube import kinds
from vpa.kube.cluster import Cluster, Scope
from vpa.model.selector import Selector


async def planned(world):
    client = RecordingClient()
    for kind in (kinds.POD, kinds.VPA, kinds.STATE, *kinds.WORKLOADS):
        items = [each for each in world.stored.values() if each["kind"] == kind.name]
        client.answers["GET", kind.path(NS)] = {"items": items}
    return await make_plan(Cluster(client, Scope(NS), world.clock), Hypothesis(), Selector(), None)


def fates(plan):
    return [
        (g.action, len(g.names), g.containers[0].after.requests) for g in plan.workloads[0].pods
    ]


GROWN, SHRUNK = {"cpu": 500, "memory": 200 * 2**20}, {"cpu": 100, "memory": 400 * 2**20}


@pytest.mark.parametrize("replicas", [1, 3])
async def test_a_rollout_is_no_eviction_and_no_outage(replicas):
    plan = await planned(Deployments().start(replicas=replicas))
    assert fates(plan) == [("rollout", replicas, GROWN)]
    assert (plan.totals.pods_rolled_out, plan.totals.pods_evicted) == (replicas, 0)
    assert "OnlyReplica" not in [each.reason for each in plan.workloads[0].cautions]


async def test_the_first_of_several_replicas_to_be_smaller_is_evicted():
    plan = await planned(Deployments().start(LARGE, replicas=3, **SHRINK))
    assert fates(plan) == [("evict", 1, SHRUNK), ("rollout", 2, SHRUNK)]


async def test_what_stands_in_its_way_is_named():
    plan = await planned(Deployments().start(hostNetwork=True))
    (hold,) = plan.workloads[0].holds
    assert hold.message.endswith("no rollout is tried since its pods use the host's network")


async def test_one_that_is_under_way_is_taken_to_go_well():
    world = Deployments().start()
    never_ready(world)
    await world.step(2)
    plan = await planned(world)
    assert (fates(plan), plan.workloads[0].holds) == ([("finish", 1, GROWN)], [])
