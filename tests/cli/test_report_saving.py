"""The saving that `vpa report` promises, against what the real updater and webhook deliver."""

from collections import Counter

import pytest

from tests.cli.running import VPA, as_json
from tests.cluster.stage import Stage, wait_for_lease
from tests.support.objects import advice, hpa, limit_range
from vpa.model.quantity import parse_quantity
from vpa.model.resources import RESOURCES
from vpa.sandbox import manifests, wait_for

BIG = manifests.container(cpu="500m", memory="1Gi", cpu_limit="1", memory_limit="2Gi")
SMALL = manifests.container(cpu="100m", memory="200Mi")
GUARANTEED = manifests.container(cpu="500m", memory="1Gi", cpu_limit="500m", memory_limit="1Gi")
JAVA = GUARANTEED | {"env": [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx600m"}]}
PROXY = manifests.container("proxy", cpu="300m", memory="512Mi", restartPolicy="Always")
LESS = advice(cpu="150m", memory="300Mi")
HOURLY = LESS | {"lowerBound": LESS["target"], "upperBound": LESS["target"]}


def policy(**fields):
    return {"container_policies": [{"containerName": "*", **fields}]}


# Each has two replicas: its container, its advice, and what else its VPA has.
FLEET = {
    "plain": (BIG, [LESS], {}),
    "evicted": (BIG, [LESS], {}),
    "scaled": (BIG, [LESS], {}),
    "near": (BIG, [advice(cpu="480m", memory="990Mi")], {}),
    "ranged": (BIG, [advice(cpu="30m", memory="40Mi")], {}),
    "floored": (BIG, [LESS], policy(minAllowed={"cpu": "400m"})),
    "capped": (SMALL, [advice(cpu="900m", memory="400Mi")], policy(maxAllowed={"cpu": "200m"})),
    "guaranteed": (GUARANTEED, [LESS], {"settings": {"memory-limit-floor": "800Mi"}}),
    "java": (JAVA, [LESS], {}),
    "stepped": (BIG, [LESS], {"settings": {"max-decrease": "50%"}}),
    "sidecar": (BIG, [LESS, advice("proxy", cpu="120m", memory="200Mi")], {}),
    "adaptive": (BIG, [HOURLY], {"settings": {"strategy": "adaptive"}}),
}


def requested(sandbox, namespace):
    """In cores and bytes, by workload and resource."""
    totals = Counter()
    for pod in sandbox.list("Pod", namespace):
        spec, name = pod["spec"], pod["metadata"]["labels"]["app"]
        for container in (*spec["containers"], *spec.get("initContainers", ())):
            for resource, text in container["resources"]["requests"].items():
                totals[name, resource] += parse_quantity(text).millis / 1000
    return totals


def test_switching_on_delivers_the_promised_saving(sandbox, namespace, chart):
    stage, scaler = Stage(sandbox, namespace, None), hpa(namespace, "scaled")
    scaler["spec"]["minReplicas"] = 2
    floor = {"type": "Container", "min": {"cpu": "100m", "memory": "150Mi"}}
    sandbox.apply(limit_range(namespace, floor), scaler)
    for name, (container, advised, spec) in FLEET.items():
        more = {"initContainers": [PROXY]} if name == "sidecar" else {}
        sandbox.apply(manifests.deployment(namespace, name, container, replicas=2, **more))
        stage.advise(name, *advised, mode="Off", **spec)
    for name in FLEET:
        stage.wait_for_pods(name, 2)
    before = requested(sandbox, namespace)
    report = as_json(sandbox.kubeconfig, "report", "-n", namespace)
    promised = {
        (each["name"], resource): each[resource]["waste"] - each[resource]["shortfall"]
        for each in report["workloads"]
        for resource in RESOURCES
    }
    assert promised["plain", "cpu"] == 0.7

    def delivered():
        after = requested(sandbox, namespace)
        return {key: before[key] - after[key] for key in before}

    fast = "--updater-interval=200ms", "--settings=probation-passes=1"
    with chart.start("admission"), chart.start("updater", *fast) as stage.updater:
        wait_for_lease(sandbox, chart)
        for name in FLEET:
            mode = "Recreate" if name == "evicted" else "InPlaceOrRecreate"
            sandbox.patch(VPA, name, namespace, {"spec": {"updatePolicy": {"updateMode": mode}}})
        # Of each workload, so that two errors cannot cancel out.
        within = pytest.approx(promised, rel=0.05)
        wait_for("the promised saving", lambda: delivered() == within)
        stage.let_pass(5)
        assert delivered() == within
