"""All three programs, from usage to a resized pod."""

from contextlib import ExitStack, contextmanager

import pytest

from tests.cluster.stage import FAST, Stage, names, wait_for_lease
from tests.support.objects import requests
from vpa.model.quantity import parse_quantity
from vpa.sandbox import manifests, pod_script, wait_for
from vpa.sandbox.manifests import container

LEARNED = {"cpu": "587m", "memory": "628694953"}


@contextmanager
def trio(installation, sandbox, namespace, behind_seconds=86400):
    sandbox.usage.fast_forward(behind_seconds=behind_seconds, namespace=namespace)
    flags = {"admission": [], "updater": [FAST], "recommender": ["--recommender-interval=200ms"]}
    with ExitStack() as stack:
        running = {
            name: stack.enter_context(installation.start(name, *more))
            for name, more in flags.items()
        }
        wait_for_lease(sandbox, installation)
        yield Stage(sandbox, namespace, running["updater"]), running
    assert [process.exit_code for process in running.values()] == [0, 0, 0]
    assert not any("Traceback" in process.log() for process in running.values())


def autoscale(stage, name, **spec):
    stage.sandbox.usage.set(stage.namespace, name, cpu="500m", memory="512Mi")
    stage.sandbox.apply(manifests.vpa(stage.namespace, name, **spec))


@pytest.mark.matrix
def test_recommend_evict_within_a_budget_and_admit(chart, sandbox, namespace):
    with trio(chart, sandbox, namespace) as (stage, running):
        stage.deploy(annotations={pod_script.READY_AFTER: "0.5"})
        sandbox.apply(manifests.pod_disruption_budget(namespace, "web", maxUnavailable=1))
        stage.wait_for_pods("web", 4)
        autoscale(stage, "web")
        assert stage.fewest_ready_until_sized("web", 4, **LEARNED) == 3
        assert stage.evictions() == 4
        assert stage.wait_for_reason("UpToDate") == "4 of 4 pods are up to date"
        assert stage.condition(type_="RecommendationProvided")["status"] == "True"
    assert not any("WARNING" in process.log() for process in running.values())


@pytest.mark.matrix
def test_pods_are_resized_in_place_from_1_33_on_and_evicted_before(chart, sandbox, namespace):
    with trio(chart, sandbox, namespace) as (stage, _):
        before = names(stage.deploy(replicas=2))
        autoscale(stage, "web", mode="InPlaceOrRecreate")
        after = names(stage.wait_for_size("web", 2, **LEARNED))
        stage.wait_for_reason("UpToDate")
        in_place = sandbox.version >= (1, 33)
        assert (after == before, stage.evictions()) == (in_place, 0 if in_place else 2)


def test_under_upstreams_permissions_the_extras_turn_off_and_say_so_once(stock, sandbox, namespace):
    with trio(stock, sandbox, namespace) as (stage, running):
        for name, mode, replicas in (
            ("web", "Recreate", 2),
            ("live", "InPlaceOrRecreate", 2),
            ("lone", "Recreate", 1),
        ):
            stage.deploy(name, replicas=replicas)
            autoscale(stage, name, mode=mode)
        stage.wait_for_size("web", 2, **LEARNED)
        stage.wait_for_size("live", 2, **LEARNED)
        wait_for("the reason as an Event", lambda: stage.events("TooFewReplicas"))
        stage.let_pass(3)
        assert len(stage.events("TooFewReplicas")) == 1
        assert stage.condition() == {}
    missing = [line for line in running["updater"].log().splitlines() if "WARNING" in line]
    permissions = "resourcequotas horizontalpodautoscalers mutatingwebhookconfigurations /status"
    permissions += " autoscalingpolicies namespaces verticalpodautoscalerstates"
    permissions += " persistentvolumes clusterverticalpodautoscaleroverrides"
    wanted = [*permissions.split(), " verticalpodautoscaleroverrides"]
    assert [sum(name in line for line in missing) for name in wanted] == [1] * 10
    assert len(missing) == 10, "\n".join(missing)


@pytest.mark.matrix
def test_what_is_learned_reaches_the_next_pod(chart, sandbox, namespace):
    with trio(chart, sandbox, namespace) as (stage, _):
        # A native sidecar is advised and sized. An ordinary init container is not.
        init = [
            container("setup", cpu="50m"),
            container("proxy", cpu="100m", restartPolicy="Always"),
        ]
        stage.deploy("mesh", replicas=2, initContainers=init)
        sandbox.usage.set(namespace, "mesh", "proxy", cpu="400m", memory="50Mi")
        autoscale(stage, "mesh")

        # A CronJob whose template has no labels.
        spec = manifests.job(namespace, "nightly", container(memory="100Mi"))["spec"]
        del spec["template"]["metadata"]
        head = {"apiVersion": "batch/v1", "kind": "CronJob"}
        meta = {"namespace": namespace, "name": "nightly"}
        sandbox.apply(
            head
            | {"metadata": meta, "spec": {"schedule": "@yearly", "jobTemplate": {"spec": spec}}}
        )
        autoscale(stage, "nightly", mode="Initial", targetRef=head | {"name": "nightly"})

        def run(name):
            sandbox.kubectl("create", "job", name, "--from=cronjob/nightly", "-n", namespace)
            return wait_for(
                name, lambda: sandbox.list("Pod", namespace, labels={"job-name": name})
            )[0]

        run("nightly-1")
        stage.wait_for_reason("UpdateMode", "nightly")
        assert requests(run("nightly-2")) == LEARNED

        # A pod that is killed, and gone before anyone looks.
        killed = container(memory="256Mi", memory_limit="256Mi")
        (name,) = names(stage.deploy("gone", killed, replicas=1))
        sandbox.apply(manifests.vpa(namespace, "gone", mode="Initial"))
        sandbox.nodes.oom_kill(namespace, name)
        sandbox.delete("Pod", name, namespace)
        wait_for(
            "advice",
            lambda: stage.condition("gone", "RecommendationProvided").get("status") == "True",
        )
        sandbox.kubectl("rollout", "restart", "deployment/gone", "-n", namespace)
        larger = parse_quantity("356Mi")
        stage.wait_for_pods(
            "gone", 1, lambda pod: parse_quantity(requests(pod)["memory"]) >= larger
        )

        pods = stage.wait_for_size("mesh", 2, "proxy", cpu="476m")
        assert requests(pods[0], "setup") == {"cpu": "50m"}
