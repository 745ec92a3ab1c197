import io
import json

import pytest
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client import generate_latest

from admission.flags import Flags
from admission.review import Reviewer
from admission.server import MOST_BYTES, webhook_app
from tests.support.reviews import review_of
from vpa.kube.cluster import Cluster, Scope
from vpa.runtime.clock import Clock
from vpa.runtime.metrics import new_registry
from vpa.sandbox import manifests

POD = review_of(manifests.pod("shop", "bare"))
JSON = "application/json"


@pytest.fixture
def registry():
    return new_registry()


@pytest.fixture
async def post(registry):
    app = webhook_app(Reviewer(Flags(), Cluster(None, Scope(), Clock())), registry)
    async with TestClient(TestServer(app, host="127.0.0.1")) as client:

        async def post(body, content_type=JSON, path="/"):
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            data = io.BytesIO(data) if isinstance(data, bytes) else data
            answer = await client.post(path, data=data, headers={"Content-Type": content_type})
            return answer.status, await answer.text()

        yield post


def count(registry, status, resource):
    name = "vpa_admission_controller_admission_latency_seconds_count"
    return registry.get_sample_value(name, {"status": status, "resource": resource})


@pytest.mark.parametrize("content_type", [JSON, "Application/JSON; charset=utf-8"])
async def test_a_review_is_answered_on_any_path(post, content_type):
    status, text = await post(POD, content_type, "/any/path?timeout=5s")
    assert status == 200
    assert json.loads(text) == {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": "review-1", "allowed": True},
    }


@pytest.mark.parametrize(
    "body, content_type, status",
    [(POD, "text/plain", 415), ({}, JSON, 400), ({"request": None}, JSON, 400)],
    ids=["another type", "no request", "null request"],
)
async def test_what_is_not_a_review_is_refused(post, registry, body, content_type, status):
    assert (await post(body, content_type))[0] == status
    assert count(registry, "error", "unknown") == 1


UNPARSABLE = {"empty": b"", "cut": b'{"request": {', "list": b"[]", "binary": b"\xff\xfe"}


@pytest.mark.parametrize("body", UNPARSABLE.values(), ids=UNPARSABLE)
async def test_an_unparsable_review_is_allowed(post, registry, body):
    status, text = await post(body)
    assert (status, json.loads(text)["response"]) == (200, {"uid": "", "allowed": True})
    assert count(registry, "error", "unknown") == 1


async def test_the_body_may_be_8_mib_and_no_more(post):
    async def in_chunks(body):
        yield body

    largest = json.dumps(POD).encode().ljust(8 * 2**20)
    assert len(largest) == MOST_BYTES
    assert (await post(largest))[0] == 200
    assert (await post(largest + b" "))[0] == 413
    assert (await post(in_chunks(largest + b" ")))[0] == 413


async def test_metrics_have_upstreams_names_and_labels(post, registry):
    await post(POD)
    await post({"request": POD["request"] | {"object": {"spec": {"containers": 1}}}})
    await post(review_of(manifests.vpa("shop", "web", mode=None)))
    await post(review_of(manifests.vpa("shop", "web", mode="Sometimes")))

    for labels in [("skipped", "Pod"), ("error", "Pod"), ("applied", "VPA"), ("error", "VPA")]:
        assert count(registry, *labels) == 1
    prefix, page = "vpa_admission_controller_", generate_latest(registry).decode()
    assert f'{prefix}admission_pods_total{{applied="false"}} 2.0' in page
    assert f'{prefix}admission_pods_total{{applied="true"}} 0.0' in page
    for step in ("read_request", "admit", "build_response", "write_response", "total"):
        assert f'{prefix}execution_latency_seconds_count{{step="{step}"}} 4.0' in page
