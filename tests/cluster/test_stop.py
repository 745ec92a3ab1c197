"""A stop of the whole cluster, with all three programs."""

from contextlib import ExitStack

from tests.cli.running import run
from tests.cluster.stage import FAST, VPA, Stage, names, wait_for_lease
from tests.support.objects import policy, requests
from tests.support.recommending import advice_in
from vpa.kube import kinds
from vpa.sandbox import pod_script, wait_for
from vpa.sandbox.manifests import container

NAME = "web-deployment"


def test_in_mid_rollout_through_a_drain_and_a_restart_and_then_a_resume(chart, sandbox, namespace):
    stage, programs = Stage(sandbox, namespace, None), ExitStack()

    def start():
        scope = f"--vpa-object-namespace={namespace}"
        programs.enter_context(chart.start("recommender", scope, "--recommender-interval=200ms"))
        programs.enter_context(chart.start("admission"))
        wait_for_lease(sandbox, chart)
        stage.updater = programs.enter_context(chart.start("updater", FAST, scope))

    def sizes():
        return sorted(requests(pod)["memory"] for pod in stage.pods())

    def advised():
        found = [advice_in(each.get("status", {})) for each in sandbox.list(VPA, namespace)]
        return found and found[0].get("app", {}).get("target", {}).get("memory")

    own = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    fleet = policy(namespace, namespaceSelector=own, createAutoscalers={"updateMode": "Recreate"})
    # The first replacement does not get Ready by itself, which keeps the rollout in its middle.
    old = stage.deploy(
        "web", container(memory="100Mi"), annotations={pod_script.READY_AFTER: "never"}
    )
    for name in names(old):
        sandbox.nodes.set_ready(namespace, name)
    sandbox.usage.set(namespace, "web", cpu="10m", memory="512Mi")
    sandbox.apply(fleet)
    try:
        start()
        wait_for("the first pod's turn", lambda: sizes() == [*["100Mi"] * 3, "628694953"])
        assert run(sandbox.kubeconfig, "stop", "-A", "--yes", "--timeout=30s").exit_code == 0
        assert "Stopped" in sandbox.kubectl("get", "vpa", "-n", namespace)
        (first,) = names(stage.pods()) - names(old)
        sandbox.nodes.set_ready(namespace, first)
        sandbox.usage.set(namespace, "web", cpu="10m", memory="2Gi")
        learned = wait_for("learning to go on", lambda: advised() != "628694953" and advised())

        programs.close()
        start()
        (drained,) = (
            p for p in stage.pods() if p["metadata"]["name"] == min(names(stage.pods()) - {first})
        )
        only = f"--pod-selector=drained={namespace}"
        sandbox.kubectl("label", "pod", *names([drained]), "-n", namespace, f"drained={namespace}")
        sandbox.kubectl("drain", drained["spec"]["nodeName"], only)
        sandbox.kubectl("uncordon", drained["spec"]["nodeName"])
        wait_for("a pod like the largest", lambda: sizes() == [*["100Mi"] * 2, *["628694953"] * 2])
        for name in names(stage.pods()):
            sandbox.nodes.set_ready(namespace, name)
        stage.let_pass(4)
        assert (stage.evictions(), stage.condition(NAME)["reason"]) == (1, "Stopped")

        assert (
            run(sandbox.kubeconfig, "resume", "-A", "--yes").stdout
            == "Resumed the whole cluster.\n"
        )
        wait_for("the rollout to go on", lambda: learned in sizes())
    finally:
        programs.close()
        sandbox.delete_all(kinds.CLUSTER_OVERRIDE.name, "")
        sandbox.delete(kinds.POLICY.name, namespace)
