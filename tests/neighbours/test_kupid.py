"""Kupid's scheduling policies: the merge, the webhook, and the CRDs on the real API server."""

import json
from pathlib import Path

import jsonpatch
import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from admission import review
from admission.flags import Flags
from admission.scheduling import decode_scheduling_policy
from admission.scheduling_policy import merged, operations
from tests.support.installed import discard
from tests.support.objects import advice, namespaced, node, requests
from tests.support.offline import flags_from, raw
from tests.support.reviews import admit, review_of
from tests.support.scenario import NS, Scenario
from vpa.kube.client import ApiError
from vpa.kube.cluster import Scope
from vpa.kube.kinds import CLUSTER_SCHEDULING_POLICY, SCHEDULING_POLICY
from vpa.kube.wire.placement import Placed, placement
from vpa.model.node import Node
from vpa.sandbox import manifests, wait_for

CRDS = Path(__file__).parents[2] / "crds" / "scheduling"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SPOT = {"key": "spot", "operator": "Exists"}
GPU = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
APART = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}
ONE_NODE = {"key": "metadata.name", "operator": "In", "values": ["n1"]}
PLACED = {"nodeSelector": {"pool": "batch"}}


def policy(name="a", namespace=NS, **spec):
    """For every pod of a namespace or, without one, of the cluster. None leaves a field out."""
    spec = {"podSelector": {}} | ({} if namespace else {"namespaceSelector": {}}) | spec
    kind = SCHEDULING_POLICY if namespace else CLUSTER_SCHEDULING_POLICY
    spec = {key: value for key, value in spec.items() if value is not None}
    return namespaced(kind.api_version, kind.name, namespace, name, **spec)


def merge(spec, *things):
    policies = [decode_scheduling_policy(raw(each)) for each in things]
    return jsonpatch.apply_patch({"spec": spec}, operations(spec, merged(spec, policies)))["spec"]


def term(keys):
    return {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}


def required(*terms):
    terms = [term(each) if isinstance(each, str) else each for each in terms]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def preferred(*keys):
    terms = [{"weight": 1, "preference": term(key)} for key in keys]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


def among_pods(kind, when, *terms):
    terms = [{"weight": 1, "podAffinityTerm": t} if when == PREFERRED else t for t in terms]
    return {"affinity": {kind: {when: terms}}}


GATED = {"schedulingGates": [{"name": "wait"}]}
# The pod, the policies in the order of their names, and the result.
MERGES = {
    "a node for a pod without one": ({}, [{"nodeName": "x"}, {"nodeName": "y"}], {"nodeName": "x"}),
    "the pod's node stays": ({"nodeName": "own"}, [{"nodeName": "x"}], {"nodeName": "own"}),
    "a gated pod may not have a node": (GATED, [{"nodeName": "x"}], GATED),
    "the default scheduler counts as none": (
        {"schedulerName": "default-scheduler"},
        [{}, {"schedulerName": "x"}, {"schedulerName": "y"}],
        {"schedulerName": "x"},
    ),
    "a policy that asks for the default scheduler is heard": (
        {"schedulerName": "default-scheduler"},
        [{"schedulerName": "default-scheduler"}, {"schedulerName": "y"}],
        {"schedulerName": "default-scheduler"},
    ),
    "the pod's scheduler stays": (
        {"schedulerName": "own"},
        [{"schedulerName": "x"}],
        {"schedulerName": "own"},
    ),
    "only missing selector keys are added": (
        {"nodeSelector": {"a": ""}},
        [{"nodeSelector": {"a": "1", "b": "1"}}, {"nodeSelector": {"b": "2", "c/d": "2"}}],
        {"nodeSelector": {"a": "", "b": "1", "c/d": "2"}},
    ),
    "tolerations are appended once": (
        {"tolerations": [SPOT]},
        [{"tolerations": [GPU, SPOT]}, {"tolerations": [GPU]}],
        {"tolerations": [SPOT, GPU]},
    ),
    "defaults that are spelled out make no difference": (
        {"tolerations": [SPOT, GPU]},
        [{"tolerations": [SPOT | {"value": ""}, GPU | {"operator": "Equal"}]}],
        {"tolerations": [SPOT, GPU]},
    ),
    "zero seconds is not for ever": (
        {"tolerations": [SPOT]},
        [{"tolerations": [SPOT | {"tolerationSeconds": 0}]}],
        {"tolerations": [SPOT, SPOT | {"tolerationSeconds": 0}]},
    ),
    "preferred nodes": (preferred("a"), [preferred("b", "a")], preferred("a", "b")),
    **{
        f"{kind} {when[:8]}": (
            among_pods(kind, when, APART),
            [among_pods(kind, when, APART | {"namespaceSelector": {}}, APART)],
            among_pods(kind, when, APART, APART | {"namespaceSelector": {}}),
        )
        for kind in ("podAffinity", "podAntiAffinity")
        for when in (REQUIRED, PREFERRED)
    },
    "required nodes for a pod without any": ({}, [required("x", "y")], required("x", "y")),
    "every term with every term": (
        required("a", "b"),
        [required("x", "y")],
        required("ax", "ay", "bx", "by"),
    ),
    "two policies both hold": (
        {},
        [required("a", "b"), required("x", "y")],
        required("ax", "ay", "bx", "by"),
    ),
    "a term that satisfies the policy is enough": (
        required("ay", "b"),
        [required("x", "y")],
        required("ay", "bx", "by"),
    ),
    "a DaemonSet's pod stays tied to its node": (
        required({"matchFields": [ONE_NODE]}),
        [required("x")],
        required({"matchFields": [ONE_NODE]} | term("x")),
    ),
    "an empty term still matches no node": (required({}, "a"), [required("x")], required({}, "ax")),
    "a policy's empty term frees nobody": (required("a"), [required({}, "x")], required("ax")),
    "nulls are filled, and unknown fields kept": (
        {"tolerations": None, "affinity": {"nodeAffinity": None, "future": 1}},
        [{"tolerations": [SPOT]} | required("x")],
        {"tolerations": [SPOT], "affinity": required("x")["affinity"] | {"future": 1}},
    ),
}


