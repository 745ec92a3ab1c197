"""Whichever pass of a rollout the plan is made in, it names the size that the pods end with."""

import pytest

from kubectl_vpa.plan.hypothesis import Hypothesis
from kubectl_vpa.plan.planning import make_plan
from tests.cluster.test_plan import LARGE, SHRINK, size
from tests.support.objects import advice, restarts_for
from tests.support.offline import RecordingClient
from tests.support.scenario import NS, SMALL, Scenario
from vpa.kube import kinds
from vpa.kube.cluster import Cluster, Scope
from vpa.model.selector import Selector
from vpa.sandbox import manifests

IN_PLACE = "InPlaceOrRecreate"
QUICK = {"probation-passes": "2"}
JAVA = LARGE | {"env": [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx600m"}]}
REMOVE = {"cpu-limit": "remove"}
CASES = {
    "evictions": (SMALL, {}),
    "evictions on probation": (LARGE, {"advised": [SHRINK], "settings": QUICK}),
    "evictions in steps": (
        LARGE,
        {"advised": [SHRINK], "settings": QUICK | {"max-decrease": "50%"}},
    ),
    "resizes on probation": (LARGE, {"advised": [SHRINK], "settings": QUICK, "mode": IN_PLACE}),
    "resizes that restart": (SMALL | {"resizePolicy": restarts_for("cpu")}, {"mode": IN_PLACE}),
    "a heap's floor": (JAVA, {"advised": [SHRINK], "settings": QUICK, "mode": IN_PLACE}),
    "a limit that is removed": (LARGE, {"advised": [SHRINK], "settings": QUICK | REMOVE}),
    "first requests": (
        manifests.container(),
        {"advised": [advice(cpu="50m", memory="90Mi")], "mode": IN_PLACE},
    ),
}


async def planned(scenario):
    client = RecordingClient()
    client.answers["GET", "/api/v1"] = {"resources": [{"name": "pods/resize"}]}
    for kind in (kinds.POD, kinds.VPA, kinds.STATE, *kinds.WORKLOADS):
        items = [each for each in scenario.stored.values() if each["kind"] == kind.name]
        client.answers["GET", kind.path(NS)] = {"items": items}
    cluster = Cluster(client, Scope(NS), scenario.clock)
    (row,) = (await make_plan(cluster, Hypothesis(), Selector(), None)).workloads
    assert row.holds == []
    ends = (group.containers[0].after for group in row.pods for _ in group.names)
    return [{"requests": each.requests, "limits": each.limits} for each in ends]


@pytest.mark.parametrize("container, vpa", CASES.values(), ids=CASES)
async def test_a_rollout_under_way_is_no_hold(container, vpa):
    scenario = Scenario()
    scenario.workload("web", container, replicas=3, **vpa)
    at_first = [size(pod) for pod in scenario.pods.values()]
    plans, starting = [], []
    for _ in range(11):
        plans.append(await planned(scenario))
        for pod in starting:
            scenario.set_state(pod, "ready")
        starting = await scenario.replace(await scenario.run(), "starting")
        plans.append(await planned(scenario))
        for pod in scenario.resized:
            scenario.answer_resize(pod)
    end = [size(pod) for pod in scenario.pods.values()]
    assert end != at_first
    assert plans == [end] * len(plans)
