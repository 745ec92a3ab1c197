import pytest

from tests.cluster.stage import FAST, Stage, wait_for_lease

GATES = "--feature-gates=CPUStartupBoost=true,InPlace=true"


@pytest.fixture(scope="module")
def updater(chart, sandbox):
    """The webhook and the updater. Tests write the advice themselves, as any recommender might."""
    with chart.start("admission", GATES), chart.start("updater", GATES, FAST) as process:
        wait_for_lease(sandbox, chart)
        yield process


@pytest.fixture
def stage(sandbox, namespace, updater):
    """A namespace with an ordinary workload that must get updated, since doing nothing is safe."""
    stage = Stage(sandbox, namespace, updater)
    yield stage
    stage.update_an_ordinary_workload()
    assert "Traceback" not in updater.log()
    assert "for lack of a permission" not in updater.log()


@pytest.fixture
def small_node(sandbox, namespace):
    """What a pod template needs to run on a node of 4 CPUs and 8Gi, and nowhere else."""
    taint = {"key": "reserved", "effect": "NoSchedule"}
    sandbox.nodes.add(namespace, cpu="4", memory="8Gi", labels={"pool": namespace}, taints=[taint])
    yield {"nodeSelector": {"pool": namespace}, "tolerations": [taint | {"operator": "Exists"}]}
    sandbox.nodes.remove(namespace)