@pytest.mark.parametrize("pod, specs, expected", MERGES.values(), ids=MERGES)
def test_merge(pod, specs, expected):
    policies = [policy(f"p{number}", **spec) for number, spec in enumerate(specs)][::-1]
    assert merge(pod, *policies) == expected
    assert merge(expected, *policies) == expected


def test_names_decide_between_the_two_kinds_and_the_cluster_s_wins_a_tie():
    local, wide = policy("b", nodeName="local"), policy("b", "", nodeName="wide")
    assert merge({}, local, wide) == {"nodeName": "wide"}
    assert merge({}, wide, policy("a", nodeName="local")) == {"nodeName": "local"}


TERMS = st.lists(st.text("abcde", min_size=1, max_size=2), min_size=1, max_size=3)


@settings(max_examples=50)
@given(TERMS, st.lists(TERMS, max_size=3), st.sets(st.sampled_from("abcde")))
def test_a_node_must_satisfy_the_pod_and_every_policy(own, wanted, labels):
    policies = [policy(f"p{number}", **required(*each)) for number, each in enumerate(wanted)]
    once = merge(required(*own), *policies)
    where = placement(msgspec.convert(once, Placed))
    expected = all(any(set(keys) <= labels for keys in each) for each in (own, *wanted))
    assert where.admits(Node("n", labels=dict.fromkeys(labels, ""))) == expected
    assert merge(once, *policies) == once


def namespace_object(name=NS, **labels):
    return manifests.namespace(name, {"kubernetes.io/metadata.name": name, **labels})


async def is_placed(scenario, namespace=NS):
    _, pod = await admit(scenario.reviewer, manifests.pod(namespace, "web"))
    return "nodeSelector" in pod["spec"]


def labelled(**labels):
    return {"matchLabels": labels}


SELECTIONS = {
    "an empty selector": (NS, {}, True),
    "no selector": (NS, {"podSelector": None}, False),
    "the pod's labels": (NS, {"podSelector": labelled(app="web")}, True),
    "other labels": (NS, {"podSelector": labelled(app="db")}, False),
    "another namespace's policy": ("other", {}, False),
    "all namespaces": ("", {}, True),
    "no namespace selector": ("", {"namespaceSelector": None}, False),
    "the namespace's labels": ("", {"namespaceSelector": labelled(team="a")}, True),
    "other namespaces": ("", {"namespaceSelector": labelled(team="b")}, False),
    "the namespace but not the pod": ("", {"podSelector": labelled(app="db")}, False),
}


