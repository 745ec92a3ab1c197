"""A policy's `resourcePolicy` and `minReplicas`, beside what people add to its VPAs."""

import copy
from pathlib import Path

import pytest
import yaml

from recommender.policies.controller import PolicyController
from tests.support.objects import policy
from tests.support.offline import Offline
from vpa.kube.policies import Policies
from vpa.model.guardrails import APPLIED_ANNOTATION
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.sandbox import manifests
from vpa.sandbox.sandbox import CRD_DIRECTORY

NS = "shop"


def merge_patch(old, patch):
    if not isinstance(patch, dict):
        return patch
    new = (old or {}) | {key: merge_patch((old or {}).get(key), patch[key]) for key in patch}
    return {key: value for key, value in new.items() if value is not None}


class Fleet(Offline):
    """One Deployment and its managed VPA."""

    def __init__(self):
        super().__init__()
        self.controller = PolicyController(self.cluster, Policies(self.cluster, DEFAULT_SETTINGS))
        self.vpa, self.problem = None, ""
        self.put(manifests.namespace(NS), manifests.deployment(NS, "web"))
        self.client.answers = {
            ("POST", ""): lambda request: self.edit(request.body),
            ("PATCH", "/web-deployment"): lambda request: self.edit(request.body),
            ("PATCH", "/status"): lambda r: setattr(self, "problem", r.body["status"]["problem"]),
        }

    def edit(self, patch):
        self.vpa = merge_patch(self.vpa or {"metadata": {"namespace": NS}}, copy.deepcopy(patch))
        self.put(self.vpa)

    def add(self, *entries, **update):
        resources = {"resourcePolicy": {"containerPolicies": list(entries)}} if entries else {}
        self.edit({"spec": {"updatePolicy": update, **resources}})

    async def ask(self, *entries, **asked):
        asked |= {"resourcePolicy": {"containerPolicies": list(entries)}} if entries else {}
        self.put(policy("all", createAutoscalers=asked))
        await self.controller.run_pass()
        self.client.requests.clear()
        await self.controller.run_pass()
        assert [r for r in self.client.requests if "verticalpodautoscalers" in r.path] == []

    @property
    def entries(self):
        return self.vpa["spec"].get("resourcePolicy", {}).get("containerPolicies", [])

    @property
    def update(self):
        return self.vpa["spec"]["updatePolicy"]


def entry(name="*", least=None, most=None, **fields):
    bounds = {"minAllowed": least, "maxAllowed": most}
    return {"containerName": name, **{k: v for k, v in bounds.items() if v}, **fields}


CAP = entry(most={"cpu": 4, "memory": "8Gi"})


def test_the_schema_is_the_vpas():
    def spec(name):
        crd = yaml.safe_load((CRD_DIRECTORY / f"{name}.yaml").read_text())
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        return schema["properties"]["spec"]["properties"]

    asked = spec("autoscalingpolicies")["createAutoscalers"]["properties"]
    assert asked["resourcePolicy"] == spec("verticalpodautoscalers")["resourcePolicy"]


async def test_guardrails_are_given_changed_and_dropped():
    fleet = Fleet()
    await fleet.ask(CAP, minReplicas=3)
    assert (fleet.entries, fleet.update["minReplicas"]) == ([CAP], 3)
    await fleet.ask(entry(most={"cpu": "2"}), entry("proxy", mode="Off"), minReplicas=1)
    assert fleet.entries == [entry(most={"cpu": "2"}), entry("proxy", mode="Off")]
    assert fleet.update["minReplicas"] == 1
    await fleet.ask()
    assert fleet.vpa["spec"].keys() == {"targetRef", "updatePolicy"}
    assert (fleet.update, fleet.vpa["metadata"]["annotations"]) == ({"updateMode": "Off"}, {})


# What a person has written, and what the VPA has while the policy gives `CAP`.
BESIDE = {
    "another container": ([entry("app", mode="Off")], [entry("app", mode="Off"), CAP]),
    "another field": ([entry(least={"cpu": 1})], [CAP | {"minAllowed": {"cpu": 1}}]),
    "the same value": ([entry(most={"cpu": 4})], [CAP]),
    "another value": ([entry(most={"cpu": 16})], [CAP]),
    "a lower value": ([entry(most={"cpu": 1})], [CAP]),
    "a name alone": ([entry("app")], [entry("app"), CAP]),
}


