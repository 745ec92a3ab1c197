"""When a rollout is tried, and what is said when it is not."""

import json

import pytest

from tests.support.deployments import ROLLOUT, Deployments
from tests.support.neighbours import autoscaler_status
from tests.support.objects import mounting, node, quota, volume
from tests.support.scenario import NS, SMALL
from vpa.kube.wire.workload import decode_workload
from vpa.model.deployment import RESTARTED_ANNOTATION
from vpa.sandbox import manifests

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODES = [node(name, labels={HOST: name, ZONE: "a"}) for name in ("node-1", "node-2")]
# The old pod has 100m, and the new one is to get 500m.
TIGHT = node("node-1", cpu="550m", labels={HOST: "node-1"})


def rolling(surge, unavailable):
    return {
        "spec": {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}
    }


def apart(key, app="web", **more):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    }


def mountable(*modes):
    spec = {"accessModes": modes, "claimRef": {"namespace": NS, "name": "data"}}
    return volume(NS, "data", ZONE, "a") | {"spec": spec}


def pods_quota(hard, used):
    return quota(NS, {"pods": hard}, used={"pods": used})


EITHER = mountable("ReadWriteOnce", "ReadOnlyMany")
READING = {"name": "read", "persistentVolumeClaim": {"claimName": "data", "readOnly": True}}
DISK = {"volumes": [{"name": "data", "gcePersistentDisk": {"pdName": "d"}}]}
PORT = {"container": SMALL | {"ports": [{"containerPort": 80, "hostPort": 8080}]}}
# The workload, what else there is, and why no rollout is tried.
CASES = {
    "the default strategy": ({}, [], ""),
    "Recreate": ({"spec": {"strategy": {"type": "Recreate"}}}, [], "strategy is Recreate"),
    "no surge": (rolling(0, 1), [], "maxSurge is 0"),
    "a surge, but the old pod goes at once": (rolling(1, 1), [], "maxUnavailable comes to 1"),
    "a share that rounds down": (rolling("1%", "99%"), [], ""),
    "paused": ({"spec": {"paused": True}}, [], "is paused"),
    "the host's network": ({"hostNetwork": True}, [], "the host's network"),
    "a host port": (PORT, [], "host port 8080"),
    "a disk": (DISK, [], "the volume data is a disk"),
    "ReadWriteOnce": (mounting("data"), [mountable("ReadWriteOnce")], "can mount Persistent"),
    "ReadWriteOncePod": (mounting("data"), [mountable("ReadWriteOncePod")], "can mount Persistent"),
    "ReadWriteMany": (mounting("data"), [mountable("ReadWriteMany"), *NODES], ""),
    "ReadOnlyMany": (mounting("data"), [mountable("ReadOnlyMany")], ""),
    "a choice of modes": (mounting("data"), [EITHER], "can mount Persistent"),
    "a choice of modes, to read": ({"volumes": [READING]}, [EITHER], ""),
    "a choice of modes, to read and to write": (
        {"volumes": [READING, *mounting("data")["volumes"]]},
        [EITHER],
        "can mount Persistent",
    ),
    "ReadWriteOnce, to read": ({"volumes": [READING]}, [mountable("ReadWriteOnce")], "can mount"),
    "a quota of pods": ({}, [pods_quota("3", "3")], "ResourceQuota team has no room"),
    "a quota with a pod to spare": ({}, [pods_quota("3", "2")], ""),
    "room only in the old pod's place": ({}, [TIGHT], "no node has room for one more pod"),
    "room on another node": ({}, [TIGHT, NODES[1]], ""),
    "room on a node that it may not have": ({"nodeName": "node-1"}, [TIGHT, NODES[1]], "no node"),
    "apart, with one node": (apart(HOST), NODES[:1], "anti-affinity leaves no node"),
    "apart, with two nodes": (apart(HOST), NODES, ""),
    "apart, with one zone": (apart(ZONE), NODES, "anti-affinity leaves no node"),
    "apart from others": (apart(ZONE, "db"), NODES, ""),
    "apart within a revision": (apart(ZONE, matchLabelKeys=["pod-template-hash"]), NODES, ""),
}


def lone(*things, flags=(), **workload):
    world = Deployments(*flags)
    world.client.answers["GET", "/configmaps/cluster-autoscaler-status"] = autoscaler_status((1, 1))
    world.put(*things)
    return world.start(**workload)


async def refusal(world):
    """Why it has not started a rollout. It must then have done what it does without the setting."""
    assert await world.run() == []
    if world.patches:
        return ""
    assert world.reason() == "TooFewReplicas"
    return world.condition()["message"].partition("; no rollout is tried since ")[2] or "?"


@pytest.mark.parametrize("workload, things, why", CASES.values(), ids=CASES)
async def test_what_stands_in_a_rollouts_way(workload, things, why):
    said = await refusal(lone(*things, **workload))
    assert why in said if why else not said


async def test_a_quota_must_have_room_for_the_whole_new_pod():
    full = quota(NS, {"requests.memory": "1Gi"}, used={"requests.memory": "900Mi"})
    assert "ResourceQuota team has no room" in await refusal(lone(full))


