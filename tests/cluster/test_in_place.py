import pytest

from tests.cluster.stage import SMALL, names
from tests.support.objects import advice, requests, restarts_for
from vpa.sandbox import manifests, pod_script
from vpa.sandbox.manifests import container

IN_PLACE = {"mode": "InPlaceOrRecreate"}


@pytest.mark.parametrize("answer", ["Deferred", "InProgress"])
def test_a_resize_is_waited_for_and_reported_when_it_is_done(stage, answer):
    pods = stage.deploy(replicas=1, annotations={pod_script.RESIZE: answer})
    stage.advise(**IN_PLACE, updatePolicy={"minReplicas": 1})
    stage.wait_for_reason("ResizePending")
    stage.let_pass(2)
    assert stage.events("InPlaceResizedByVPA") == []
    stage.sandbox.nodes.answer_resizes(stage.namespace, *names(pods), "Done")
    stage.wait_for_reason("UpToDate")
    (pod,) = stage.pods()
    assert names([pod]) == names(pods)
    assert pod["metadata"]["annotations"]["vpaInPlaceUpdated"] == "true"
    assert requests(pod, side="limits")["cpu"] == "1"
    assert len(stage.events("InPlaceResizedByVPA")) == 1


@pytest.mark.parametrize("answer", ["Infeasible", "Error"])
def test_a_resize_that_fails_falls_back_on_eviction_unless_the_mode_is_in_place(stage, answer):
    for name, mode in (("web", "InPlaceOrRecreate"), ("strict", "InPlace")):
        stage.deploy(name, replicas=2, annotations={pod_script.RESIZE: answer})
        stage.advise(name, mode=mode)
    stage.wait_for_reason("UpToDate")
    stage.wait_for_reason("ResizeInfeasible", "strict")
    assert (stage.evictions(), stage.evictions("strict")) == (2, 0)


def test_one_replica_is_resized_and_then_kept(stage):
    pods = stage.deploy(replicas=1)
    stage.advise("web", advice(cpu="300m"), **IN_PLACE)
    stage.wait_for_size("web", 1, cpu="300m")
    stage.wait_for_reason("UpToDate")
    stage.sandbox.nodes.answer_resizes(stage.namespace, *names(pods), "Infeasible")
    stage.advise("web", advice(cpu="900m"), **IN_PLACE)
    assert "it is kept" in stage.wait_for_reason("ResizeInfeasible")
    assert names(stage.pods()) == names(pods)


def test_eviction_requirements_do_not_hold_up_a_resize(stage):
    pods = stage.deploy(replicas=2)
    only_down = [{"resources": ["memory"], "changeRequirement": "TargetLowerThanRequests"}]
    policy = {"evictionRequirements": only_down}
    stage.advise("web", advice(memory="400Mi"), **IN_PLACE, updatePolicy=policy)
    assert names(stage.wait_for_size("web", 2, memory="400Mi")) == names(pods)


def test_a_change_of_qos_class_is_known_beforehand(stage):
    for name, mode in (("web", "InPlaceOrRecreate"), ("strict", "InPlace")):
        stage.deploy(name, container(), replicas=2)
        stage.advise(name, mode=mode)
    stage.wait_for_size("web", 2, cpu="500m")
    assert "BestEffort to Burstable" in stage.wait_for_reason("QoSChange", "strict")
    failures = "vpa_updater_failed_in_place_update_attempts_total"
    lines = stage.updater.metrics().splitlines()
    assert not [line for line in lines if line.startswith(failures) and stage.namespace in line]


def test_resizes_that_restart_keep_within_the_disruption_budget(stage):
    app = SMALL | {"resizePolicy": restarts_for("memory")}
    stage.deploy("web", app, replicas=10, annotations={pod_script.READY_AFTER: "0.7"})
    before = stage.wait_for_pods("web", 10)
    stage.sandbox.apply(manifests.pod_disruption_budget(stage.namespace, "web", maxUnavailable=0))
    stage.advise("web", advice(memory="300Mi"), **IN_PLACE)
    stage.wait_for_reason("DisruptionBudget")
    stage.sandbox.apply(manifests.pod_disruption_budget(stage.namespace, "web", maxUnavailable=1))
    assert stage.fewest_ready_until_sized("web", 10, memory="300Mi") == 9
    assert names(stage.pods()) == names(before)


def test_a_native_sidecar_is_resized(stage):
    sidecar = container("proxy", cpu="100m", restartPolicy="Always")
    pods = stage.deploy(replicas=1, initContainers=[sidecar])
    stage.advise("web", advice("proxy", cpu="400m"), **IN_PLACE)
    assert names(stage.wait_for_size("web", 1, "proxy", cpu="400m")) == names(pods)


def test_a_boost_is_applied_and_removed(stage):
    stage.advise(mode="Initial", startupBoost={"cpu": {"type": "Factor", "factor": 3}})
    stage.wait_for_reason("NoPods")
    (pod,) = stage.deploy(replicas=1, annotations={pod_script.READY_AFTER: "never"})
    assert (requests(pod)["cpu"], requests(pod, side="limits")["cpu"]) == ("1500m", "3")
    stage.wait_for_reason("Boosted")
    stage.sandbox.nodes.set_ready(stage.namespace, *names([pod]))
    stage.wait_for_reason("UpToDate")
    (pod,) = stage.pods()
    assert (requests(pod)["cpu"], requests(pod, side="limits")["cpu"]) == ("500m", "1")
    assert "vpaCpuStartupBoost/app" not in pod["metadata"]["annotations"]
