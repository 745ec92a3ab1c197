"""Each kind of harm that the guards prevent, with the real scheduler and controller-manager."""

import pytest

from tests.cluster.stage import SMALL, VPA, is_ready, names
from tests.support import custom_kind
from tests.support.objects import advice, hpa, limit_range, quota, requests
from vpa.kube.client import ApiError
from vpa.sandbox import manifests, pod_script, wait_for
from vpa.sandbox.manifests import container


def test_slow_starters_keep_half_their_pods_ready(stage):
    nodes, namespace = stage.sandbox.nodes, stage.namespace
    for name in names(stage.deploy(annotations={pod_script.READY_AFTER: "never"})):
        nodes.set_ready(namespace, name)
    stage.wait_for_pods("web", 4)
    stage.advise()
    waves = []
    while sum(waves) < 4:
        wait_for("the next eviction", lambda: stage.evictions() > sum(waves))
        stage.let_pass(3)
        pods = stage.wait_for_pods("web", 4, lambda pod: pod["status"]["phase"] == "Running")
        starting = [pod for pod in pods if not is_ready(pod)]
        waves.append(len(starting))
        for name in names(starting):
            nodes.set_ready(namespace, name)
    assert waves == [1, 2, 1]


def test_pods_that_ask_not_to_be_evicted_are_only_resized(stage):
    marks = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    pods = stage.deploy(replicas=2, annotations=marks)
    stage.advise()
    stage.wait_for_reason("DoNotEvict")
    row = stage.sandbox.kubectl("get", "vpa", "--namespace", stage.namespace).split()
    assert row[:8] == ["NAME", "MODE", "CPU", "MEM", "PROVIDED", "AGE", "APPLIED", "REASON"]
    assert row[-2:] == ["False", "DoNotEvict"]
    stage.advise(mode="InPlaceOrRecreate")
    assert names(stage.wait_for_size("web", 2, cpu="500m")) == names(pods)


def test_pods_of_a_custom_kind_go_at_most_half_at_a_time(stage):
    sandbox = stage.sandbox
    owner = custom_kind.create(sandbox, stage.namespace, "web", SMALL, replicas=6)
    stage.wait_for_pods("web", 6)
    stage.advise(targetRef=custom_kind.target_ref("web"))
    stage.wait_for_pods("web", 5)
    sandbox.apply(custom_kind.pod_of(owner, "web-new", SMALL))
    stage.wait_for_pods("web", 3)
    stage.let_pass(3)
    assert sorted(requests(pod)["cpu"] for pod in stage.pods()) == ["100m", "100m", "500m"]


def test_a_running_jobs_pod_is_left_to_finish(stage):
    job = manifests.job(stage.namespace, "web", SMALL)
    job["spec"]["parallelism"] = 2
    stage.sandbox.apply(job)
    stage.wait_for_pods("web", 2)
    stage.advise(targetRef={"apiVersion": "batch/v1", "kind": "Job", "name": "web"})
    stage.wait_for_reason("JobRunning")
    assert stage.evictions() == 0


def test_a_pod_that_would_be_larger_than_any_node_is_left_alone(stage, small_node):
    containers = [container(name, memory="1Gi") for name in ("app", "cache")]
    pods = stage.deploy("web", *containers, replicas=2, **small_node)
    stage.advise("web", advice(memory="5Gi"), advice("cache", memory="5Gi"))
    stage.wait_for_reason("NodeSize")
    stage.sandbox.delete("Pod", min(names(pods)), stage.namespace)
    stage.wait_for_size("web", 2, memory="1Gi")
    assert stage.evictions() == 0


def test_a_pod_that_we_made_unschedulable_is_replaced(stage, small_node):
    stage.deploy("neighbour", container(memory="5Gi"), replicas=1, **small_node)
    pods = stage.deploy("web", container(memory="1Gi"), replicas=2, **small_node)
    stage.advise("web", advice(memory="4Gi"))
    stage.wait_for_reason("NoRoom")
    stage.sandbox.delete("Pod", min(names(pods)), stage.namespace)
    wait_for("the hold", lambda: stage.condition(type_="SizeHeld"))
    stage.wait_for_size("web", 2, memory="1Gi")
    stage.let_pass(3)
    assert stage.evictions() == 1


def test_a_lone_pod_stays_while_its_replacement_fits_nowhere(stage, small_node):
    stage.deploy("neighbour", container(memory="5Gi"), replicas=1, **small_node)
    stage.deploy("web", container(memory="1Gi"), replicas=1, **small_node)
    stage.advise("web", advice(memory="4Gi"), updatePolicy={"minReplicas": 1})
    stage.wait_for_reason("NoRoom")
    stage.sandbox.delete("Deployment", "neighbour", stage.namespace)
    stage.wait_for_size("web", 1, memory="4Gi")


def apply_quota(stage, hard):
    stage.sandbox.apply(quota(stage.namespace, hard))
    get = stage.sandbox.get
    wait_for(
        "the quota", lambda: get("ResourceQuota", "team", stage.namespace)["status"].get("used")
    )