@pytest.mark.parametrize(("own", "merged"), BESIDE.values(), ids=BESIDE)
async def test_what_a_person_wrote_is_there_again_once_the_policy_is_silent(own, merged):
    fleet = Fleet()
    await fleet.ask()
    fleet.add(*own, minReplicas=1, evictAfterOOMSeconds=5)
    await fleet.ask(CAP, minReplicas=3)
    assert (fleet.entries, fleet.update["minReplicas"]) == (merged, 3)
    await fleet.ask()
    assert fleet.entries == own
    assert fleet.update == {"updateMode": "Off", "minReplicas": 1, "evictAfterOOMSeconds": 5}


async def test_a_later_edit_stays_only_where_the_policy_is_silent():
    fleet = Fleet()
    await fleet.ask(entry(most={"cpu": 4}), minReplicas=3)
    fleet.add(entry(most={"memory": "1Gi"}), minReplicas=None)
    await fleet.ask(entry(most={"cpu": 4}), minReplicas=3)
    assert fleet.entries == [entry(most={"cpu": 4, "memory": "1Gi"})]
    assert fleet.update["minReplicas"] == 3
    await fleet.ask()
    assert fleet.entries == [entry(most={"memory": "1Gi"})]


MISTAKES = {
    "resourcePolicy.containerPolicies[0].maxAllowed[memory]: Invalid value: "
    '"512m": 512m is 0.512 bytes; did you mean 512Mi?': ([entry(most={"memory": "512m"})], {}),
    "resourcePolicy.containerPolicies[1].maxAllowed[cpu]": (
        [CAP, entry("app", {"cpu": 2}, {"cpu": 1})],
        {},
    ),
    "resourcePolicy.containerPolicies[0].containerName": ([{"mode": "Off"}], {}),
    "resourcePolicy: ": ([entry(least={"cpu": "1e2.5"})], {}),
    "minReplicas: Invalid value: 0": ([], {"minReplicas": 0}),
}


@pytest.mark.parametrize("named", MISTAKES, ids=range(len(MISTAKES)))
async def test_a_mistake_is_named_and_turns_nothing_on(named):
    (entries, asked), fleet = MISTAKES[named], Fleet()
    await fleet.ask(*entries, **asked)
    assert f"createAutoscalers.{named}" in fleet.problem
    assert fleet.vpa is None
    await fleet.ask(CAP, updateMode="Initial")
    assert fleet.problem == ""
    await fleet.ask(*entries, **asked, updateMode="Recreate")
    assert (fleet.entries, fleet.update) == ([CAP], {"updateMode": "Initial"})
    await fleet.ask(*entries, **asked, updateMode="Off")
    assert (fleet.entries, fleet.update) == ([CAP], {"updateMode": "Off"})


async def test_a_vpa_whose_own_values_contradict_the_policys_is_named():
    fleet, own = Fleet(), entry(least={"memory": "16Gi"})
    await fleet.ask()
    fleet.add(own)
    await fleet.ask(CAP, updateMode="Recreate")
    assert (fleet.entries, fleet.update) == ([own], {"updateMode": "Off"})
    assert "VPA shop/web-deployment stays as it is" in fleet.problem
    assert 'lower than min of "16Gi"' in fleet.problem


async def test_a_policy_without_guardrails_leaves_even_a_strange_list_alone():
    fleet, own = Fleet(), [entry("app", mode="Off"), entry("app"), entry(most={"memory": "1m"})]
    await fleet.ask()
    fleet.add(*own)
    await fleet.ask(updateMode="Initial")
    assert (fleet.entries, fleet.update, fleet.problem) == (own, {"updateMode": "Initial"}, "")


async def test_the_stored_annotation_is_read_and_a_damaged_one_loses_nothing():
    sample = (Path(__file__).parent / "samples" / "applied.json").read_text()
    for text, entries, replicas in (sample, [entry(most={"cpu": "16"})], None), ("[", [CAP], 3):
        fleet = Fleet()
        await fleet.ask(CAP, minReplicas=3)
        fleet.edit({"metadata": {"annotations": {APPLIED_ANNOTATION: text}}})
        await fleet.ask()
        assert (fleet.entries, fleet.update.get("minReplicas")) == (entries, replicas)
