"""From what containers really use, through cAdvisor and Prometheus, to their cgroups."""

import time

import pytest

from tests.cluster.stage import VPA, is_ready, names
from tests.node.bed import MIB, has, program, status
from vpa.model.times import format_instant

pytestmark = pytest.mark.usefixtures("updater", "recommender")

BOTH = ("cpu", "memory")


@pytest.mark.smoke
def test_usage_becomes_advice_and_advice_becomes_cgroups(bed):
    modes = {"resized": ("InPlaceOrRecreate", 1), "evicted": ("Recreate", 2)}
    app = program(cpu="10m", memory="200Mi", memory_limit="400Mi")
    before = {}
    for name, (_, replicas) in modes.items():
        bed.run(name, app, replicas=replicas, holds="280Mi", burns=60)
    for name, (_, replicas) in modes.items():
        before[name] = bed.until(name, "to be Ready", replicas=replicas)
        # Emulation makes a start look costly.
        bed.autoscale(name, "Off", BOTH, maxAllowed={"cpu": "400m"})
    for name, (mode, _) in modes.items():
        bed.wait(f"advice for {name}", lambda n=name: bed.target(n).get("memory", 0) > 322 * MIB)
        bed.autoscale(name, mode, BOTH, maxAllowed={"cpu": "400m"})

    for name, (_, replicas) in modes.items():
        pods = bed.until(
            name, "to be sized", lambda p: is_ready(p) and has(p, "cpu") > 10, replicas=replicas
        )
        # 280Mi and a margin of 15%, to the end of a bucket.
        assert bed.target(name)["memory"] < 400 * MIB
        assert bed.target(name)["cpu"] > 25
        for pod in pods:
            assert has(pod, "memory") == bed.target(name)["memory"]
            doubled = pytest.approx(2 * has(pod, "memory"), abs=4096)
            assert bed.enforced(pod, "memory") == (doubled, doubled)
            assert status(pod)["restartCount"] == 0
        kept = names(pods) & names(before[name])
        assert len(kept) == (replicas if name == "resized" else 0)


def test_a_dead_containers_cpu_is_not_its_successors(bed, real_node):
    def series(least):
        which = f'{{namespace="{bed.namespace}",container="app"}}'
        return real_node.query(f"irate(container_cpu_usage_seconds_total{which}[5m]) >= {least}")

    bed.run("web", program(cpu="100m"), burns=800)
    bed.autoscale("web", "Off", ["cpu"])
    bed.wait("advice for a busy container", lambda: bed.target("web").get("cpu", 0) > 400)
    bed.wait("a busy rate", lambda: series(0.4))
    bed.order(bed.pods()[0], crashes=1, burns=0)
    bed.wait("an idle successor", lambda: len(series(0)) - len(series(0.1)) == 1)
    assert series(0.3), "the dead container's series should linger"

    reset = {"metadata": {"annotations": {"snug.vpa/reset": format_instant(time.time())}}}
    bed.sandbox.patch(VPA, "web", bed.namespace, reset)
    bed.wait("advice for an idle one", lambda: 0 < bed.target("web").get("cpu", 0) < 200)
    assert series(0.3)


@pytest.mark.smoke
def test_a_killed_child_gets_its_container_more_memory(bed, real_node):
    bed.run("web", program(memory="256Mi", memory_limit="256Mi"))
    (pod,) = bed.until("web", "to be Ready")
    bed.autoscale("web", "InPlaceOrRecreate")
    bed.wait_for_reason("UpToDate")
    bed.order(pod, child_holds="300Mi")
    (after,) = bed.until("web", "to be raised", lambda p: has(p, "memory", "limits") > 300 * MIB)
    bed.wait(
        "the child to live", lambda: int(real_node.cgroup(after, "memory.current")) > 300 * MIB
    )
    bed.let_pass(8)
    (after,) = bed.pods()
    assert (names([after]), status(after)["restartCount"]) == (names([pod]), 0)
    # One bump of 100Mi, and the margin. A second would take it past 600Mi.
    assert 356 * MIB <= min(bed.enforced(after, "memory")) < 450 * MIB


def test_two_new_pods_are_evicted_once_each(bed):
    # The bounds keep CPU's advice from moving, so only its late arrival could cause a third.
    cpu = {"minAllowed": {"cpu": "100m"}, "maxAllowed": {"cpu": "100m"}}
    bed.autoscale("web", "Recreate", BOTH, **cpu)
    bed.run("web", program(cpu="10m", memory="64Mi"), replicas=2, holds="20Mi")
    assert bed.wait("the first advice", lambda: bed.target("web")).keys() == set(BOTH)
    bed.until(
        "web", "to be sized", lambda pod: is_ready(pod) and has(pod, "cpu") == 100, replicas=2
    )
    bed.wait_for_reason("UpToDate")
    assert bed.evictions() == 2
