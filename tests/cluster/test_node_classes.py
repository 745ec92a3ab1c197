"""`size-by`, with the three programs and the real DaemonSet controller."""

import pytest

from tests.cli.running import as_json, one_line, run
from tests.cluster.test_trio import trio
from tests.support.objects import requests
from vpa.sandbox import manifests, wait_for

SIZES = {"small": "63m", "large": "1038m"}
POOL = {"pool": "agents"}


@pytest.fixture
def add_node(sandbox):
    added = []

    def add(size, number):
        added.append(name := f"{size}-{number}")
        taint = {"key": "pool", "effect": "NoSchedule"}
        sandbox.nodes.add(name, labels={"size": size}, taints=[taint])
        # Only now, since a kubelet registers with its allocatable, and a simulated node without.
        sandbox.patch("Node", name, "", {"metadata": {"labels": POOL}})

    yield add
    for name in added:
        sandbox.nodes.remove(name)


def sizes(stage):
    pods = [pod for pod in stage.pods("agent") if "nodeName" in pod["spec"]]
    return sorted((pod["spec"]["nodeName"].split("-")[0], requests(pod)["cpu"]) for pod in pods)


def expected(small, large, by_size=SIZES):
    return [("large", by_size["large"])] * large + [("small", by_size["small"])] * small


def test_two_sizes_outlive_a_restart_and_are_reverted(chart, sandbox, namespace, add_node):
    def vpa(*words):
        return as_json(sandbox.kubeconfig, *words, "-n", namespace)

    for size, count in ("small", 30), ("large", 3):
        for number in range(count):
            add_node(size, number)
    app = manifests.container(cpu="10m", memory="300Mi")
    where = {"nodeSelector": POOL, "tolerations": [{"key": "pool", "operator": "Exists"}]}
    agents = manifests.deployment(namespace, "agent", app, **where) | {"kind": "DaemonSet"}
    del agents["spec"]["replicas"]
    target = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent"}
    autoscaler = manifests.vpa(namespace, "agent", mode="Off", targetRef=target)
    settings = {"snug.vpa/size-by": "size", "snug.vpa/probation-passes": "1"}
    autoscaler["metadata"]["annotations"] = settings
    with trio(chart, sandbox, namespace) as (stage, _):
        sandbox.apply(agents, autoscaler)
        for pod in stage.wait_for_pods("agent", 33):
            cpu = "900m" if pod["spec"]["nodeName"].startswith("large") else "50m"
            sandbox.usage.set(namespace, pod["metadata"]["name"], cpu=cpu, memory="250Mi")

        def planned():
            plans = vpa("plan", "--mode=InPlaceOrRecreate")["workloads"]
            return {
                each.get("nodeClass"): [
                    group["containers"][0]["after"]["requests"]["cpu"] for group in each["pods"]
                ]
                for each in plans
            }

        wait_for("the plan", lambda: planned() == {"size=small": [63], "size=large": [1038]})
        autoscaler["spec"]["updatePolicy"]["updateMode"] = "InPlaceOrRecreate"
        sandbox.apply(autoscaler)
        wait_for("two sizes", lambda: sizes(stage) == expected(30, 3))
        assert stage.wait_for_reason("UpToDate", "agent") == "33 of 33 pods are up to date"

    sandbox.usage.reset(namespace)
    with trio(chart, sandbox, namespace) as (stage, running):
        stage.let_pass(10)  # The Lease is the last webhook's, and says nothing of this one.
        add_node("large", 3)
        (born,) = (
            p for p in stage.wait_for_pods("agent", 34) if p["spec"]["nodeName"] == "large-3"
        )
        assert "vpaInPlaceUpdated" not in born["metadata"]["annotations"]
        assert "updated by agent:" in born["metadata"]["annotations"]["vpaUpdates"]
        stage.let_pass(3)
        assert (sizes(stage), stage.evictions("agent")) == (expected(30, 4), 0)

        explained = vpa("explain", "ds/agent")
        found = [
            (c["value"], c["pods"], c["targets"]["app"]["cpu"]) for c in explained["nodeClasses"]
        ]
        assert found == [("large", 4, 1038), ("small", 30, 63)]
        assert explained["conclusion"]["message"] == "34 of 34 pods are up to date"
        rows = vpa("report")["containers"]
        found = {
            (r["nodeClass"], r["pods"], r["cpu"]["finding"], r["cpu"]["usageSource"]) for r in rows
        }
        assert found == {
            ("size=large", 4, "fits", "checkpoint"),
            ("size=small", 30, "fits", "checkpoint"),
        }
        changes = vpa("history", "ds/agent")["changes"]
        assert {(c["vpa"], c["nodeClass"], c["pods"]) for c in changes} == {
            ("agent", "size=large", 3),
            ("agent", "size=small", 30),
        }
        for words in (["explain", "agent"], ["report"], ["history"], ["plan"]):
            assert "size" in run(sandbox.kubeconfig, *words, "-n", namespace).stdout

        revert = sandbox.kubeconfig, "revert", "ds/agent", "-n", namespace, "--yes"
        assert "a size for each class of nodes" in one_line(run(*revert, "--to=1"))
        assert run(*revert).stdout.endswith("Reverted: 34 of 34 pods are up to date\n")
        assert sizes(stage) == expected(30, 4, dict.fromkeys(SIZES, "10m"))
    assert not any("WARNING" in process.log() for process in running.values())
