"""Each neighbour's objects on the real API server. Their controllers do not run."""

import pytest

from tests.cluster.stage import SMALL, names
from tests.support import custom_kind
from tests.support.neighbours import (
    QUEUE,
    autoscaler_status,
    node_pool,
    node_pool_definition,
    queued_job,
)
from tests.support.objects import advice, hpa, mounting, namespaced, requests, volume
from vpa.sandbox import manifests, pod_script, wait_for
from vpa.sandbox.manifests import container


@pytest.fixture
def full_node(stage, small_node):
    """Two pods of 1Gi on a node with 1Gi to spare."""
    stage.deploy("neighbour", container(memory="5Gi"), replicas=1, **small_node)
    stage.deploy("web", container(memory="1Gi"), replicas=2, **small_node)
    return small_node


def test_a_node_pool_that_is_installed_later_counts_once_it_has_room(stage, full_node):
    sandbox, pool = (
        stage.sandbox,
        {"labels": full_node["nodeSelector"], "limits": {"memory": "64Gi"}},
    )
    stage.advise("web", advice(memory="20Gi"))
    stage.wait_for_reason("NodeSize")
    sandbox.apply(node_pool_definition(), node_pool(**pool, used={"memory": "64Gi"}))
    try:
        stage.let_pass(3)
        assert stage.evictions() == 0
        sandbox.apply(node_pool(**pool, used={"memory": "8Gi"}))
        wait_for("the first pod to make way for a new node", stage.evictions)
    finally:
        sandbox.delete("CustomResourceDefinition", "nodepools.karpenter.sh")


def test_pods_on_a_node_that_karpenter_drains_are_left(stage, small_node):
    sandbox, node = stage.sandbox, stage.namespace
    stage.deploy(replicas=2, **small_node)
    taints = sandbox.get("Node", node)["spec"]["taints"]
    drain = {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}
    sandbox.patch("Node", node, "", {"spec": {"taints": [*taints, drain]}})
    stage.advise()
    stage.wait_for_reason("NodeDraining")
    sandbox.patch("Node", node, "", {"spec": {"taints": taints}})
    stage.wait_for_size("web", 2, cpu="500m")


def test_growth_waits_for_cluster_autoscaler_and_is_taken_back_if_no_node_comes(stage, full_node):
    stage.sandbox.apply(autoscaler_status((3, 3)))
    try:
        stage.advise("web", advice(memory="4Gi"))
        stage.wait_for_reason("NoRoom")
        assert stage.evictions() == 0
        stage.sandbox.apply(autoscaler_status((3, 4)))
        wait_for("the hold", lambda: stage.condition(type_="SizeHeld"))
    finally:
        stage.sandbox.delete("ConfigMap", "cluster-autoscaler-status", "kube-system")
    stage.wait_for_size("web", 2, memory="1Gi")
    stage.let_pass(3)
    assert stage.evictions() == 2
    assert "found no node" in stage.wait_for_reason("Unschedulable")


def test_a_decrease_frees_a_node_for_the_increase_that_waits(stage, full_node):
    stage.advise("web", advice(memory="3Gi"))
    stage.wait_for_reason("NoRoom")
    stage.advise("neighbour", advice(memory="1Gi"), mode="InPlaceOrRecreate")
    stage.wait_for_size("web", 2, memory="3Gi")


def test_kueue_books_the_sized_template_and_its_pod_gets_no_more(stage):
    sandbox, namespace = stage.sandbox, stage.namespace
    template = {"spec": manifests.job(namespace, "run", SMALL)["spec"]}
    cron = sandbox.apply(
        namespaced(
            "batch/v1", "CronJob", namespace, "nightly", schedule="@yearly", jobTemplate=template
        )
    )
    target = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly"}
    stage.advise("nightly", targetRef=target)
    stage.wait_for_reason("NoPods", "nightly")
    job = sandbox.apply(custom_kind.owned(queued_job(namespace, "run", SMALL), cron))
    assert requests(job["spec"]["template"])["cpu"] == "500m"
    assert job["metadata"]["labels"].items() >= QUEUE.items()

    stage.advise("nightly", advice(cpu="2", memory="200Mi"), targetRef=target)
    stage.let_pass(1)
    sandbox.patch("Job", "run", namespace, {"spec": {"suspend": False}})  # As Kueue admits it.
    pods = stage.wait_for_size("run", 1, cpu="500m")
    stage.wait_for_reason("Kueue", "nightly")
    assert names(stage.pods("run")) == names(pods)


def test_replicas_that_are_killed_under_an_hpa_are_rescued(stage):
    app = container(memory="800Mi", memory_limit="800Mi")
    stage.sandbox.apply(hpa(stage.namespace, "web", "memory"))
    stage.deploy("web", app, replicas=3, annotations={pod_script.HOLDS: "900Mi"})
    stage.wait_for_pods("web", 3, lambda pod: pod["status"]["containerStatuses"][0]["restartCount"])
    stage.advise("web", advice(memory="1100Mi"))
    stage.wait_for_size("web", 3, memory="1100Mi")
    stage.wait_for_reason("UpToDate")


@pytest.fixture
def local_volume(stage, small_node):
    """The claim `data`, bound as the volume controller would. Other nodes have more room."""
    sandbox, namespace = stage.sandbox, stage.namespace
    bound = volume(namespace, "data", "kubernetes.io/hostname", namespace)
    name, size = bound["metadata"]["name"], {"requests": bound["spec"]["capacity"]}
    spec = {"accessModes": bound["spec"]["accessModes"], "resources": size, "volumeName": name}
    claim = namespaced("v1", "PersistentVolumeClaim", namespace, "data", **spec)
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    sandbox.apply(bound, claim)
    yield mounting("data") | {"tolerations": small_node["tolerations"]}
    for thing in ("PersistentVolume", name, ""), ("PersistentVolumeClaim", "data", namespace):
        sandbox.patch(*thing, {"metadata": {"finalizers": None}})
        sandbox.delete(*thing)


def test_a_pod_that_a_volume_pins_to_a_full_node_stays_up(stage, small_node, local_volume):
    stage.deploy("neighbour", container(memory="6Gi"), replicas=1, **small_node)
    (pod,) = stage.deploy("web", container(memory="1Gi"), replicas=1, **local_volume)
    assert pod["spec"]["nodeName"] == stage.namespace
    stage.advise("web", advice(memory="4Gi"), updatePolicy={"minReplicas": 1})
    stage.wait_for_reason("NoRoom")
    assert stage.evictions() == 0
    stage.sandbox.delete("Deployment", "neighbour", stage.namespace)
    stage.wait_for_size("web", 1, memory="4Gi")


def test_a_budget_holds_an_update_until_it_is_lifted(stage):
    stage.deploy(replicas=2)
    always = (
        "[{pods: 0, reasons: [Grow], schedule: '* * * * *', duration: 1h, timeZone: Asia/Tokyo}]"
    )
    stage.advise(settings={"disruption-budgets": always})
    stage.wait_for_reason("ScheduledBudget")
    stage.advise()
    stage.wait_for_size("web", 2, cpu="500m")