@pytest.mark.parametrize("key", ["requests.memory", "limits.memory"])
def test_a_quota_never_costs_a_replica(stage, key):
    apply_quota(stage, {key: "4Gi"})
    pods = stage.deploy("web", container(memory="1Gi", memory_limit="1Gi"), replicas=3)
    stage.advise("web", advice(memory="2Gi"))
    assert "ResourceQuota team" in stage.wait_for_reason("Quota")
    stage.sandbox.delete("Pod", min(names(pods)), stage.namespace)
    stage.wait_for_size("web", 3, memory="1Gi")
    assert stage.evictions() == 0


def test_two_workloads_share_a_quotas_headroom_and_can_still_roll_out(stage):
    apply_quota(stage, {"requests.memory": "12Gi"})
    for name in ("web", "api"):
        stage.deploy(name, container(memory="1Gi"), replicas=2)
        stage.sandbox.apply(manifests.vpa(stage.namespace, name))
    for name in ("web", "api"):
        stage.advise(name, advice(memory="5Gi"))
    # 6Gi beyond two templates of three places each: 1Gi more for each place.
    old = [pod for name in ("web", "api") for pod in stage.wait_for_size(name, 2, memory="2Gi")]
    stage.sandbox.kubectl("rollout", "restart", "deployment", "--namespace", stage.namespace)
    for name in ("web", "api"):
        stage.wait_for_pods(
            name, 2, lambda p: is_ready(p) and p["metadata"]["name"] not in names(old)
        )


def test_a_limit_ranges_ratio_holds_the_request_up(stage):
    ratio = {"type": "Container", "maxLimitRequestRatio": {"cpu": "4"}}
    stage.sandbox.apply(limit_range(stage.namespace, ratio))
    stage.deploy("web", container(cpu="500m", cpu_limit="1"), replicas=2)
    policies = [{"containerName": "*", "controlledValues": "RequestsOnly"}]
    stage.advise("web", advice(cpu="100m"), container_policies=policies)
    stage.wait_for_size("web", 2, cpu="250m")
    stage.wait_for_reason("LimitRange")


def test_containers_stay_inside_pod_level_resources(stage):
    own = {"requests": {"memory": "512Mi"}}
    stage.deploy("web", container(memory="200Mi"), replicas=2, resources=own)
    stage.advise("web", advice(memory="800Mi"))
    stage.wait_for_size("web", 2, memory="512Mi")
    stage.wait_for_reason("PodResources")


def test_an_hpas_resource_is_left_to_it(stage):
    stage.deploy("web", container(cpu="1", memory="200Mi"), replicas=2)
    stage.sandbox.apply(hpa(stage.namespace, "web"))
    stage.advise("web", advice(cpu="690m", memory="400Mi"))
    stage.wait_for_size("web", 2, cpu="1", memory="400Mi")
    assert "HorizontalPodAutoscaler web" in stage.wait_for_reason("HPA")


def test_a_setting_keeps_the_cpu_limit_while_the_memory_limit_scales(stage):
    app = container(cpu="1", cpu_limit="2", memory="200Mi", memory_limit="400Mi")
    stage.deploy("web", app, replicas=2)
    stage.advise("web", advice(cpu="300m", memory="300Mi"), settings={"cpu-limit": "keep"})
    pods = stage.wait_for_size("web", 2, cpu="300m")
    assert requests(pods[0], side="limits") == {"cpu": "2", "memory": "600Mi"}
    change = {"metadata": {"annotations": {"snug.vpa/cpu-limit": "kept"}}}
    with pytest.raises(ApiError, match=r"snug.vpa/cpu-limit.*should be 'ratio', 'keep'"):
        stage.sandbox.patch(VPA, "web", stage.namespace, change)


@pytest.mark.parametrize("ran_for", [11 * 60, 30 * 60])
def test_a_small_container_that_is_killed_late_is_rescued(stage, ran_for):
    helper = container("helper", memory="128Mi", memory_limit="128Mi")
    pods = stage.deploy("web", container(memory="4Gi"), helper, replicas=2)
    stage.advise(
        "web", advice(memory="4Gi"), advice("helper", memory="256Mi", lower={"memory": "120Mi"})
    )
    stage.wait_for_reason("UpToDate")
    victim = min(names(pods))
    stage.sandbox.nodes.oom_kill(stage.namespace, victim, "helper", ran_for=ran_for)
    pods = stage.wait_for_pods("web", 2, lambda pod: pod["metadata"]["name"] != victim)
    assert sorted(requests(pod, "helper")["memory"] for pod in pods) == ["128Mi", "256Mi"]


def test_a_budget_deadlock_is_named_and_then_resized_away(stage):
    pods = stage.deploy(replicas=3)
    stage.sandbox.apply(manifests.pod_disruption_budget(stage.namespace, "web", maxUnavailable=1))
    for name in names(pods):
        stage.sandbox.nodes.oom_kill(stage.namespace, name, crash_loop=True)

    def budget():
        return stage.sandbox.get("PodDisruptionBudget", "web", stage.namespace)["status"]

    wait_for("the budget", lambda: (budget()["expectedPods"], budget()["currentHealthy"]) == (3, 0))
    stage.advise("web", advice(memory="400Mi"))
    assert "unhealthyPodEvictionPolicy" in stage.wait_for_reason("DisruptionBudget")
    # InPlaceOrRecreate rightly replaces the last pod, if a pass comes before its container is up.
    stage.advise("web", advice(memory="400Mi"), mode="InPlace")
    assert names(stage.wait_for_size("web", 3, memory="400Mi")) == names(pods)
