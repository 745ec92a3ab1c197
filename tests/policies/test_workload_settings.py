"""Settings on a workload, opting out, and the warnings about a workload's containers."""

import copy

import pytest

from tests.admission.test_quota_neighbours import (
    IF_IT_SHRINKS,
    IF_IT_STAYS,
    beside_a_neighbour,
    share,
)
from tests.support.objects import advice, namespaced, policy, requests
from tests.support.recommending import World
from tests.support.reviews import admit
from tests.support.scenario import NS, SMALL, Scenario, reference
from tests.updater.test_boost import boosted, removes_the_annotation
from vpa.model.guardrails import APPLIED_ANNOTATION
from vpa.sandbox import manifests

UP, DOWN, OUT, IN = (
    {"direction": "up"},
    {"direction": "down"},
    {"opt-out": "true"},
    {"opt-out": "false"},
)


def annotated(thing, settings):
    annotations = {f"snug.vpa/{name}": text for name, text in settings.items()}
    return thing | {"metadata": thing["metadata"] | {"annotations": annotations}}


def annotate(world, settings, kind="Deployment", name="web"):
    world.put(annotated(world.stored[kind, NS, name], settings))


def order(action):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"action": action, "targetRef": target, "since": "2027-01-15T08:00:00Z"}
    return namespaced("snug.vpa/v1alpha1", "VerticalPodAutoscalerOverride", NS, "web", **spec)


# The advice is to grow. The settings of a policy, the workload and the VPA, and the reason.
PRECEDENCE = {
    "the workload's counts": ({}, DOWN, {}, "Direction"),
    "it beats a policy": (DOWN, UP, {}, "InProgress"),
    "the VPA beats it": ({}, DOWN, UP, "InProgress"),
    "one setting at a time": (DOWN, {"paused": "false"}, {}, "Direction"),
    "a wrong value": ({}, {"direction": "sideways"}, UP, "InvalidSettings"),
    "a wrong name": ({}, {"optout": "true"}, {}, "InvalidSettings"),
    "Snug's other annotations": ({}, {"reset": "x", "original-resources": "{}"}, {}, "InProgress"),
    "opting out": ({}, OUT, {}, "OptedOut"),
    "beats the VPA too": (IN, OUT, IN, "OptedOut"),
    "and a pause": ({}, OUT, {"paused": "true"}, "OptedOut"),
    "on the VPA": ({}, IN, OUT, "OptedOut"),
    "by a policy": (OUT, {}, {}, "OptedOut"),
    "from which a workload opts in": (OUT, IN, {}, "InProgress"),
}


@pytest.mark.parametrize(("shared", "own", "vpas", "reason"), PRECEDENCE.values(), ids=PRECEDENCE)
async def test_whose_setting_counts(shared, own, vpas, reason):
    world, grows = Scenario(), reason == "InProgress"
    world.put(policy("all", settings=shared))
    world.workload(settings=vpas)
    annotate(world, own)
    assert (len(await world.run()), world.reason()) == (grows, reason)
    assert requests(await world.admitted())["cpu"] == ("500m" if grows else "100m")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"cpu-limit": "none"}, "Deployment web: snug.vpa/cpu-limit: "),
        (OUT, "remove snug.vpa/opt-out from Deployment web"),
    ],
)
async def test_the_message_names_the_workload_and_the_next_pass_follows_an_edit(settings, said):
    world = Scenario()
    world.workload()
    annotate(world, settings)
    assert await world.run_times(3) == []
    assert said in world.condition()["message"]
    annotate(world, {})
    assert len(await world.run()) == 1


@pytest.mark.parametrize("target", ["Deployment", "ReplicaSet"])
async def test_a_replica_sets_copy_does_not_outlive_the_deployments_annotation(target):
    world = Scenario()
    world.workload(advised=None)
    world.autoscaler("web", reference(world.stored[target, NS, "web"]), [advice(cpu="500m")])
    for kind in ("Deployment", "ReplicaSet"):
        annotate(world, OUT, kind)
    assert (await world.run(), world.reason()) == ([], "OptedOut")
    annotate(world, {})
    assert len(await world.run()) == 1
    assert "IgnoredAnnotation" not in dict(world.events())


async def test_opting_out_outlasts_a_target_that_is_briefly_gone():
    world = Scenario()
    world.workload()
    annotate(world, OUT)
    world.remove(deployment := world.stored["Deployment", NS, "web"])
    assert (await world.run(), world.reason()) == ([], "OptedOut")
    world.put(annotated(deployment, {}))
    assert len(await world.run()) == 1


async def test_opting_out_in_mid_pass_spares_the_pod():
    world = Scenario()
    world.workload()
    listed = world.client.answers["GET", "/pods"]
    world.client.answers["GET", "/pods"] = lambda request: annotate(world, OUT) or listed(request)
    assert await world.run() == []


