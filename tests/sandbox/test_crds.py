import json

import pytest

from vpa.kube.client import ApiError
from vpa.sandbox import manifests
from vpa.sandbox.sandbox import CRD_DIRECTORY

REFUSED = {
    "unknown mode": ({"mode": "Sometimes"}, "updateMode"),
    "target without a name": ({"targetRef": {"kind": "Deployment"}}, "targetRef.name"),
    "not a quantity": ({"container_policies": [{"minAllowed": {"cpu": "lots"}}]}, "minAllowed"),
    "bare fraction": ({"container_policies": [{"oomBumpUpRatio": 1.5}]}, "oomBumpUpRatio"),
    "factor missing": ({"startupBoost": {"cpu": {"type": "Factor"}}}, "factor must be set"),
    "quantity beside a factor": (
        {"startupBoost": {"cpu": {"type": "Factor", "factor": 2, "quantity": "1"}}},
        "quantity must be set",
    ),
}


@pytest.mark.parametrize("fields, complaint", REFUSED.values(), ids=REFUSED)
def test_schema_refuses(sandbox, namespace, fields, complaint):
    with pytest.raises(ApiError, match=complaint):
        sandbox.apply(manifests.vpa(namespace, "web", **fields))


def test_schema_keeps_every_field(sandbox, namespace):
    requirement = {"resources": ["cpu"], "changeRequirement": "TargetHigherThanRequests"}
    policy = {
        "containerName": "*",
        "mode": "Off",
        "minAllowed": {"cpu": 1},
        "maxAllowed": {"memory": "1.5Gi"},
        "controlledResources": ["cpu"],
        "controlledValues": "RequestsOnly",
        "oomBumpUpRatio": "1.5",
        "oomMinBumpUp": "100Mi",
        "memoryAggregationIntervalSeconds": 60,
        "memoryAggregationIntervalCount": 8,
        "startupBoost": {"cpu": {"type": "Quantity", "quantity": "500m", "durationSeconds": 5}},
    }
    vpa = manifests.vpa(
        namespace,
        "web",
        mode="Off",
        container_policies=[policy],
        updatePolicy={
            "minReplicas": 1,
            "evictAfterOOMSeconds": 5,
            "evictionRequirements": [requirement],
        },
        recommenders=[{"name": "other"}],
        startupBoost={"cpu": {"type": "Factor", "factor": 2}},
    )
    assert sandbox.apply(vpa)["spec"] == vpa["spec"]


def test_kubectl_prints_the_advice(sandbox, namespace):
    sandbox.apply(manifests.vpa(namespace, "web"))
    advice = {"containerName": "app", "target": {"cpu": "587m", "memory": "1Gi"}}
    status = {
        "recommendation": {"containerRecommendations": [advice]},
        "conditions": [{"type": "RecommendationProvided", "status": "True"}],
    }
    sandbox.patch(
        "VerticalPodAutoscaler", "web", namespace, {"status": status}, subresource="status"
    )
    header, row = sandbox.kubectl("get", "vpa", "-n", namespace).splitlines()
    assert header.split() == ["NAME", "MODE", "CPU", "MEM", "PROVIDED", "AGE", "APPLIED", "REASON"]
    assert row.split()[:5] == ["web", "Recreate", "587m", "1Gi", "True"]


def test_checkpoint_status_is_written_with_the_object(sandbox, namespace):
    status = {"version": "v3", "cpuHistogram": {"bucketWeights": {"7": 10000}, "totalWeight": 1.5}}
    checkpoint = {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscalerCheckpoint",
        "metadata": {"namespace": namespace, "name": "web-app"},
        "status": status,
    }
    assert sandbox.apply(checkpoint)["status"] == status


def test_kubectl_reads_the_folder_as_the_sandbox_does(sandbox):
    applied = sandbox.kubectl("apply", "--dry-run=server", "--output=json", "-f", CRD_DIRECTORY)
    read = {each["metadata"]["name"]: each["spec"] for each in json.loads(applied)["items"]}
    assert len(read) == 6
    assert read == {name: sandbox.get("CustomResourceDefinition", name)["spec"] for name in read}


def test_only_v1_is_served(sandbox):
    versions = sandbox.get_path("/apis/autoscaling.k8s.io")["versions"]
    assert [version["version"] for version in versions] == ["v1"]
