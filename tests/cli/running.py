"""Running `vpa` in this process, as a user of the sandbox."""

import json
from contextlib import contextmanager

from click.testing import CliRunner

from kubectl_vpa.main import main
from tests.support.installed import RBAC, discard, render, rule
from vpa.sandbox import wait_for

VPA = "VerticalPodAutoscaler"
GROUPS = " apps batch autoscaling autoscaling.k8s.io"


def run(kubeconfig, *words, env=None, **options):
    """Never with the kubeconfig of whoever runs the tests."""
    clean = {"KUBECONFIG": str(kubeconfig), "KUBERNETES_SERVICE_HOST": None} | (env or {})
    words = [str(word) for word in words]
    return CliRunner().invoke(main, words, env=clean, catch_exceptions=False, **options)


def as_json(kubeconfig, *words):
    result = run(kubeconfig, *words, "-o", "json")
    assert result.stderr == ""
    return json.loads(result.stdout)


def one_line(result, code=1):
    assert (result.exit_code, result.stdout) == (code, "")
    (line,) = result.stderr.splitlines()
    return line


def tenant(sandbox, namespace, verbs="get list", resources="*"):
    """The kubeconfig of someone who has rights in one namespace, which is their context's."""
    metadata = {"namespace": namespace, "name": "tenant"}
    head = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "tenant"},
        "subjects": [{"kind": "ServiceAccount", **metadata}],
    }
    sandbox.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        head | {"kind": "Role", "rules": [rule(GROUPS, resources, verbs)]},
        head | {"kind": "RoleBinding"} | binding,
    )
    path = sandbox.kubeconfig_for(namespace, "tenant")
    sandbox.kubectl(
        f"--kubeconfig={path}", "config", "set-context", "--current", f"--namespace={namespace}"
    )
    return path


@contextmanager
def deployed(sandbox, *values):
    """The chart's Deployments. Their pods are simulated, so they only show how it is installed."""
    deployments = [each for each in render(*values) if each["kind"] == "Deployment"]
    sandbox.apply(*deployments)

    def available():
        found = sandbox.list("Deployment", "snug")
        return all(d["status"].get("availableReplicas") == d["spec"]["replicas"] for d in found)

    try:
        wait_for("the chart's Deployments", available)
        yield
    finally:
        for each in deployments:
            discard(sandbox, "Deployment", each["metadata"]["name"], "snug")
