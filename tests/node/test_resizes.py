"""The updater and the webhook with a node that talks back. The tests write the advice."""

import pytest

from tests.cluster.stage import is_ready, names
from tests.node.bed import MIB, answer, asks, has, program, status
from tests.support.objects import advice

pytestmark = pytest.mark.usefixtures("updater")

IN_PLACE = {"mode": "InPlaceOrRecreate"}
CACHING = {"holds": "40Mi", "caches": "100Mi"}
BURSTABLE = program(cpu="100m", memory="200Mi", memory_limit="400Mi")
GUARANTEED = program(cpu="400m", cpu_limit="400m", memory="400Mi", memory_limit="400Mi")


@pytest.mark.parametrize(
    ("app", "request_mib"),
    [pytest.param(BURSTABLE, 50, marks=pytest.mark.smoke), (GUARANTEED, 400)],
    ids=["Burstable", "Guaranteed"],
)
def test_a_refused_memory_limit_holds_up_nothing_and_costs_no_pod(bed, app, request_mib):
    bed.run("web", app, replicas=2, **CACHING)
    before = bed.until("web", "to be Ready", replicas=2)
    bed.advise("web", advice(cpu="300m", memory="50Mi"), **IN_PLACE)
    bed.until("web", "to get its CPU", lambda pod: has(pod, "cpu") == 300, replicas=2)
    pods = bed.until(
        "web", "to get its request", lambda pod: has(pod, "memory") == request_mib * MIB, replicas=2
    )
    assert "below current usage" in bed.wait_for_reason("MemoryInUse")
    bed.let_pass(3)
    assert (names(bed.pods()), bed.evictions()) == (names(before), 0)
    for pod in pods:
        assert asks(pod, "memory", "limits") == 400 * MIB
        assert bed.enforced(pod, "memory") == (400 * MIB, 400 * MIB)
    # The first was asked and asked again. The second never got the limit, and got a smaller
    # request only after the first one's probation.
    second = 2 + (request_mib < 400)
    assert sorted(pod["metadata"]["generation"] for pod in bed.pods()) == [second, 3]


@pytest.mark.parametrize("mode", ["InPlaceOrRecreate", "Initial"])
def test_a_refused_memory_limit_does_not_keep_a_boost_on(bed, mode):
    boost = {"mode": mode, "startupBoost": {"cpu": {"type": "Factor", "factor": 5}}}
    bed.advise("web", advice(cpu="100m", memory="200Mi"), **boost)
    bed.wait_for_reason("NoPods")
    bed.run("web", BURSTABLE, ready_after="never", **CACHING)
    (pod,) = bed.until("web", "to run boosted", lambda pod: has(pod, "cpu") == 500)
    bed.advise("web", advice(cpu="100m", memory="50Mi"), **boost)
    bed.order(pod, ready_after=0)
    (after,) = bed.until("web", "to lose its boost", lambda pod: has(pod, "cpu") == 100)
    assert names([after]) == names([pod])
    assert asks(after, "memory", "limits") == 400 * MIB


def test_a_pending_limit_does_not_wait_in_the_spec_to_kill_the_next_run(bed):
    bed.run("web", program(memory="400Mi", memory_limit="400Mi"), holds="200Mi")
    (pod,) = bed.until("web", "to be Ready")
    bed.advise("web", advice(memory="100Mi"), mode="InPlace")
    bed.wait("the node to be asked", lambda: bed.pods()[0]["metadata"]["generation"] > 1)
    bed.advise("web", advice(memory="400Mi"), mode="InPlace")
    bed.let_pass(1)
    bed.wait_for_reason("UpToDate")
    assert asks(bed.pods()[0], "memory", "limits") == 400 * MIB

    bed.order(pod, crashes=1)
    (pod,) = bed.until("web", "to restart", lambda p: status(p)["restartCount"] and is_ready(p))
    assert bed.enforced(pod, "memory") == (400 * MIB, 400 * MIB)


def test_a_deferred_resize_holds_up_nothing_and_follows_the_advice(bed):
    bed.run("neighbour", program(cpu="1500m"))
    # A real node reports this limit, which is no whole number of bytes, as another quantity.
    bed.run("web", program(cpu="100m", memory="100Mi", memory_limit="0.2Gi"))
    bed.until("neighbour", "to be Ready")
    before = bed.until("web", "to be Ready")

    bed.advise("web", advice(cpu="100m", memory="100Mi"), **IN_PLACE)
    bed.wait_for_reason("UpToDate")

    def defer():
        bed.advise("web", advice(cpu="900m", memory="50Mi"), **IN_PLACE)
        bed.until(
            "web",
            "to have its memory, and wait for CPU",
            lambda pod: has(pod, "memory") == 50 * MIB and answer(pod).get("reason") == "Deferred",
        )
        bed.wait("the kubelet's words", lambda: "requested: 900" in bed.condition()["message"])
        assert bed.condition()["reason"] == "ResizePending"

    # First it falls to another size, and then back to about what the pod has.
    for cpu in ("200m", "205m"):
        defer()
        bed.advise("web", advice(cpu=cpu, memory="50Mi"), **IN_PLACE)
        bed.wait_for_reason("UpToDate")
        (pod,) = bed.pods()
        assert (asks(pod, "cpu"), has(pod, "cpu"), answer(pod)) == (200, 200, {})
    assert names([pod]) == names(before)


def test_advice_that_fits_no_node_does_not_bring_back_a_limit_that_kills(bed):
    bed.advise("web", advice(memory="400Mi"), mode="Initial")
    bed.wait_for_reason("NoPods")
    bed.run("web", program(memory="50Mi", memory_limit="100Mi"), holds="200Mi")
    (old,) = bed.until("web", "to be Ready")
    bed.advise("web", advice(memory="8Gi"), mode="Initial")
    bed.let_pass(1)
    bed.sandbox.delete("Pod", *names([old]), bed.namespace)
    (new,) = bed.until(
        "web", "to be replaced", lambda p: is_ready(p) and names([p]) != names([old])
    )
    assert status(new)["restartCount"] == 0
    assert min(bed.enforced(new, "memory")) > 3000 * MIB