async def test_a_boost_is_taken_back_without_the_advice_and_no_new_one_is_given():
    world, pod = await boosted()
    annotate(world, OUT)
    assert requests(await world.admitted()) == {"cpu": "100m", "memory": "200Mi"}
    world.advise(advice(cpu="900m", memory="900Mi"))
    assert await world.run_times(2) == []
    assert removes_the_annotation(world)
    world.answer_resize(pod)
    assert requests(pod) == {"cpu": "100m", "memory": "300Mi"}


@pytest.mark.parametrize("typo", [{}, {"direction": "sideways"}], ids=["sound", "with a typo"])
async def test_opting_out_beats_a_stop_but_not_a_revert(typo):
    world = Scenario()
    await world.replace(world.workload())
    await world.run()
    world.put(order("Stop"))
    assert requests(await world.admitted())["cpu"] == "500m"
    annotate(world, OUT | typo)
    assert requests(await world.admitted())["cpu"] == "100m"
    assert await world.run() == []
    world.put(order("Revert"))
    assert len(await world.run()) == 1


async def test_a_job_that_opts_out_is_not_sized_for_its_queue():
    world = Scenario()
    job = manifests.job(NS, "once", SMALL)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "batch"}
    job["spec"]["suspend"] = True
    world.autoscaler("once", reference(job), [advice(cpu="500m")])
    answers = [(await admit(world.reviewer, annotated(job, each)))[0] for each in ({}, OUT)]
    assert ["patch" in each for each in answers] == [True, False]


@pytest.mark.parametrize("settings", [UP, OUT])
async def test_a_neighbours_share_of_a_quota_follows_at_once(settings):
    world = beside_a_neighbour()
    for each, expected in (({}, IF_IT_SHRINKS), (settings, IF_IT_STAYS), ({}, IF_IT_SHRINKS)):
        annotate(world, each, "StatefulSet", "db")
        assert await share(world) == expected


async def test_the_recommender_follows_them_and_learns_while_a_workload_is_out_or_gone():
    world = World()
    world.deploy()
    await world.run(2)
    assert world.target()["cpu"] == "587m"
    web = world.objects["Deployment", "n", "web"]
    world.apply(annotated(web, OUT | {"cpu-margin": "1"}))
    await world.run()
    assert world.target()["cpu"] == "1022m"
    world.delete("Deployment", "web")
    await world.run()
    assert world.target()["cpu"] == "1022m"
    world.apply(annotated(web, {"cpu-margin": "much"}))
    await world.run()
    assert "Deployment web: snug.vpa/cpu-margin" in world.conditions()["ConfigUnsupported"][2]


async def test_settings_that_do_not_count_where_they_are_are_warned_of():
    world = Scenario()
    world.workload(mode="Off", annotations={"snug.vpa/opt-out": "true"})
    annotate(world, {"reset": "now"})
    await world.run()
    assert world.reason() == "UpdateMode"
    assert [message for reason, message in world.events() if reason == "IgnoredAnnotation"] == [
        "snug.vpa/opt-out does not count on the pod template; put it on Deployment web itself",
        "snug.vpa/reset does not count on Deployment web; use `vpa reset`",
    ]


async def test_so_are_those_below_the_target():
    world = Scenario()
    world.workload(kind="StatefulSet", advised=None)
    above = {"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "controller": True}
    owned = annotated(world.owners["web"], OUT)
    owned["metadata"]["ownerReferences"] = [above]
    world.put(owned)
    world.autoscaler("web", above, [], mode="Off")
    await world.run()
    assert "opt-out does not count on a StatefulSet" in dict(world.events())["IgnoredAnnotation"]


# The name in `containerPolicies`, whether a pod runs, and whether the updater and the webhook warn.
CONTAINERS = {
    "an injected sidecar": ("istio-proxy", True, False, False),
    "one with no pod to show it": ("istio-proxy", False, False, False),
    "a name that no pod has": ("linkerd-proxy", True, True, False),
    "a misspelt name": ("ap", True, True, True),
    "one with no pod": ("ap", False, True, True),
}


@pytest.mark.parametrize(("name", "runs", "event", "warning"), CONTAINERS.values(), ids=CONTAINERS)
async def test_which_containers_are_unknown(name, runs, event, warning):
    world, named = Scenario(), [{"containerName": name, "mode": "Off"}]
    world.workload(mode="Off", replicas=0, vpa={"container_policies": named})
    if runs:
        pod = world.blank_pod("web")
        pod["spec"]["containers"].append(manifests.container("istio-proxy"))
        world.add_pod(pod)
    response, _ = await admit(world.reviewer, copy.deepcopy(world.vpas["web"]))
    await world.run()
    assert ("UnknownContainer" in dict(world.events()), "warnings" in response) == (event, warning)


async def test_a_policy_may_name_a_container_that_only_some_workloads_have():
    world = Scenario()
    world.workload(mode="Off", vpa={"container_policies": [{"containerName": "proxy"}]})
    given = '{"given": {"containerPolicies": [{"containerName": "proxy"}]}}'
    world.vpas["web"]["metadata"]["annotations"][APPLIED_ANNOTATION] = given
    world.put(world.vpas["web"])
    await world.run()
    assert (world.reason(), world.events()) == ("UpdateMode", [])
