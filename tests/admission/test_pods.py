"""What the webhook makes of a new pod, with the guards on its size."""

import pytest

from tests.support.objects import advice, hpa, node, quota, requests
from tests.support.reviews import admit
from tests.support.scenario import NS, Scenario
from vpa.kube.client import ApiError
from vpa.kube.cluster import Scope
from vpa.sandbox import manifests
from vpa.sandbox.manifests import container

GIB = container(cpu="1", memory="1Gi")


async def admitted(*things, containers=(GIB,), advised, flags=(), replicas=3, **workload):
    world = Scenario(shared=flags)
    world.put(*things)
    world.workload("web", *containers, replicas=replicas, advised=advised, **workload)
    return await world.admitted()


LIMITS = {
    "the ratio, by default": ({}, "300m", "600m"),
    "keep": ({"cpu-limit": "keep"}, "300m", "2"),
    "today's headroom": ({"cpu-limit": "headroom"}, "300m", "1300m"),
    "a stated headroom": ({"cpu-limit": "headroom", "cpu-limit-headroom": "50m"}, "300m", "350m"),
    "remove": ({"cpu-limit": "remove"}, "300m", None),
    "a ceiling": ({"cpu-limit-ceiling": "400m"}, "300m", "400m"),
    "a ceiling below the target": ({"cpu-limit-ceiling": "250m"}, "250m", "250m"),
}


@pytest.mark.parametrize(("settings", "request_", "limit"), LIMITS.values(), ids=LIMITS)
async def test_each_limit_is_its_own_decision(settings, request_, limit):
    app = container(cpu="1", cpu_limit="2", memory="200Mi", memory_limit="400Mi")
    advised = [advice(cpu="300m", memory="300Mi")]
    pod = await admitted(containers=[app], advised=advised, settings=settings)
    limits = requests(pod, side="limits")
    assert (requests(pod)["cpu"], limits.get("cpu"), limits["memory"]) == (request_, limit, "600Mi")


async def test_a_limit_that_a_quota_counts_is_not_removed():
    pod = await admitted(
        quota(NS, {"limits.cpu": "100"}),
        containers=[container(cpu="1", cpu_limit="2")],
        advised=[advice(cpu="300m")],
        settings={"cpu-limit": "remove"},
    )
    assert requests(pod, side="limits") == {"cpu": "600m"}


# Three replicas of 1Gi and a surge of one, with 2Gi advised.
MEMORY = "requests.memory"
HIGH = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
QUOTAS = {
    "no headroom": (quota(NS, {MEMORY: "4Gi"}, used={MEMORY: "2Gi"}), "1Gi"),
    "the short name": (quota(NS, {"memory": "4Gi"}, used={"memory": "2Gi"}), "1Gi"),
    "some headroom": (quota(NS, {MEMORY: "6Gi"}, used={MEMORY: "2Gi"}), "1536Mi"),
    "just enough": (quota(NS, {MEMORY: "8Gi"}, used={MEMORY: "4Gi"}), "2Gi"),
    "a bare pod has the headroom": (quota(NS, {MEMORY: "8Gi"}, used={MEMORY: "5632Mi"}), "1536Mi"),
    "over already": (quota(NS, {MEMORY: "2Gi"}, used={MEMORY: "3Gi"}), "1Gi"),
    "for other pods": (quota(NS, {MEMORY: "1Gi"}, scopes=["Terminating"]), "2Gi"),
    "for another class": (
        quota(NS, {MEMORY: "1Gi"}, scopeSelector={"matchExpressions": [HIGH]}),
        "2Gi",
    ),
    "for these pods": (quota(NS, {MEMORY: "4Gi"}, scopes=["NotTerminating"]), "1Gi"),
}


@pytest.mark.parametrize(("limit", "memory"), QUOTAS.values(), ids=QUOTAS)
async def test_quotas(limit, memory):
    pod = await admitted(limit, advised=[advice(cpu="2", memory="2Gi")])
    assert requests(pod) == {"cpu": "2", "memory": memory}


