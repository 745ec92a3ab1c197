"""Installing for real. The pods are simulated, so no Service is ever registered or dialled."""

import os
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from tests.support.installed import (
    CHART,
    COMPONENTS,
    DEPLOY,
    REGISTRATION,
    SECRET,
    discard,
    helm,
    registered_hook,
)
from vpa.sandbox import manifests, programs, wait_for

KIND = "MutatingWebhookConfiguration"


def wait_until_available(sandbox, namespace):
    def available():
        found = sandbox.list("Deployment", namespace)
        return sorted(each["status"].get("availableReplicas", 0) for each in found) == [1, 1, 2]

    wait_for("the pods to be admitted and scheduled", available)


def fill_in(sandbox, namespace, release):
    """Run the webhook once, on loopback. Gives a way to read what it wrote."""
    kubeconfig = sandbox.kubeconfig_for(namespace, f"{release}-admission-controller")
    options = {"kubeconfig": kubeconfig, "env": {"NAMESPACE": namespace}, "certificates": False}
    sandbox.start("admission", "--vpa-object-namespace=absent", **options).stop()
    return lambda: (registered_hook(sandbox), sandbox.get("Secret", SECRET, namespace)["data"])


def names(sandbox, kind):
    return {each["metadata"]["name"] for each in sandbox.list(kind)}


@pytest.mark.matrix
def test_the_versions_are_those_that_were_asked_for(sandbox):
    kubernetes = "{}.{}".format(*sandbox.version)
    assert os.environ.get(programs.KUBERNETES_VARIABLE) in (None, "", kubernetes)
    major = helm("version", "--template={{.Version}}").removeprefix("v").partition(".")[0]
    assert os.environ.get(programs.HELM_VARIABLE) in (None, "", major)


@pytest.mark.matrix
def test_helm_installs_upgrades_and_uninstalls(sandbox, namespace):
    run = partial(helm, f"--namespace={namespace}", kubeconfig=sandbox.kubeconfig)
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    sandbox.apply(manifests.namespace(namespace, restricted))
    roles = names(sandbox, "ClusterRole")
    try:
        run("install", "trial", CHART)
        wait_until_available(sandbox, namespace)
        pods = sandbox.list("Pod", namespace, labels={"snug.vpa/webhook": "skip"})
        # That they are spread is only a preference, which the scheduler weighs against others.
        assert [len(pod["spec"]["topologySpreadConstraints"]) for pod in pods] == [2, 2]

        written = fill_in(sandbox, namespace, "trial")
        before = written()
        run("upgrade", "trial", CHART, "--set=image.tag=next,admissionController.timeoutSeconds=9")
        assert written() == before
        assert "snug:next" in str(sandbox.get("Deployment", "trial-updater", namespace))

        run("uninstall", "trial")
        assert REGISTRATION not in names(sandbox, KIND)
        assert names(sandbox, "ClusterRole") == roles
        assert not sandbox.list("Secret", namespace)
        assert "verticalpodautoscalers.autoscaling.k8s.io" in (
            names(sandbox, "CustomResourceDefinition")
        )
    finally:
        discard(sandbox, KIND, REGISTRATION)


@pytest.mark.matrix
def test_on_the_host_network_a_rollout_needs_no_spare_node(sandbox, namespace):
    run = partial(helm, f"--namespace={namespace}", kubeconfig=sandbox.kubeconfig)
    nodes = names(sandbox, "Node")
    values = f"--set=admissionController.hostNetwork=true,admissionController.replicas={len(nodes)}"

    def running(tag):
        pods = sandbox.list("Pod", namespace, labels={"snug.vpa/webhook": "skip"})
        specs = [pod["spec"] for pod in pods if pod["status"]["phase"] == "Running"]
        specs = [spec for spec in specs if spec["containers"][0]["image"] == f"snug:{tag}"]
        return len(specs) == len(nodes) and specs

    try:
        run("install", "trial", CHART, values, "--set=image.tag=first")
        wait_for("a webhook on each node", lambda: running("first"))
        run("upgrade", "trial", CHART, values, "--set=image.tag=next")
        specs = wait_for("the rollout", lambda: running("next"))
    finally:
        run("uninstall", "trial")
    assert {spec["nodeName"] for spec in specs} == nodes
    for spec in specs:
        assert (spec["hostNetwork"], spec["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")


def test_kubectl_applies_the_plain_manifests_again_and_again(sandbox, chart):
    folder = DEPLOY / "manifests"
    try:
        sandbox.kubectl("apply", "-k", folder)
        wait_until_available(sandbox, "snug")
        written = fill_in(sandbox, "snug", "snug")
        before = written()
        sandbox.kubectl("apply", "-k", folder)
        assert written() == before
    finally:
        # The accounts and roles are the ones that `chart` uses, and so they stay.
        discard(sandbox, KIND, REGISTRATION)
        kinds = "deployments,replicasets,pods,services,poddisruptionbudgets,secrets,leases"
        sandbox.kubectl("delete", kinds, "--namespace=snug", "--all", "--wait=false")


@contextmanager
def add_on(sandbox):
    sandbox.kubectl("apply", "-f", DEPLOY / "add-on.yaml")
    try:
        yield
    finally:
        sandbox.kubectl("delete", "--ignore-not-found", "-f", DEPLOY / "add-on.yaml")


@pytest.mark.parametrize("installed_by", ["chart", "stock"])
def test_no_feature_lacks_a_permission(sandbox, namespace, chart, stock, installed_by):
    sandbox.apply(manifests.deployment(namespace, "web"), manifests.vpa(namespace, "web"))
    sandbox.usage.set(namespace, "web", cpu="300m", memory="400Mi")
    installation = {"chart": chart, "stock": stock}[installed_by]
    flags = {"updater": ["--updater-interval=1s"], "recommender": ["--recommender-interval=1s"]}
    with ExitStack() as stack:
        if installation is stock:
            stack.enter_context(add_on(sandbox))
        start = partial(installation.start, certificates=False, wait=False)
        running = [stack.enter_context(start(each, *flags.get(each, ()))) for each in COMPONENTS]

        def all_sized():
            for process in running:
                process.check()
            pods = sandbox.list("Pod", namespace)
            status = sandbox.get("VerticalPodAutoscaler", "web", namespace).get("status", {})
            return "RecommendationApplied" in str(status) and any(
                "vpaUpdates" in pod["metadata"].get("annotations", {}) for pod in pods
            )

        wait_for("a pod to be replaced by a sized one", all_sized)
    for process in running:
        assert "permission" not in process.log()
        assert "HTTP 403" not in process.log()