@pytest.mark.parametrize("namespace, selectors, placed", SELECTIONS.values(), ids=SELECTIONS)
async def test_which_policies_reach_a_pod_without_an_owner(namespace, selectors, placed):
    scenario = Scenario()
    scenario.put(namespace_object(team="a"), policy("a", namespace, **selectors, **PLACED))
    assert await is_placed(scenario) == placed
    assert scenario.client.requests == []


async def test_a_cluster_s_policy_is_followed_through_its_edits():
    scenario = Scenario()
    scenario.put(namespace_object(team="a"))
    for namespace, selectors, placed in [*SELECTIONS.values()] * 2:
        if not namespace:
            scenario.put(policy("a", "", **selectors, **PLACED))
            assert await is_placed(scenario) == placed


@pytest.mark.parametrize("asked", [False, True])
async def test_kube_system_is_left_out_unless_asked_for(asked):
    scenario = Scenario()
    flags = flags_from(Flags, None, f"--scheduling-policies-in-kube-system={str(asked).lower()}")
    scenario.reviewer = review.Reviewer(flags, scenario.cluster)
    scenario.put(policy("a", "", **PLACED))
    assert await is_placed(scenario, "kube-system") == asked


async def test_only_new_pods_in_scope_are_placed():
    scenario, pod = Scenario(), manifests.pod(NS, "web")
    scenario.put(policy("a", "", **PLACED))
    assert (await admit(scenario.reviewer, pod, old=pod))[1] == pod
    scenario.cluster.scope = Scope(ignored=("other",))
    assert await is_placed(scenario)
    assert not await is_placed(scenario, "other")


async def test_a_namespace_that_the_watch_has_yet_to_see_is_read():
    scenario = Scenario()
    scenario.put(policy("a", "", namespaceSelector=labelled(team="a"), **PLACED))
    scenario.client.answers["GET", "/namespaces"] = {"items": [namespace_object(team="a")]}
    assert await is_placed(scenario)


@pytest.mark.parametrize("key, placed", [("team", False), ("kubernetes.io/metadata.name", True)])
async def test_labels_that_cannot_be_read_are_not_guessed(key, placed):
    scenario = Scenario()
    others = {"matchExpressions": [{"key": key, "operator": "NotIn", "values": ["a"]}]}
    scenario.put(policy("a", "", namespaceSelector=others, **PLACED))
    scenario.client.answers["GET", "/namespaces"] = ApiError(403, "no")
    assert await is_placed(scenario) == placed


async def test_a_malformed_policy_is_skipped_alone():
    scenario = Scenario()
    scenario.put(policy("a", tolerations="all"), policy("b", **PLACED))
    assert await is_placed(scenario)


async def test_whoever_creates_the_pod_is_told_of_a_broken_watch():
    scenario, pod = Scenario(), manifests.pod(NS, "web")
    scenario.put(policy(**PLACED))
    assert "warnings" not in (await admit(scenario.reviewer, pod))[0]
    next(
        cache for cache in scenario.cluster.caches if cache.kind == SCHEDULING_POLICY
    ).current = False
    (warning,) = (await admit(scenario.reviewer, pod))[0]["warnings"]
    assert f"podschedulingpolicies.{SCHEDULING_POLICY.group}" in warning


# The policy, the advice, and whether a node that is left can hold it.
FITS = {
    "no criteria": ({}, "10Gi", True),
    "a selector": ({"nodeSelector": {"small": "yes"}}, "10Gi", False),
    "affinity": (required(term(["small"])), "10Gi", False),
    "a node": ({"nodeName": "small"}, "10Gi", False),
    "no toleration": ({}, "20Gi", False),
    "a toleration": ({"tolerations": [SPOT]}, "20Gi", True),
    "a node whose taint only stops the scheduler": ({"nodeName": "large"}, "20Gi", True),
}


@pytest.mark.parametrize("spec, memory, fits", FITS.values(), ids=FITS)
async def test_a_pod_is_fitted_to_the_nodes_that_the_policies_leave_it(spec, memory, fits):
    scenario = Scenario()
    scenario.workload(replicas=1, advised=[advice(memory=memory)])
    scenario.put(
        node("small", memory="8Gi", labels={"small": "yes"}),
        node("medium", memory="12Gi"),
        node("large", memory="64Gi", taints=[{"key": "spot", "effect": "NoSchedule"}]),
        policy(**spec),
    )
    pod = await scenario.admitted()
    assert requests(pod)["memory"] == (memory if fits else "200Mi")
    assert pod["spec"].items() >= spec.items()
    assert "patch" not in (await admit(scenario.reviewer, pod))[0]


