"""AutoscalingPolicies: the rules by table, and then with all three programs."""

import asyncio
from pathlib import Path

import pytest
import yaml

from recommender.policies.controller import PolicyController
from recommender.policies.plan import autoscaler_name
from tests.cluster.stage import FAST, VPA, Stage, names, wait_for_lease
from tests.support.objects import policy, requests
from tests.support.offline import Offline, raw
from tests.support.scenario import NS, Scenario
from vpa.kube.client import ApiError
from vpa.kube.policies import Policies
from vpa.kube.wire.policy import decode_policy
from vpa.model.quantity import parse_quantity
from vpa.model.reference import Ref
from vpa.model.settings import DEFAULT_SETTINGS, Settings, override
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.sandbox import CRD_DIRECTORY

KIND = "AutoscalingPolicy"
SAMPLE = yaml.safe_load((Path(__file__).parent / "samples" / "v1alpha1.yaml").read_text())


def test_the_schema_has_exactly_the_settings():
    crd = yaml.safe_load((CRD_DIRECTORY / "autoscalingpolicies.yaml").read_text())
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    aliases = {field.alias for field in Settings.model_fields.values()}
    assert spec["properties"]["settings"]["properties"].keys() == aliases


def test_the_stored_sample_is_accepted_and_read_whole(sandbox):
    stored = sandbox.dry_run(SAMPLE)
    assert stored["spec"] == SAMPLE["spec"]
    read = decode_policy(raw(stored))
    assert (read.priority, read.creates, read.kinds) == (
        10,
        "InPlaceOrRecreate",
        ("Deployment", "StatefulSet"),
    )
    assert (str(read.namespaces), str(read.workloads)) == (
        "stage in (sample)",
        "tier notin (database)",
    )
    settings = override(DEFAULT_SETTINGS, read.settings)
    assert (settings.paused, settings.direction) == (False, "up")
    assert settings.min_history_before_decrease == 7 * 86400
    assert settings.limit("cpu") == ("remove", None, parse_quantity("4"))
    assert settings.limit("memory") == ("headroom", parse_quantity("256Mi"), None)