async def test_a_quota_counts_overhead_init_containers_and_other_workloads():
    unmanaged = manifests.deployment(NS, "other", GIB, replicas=2)
    pod = await admitted(
        quota(NS, {MEMORY: "12Gi"}),
        unmanaged,
        advised=[advice(memory="8Gi")],
        overhead={"memory": "256Mi"},
        initContainers=[container("mesh", memory="256Mi", restartPolicy="Always")],
    )
    assert requests(pod)["memory"] == "2Gi"  # (12Gi - 2Gi) / 4 places, less twice 256Mi.


async def test_under_a_quota_a_decrease_makes_room_for_an_increase():
    pod = await admitted(
        quota(NS, {MEMORY: "8Gi"}),
        containers=[GIB, container("cache", memory="1Gi")],
        advised=[advice(memory="3Gi"), advice("cache", memory="256Mi")],
    )
    assert (requests(pod)["memory"], requests(pod, "cache")["memory"]) == ("1792Mi", "256Mi")


async def test_a_pod_is_not_pushed_under_a_quota_that_did_not_count_it():
    scoped = quota(NS, {"limits.cpu": "100"}, scopes=["NotBestEffort"])
    pod = await admitted(scoped, containers=[container()], advised=[advice(cpu="1")])
    assert requests(pod) == {}


AGENT = manifests.deployment("kube-system", "agent", container(memory="2Gi")) | {
    "kind": "DaemonSet"
}
TAINT = {"key": "gpu", "effect": "NoSchedule"}
LARGE = node("large", memory="64Gi", labels={"size": "large"})
SMALL_ONLY = {"matchExpressions": [{"key": "size", "operator": "DoesNotExist"}]}
AFFINITY = {
    "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [SMALL_ONLY]}
    }
}
# With 7Gi advised: the cluster, the flags, the pod's spec, and whether memory is sized.
NODES = {
    "it fits": ([node("a")], [], {}, True),
    "no nodes are known": ([], [], {}, True),
    "too small": ([node("a", memory="6Gi")], [], {}, False),
    "a DaemonSet takes the room": ([node("a"), AGENT], [], {}, False),
    "its overhead does": ([node("a")], [], {"overhead": {"memory": "2Gi"}}, False),
    "a larger node is there": ([node("a"), LARGE, AGENT], [], {}, True),
    "but tainted": ([node("a"), LARGE | {"spec": {"taints": [TAINT]}}, AGENT], [], {}, False),
    "and tolerated": (
        [node("a", memory="2Gi"), LARGE | {"spec": {"taints": [TAINT]}}],
        [],
        {"tolerations": [{"operator": "Exists"}]},
        True,
    ),
    "but cordoned": ([node("a"), LARGE | {"spec": {"unschedulable": True}}, AGENT], [], {}, False),
    "but not wanted": ([node("a"), LARGE, AGENT], [], {"affinity": AFFINITY}, False),
    "an autoscaler can add one": (
        [node("a"), AGENT],
        ["--largest-node=cpu=8,memory=32Gi"],
        {},
        True,
    ),
    "the guard is off": ([node("a"), AGENT], ["--disable-guards=node-size"], {}, True),
}


@pytest.mark.parametrize(("things", "flags", "spec", "sized"), NODES.values(), ids=NODES)
async def test_advice_that_fits_no_node_leaves_that_resource(things, flags, spec, sized):
    pod = await admitted(*things, flags=flags, advised=[advice(cpu="2", memory="7Gi")], **spec)
    assert requests(pod) == {"cpu": "2", "memory": "7Gi" if sized else "1Gi"}


async def test_a_boost_goes_only_as_far_as_a_node_can_hold():
    pod = await admitted(
        node("a"),
        flags=["--feature-gates=CPUStartupBoost=true"],
        advised=[advice(cpu="2")],
        vpa={"startupBoost": {"cpu": {"type": "Factor", "factor": 5}}},
    )
    assert requests(pod)["cpu"] == "4"


HPAS = {
    "utilisation": (hpa(NS, "web"), {"cpu": "1", "memory": "2Gi"}),
    "of memory": (hpa(NS, "web", "memory"), {"cpu": "690m", "memory": "1Gi"}),
    "a value": (
        hpa(NS, "web", type="AverageValue", averageValue="1"),
        {"cpu": "690m", "memory": "2Gi"},
    ),
    "another workload": (hpa(NS, "api"), {"cpu": "690m", "memory": "2Gi"}),
}