def three(*things, **workload):
    return lone(*things, replicas=3, vpa={"updatePolicy": {"minReplicas": 4}}, **workload)


# Three pods of 100m on node-1 are to get 500m each.
PEAKS = {
    "just enough": ([1600], True),
    "enough only once the last old pod has gone": ([1599], False),
    "enough on two nodes": ([1100, 500], True),
    "enough only in sum": ([1050, 950], False),
}


@pytest.mark.parametrize("millis, fits", PEAKS.values(), ids=PEAKS)
async def test_the_nodes_must_have_room_for_the_peak(millis, fits):
    nodes = [node(f"node-{n}", cpu=f"{each}m") for n, each in enumerate(millis, 1)]
    said = await refusal(three(*nodes))
    assert not said if fits else "the nodes have no room for all new pods" in said


@pytest.mark.parametrize("last, fits", [("550m", True), ("450m", False)])
async def test_pods_that_keep_apart_need_a_node_each_at_the_peak(last, fits):
    cpus = {"node-1": "8", "node-2": "8", "node-3": last, "node-4": "8"}
    nodes = [node(name, cpu=cpu, labels={HOST: name}) for name, cpu in cpus.items()]
    world = three(*nodes, **apart(HOST))
    for pod, name in zip(world.of(), cpus, strict=False):
        pod["spec"]["nodeName"] = name
        world.put(pod)
    said = await refusal(world)
    assert not said if fits else "the nodes have no room for all new pods" in said


@pytest.mark.parametrize("hard, fits", [("2600m", True), ("2599m", False)])
async def test_a_quota_must_have_room_for_the_peak(hard, fits):
    limit = quota(NS, {"requests.cpu": hard}, used={"requests.cpu": "1300m"})
    said = await refusal(three(limit))
    assert not said if fits else "ResourceQuota team has no room for all new pods" in said


async def test_a_node_that_can_be_added_is_room_for_the_peak():
    world = three(node("node-1", cpu="900m"))
    world.client.answers["GET", "/configmaps/cluster-autoscaler-status"] = autoscaler_status((1, 9))
    assert not await refusal(world)


async def test_a_node_that_can_be_added_is_room():
    world = lone(TIGHT)
    world.client.answers["GET", "/configmaps/cluster-autoscaler-status"] = autoscaler_status((1, 9))
    assert not await refusal(world)


STATUSES = {
    "not observed": ({"observedGeneration": 0}, "has not seen its latest spec"),
    "an old pod is left": ({"replicas": 2}, "not fully rolled out"),
    "no new pod yet": ({"updatedReplicas": 0}, "not fully rolled out"),
}


@pytest.mark.parametrize("status, why", STATUSES.values(), ids=STATUSES)
async def test_a_deployment_in_motion_is_left_to_it(status, why):
    world = lone()
    world.edit({"status": status})
    assert why in await refusal(world)
    assert not await refusal(world)


async def test_another_kind_is_evicted_and_told_why():
    world = Deployments()
    world.workload(kind="StatefulSet", settings=ROLLOUT)
    assert len(await super(Deployments, world).run()) == 1
    assert world.condition()["message"].endswith("the VPA's target is not a Deployment")
    assert dict(world.events())["Replacing"].endswith("the VPA's target is not a Deployment")


async def test_the_permission_is_asked_for_again():
    world = lone()
    world.permitted = False
    assert "updater.patchDeployments" in await refusal(world)
    world.permitted = True
    assert not await refusal(world)


async def test_none_starts_without_a_record():
    assert "can keep no record" in await refusal(Deployments(records=False).start())


async def test_volumes_that_cannot_be_seen_are_not_taken_to_be_shared():
    blind = "--disable-guards=node-size,last-pod,room,drain"
    world = lone(mountable("ReadWriteMany"), flags=[blind], **mounting("data"))
    assert "are not known" in await refusal(world)


async def test_without_the_setting_nothing_is_asked_or_said():
    world = lone(settings={"replace-by": "eviction"})
    assert await refusal(world) == "?"
    assert not [r for r in world.client.requests if "review" in r.path or "deploy" in r.path]


def revision(annotations):
    """Of a template as the API server writes it: compact, sorted, and without an empty map."""
    thing = manifests.deployment(NS, "web", annotations=dict(sorted(annotations.items())))
    if not annotations:
        del thing["spec"]["template"]["metadata"]["annotations"]
    return decode_workload("Deployment", json.dumps(thing, separators=",:").encode()).revision


OTHERS = [{}, {"a": "1"}, {"z": "1"}, {"a": f'"{RESTARTED_ANNOTATION}":"x",', "z": "1"}]


@pytest.mark.parametrize("others", OTHERS)
def test_only_our_own_annotation_leaves_the_revision_as_it_is(others):
    assert revision(others | {RESTARTED_ANNOTATION: "now"}) == revision(others)
    assert revision(others | {"kubectl.kubernetes.io/restartedAt": "now"}) != revision(others)