REFUSED = {
    "direction": {"settings": {"direction": "sideways"}},
    "min-history-before-decrease": {"settings": {"min-history-before-decrease": "a week"}},
    "cpu-limit-ceiling": {"settings": {"cpu-limit-ceiling": "2 cores"}},
    "updateMode": {"createAutoscalers": {"updateMode": False}},
    "need values": {"workloadSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
    "kinds": {"kinds": ["deployment"]},
}


@pytest.mark.parametrize(("named", "spec"), REFUSED.items(), ids=REFUSED)
def test_the_schema_refuses(sandbox, named, spec):
    with pytest.raises(ApiError, match=named):
        sandbox.dry_run(policy("wrong", **spec))


UP, DOWN = {"settings": {"direction": "up"}}, {"settings": {"direction": "down"}}
ELSEWHERE = {"matchLabels": {"team": "other"}}
# The advice is to grow, and the flag says down only.
PRECEDENCE = {
    "a policy beats the flag": ([policy("a", **UP)], {}, True),
    "an annotation beats a policy": ([policy("a", **UP)], {"direction": "down"}, False),
    "the higher priority wins": ([policy("a", **DOWN), policy("b", priority=1, **UP)], {}, True),
    "then the first name": ([policy("a", **DOWN), policy("b", **UP)], {}, False),
    "one setting at a time": (
        [policy("a", settings={"paused": False}), policy("b", **UP)],
        {},
        True,
    ),
    "its namespace's labels": (
        [policy("a", namespaceSelector={"matchLabels": {"team": "x"}}, **UP)],
        {},
        True,
    ),
    "another namespace": ([policy("a", namespaceSelector=ELSEWHERE, **UP)], {}, False),
    "another workload": ([policy("a", workloadSelector=ELSEWHERE, **UP)], {}, False),
    "another kind": ([policy("a", kinds=["StatefulSet"], **UP)], {}, False),
}


@pytest.mark.parametrize(("policies", "settings", "grows"), PRECEDENCE.values(), ids=PRECEDENCE)
async def test_whose_setting_counts(policies, settings, grows):
    world = Scenario(shared=["--settings=direction=down"])
    world.put(manifests.namespace(NS, {"team": "x"}), *policies)
    world.workload(settings=settings)
    assert len(await world.run()) == grows
    assert requests(await world.admitted())["cpu"] == ("500m" if grows else "100m")


async def test_a_value_that_the_schema_lets_through_holds_the_vpa_and_names_the_policy():
    world = Scenario()
    world.put(policy("zero", settings={"cpu-limit-ceiling": "0"}))
    world.workload()
    assert await world.run() == []
    assert "AutoscalingPolicy zero: cpu-limit-ceiling" in world.condition()["message"]


def managed(target="web", owner="all", **meta):
    vpa = manifests.vpa(NS, target, mode="Off")
    reference = {"apiVersion": "snug.vpa/v1alpha1", "kind": KIND, "name": owner, "controller": True}
    reference["uid"] = ""
    vpa["metadata"] |= {"name": f"{target}-deployment", "ownerReferences": [reference], **meta}
    return vpa


ALL = policy("all", createAutoscalers={})
WEB = manifests.deployment(NS, "web")
OPTED_OUT = WEB | {"metadata": WEB["metadata"] | {"annotations": {"snug.vpa/opt-out": "true"}}}
HAND_WRITTEN = manifests.vpa(NS, "web")
WRITES = {
    "a workload gets one": ([ALL, WEB], ["POST"]),
    "only if asked": ([policy("all"), WEB], []),
    "and only once": ([ALL, WEB, managed()], []),
    "not a Job": ([ALL, manifests.job(NS, "once")], []),
    "not one that has its own": ([ALL, WEB, HAND_WRITTEN], []),
    "ours makes way for a person's": ([ALL, WEB, HAND_WRITTEN, managed()], ["DELETE"]),
    "a person's copy of ours is theirs": ([WEB, managed(name="copy")], []),
    "so is one whose owner was removed": ([WEB, managed(ownerReferences=[])], []),
    "the name is taken": ([ALL, WEB, manifests.vpa(NS, "web-deployment")], []),
    "no longer selected": (
        [policy("all", createAutoscalers={}, kinds=["Job"]), WEB, managed()],
        ["DELETE"],
    ),
    "another mode": (
        [policy("all", createAutoscalers={"updateMode": "Initial"}), WEB, managed()],
        ["PATCH"],
    ),
    "another policy": ([ALL, WEB, managed(owner="old")], ["PATCH"]),
    "a second policy becomes an owner": (
        [ALL, policy("second", createAutoscalers={}), WEB, managed()],
        ["PATCH"],
    ),
    "not one that has opted out": ([ALL, OPTED_OUT], []),
    "but it keeps the one that it has": ([ALL, OPTED_OUT, managed()], []),
}


def controlled(*things):
    world = Offline()
    policies = Policies(world.cluster, DEFAULT_SETTINGS)
    controller = PolicyController(world.cluster, policies)
    world.put(*things)
    return world, policies, controller


async def writes_to_vpas(*things, passes=1, readable=True, namespace=NS):
    world, policies, manager = controlled(manifests.namespace(namespace), *things)
    policies.cache.available = readable
    for _ in range(passes):
        await manager.run_pass()
    return [each.method for each in world.client.requests if "verticalpodautoscalers" in each.path]


@pytest.mark.parametrize(("things", "writes"), WRITES.values(), ids=WRITES)
async def test_which_vpas_are_written(things, writes):
    assert await writes_to_vpas(*things) == writes


MANY = {
    "POST": (ALL, False),
    "PATCH": (policy("all", createAutoscalers={"updateMode": "Initial"}), True),
    "DELETE": (policy("all"), True),
}


@pytest.mark.parametrize("method", MANY)
async def test_a_large_fleet_is_written_over_several_passes(method):
    (asking, exist), workloads = MANY[method], [f"web-{n}" for n in range(501)]
    things = [manifests.deployment(NS, name) for name in workloads]
    things += map(managed, workloads if exist else ())
    assert await writes_to_vpas(asking, *things) == [method] * 500


async def test_many_statuses_are_written_over_several_passes_and_edited_policies_first():
    counted = [policy(f"old-{n}") | {"status": {"observedGeneration": 0}} for n in range(500)]
    world, _, controller = controlled(*counted, policy("new"))
    await controller.run_pass()
    written = [each.path.split("/")[-2] for each in world.client.sent("PATCH", "/status")]
    assert (len(written), written[0]) == (500, "new")


async def test_a_status_counts_workloads_in_whatever_order_they_came():
    refs = [Ref(f"n{n % 3}", "Deployment", f"web-{n}") for n in range(40, 0, -1)]
    workloads = [manifests.deployment(ref.namespace, ref.name) for ref in refs]
    world, _, controller = controlled(policy("a"), policy("b"), *workloads)
    await controller.run_pass()
    a, b = (each.body["status"] for each in world.client.sent("PATCH", "/status"))
    assert (a["workloads"], a["namespaces"], a["outrankedBy"]) == (40, 3, [])
    assert a["examples"] == [str(ref) for ref in sorted(refs)[:10]]
    assert b == a | {"outrankedBy": ["a"]}


async def test_a_vpa_has_only_the_first_of_many_policies_for_owners():
    asking = [policy(f"p{n:02}", createAutoscalers={}) for n in range(40)]
    world, _, controller = controlled(manifests.namespace(NS), WEB, *asking)
    await controller.run_pass()
    (created,) = world.client.sent("POST", "verticalpodautoscalers")
    owners = [each["name"] for each in created.body["metadata"]["ownerReferences"]]
    assert owners == [f"p{n:02}" for n in range(32)]


async def test_a_status_names_only_some_of_many_policies_that_outrank_it():
    teams, things = [f"t{n:02}" for n in range(40)], [policy("all", priority=-1)]
    for team in teams:
        things += [manifests.namespace(team, {"team": team}), manifests.deployment(team, "web")]
        things.append(policy(team, namespaceSelector={"matchLabels": {"team": team}}))
    world, _, controller = controlled(*things)
    await controller.run_pass()
    (written,) = world.client.sent("PATCH", "/all/status")
    assert written.body["status"]["outrankedBy"] == teams[:32]


async def test_policies_that_go_out_of_sight_during_a_pass_are_not_taken_for_removed():
    workloads = [f"web-{n}" for n in range(60)]
    things = [manifests.deployment(NS, name) for name in workloads]
    world, policies, controller = controlled(
        ALL, manifests.namespace(NS), *things, *map(managed, workloads)
    )
    passing = asyncio.create_task(controller.run_pass())
    await asyncio.sleep(0)
    assert not passing.done()
    world.remove(ALL)
    policies.cache.available = False
    await passing
    assert world.client.requests == []


async def test_a_vpa_outlasts_a_workload_that_is_briefly_gone():
    assert await writes_to_vpas(ALL, managed(), passes=60) == []
    assert await writes_to_vpas(ALL, managed(), passes=61) == ["DELETE"]


async def test_policies_that_cannot_be_read_are_not_taken_for_removed():
    assert await writes_to_vpas(WEB, managed(), readable=False) == []
    assert await writes_to_vpas(WEB, managed()) == ["DELETE"]


async def test_a_namespace_that_is_unseen_is_not_taken_for_one_without_labels():
    by_label = policy("all", createAutoscalers={}, namespaceSelector={"matchLabels": {"team": "x"}})
    assert await writes_to_vpas(by_label, WEB, managed(), namespace="another") == []
    assert await writes_to_vpas(by_label, WEB, managed()) == ["DELETE"]


def test_long_names_stay_valid_and_apart():
    long = [autoscaler_name(Ref(NS, "Deployment", "a" * 250 + end)) for end in "xy"]
    assert long[0] != long[1]
    assert len(long[0]) < 253


def test_a_policy_turns_a_namespace_on_and_off(chart, sandbox, namespace):
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    sandbox.usage.fast_forward(behind_seconds=86400, namespace=namespace)
    sandbox.usage.set(namespace, "", cpu="500m", memory="512Mi")

    def vpas():
        return {each["metadata"]["name"]: each for each in sandbox.list(VPA, namespace)}

    with (
        chart.start("admission"),
        chart.start("recommender", "--recommender-interval=200ms") as recommender,
        chart.start("updater", FAST) as updater,
    ):
        wait_for_lease(sandbox, chart)
        stage = Stage(sandbox, namespace, updater)
        for name in ("web", "own"):
            stage.deploy(name, replicas=2)
        own = sandbox.apply(manifests.vpa(namespace, "own", mode="Off"))
        try:
            sandbox.apply(policy(namespace, namespaceSelector=here, createAutoscalers={}))
            wait_for("the VPA", lambda: "web-deployment" in vpas())
            assert vpas()["web-deployment"]["spec"]["updatePolicy"] == {"updateMode": "Off"}
            wait_for(
                "the status",
                lambda: sandbox.get(KIND, namespace).get("status", {}).get("managedAutoscalers"),
            )
            status = sandbox.get(KIND, namespace)["status"]
            assert status["examples"] == [
                f"Deployment {namespace}/{name}" for name in ("own", "web")
            ]
            assert (status["workloads"], status["ownAutoscalers"], status["problem"]) == (2, 1, "")

            on = {
                "createAutoscalers": {"updateMode": "Recreate"},
                "settings": {"cpu-limit": "remove"},
            }
            sandbox.apply(policy(namespace, namespaceSelector=here, **on))
            pods = stage.wait_for_size("web", 2, cpu="587m")
            assert "cpu" not in requests(pods[0], side="limits")
        finally:
            sandbox.delete(KIND, namespace)
        wait_for("the VPA to go", lambda: vpas().keys() == {"own"})
        stage.let_pass(2)
        assert names(stage.pods()) == names(pods)
        assert vpas()["own"]["metadata"]["generation"] == own["metadata"]["generation"]
        assert "WARNING" not in recommender.log()
