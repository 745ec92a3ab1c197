"""Asking the webhook as the API server would, without a network."""

import base64
import json

import jsonpatch
import msgspec

from admission.review import Review

RESOURCES = {
    "Pod": {"group": "", "version": "v1", "resource": "pods"},
    "Job": {"group": "batch", "version": "v1", "resource": "jobs"},
    "VerticalPodAutoscaler": {
        "group": "autoscaling.k8s.io",
        "version": "v1",
        "resource": "verticalpodautoscalers",
    },
}


def review_of(thing, old=None):
    request = {
        "uid": "review-1",
        "resource": RESOURCES[thing["kind"]],
        "namespace": thing["metadata"]["namespace"],
        "operation": "UPDATE" if old else "CREATE",
        "object": thing,
        "oldObject": old,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


async def admit(reviewer, thing, old=None, **fields):
    """The response, and the object with the response's patch applied."""
    review = review_of(thing, old)
    review["request"] |= fields
    request = msgspec.json.decode(json.dumps(review), type=Review).request
    answer = await reviewer.answer(request)
    assert answer.subject == "VPA" or not answer.failed
    response = json.loads(answer.encode(request.uid))["response"]
    patch = json.loads(base64.b64decode(response.get("patch", "W10=")))
    return response, jsonpatch.apply_patch(thing, patch)
