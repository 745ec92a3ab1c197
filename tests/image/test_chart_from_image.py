"""The three programs as the chart's pods. Only the usage that they read is scripted."""

import pytest

from tests.image import release
from tests.image.release import PATIENCE_SECONDS, is_ready
from tests.support.installed import registered_hook
from tests.support.objects import requests
from tests.vm.disk import WORKLOAD_IMAGE
from vpa.model.quantity import parse_quantity
from vpa.model.resources import amount_of
from vpa.sandbox import manifests, wait_for

MIB = 1 << 20
PAGE = 4096
USED = 400 * MIB


@pytest.fixture(autouse=True)
def _report(sandbox):
    yield
    print(release.report(sandbox))  # pytest shows it if the test has failed.


@pytest.fixture(scope="module", autouse=True)
def restarts_at_first(sandbox):
    """A slow start under emulation is no crash."""
    return restarts(sandbox.list("Pod", release.NAMESPACE))


def restarts(pods):
    return {
        p["metadata"]["name"]: p["status"]["containerStatuses"][0]["restartCount"] for p in pods
    }


def memory(resources):
    return amount_of("memory", parse_quantity(resources["memory"]))


def ready_pods(sandbox, namespace, count, wanted=lambda pod: True):
    def found():
        pods = sandbox.list("Pod", namespace)
        return len(pods) == count and all(is_ready(p) and wanted(p) for p in pods) and pods

    return wait_for(f"{count} pods to be Ready and as wanted", found, PATIENCE_SECONDS)


def deploy(sandbox, namespace, mode, replicas):
    """Pods that are far too small, and then their VPA. Gives the pods as they started."""
    app = manifests.container(image=WORKLOAD_IMAGE, memory="100Mi", memory_limit="200Mi")
    sandbox.apply(manifests.deployment(namespace, "web", app, replicas=replicas))
    pods = ready_pods(sandbox, namespace, replicas)
    sandbox.usage.set(namespace, "web", cpu="50m", memory=str(USED))
    sandbox.apply(manifests.vpa(namespace, "web", mode=mode))
    return pods


def advised_memory(sandbox, namespace):
    def advice():
        status = sandbox.get("VerticalPodAutoscaler", "web", namespace).get("status", {})
        return status.get("recommendation", {}).get("containerRecommendations")

    (app,) = wait_for("the recommender to write advice", advice, PATIENCE_SECONDS)
    return memory(app["target"])


def has_grown(pod):
    """By the kubelet's word, and not only in the spec."""
    return memory(pod["status"]["containerStatuses"][0]["resources"]["requests"]) > USED


def assert_sized(node, pod, advised):
    assert memory(requests(pod)) == advised
    for container in ("app", ""):
        assert int(node.cgroup(pod, "memory.max", container)) == 2 * advised // PAGE * PAGE


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_the_recommender_writes_advice(sandbox, namespace):
    deploy(sandbox, namespace, "Off", replicas=1)
    assert USED < advised_memory(sandbox, namespace) < 1.5 * USED


def test_the_webhook_sizes_a_new_pod_through_its_service(real_node, sandbox, namespace):
    assert registered_hook(sandbox)["clientConfig"]["service"]["name"] == "snug-webhook"
    # In this mode the updater does nothing, so the size can only be the webhook's work.
    (old,) = deploy(sandbox, namespace, "Initial", replicas=1)
    advised = advised_memory(sandbox, namespace)

    def webhook_knows():
        trial = manifests.pod(namespace, "trial") | {"spec": old["spec"]}
        trial["metadata"] |= {key: old["metadata"][key] for key in ("labels", "ownerReferences")}
        return memory(requests(sandbox.dry_run(trial))) == advised

    wait_for("the webhook to hear of the advice", webhook_knows, PATIENCE_SECONDS)
    sandbox.delete("Pod", old["metadata"]["name"], namespace)
    (new,) = ready_pods(sandbox, namespace, 1, lambda pod: uids([pod]) != uids([old]))
    assert_sized(real_node, new, advised)


def test_the_updater_resizes_pods_in_place(real_node, sandbox, namespace):
    before = deploy(sandbox, namespace, "InPlaceOrRecreate", replicas=2)
    after = ready_pods(sandbox, namespace, 2, has_grown)
    assert uids(after) == uids(before)
    assert restarts(after) == restarts(before)
    for pod in after:
        assert_sized(real_node, pod, advised_memory(sandbox, namespace))


def test_the_updater_evicts_pods_and_the_webhook_sizes_the_next(real_node, sandbox, namespace):
    before = deploy(sandbox, namespace, "Recreate", replicas=2)
    after = ready_pods(sandbox, namespace, 2, has_grown)
    assert not uids(after) & uids(before)
    for pod in after:
        assert_sized(real_node, pod, advised_memory(sandbox, namespace))


def test_the_pods_are_ready_and_none_has_crashed_or_been_refused(sandbox, restarts_at_first):
    """Last, so that it covers the work of the other tests."""
    pods = ready_pods(sandbox, release.NAMESPACE, 4)
    assert restarts(pods) == restarts_at_first
    logs = release.logs(sandbox)
    assert all(pod["metadata"]["name"] in logs for pod in pods)
    for sign in ("Traceback", "permission", "HTTP 403"):
        assert sign not in logs
