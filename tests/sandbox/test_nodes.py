from datetime import datetime

import pytest

from vpa.kube.client import Patch
from vpa.sandbox import manifests, pod_script, wait_for

APP = manifests.container(cpu="100m", memory="128Mi")


class Subject:
    """One pod, named web."""

    def __init__(self, sandbox, namespace):
        self.sandbox, self.namespace = sandbox, namespace

    def start(self, container=APP, **template):
        self.sandbox.apply(manifests.pod(self.namespace, "web", container, **template))
        return self.until("running", lambda status: status["phase"] == "Running")

    def status(self):
        return self.sandbox.get("Pod", "web", self.namespace)["status"]

    def until(self, description, holds):
        return wait_for(description, lambda: holds(status := self.status()) and status)

    def resize(self, **requests):
        if self.sandbox.version < (1, 33):
            pytest.skip("pods are resized in place from Kubernetes 1.33 on")
        spec = {"containers": [{"name": "app", "resources": {"requests": requests}}]}
        self.sandbox.patch(
            "Pod", "web", self.namespace, {"spec": spec}, subresource="resize", how=Patch.STRATEGIC
        )


@pytest.fixture
def pod(sandbox, namespace):
    return Subject(sandbox, namespace)


def condition(status, name):
    return next((each for each in status["conditions"] if each["type"] == name), None)


def is_ready(status):
    return condition(status, "Ready")["status"] == "True"


def requests(status):
    return status["containerStatuses"][0]["resources"]["requests"]


def test_a_deleted_replica_is_replaced(sandbox, namespace):
    def running():
        pods = sandbox.list("Pod", namespace, labels={"app": "web"})
        return {pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] == "Running"}

    sandbox.apply(manifests.deployment(namespace, "web", APP, replicas=1))
    (first,) = wait_for("a replica", running)
    sandbox.delete("Pod", first, namespace)
    wait_for("another in its place", lambda: (names := running()) and first not in names)


def test_sidecars_run_and_other_init_containers_complete(pod):
    sidecar = manifests.container("proxy", cpu="50m", restartPolicy="Always")
    status = pod.start(initContainers=[manifests.container("setup"), sidecar])
    setup, proxy = status["initContainerStatuses"]
    assert setup["state"]["terminated"]["reason"] == "Completed"
    assert "running" in proxy["state"]
    if pod.sandbox.version >= (1, 33):
        assert proxy["resources"] == {"requests": {"cpu": "50m"}}
    assert is_ready(status)


def test_readiness_waits_to_be_told(sandbox, namespace, pod):
    assert not is_ready(pod.start(annotations={pod_script.READY_AFTER: "never"}))
    sandbox.nodes.set_ready(namespace, "web")
    pod.until("ready", is_ready)


def test_a_job_completes(sandbox, namespace):
    sandbox.apply(manifests.job(namespace, "batch", annotations={pod_script.RUN_FOR: "0.1"}))
    wait_for("success", lambda: sandbox.get("Job", "batch", namespace)["status"].get("succeeded"))


@pytest.mark.parametrize(
    "answer, name, reason",
    [
        ("Deferred", "PodResizePending", "Deferred"),
        ("Infeasible", "PodResizePending", "Infeasible"),
        ("InProgress", "PodResizeInProgress", None),
        ("Error", "PodResizeInProgress", "Error"),
    ],
)
def test_a_held_resize_completes_later(sandbox, namespace, pod, answer, name, reason):
    pod.start(annotations={pod_script.RESIZE: answer})
    pod.resize(cpu="300m")
    held = pod.until("an answer", lambda status: condition(status, name))
    assert condition(held, name).get("reason") == reason
    assert requests(held)["cpu"] == "100m"

    sandbox.nodes.answer_resizes(namespace, "web", "Done")
    done = pod.until("the resize", lambda status: requests(status)["cpu"] == "300m")
    assert condition(done, name) is None


def test_more_than_the_node_is_infeasible(pod):
    pod.start()
    pod.resize(cpu="17")
    status = pod.until("an answer", lambda status: condition(status, "PodResizePending"))
    assert condition(status, "PodResizePending")["reason"] == "Infeasible"


@pytest.mark.parametrize("resource, amount, restarts", [("cpu", "1", 0), ("memory", "1Gi", 1)])
def test_a_resize_restarts_by_policy(pod, resource, amount, restarts):
    policy = {"resourceName": "memory", "restartPolicy": "RestartContainer"}
    pod.start(APP | {"resizePolicy": [policy]})
    pod.resize(**{resource: amount})
    status = pod.until("the resize", lambda status: requests(status)[resource] == amount)
    assert status["containerStatuses"][0]["restartCount"] == restarts


@pytest.mark.parametrize("crash_loop, state", [(False, "running"), (True, "waiting")])
def test_oom_kill(sandbox, namespace, pod, crash_loop, state):
    pod.start()
    sandbox.nodes.oom_kill(namespace, "web", "app", ran_for=90, crash_loop=crash_loop)
    status = pod.status()
    (container,) = status["containerStatuses"]
    death = container["lastState"]["terminated"]
    life = datetime.fromisoformat(death["finishedAt"]) - datetime.fromisoformat(death["startedAt"])
    assert (death["reason"], death["exitCode"], life.total_seconds()) == ("OOMKilled", 137, 90)
    assert (list(container["state"]), container["restartCount"]) == ([state], 1)
    assert is_ready(status) != crash_loop

    sandbox.nodes.end_crash_loop(namespace, "web")
    assert is_ready(pod.status())


@pytest.mark.matrix
def test_a_container_that_outgrows_its_limit_is_killed(pod):
    """Also where the status has no sizes to read the limit from."""
    script = {pod_script.HOLDS: "300Mi", pod_script.HOLDS_AFTER: "0.2"}
    pod.start(manifests.container(memory_limit="200Mi"), annotations=script)
    status = pod.until("a restart", lambda status: status["containerStatuses"][0]["restartCount"])
    assert status["containerStatuses"][0]["lastState"]["terminated"]["reason"] == "OOMKilled"


def test_oom_kill_fails_a_pod_that_never_restarts(sandbox, namespace, pod):
    pod.start(restartPolicy="Never")
    sandbox.nodes.oom_kill(namespace, "web")
    status = pod.status()
    assert status["phase"] == "Failed"
    assert status["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"
