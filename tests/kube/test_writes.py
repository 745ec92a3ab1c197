"""Events, statuses and scale look-ups."""

import json

import pytest

from tests.support.offline import Offline, raw
from tests.support.scripted import refusal
from vpa.kube import kinds
from vpa.kube.client import ApiError, connect
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.events import Events
from vpa.kube.scales import Scales
from vpa.kube.status import patch_status
from vpa.model.autoscaler import Autoscaler
from vpa.model.reference import Ref
from vpa.model.status import condition, merge_conditions
from vpa.sandbox import manifests

VPA = Autoscaler("n", "web", uid="1")
FLEET = Ref("n", "Fleet", "web", "example.com")


async def test_repeated_events_fold_until_they_expire(server, client, clock):
    server.play({}, {}, refusal(500), {}, {}, refusal(404), {})
    events = Events(client, "test", clock)
    for message in ("same", "same", "same", "same", "other", "same"):
        await events.emit(kinds.VPA, VPA, "Reason", message)
    assert [(seen.method, json.loads(seen.body)["count"]) for seen in server.seen] == [
        *[("POST", 1), ("PATCH", 2), ("PATCH", 3), ("PATCH", 3)],
        *[("POST", 1), ("PATCH", 4), ("POST", 1)],
    ]


def saying(type_):
    def change(vpa):
        ours = [condition(type_, True)]
        at = "2027-01-01T00:00:00Z"
        return {"conditions": merge_conditions(vpa.status, ours, owned=[type_], instant=at)}

    return change


@pytest.fixture
async def stale(sandbox, namespace, clock):
    """A cluster whose cache holds one real VPA and learns of no change, and that VPA."""
    async with connect(str(sandbox.kubeconfig), agent="test", qps=0, burst=0) as client:
        cluster = Cluster(client, Scope(), clock)
        key = cluster.autoscalers.put(raw(sandbox.apply(manifests.vpa(namespace, "web"))))
        yield cluster, cluster.autoscalers.get(*key)


async def test_two_writers_keep_each_others_conditions(sandbox, namespace, stale):
    await patch_status(*stale, saying("First"))
    await patch_status(*stale, saying("Second"))
    status = sandbox.get("VerticalPodAutoscaler", "web", namespace)["status"]
    assert [each["type"] for each in status["conditions"]] == ["First", "Second"]


@pytest.mark.parametrize("change", ["edited", "re-created", "deleted"])
async def test_a_vpa_that_changed_since_the_pass_gets_no_status(sandbox, namespace, stale, change):
    if change != "edited":
        sandbox.delete("VerticalPodAutoscaler", "web", namespace)
    if change != "deleted":
        sandbox.apply(manifests.vpa(namespace, "web", mode="Off"))
    await patch_status(*stale, saying("Late"))
    assert not any("status" in each for each in sandbox.list("VerticalPodAutoscaler", namespace))


@pytest.mark.parametrize("status, words", [(404, "no status subresource"), (409, "busy")])
async def test_a_status_that_cannot_be_written_is_an_error(status, words):
    world, vpa = Offline(), manifests.vpa("n", "web")
    world.put(vpa)
    world.client.answers = {("PATCH", "/status"): ApiError(status, "busy"), ("GET", "/web"): vpa}
    with pytest.raises(ApiError, match=words):
        await patch_status(world.cluster, *world.cluster.autoscalers, saying("Any"))


@pytest.fixture
def world():
    world = Offline()
    resources = [{"name": "fleets/scale", "kind": "Scale"}, {"name": "fleets", "kind": "Fleet"}]
    world.client.answers = {
        ("GET", "/apis/example.com"): {"versions": [{"groupVersion": "example.com/v2"}]},
        ("GET", "/apis/example.com/v2"): {"resources": resources},
    }
    world.scales = Scales(world.client, world.clock)
    return world


async def replicas_after(world, seconds, answer):
    if isinstance(answer, int):
        answer = {"metadata": {}, "spec": {"replicas": answer}, "status": {"selector": "a=b"}}
    world.client.answers["GET", "/v2/namespaces/n/fleets/web/scale"] = answer
    world.clock.at += seconds
    await world.scales.refresh({FLEET})
    return (found := world.scales.get(FLEET)) and found.replicas


async def test_a_scale_is_believed_for_a_minute_and_discovery_for_five(world):
    steps = [(0, 1), (59, 2), (2, 3), (300, 4)]
    assert [await replicas_after(world, *step) for step in steps] == [1, 1, 3, 4]
    assert len(world.client.sent("GET", "/apis/example.com")) == 2


async def test_a_scale_outlasts_an_outage_but_not_its_object(world):
    steps = [(0, 1), (61, ApiError(503, "busy")), (6, ApiError(404, "gone")), (1, 2), (5, 2)]
    assert [await replicas_after(world, *step) for step in steps] == [1, 1, None, None, 2]


async def test_a_scale_that_nobody_asks_for_is_dropped(world):
    await replicas_after(world, 0, 1)
    world.clock.at += 3601
    other = Ref("n", "Flock", "web", "example.com")
    await world.scales.refresh({other})
    assert world.scales.get(FLEET) is None
    assert world.scales.error(other) == 'no matches for kind "Flock" in group "example.com"'
