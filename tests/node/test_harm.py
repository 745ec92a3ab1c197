"""Programs that need more than their advice says serve again, with no human step."""

import time

import pytest

from tests.cluster.stage import is_ready, wait_for_lease
from tests.node.bed import MIB, has, program, status
from tests.node.fixtures import GATES
from tests.support.objects import advice

pytestmark = pytest.mark.usefixtures("updater")
MODES = {"replaced": "Recreate", "resized": "InPlaceOrRecreate"}


@pytest.fixture(scope="module")
def interval(real_node):
    """As in a cluster, a pod starts in about a pass."""
    return 10 if real_node else 0.3


@pytest.fixture(scope="module")
def updater(chart, sandbox, interval):
    flags = f"--updater-interval={interval}s", "--min-replicas=1", "--settings=probation-passes=2"
    with chart.start("admission", GATES), chart.start("updater", GATES, *flags) as process:
        wait_for_lease(sandbox, chart)
        yield process
        assert "Traceback" not in process.log()


def has_failed(pod):
    return status(pod)["restartCount"] or "terminated" in status(pod)["state"]


def recover(bed, interval, resource, limit):
    """Shows how long it took with `-s`. That is no matter for an assertion."""
    bed.wait("the harm", lambda: any(map(has_failed, bed.pods("web"))))
    harmed_at = time.monotonic()
    (pod,) = bed.until(
        "web",
        "to serve at its old limit",
        lambda p: is_ready(p) and abs(has(p, resource, "limits") - limit) <= 1,
    )
    print(f"serving again after {(time.monotonic() - harmed_at) / interval:.1f} passes")
    assert min(bed.enforced(pod, resource)) >= 0.99 * limit
    return bed.wait_for_reason("RolledBack")


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_a_program_that_needs_more_memory_than_it_showed(bed, interval, seconds, mode):
    app = program(cpu="50m", memory="200Mi", memory_limit="400Mi")
    bed.run("web", app, holds="20Mi", holds_after=seconds)
    bed.until("web", "to serve")
    bed.advise("web", advice(memory="50Mi"), mode=mode)
    (pod,) = bed.until("web", "to shrink", lambda p: is_ready(p) and has(p, "memory") == 50 * MIB)
    bed.wait_for_reason("UpToDate")

    bed.order(pod, holds="200Mi")
    assert "OOM-killed at app memory limit 100Mi" in recover(bed, interval, "memory", 400 * MIB)


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_a_program_that_cannot_start_under_a_small_cpu_limit(bed, interval, real_node, mode):
    work, allowed = (3, 20) if real_node else (0.2, 1)
    probe = {"httpGet": {"port": 8080}, "periodSeconds": 1, "failureThreshold": allowed}
    app = program(cpu="500m", cpu_limit="1", memory="50Mi") | {"startupProbe": probe}
    bed.run("web", app, start_work=work)
    (pod,) = bed.until("web", "to serve")
    bed.advise("web", advice(cpu="40m"), mode=mode)
    if mode != "Recreate":  # It runs on at that size, until a drain makes it start again.
        bed.until("web", "to shrink", lambda p: has(p, "cpu") == 40)
        bed.wait_for_reason("UpToDate")
        bed.let_pass(1)  # The webhook hears of the probation's end just after the status does.
        bed.sandbox.delete("Pod", pod["metadata"]["name"], bed.namespace)
    assert "at app cpu limit 80m" in recover(bed, interval, "cpu", 1000)
    assert bed.events("RolledBack")