async def failed_paths(scenario):
    body = json.dumps(review_of(scenario.blank_pod("web")))
    answer = await scenario.reviewer.answer(msgspec.json.decode(body, type=review.Review).request)
    assert answer.failed and answer.denial is None
    return [operation["path"] for operation in answer.patch], answer.warnings


async def test_a_pod_that_cannot_be_sized_is_still_placed(monkeypatch):
    scenario = Scenario()
    scenario.workload(replicas=1)
    scenario.put(policy(**PLACED))
    monkeypatch.setattr(review, "guard_new_pod", lambda *_, **__: 1 / 0)
    assert await failed_paths(scenario) == (["/spec/nodeSelector"], [])


async def test_a_pod_whose_terms_would_explode_is_still_sized():
    scenario = Scenario()
    scenario.workload(replicas=1)
    scenario.put(*(policy(f"p{n}", **required(term([f"a{n}"]), term([f"b{n}"]))) for n in range(9)))
    paths, (warning,) = await failed_paths(scenario)
    assert "/spec/containers/0/resources/requests/cpu" in paths
    assert "/spec/affinity" not in paths
    assert "over 256 terms" in warning


REFUSED = [
    {"tolerations": [{"operator": "Equal"}]},
    {"tolerations": [SPOT | {"value": "yes"}]},
    {"tolerations": [GPU | {"tolerationSeconds": 5}]},
    {"nodeSelector": {"pool": "not a value"}},
    {"nodeSelector": {"not a key": "batch"}},
    {"nodeName": "Not a name"},
    required({}),
    required({"matchExpressions": [{"key": "a", "operator": "In"}]}),
    required({"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1", "2"]}]}),
    among_pods("podAffinity", REQUIRED, {"labelSelector": {}}),
]


def test_policies_work_from_the_moment_that_their_crds_are_noticed(sandbox, chart, namespace):
    def created(**spec):
        return sandbox.dry_run(manifests.pod(namespace, "web", **spec))["spec"]

    def placed():
        spec = created(**required("a", "b"))
        return spec if "nodeSelector" in spec and spec["schedulerName"] == "packer" else None

    affinity = (
        required("x", "y")["affinity"] | among_pods("podAntiAffinity", REQUIRED, APART)["affinity"]
    )
    local = policy("a", namespace, affinity=affinity, tolerations=[SPOT | {"value": ""}], **PLACED)
    wide = policy("b", "", namespaceSelector=labelled(team=namespace), schedulerName="packer")
    del wide["metadata"]["namespace"]
    definitions = yaml.safe_load((CRDS / "schedulingpolicies.yaml").read_text())["items"]
    sandbox.patch("Namespace", namespace, "", {"metadata": {"labels": {"team": namespace}}})
    with chart.start("admission") as webhook:
        try:
            sandbox.kubectl("apply", "-f", CRDS)
            sandbox.kubectl("wait", "--for=condition=Established", "-f", CRDS)
            assert sandbox.apply(local)["spec"] == local["spec"]
            sandbox.apply(wide)
            for spec in REFUSED:
                with pytest.raises(ApiError, match="is invalid"):
                    sandbox.dry_run(policy("bad", namespace, **spec))

            spec = wait_for("both policies to reach a pod", placed)
            both = required("ax", "ay", "bx", "by")["affinity"]
            assert spec["affinity"] == affinity | both
            assert spec["tolerations"].count(SPOT) == 1
            # As the API server stored it, which is what a second call sees.
            again = {name: spec[name] for name in ("affinity", "tolerations", "nodeSelector")}
            assert created(**again).items() >= again.items()

            sandbox.delete(SCHEDULING_POLICY.name, "a", namespace)
            wait_for("the policy to be forgotten", lambda: "nodeSelector" not in created())
            assert not any(word in webhook.log() for word in ("Traceback", "lack of a permission"))
        finally:
            for each in definitions:
                discard(sandbox, "CustomResourceDefinition", each["metadata"]["name"])
            wait_for(
                "the CRDs to go",
                lambda: all(
                    each["name"] != SCHEDULING_POLICY.group
                    for each in sandbox.get_path("/apis")["groups"]
                ),
            )
