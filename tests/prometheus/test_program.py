"""The recommender as a process, with a real control plane and a real Prometheus."""

import pytest

from tests.prometheus.rig import MIB, STEADY, advice, amount, condition, login
from vpa.model.times import DAY, HOUR
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.series import Installation, Life, Load, Scrape

USUAL = Load(0.5, 512 * MIB)
both_charts = pytest.mark.parametrize("installation", [Installation.STACK, Installation.CHART])


def start(sandbox, namespace, values, **options):
    values = {"vpa-object-namespace": namespace, "recommender-interval": "300ms"} | values
    return sandbox.start("recommender", *(f"--{k}={v}" for k, v in values.items()), **options)


def deploy(sandbox, namespace, name="web", replicas=1):
    """Gives the names of its pods."""
    container = manifests.container(cpu="100m", memory="1Gi")
    deployment = manifests.deployment(namespace, name, container, replicas=replicas)
    sandbox.apply(deployment, manifests.vpa(namespace, name))

    def running():
        pods = sandbox.list("Pod", namespace, labels={"app": name})
        names = [pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running"]
        return names if len(names) == replicas else None

    return wait_for("the pods to run", running)


def status_once(sandbox, namespace, holds, name="web"):
    def probe():
        status = sandbox.get("VerticalPodAutoscaler", name, namespace).get("status", {})
        return status if holds(status) else None

    return wait_for("the status", probe)


def unavailable(status):
    return condition(status, "UsageAvailable").get("status") == "False"


@both_charts
def test_history_in_the_first_pass(sandbox, namespace, prometheus, now, installation):
    prometheus.write(Scrape(installation).deployment(namespace, "web", USUAL, now - 8 * DAY, now))
    deploy(sandbox, namespace)
    values = {"storage": "prometheus", "prometheus-address": prometheus.url}
    env = {"PROMETHEUS_USERNAME": prometheus.username, "PROMETHEUS_PASSWORD": prometheus.password}
    with start(sandbox, namespace, values | {"recommender-interval": "1h"}, env=env) as process:
        status = status_once(sandbox, namespace, advice)
        metrics = process.metrics()
    assert advice(status)["target"] == STEADY
    assert advice(status)["upperBound"]["cpu"] == "660m"
    assert 'prometheus_client_api_requests_count{code="200",method="post"}' in metrics
    (checkpoint,) = sandbox.list("VerticalPodAutoscalerCheckpoint", namespace)
    assert checkpoint["status"]["totalSamplesCount"] >= 2 * 11_520


@both_charts
def test_outage_at_start(sandbox, namespace, prometheus, now, installation):
    prometheus.write(Scrape(installation).deployment(namespace, "web", USUAL, now - 8 * DAY, now))
    sandbox.usage.set(namespace, "web", cpu="10m", memory="20Mi")
    deploy(sandbox, namespace)
    prometheus.stop()
    with start(sandbox, namespace, {"storage": "prometheus"} | login(prometheus)):
        status_once(sandbox, namespace, unavailable)
        asked = sandbox.usage.requests["resource"]
        wait_for("more passes", lambda: sandbox.usage.requests["resource"] > asked + 2)
        status = status_once(sandbox, namespace, unavailable)
        assert advice(status) is None
        assert "Cannot reach Prometheus" in condition(status, "FetchingHistory")["message"]
        prometheus.start()
        status = status_once(sandbox, namespace, advice)
    assert advice(status)["target"] == STEADY
    assert not unavailable(status)


def test_history_needs_no_right_to_checkpoints(sandbox, namespace, prometheus, now):
    prometheus.write(Scrape().deployment(namespace, "web", USUAL, now - DAY, now))
    deploy(sandbox, namespace)
    rules = [
        {"apiGroups": ["", "apps", "batch", "metrics.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {
            "apiGroups": ["autoscaling.k8s.io"],
            "resources": ["verticalpodautoscalers", "verticalpodautoscalers/status"],
            "verbs": ["*"],
        },
    ]
    head = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "metadata": {"namespace": namespace, "name": "snug"},
    }
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "snug"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": "default"}],
    }
    sandbox.apply(head | {"kind": "Role", "rules": rules}, head | {"kind": "RoleBinding"} | binding)
    values = {"storage": "prometheus", "checkpoints-gc-interval": "1ms"} | login(prometheus)
    kubeconfig = sandbox.kubeconfig_for(namespace, "default")
    with start(sandbox, namespace, values, kubeconfig=kubeconfig) as process:
        assert advice(status_once(sandbox, namespace, advice))["target"] == STEADY
    assert sum("checkpoint" in line for line in process.log().splitlines()) == 1


def test_three_sources_give_the_same_targets(sandbox, namespace, prometheus, now):
    external = {
        "use-external-metrics": "true",
        "external-metrics-cpu-metric": "cpu_cores",
        "external-metrics-memory-metric": "memory_bytes",
    }
    sources = {
        "server": {},
        "prometheus": {"usage-source": "prometheus"} | login(prometheus),
        "external": external,
    }
    targets = []
    for name, values in sources.items():
        for pod in deploy(sandbox, namespace, name, replicas=2):
            life = Life(namespace, pod, now - HOUR, now)
            prometheus.write(Scrape(every_seconds=30).pod(life, Load(0.73, 900 * MIB)))
        if name != "prometheus":
            sandbox.usage.set(namespace, name, cpu="730m", memory="900Mi")
        with start(sandbox, namespace, values):
            targets.append(advice(status_once(sandbox, namespace, advice, name))["target"])
    assert targets[0] == targets[1] == targets[2]
    assert amount(targets[0]["cpu"]) > 0.73


def test_a_prometheus_that_hangs_holds_up_neither_passes_nor_the_exit(sandbox, namespace, front):
    front.script = lambda _: None
    values = {"storage": "prometheus", "prometheus-address": front.url}
    with start(sandbox, namespace, values) as process:
        wait_for("the first pass to end", lambda: 'step="total"' in process.metrics())
        sandbox.usage.set(namespace, "web", cpu="10m", memory="20Mi")
        deploy(sandbox, namespace)
        status = status_once(sandbox, namespace, lambda each: condition(each, "LowConfidence"))
    assert condition(status, "FetchingHistory")["reason"] == "Loading"
    assert advice(status) is None
    # One query for history and one for kills, neither of them sent again.
    assert (len(front.asked), process.exit_code) == (2, 0)
