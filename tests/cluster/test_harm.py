"""Sizes that hurt, on the real control plane. Each has a healthy twin, which must be shrunk.

tests/node/test_harm.py has the starts that are too slow, and the bursts that nobody saw.
"""

import pytest

from tests.cluster.stage import is_ready, names
from tests.support.objects import advice, requests
from vpa.kube.kinds import STATE
from vpa.model.quantity import parse_quantity
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.pod_script import SICK_AFTER, SICK_BELOW, STARTED_AGO

MIB = 2**20
FROM_LIMIT = {
    "name": "GOMEMLIMIT",
    "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}},
}


def app(request, limit, **more):
    return manifests.container(
        cpu="100m", cpu_limit="100m", memory=request, memory_limit=limit, **more
    )


def limit(pod):
    return parse_quantity(requests(pod, side="limits")["memory"]).whole / MIB


def learned(stage, name):
    record = stage.sandbox.get(STATE.name, name, stage.namespace)
    return record["status"]["updater"]["probation"].get("failedSizes", [])


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
def test_sick_after_a_while(stage, mode):
    patient = {"probation-passes": "10"}
    for name, need in ("web", "1Gi"), ("twin", "500Mi"):
        stage.deploy(name, app("2Gi", "2Gi"), annotations={SICK_BELOW: need, SICK_AFTER: "0.7"})
        stage.wait_for_pods(name, 4)
        stage.advise(name, advice(memory="600Mi"), mode=mode, settings=patient)
    ready = []

    def has_learned():
        ready.append(sum(map(is_ready, stage.pods())))
        return stage.condition().get("reason") == "RolledBack" and learned(stage, "web")

    assert wait_for("a floor", has_learned)[0]["limit"] == "600Mi"
    assert min(ready) >= 3  # A resize may cure the one between two looks.
    assert "was Ready, and then not" in stage.events("RolledBack", "web")[0]
    gone = stage.wait_for_size("web", 4, memory="2Gi")[0]["metadata"]["name"]
    stage.sandbox.delete("Pod", gone, stage.namespace)
    assert gone not in names(stage.wait_for_size("web", 4, memory="2Gi"))
    stage.wait_for_size("twin", 4, memory="600Mi")


def test_an_outage_in_mid_probation_teaches_no_floor(stage):
    def order(need):
        for name in names(stage.pods()):
            change = {"metadata": {"annotations": {SICK_BELOW: need}}}
            stage.sandbox.patch("Pod", name, stage.namespace, change)

    stage.deploy("web", app("2Gi", "2Gi"), annotations={STARTED_AGO: "10"})
    stage.advise("web", advice(memory="600Mi"), mode="InPlace", settings={"probation-passes": "15"})
    stage.wait_for_reason("Probation")
    order("1Ti")
    wait_for(
        "the other cause",
        lambda: "another cause" in (said := stage.condition()["message"]) or "alike" in said,
    )
    order("0")
    stage.wait_for_size("web", 4, memory="600Mi")
    assert learned(stage, "web") == []


def test_fixed_heap(stage):
    options = {"web": "-Xmx3g", "twin": "-XX:MaxRAMPercentage=75"}
    for name, value in options.items():
        env = [{"name": "JAVA_TOOL_OPTIONS", "value": value}]
        stage.deploy(name, app("6Gi", "6Gi", env=env), replicas=2)
        stage.advise(name, advice(memory="1Gi"))
    stage.wait_for_size("web", 2, memory="3840Mi")
    assert "-Xmx gives it a heap of 3Gi" in stage.wait_for_reason("Heap")
    stage.wait_for_size("twin", 2, memory="1Gi")


def test_limit_read_at_start(stage):
    before = {}
    for name, env in ("web", [FROM_LIMIT]), ("twin", []):
        before[name] = names(stage.deploy(name, app("2Gi", "2Gi", env=env), replicas=2))
        stage.advise(name, advice(memory="700Mi"), mode="InPlaceOrRecreate")
    assert names(stage.wait_for_size("web", 2, memory="700Mi")).isdisjoint(before["web"])
    assert stage.events("InPlaceResizedByVPA", "web") == []
    assert names(stage.wait_for_size("twin", 2, memory="700Mi")) == before["twin"]


def test_uneven_daemon_set(stage, chart):
    """The recommender is there for the peak. It would take hours to be sure of a smaller size."""
    sandbox, where = stage.sandbox, stage.namespace
    for name, busiest in ("web", "1400Mi"), ("twin", "200Mi"):
        agents = manifests.deployment(where, name, app("1Gi", "2Gi")) | {"kind": "DaemonSet"}
        del agents["spec"]["replicas"]
        sandbox.apply(agents)
        count = len(sandbox.list("Node"))
        first, *_ = names(stage.wait_for_pods(name, count))
        sandbox.usage.set(where, name, cpu="10m", memory="200Mi")
        sandbox.usage.set(where, first, cpu="10m", memory=busiest)
        stage.advise(name, advice(memory="1Gi"), settings={"paused": "true"}, **in_place(name))
    with chart.start("recommender", "--recommender-interval=200ms"):
        wait_for(
            "the peaks",
            lambda: (
                sum("recommender" in each["status"] for each in sandbox.list(STATE.name, where))
                == 2
            ),
        )
    for name in ("web", "twin"):
        stage.advise(name, advice(memory="250Mi"), **in_place(name))
    limits = [limit(pod) for pod in stage.wait_for_size("web", count, memory="250Mi")]
    assert 1610 <= min(limits) <= max(limits) < 1700
    assert {limit(pod) for pod in stage.wait_for_size("twin", count, memory="250Mi")} == {500}


def in_place(name):
    target = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name}
    return {"mode": "InPlace", "targetRef": target}


def test_cache(stage):
    for name in ("web", "twin"):
        stage.deploy(name, app("128Mi", "256Mi"), replicas=1)
    stage.advise("twin", advice(memory="64Mi"), mode="InPlace")
    has = 256
    while has < 2048:
        stage.advise("web", advice(memory=f"{round(has * 0.9 * 1.15)}Mi"), mode="InPlace")
        has = limit(stage.wait_for_pods("web", 1, lambda pod, had=has: limit(pod) > had)[0])
    stage.advise("web", advice(memory="2120Mi"), mode="InPlace")
    assert "only followed its limit up from 256Mi" in stage.wait_for_reason("Runaway")
    stage.let_pass(3)
    assert limit(stage.pods()[0]) == 2048
    stage.wait_for_size("twin", 1, memory="64Mi")
