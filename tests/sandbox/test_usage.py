import json
import time
from datetime import datetime
from urllib.parse import urlencode

import pytest

from vpa.kube.client import ApiError, connect
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.loopback import Endpoint
from vpa.sandbox.prometheus import Series


@pytest.fixture
def measured(sandbox, namespace):
    sandbox.apply(*(manifests.pod(namespace, name) for name in ("idle", "web-1", "web-2")))
    sandbox.usage.set(namespace, "web", "app", cpu="100m", memory="64Mi")
    sandbox.usage.set(namespace, "web-2", "app", cpu="2", memory="1Gi")
    wait_for("usage", lambda: len(sandbox.list("PodMetrics", namespace)) == 2)
    return namespace


def test_the_longest_prefix_wins_and_no_script_is_no_usage(sandbox, measured):
    items = sandbox.list("PodMetrics")
    assert {item["metadata"]["name"]: item["containers"] for item in items} == {
        "web-1": [{"name": "app", "usage": {"cpu": "100m", "memory": "64Mi"}}],
        "web-2": [{"name": "app", "usage": {"cpu": "2", "memory": "1Gi"}}],
    }


def test_each_list_moves_the_time_on(sandbox, measured):
    sandbox.usage.fast_forward(behind_seconds=86400, step_seconds=60, namespace=measured)
    first, second = (
        datetime.fromisoformat(sandbox.list("PodMetrics")[0]["timestamp"]) for _ in range(2)
    )
    assert (second - first).total_seconds() == 60


def test_failure_and_recovery(sandbox, measured):
    sandbox.usage.fail(500, namespace=measured)
    with pytest.raises(ApiError) as failure:
        sandbox.list("PodMetrics", measured)
    assert failure.value.status == 500
    assert sandbox.list("PodMetrics") == []
    sandbox.usage.recover(namespace=measured)
    assert len(sandbox.list("PodMetrics", measured)) == 2


async def test_a_hang_leaves_the_client_to_its_deadline(sandbox, namespace):
    sandbox.usage.hang()
    async with connect(str(sandbox.kubeconfig), agent="test", qps=0, burst=0) as client:
        with pytest.raises(ApiError, match="no answer"):
            await client.get("/apis/metrics.k8s.io/v1beta1/pods", timeout=0.2)


@pytest.mark.parametrize(
    "selector, values",
    [
        ("", {"100m", "2"}),
        ("app=web-1,pod=web-1", {"100m"}),
        ("pod in (idle, web-2),container=app", {"2"}),
        ("pod!=web-2,!tier", {"100m"}),
    ],
)
def test_external_metrics(sandbox, measured, selector, values):
    before = sandbox.usage.requests["external"]
    path = f"/apis/external.metrics.k8s.io/v1beta1/namespaces/{measured}/cpu_usage"
    items = sandbox.get_path(path, {"labelSelector": selector})["items"]
    assert {item["value"] for item in items} == values
    assert sandbox.usage.requests["external"] == before + 1


def test_prometheus_takes_old_series_and_wants_a_login(sandbox):
    prometheus, now = sandbox.prometheus(), round(time.time())
    week = [(now - 60 * minutes, 1.5) for minutes in range(7 * 24 * 60, 0, -1)]
    prometheus.write(Series("sandbox_probe", {"pod": pod}, week) for pod in "ab")
    path = "/api/v1/query?" + urlencode({"query": "sum(count_over_time(sandbox_probe[8d]))"})
    _, text = prometheus.endpoint.request(path)
    assert json.loads(text)["data"]["result"][0]["value"][1] == str(2 * len(week))
    assert Endpoint(prometheus.endpoint.port).request(path)[0] == 401