@pytest.mark.parametrize(("horizontal", "sized"), HPAS.values(), ids=HPAS)
async def test_hpas(horizontal, sized):
    assert requests(await admitted(horizontal, advised=[advice(cpu="690m", memory="2Gi")])) == sized


@pytest.mark.parametrize(
    ("limit", "memory"),
    [(node("a"), "1Gi"), (quota(NS, {MEMORY: "28Gi"}), "5Gi"), (LARGE, "7Gi")],
    ids=["node", "quota", "room enough"],
)
async def test_a_sidecar_that_is_injected_after_us_is_made_room_for(limit, memory):
    world = Scenario()
    world.put(limit)
    world.workload("web", GIB, replicas=3, advised=[advice(memory="7Gi")])
    pod = await world.admitted()
    assert requests(pod)["memory"] == "7Gi"
    pod["spec"]["containers"].append(container("mesh", memory="2Gi"))
    _, pod = await admit(world.reviewer, pod)
    assert requests(pod)["memory"] == memory
    assert pod["metadata"]["annotations"]["vpaObservedContainers"] == "app, mesh"


async def test_claims_survive_and_resource_names_are_escaped():
    app = container() | {"resources": {"claims": [{"name": "gpu"}]}}
    target = {"containerName": "app", "target": {"cpu": "1", "example.com/a~b": "2"}}
    pod = await admitted(containers=[app], advised=[target])
    assert pod["spec"]["containers"][0]["resources"] == {
        "claims": [{"name": "gpu"}],
        "requests": {"cpu": "1", "example.com/a~b": "2"},
    }


async def test_a_replica_set_too_new_for_the_cache_is_read_directly():
    world = Scenario()
    world.workload(replicas=0)
    world.remove(world.owners["web"])
    world.client.answers["GET", "/replicasets/web"] = ApiError(503, "away")
    assert requests(await world.admitted())["cpu"] == "100m"
    world.client.answers["GET", "/replicasets/web"] = world.owners["web"]
    assert requests(await world.admitted())["cpu"] == "500m"


async def test_ignored_namespaces_are_checked_in_the_handler_too():
    world = Scenario()
    world.workload(replicas=0)
    world.cluster.scope = Scope(ignored=(NS,))
    assert requests(await world.admitted())["cpu"] == "100m"


async def test_a_stored_vpa_with_a_bad_setting_is_held_still():
    pod = await admitted(advised=[advice(cpu="2")], settings={"cpu-limit": "none"})
    assert requests(pod)["cpu"] == "1"


def vpa(**spec):
    return manifests.vpa(NS, "new", targetRef={"kind": "Deployment", "name": "web"}, **spec)


NEVER_MET = [{"resources": ["CPU"], "changeRequirement": "TargetLowerThanRequests"}]
WARNINGS = {
    "names neither cpu nor memory": vpa(
        mode="Off", updatePolicy={"evictionRequirements": NEVER_MET}
    ),
    "only the first counts": vpa(mode="Off", container_policies=[{"containerName": "app"}] * 2),
    "did you mean app?": vpa(mode="Off", container_policies=[{"containerName": "ap"}]),
    "also the target of web": vpa(),
}


@pytest.mark.parametrize(("said", "thing"), WARNINGS.items(), ids=WARNINGS)
async def test_likely_mistakes_in_a_vpa_are_warned_of(said, thing):
    world = Scenario()
    world.workload(replicas=0)
    response, _ = await admit(world.reviewer, thing)
    (warning,) = response["warnings"]
    assert response["allowed"]
    assert said in warning


async def test_what_is_newly_refused_does_not_block_a_stored_vpa():
    stored = vpa(container_policies=[{"containerName": "*", "controlledResources": ["mem"]}])
    reviewer = Scenario().reviewer
    assert not (await admit(reviewer, stored))[0]["allowed"]
    response, _ = await admit(reviewer, stored, stored)
    assert response["allowed"]
    assert 'Unsupported value: "mem"' in response["warnings"][0]
