"""For the tests that run on either node, and for those that need the real one."""

import pytest

from tests.cluster.stage import VPA, wait_for_lease
from tests.node.bed import Bed
from vpa.sandbox import wait_for

GATES = "--feature-gates=CPUStartupBoost=true,InPlace=true"


@pytest.fixture(scope="module")
def updater(chart, sandbox, real_node):
    """The webhook and the updater."""
    interval = f"--updater-interval={'1s' if real_node else '200ms'}"
    # A real node may take many passes to start a pod.
    patience = "--patience-passes=30"
    with (
        chart.start("admission", GATES),
        chart.start("updater", GATES, interval, patience) as process,
    ):
        wait_for_lease(sandbox, chart)
        yield process
        assert "Traceback" not in process.log()


@pytest.fixture(scope="module")
def recommender(chart, real_node):
    flags = ["--recommender-interval=200ms"]
    if real_node:
        prometheus = real_node.prometheus()
        flags = [
            "--recommender-interval=2s",
            "--usage-source=prometheus",
            f"--prometheus-address={prometheus.url}",
            f"--username={prometheus.username}",
            f"--password={prometheus.password}",
        ]
    with chart.start("recommender", *flags) as process:
        yield process
        assert "Traceback" not in process.log()


@pytest.fixture
def seconds(real_node):
    """From a container's start to its kill: enough for a kubelet to resize it in between."""
    return 8 if real_node else 2


@pytest.fixture
def bed(request, sandbox, namespace, real_node):
    """A node with 2 CPUs and nearly 4Gi, all for this test."""
    placement = {}
    if not real_node:
        taint, labels = {"key": "reserved", "effect": "NoSchedule"}, {"pool": namespace}
        sandbox.nodes.add(namespace, cpu="2", memory="3900Mi", labels=labels, taints=[taint])
        placement = {"nodeSelector": labels, "tolerations": [taint | {"operator": "Exists"}]}
    updater = request.getfixturevalue("updater") if "updater" in request.fixturenames else None
    failures = request.session.testsfailed
    yield (bed := Bed(sandbox, namespace, updater, real_node, placement))
    if request.session.testsfailed > failures:
        print(bed.describe(), updater.log()[-6000:] if updater else "")
    for kind in (VPA, "Deployment", "ReplicaSet", "Pod"):
        sandbox.delete_all(kind, namespace)
    if real_node:
        wait_for("the node to be empty", lambda: not sandbox.list("Pod", namespace), 120)
    else:
        sandbox.nodes.remove(namespace)
