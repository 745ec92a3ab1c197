"""Valid reviews, damaged at every level, get a valid answer and leave no traceback."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import objects
from tests.support.mutations import damaged, mutations, paths_in
from tests.support.reviews import review_of
from tests.support.webhook import errors_logged, serving
from vpa.model.guards.kueue import QUEUE_LABEL
from vpa.sandbox import manifests

APP = manifests.container(cpu="100m", memory="100Mi", cpu_limit="200m", memory_limit="200Mi")
SPEC = {
    "initContainers": [manifests.container("mesh", cpu="10m", restartPolicy="Always")],
    "overhead": {"cpu": "10m"},
    "resources": {"limits": {"cpu": "8"}},
    "nodeSelector": {"zone": "a"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
}
ADVICE = objects.recommendation(
    objects.advice(cpu="500m", memory="300Mi"), objects.advice("mesh", cpu="50m")
)
BOOST = {"cpu": {"type": "Factor", "factor": 2, "durationSeconds": 10}}

POD = manifests.pod("shop", "web", APP, annotations={"vpaUpdates": "earlier"}, **SPEC)
POD["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
POD["metadata"]["ownerReferences"] = [
    {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
]
JOB = manifests.job("shop", "batch", APP, **SPEC)
JOB["metadata"]["labels"], JOB["spec"]["suspend"] = {QUEUE_LABEL: "team"}, True
VPA = manifests.vpa(
    "shop",
    "web",
    updatePolicy={
        "minReplicas": 1,
        "evictAfterOOMSeconds": 60,
        "evictionRequirements": [
            {"resources": ["cpu"], "changeRequirement": "TargetHigherThanRequests"}
        ],
    },
    container_policies=[
        {
            "containerName": "*",
            "minAllowed": {"cpu": "10m"},
            "maxAllowed": {"cpu": "2", "memory": "1Gi"},
            "controlledResources": ["cpu", "memory"],
            "oomBumpUpRatio": "1.5",
            "oomMinBumpUp": "100Mi",
            "memoryAggregationIntervalCount": 8,
            "startupBoost": {"cpu": {"type": "Quantity", "quantity": "1"}},
        }
    ],
    startupBoost=BOOST,
    recommenders=[{"name": "default"}],
) | {"status": ADVICE}
VPA["metadata"]["annotations"] = {
    "snug.vpa/cpu-limit-ceiling": "4",
    "snug.vpa/min-history-before-decrease": "1d",
    "snug.vpa/disruption-budgets": '[{"pods": "1"}]',
}
REVIEWS = {"pod": review_of(POD), "Job": review_of(JOB), "VPA": review_of(VPA, VPA)}
each_review = pytest.mark.parametrize("review", REVIEWS.values(), ids=REVIEWS)


@pytest.fixture(scope="module")
def ask():
    """The response to a body; None if it is refused for having no request."""
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "batch"}
    with serving() as webhook:
        webhook.world.put(
            manifests.deployment("shop", "web", APP, **SPEC),
            VPA,
            manifests.vpa("shop", "batch", targetRef=job) | {"status": ADVICE},
            objects.node("node", labels={"zone": "a"}),
            objects.quota("shop", {"requests.cpu": "20", "limits.memory": "20Gi"}),
            objects.limit_range(
                "shop",
                {
                    "type": "Container",
                    "max": {"cpu": "4"},
                    "min": {"memory": "1Mi"},
                    "maxLimitRequestRatio": {"cpu": "3"},
                },
            ),
        )
        client = webhook.connect()

        def ask(body):
            nonlocal client
            with errors_logged() as errors:
                status, text = client.post(body)
            if client.headers["Connection"] == "close":
                client = webhook.connect()
            assert not errors
            if status != 200:
                assert (status, text) == (400, b"the AdmissionReview has no request")
                return None
            answer = json.loads(text)
            assert (answer["apiVersion"], answer["kind"]) == (
                "admission.k8s.io/v1",
                "AdmissionReview",
            )
            return answer["response"]

        yield ask


def check(response):
    if response is not None:
        assert isinstance(response["uid"], str)
        # Only a VPA is ever denied.
        assert response["allowed"] or response["status"]["details"]["kind"] == VPA["kind"]
        for operation in json.loads(base64.b64decode(response.get("patch", "W10="))):
            assert operation["path"].startswith(("/spec/", "/metadata/annotations"))


def test_undamaged_they_reach_the_code_that_decides(ask):
    assert "patch" in ask(REVIEWS["pod"])
    assert "patch" in ask(REVIEWS["Job"])
    assert ask(REVIEWS["VPA"])["allowed"]


@each_review
@pytest.mark.parametrize("value", [None, "1e999", "-1e999"], ids=str)
def test_a_wrong_value_at_every_level(ask, review, value):
    for path in paths_in(review):
        check(ask(damaged(review, (path, value))))


@each_review
def test_a_review_that_is_cut_off_is_allowed(ask, review):
    body = damaged(review)
    for end in range(0, len(body), 37):
        assert ask(body[:end]) == {"uid": "", "allowed": True}


@pytest.mark.parametrize("name, way", [("pod", ()), ("Job", ("spec", "template"))])
def test_more_than_1000_containers_are_left_as_they_are(ask, name, way):
    path = ("request", "object", *way, "spec", "containers")
    others = [{"name": f"other-{number}"} for number in range(999)]
    assert "patch" in ask(damaged(REVIEWS[name], (path, [APP, *others[1:]])))
    assert "patch" not in ask(damaged(REVIEWS[name], (path, [APP, *others])))


def test_a_denial_lists_100_causes_at_most(ask):
    policies = [{"controlledResources": ["disk"]}] * 500
    response = ask(damaged(review_of(manifests.vpa("shop", "web", container_policies=policies))))
    assert len(response["status"]["details"]["causes"]) == len(response["warnings"]) == 100


MUTATIONS = {name: mutations(review) for name, review in REVIEWS.items()}


@pytest.mark.parametrize("name", REVIEWS)
@settings(max_examples=150)
@given(data=st.data())
def test_any_damage(ask, name, data):
    check(ask(data.draw(MUTATIONS[name])))
