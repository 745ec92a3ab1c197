"""What a kubelet does, without Snug. `make e2e` expects of the real one what is simulated here."""

from tests.cluster.stage import is_ready
from tests.node.bed import MIB, answer, has, is_backing_off, is_running, program, status


def test_a_running_container_is_resized_in_both_cgroups(bed):
    bed.run("web", program(cpu="100m", cpu_limit="500m", memory="64Mi", memory_limit="128Mi"))
    (pod,) = bed.until("web", "to be Ready")
    bed.resize(pod, cpu_limit="700m", memory_limit="96Mi")
    (pod,) = bed.until("web", "to be resized", lambda pod: has(pod, "cpu", "limits") == 700)
    assert bed.enforced(pod, "cpu") == (700, 700)
    assert bed.enforced(pod, "memory") == (96 * MIB, 96 * MIB)
    assert status(pod)["restartCount"] == 0


def test_a_resize_in_a_crash_loop_leaves_the_pods_cgroup_until_one_comes_while_it_runs(
    bed, seconds
):
    app = program(cpu="100m", cpu_limit="1", memory="64Mi", memory_limit="128Mi")
    bed.run("web", app, holds="160Mi", holds_after=seconds)
    (pod,) = bed.until("web", "to back off", is_backing_off)
    bed.resize(pod, cpu_limit="1200m", memory_limit="200Mi")
    (pod,) = bed.until("web", "to run again", is_running)
    assert (answer(pod), has(pod, "memory", "limits")) == ({}, 200 * MIB)
    assert bed.enforced(pod, "memory") == (128 * MIB, 200 * MIB)
    bed.until("web", "to be killed again", is_backing_off)

    for limit in range(199, 190, -1):  # A busy node may get to a resize only after the run.
        (running,) = bed.until("web", "to run again", is_running)
        bed.resize(pod, memory_limit=f"{limit}Mi")
        (pod,) = bed.until(
            "web", "to be resized", lambda p, n=limit: has(p, "memory", "limits") == n * MIB
        )
        if (
            status(pod)["state"] == status(running)["state"]
            or bed.enforced(pod, "memory")[0] > 128 * MIB
        ):
            break
    (pod,) = bed.until("web", "to serve")
    assert bed.enforced(pod, "memory") == (limit * MIB, limit * MIB)
    assert bed.enforced(pod, "cpu") == (1000, 1200)


def test_a_limit_below_the_page_cache_holds_up_the_whole_resize_until_a_restart(bed):
    app = program(cpu="100m", memory="200Mi", memory_limit="400Mi")
    bed.run("web", app, holds="40Mi", caches="100Mi")
    (pod,) = bed.until("web", "to be Ready")
    bed.resize(pod, cpu="200m", memory="50Mi", memory_limit="100Mi")
    (pod,) = bed.until("web", "to be refused", lambda pod: answer(pod).get("reason") == "Error")
    assert answer(pod)["type"] == "PodResizeInProgress"
    assert "below current usage" in answer(pod)["message"]
    assert has(pod, "cpu") == 100
    assert bed.enforced(pod, "memory") == (400 * MIB, 400 * MIB)

    bed.order(pod, crashes=1, caches="0Mi")
    (pod,) = bed.until("web", "to restart", lambda p: status(p)["restartCount"] and is_ready(p))
    assert (answer(pod), has(pod, "cpu")) == ({}, 200)
    assert bed.enforced(pod, "memory") == (400 * MIB, 100 * MIB)


def test_a_resize_without_room_names_the_resource_and_holds_up_the_rest(bed):
    bed.run("neighbour", program(cpu="1"))
    bed.run("web", program(cpu="100m", memory="100Mi"))
    (neighbour,) = bed.until("neighbour", "to be Ready")
    (pod,) = bed.until("web", "to be Ready")
    for reason, resource, size in (
        ("Infeasible", "memory", {"cpu": "50m", "memory": "10Gi"}),
        ("Deferred", "cpu", {"cpu": "1500m", "memory": "50Mi"}),
    ):
        bed.resize(pod, **size)
        (pod,) = bed.until("web", reason, lambda p, r=reason: answer(p).get("reason") == r)
        assert f": {resource}, requested" in answer(pod)["message"]
        assert answer(pod)["observedGeneration"] == pod["metadata"]["generation"]
        assert (has(pod, "cpu"), has(pod, "memory")) == (100, 100 * MIB)

    bed.resize(neighbour, cpu="100m")
    bed.until("web", "to get the room", lambda pod: has(pod, "cpu") == 1500)
