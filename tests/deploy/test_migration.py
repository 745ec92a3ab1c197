"""The commands of docs/migration.md, as they stand there, on a cluster of their own."""

import os
import re
import subprocess

import pytest
import yaml

from tests.deploy.test_install import fill_in, wait_until_available
from tests.support.installed import COMPONENTS, DEPLOY, REGISTRATION, helm, registered_bundle
from vpa.sandbox import Sandbox, loopback, manifests, programs, wait_for
from vpa.sandbox.sandbox import CRD_DIRECTORY

ROOT = DEPLOY.parent
VPA, CHECKPOINT = "VerticalPodAutoscaler", "VerticalPodAutoscalerCheckpoint"

pytestmark = [pytest.mark.integration, pytest.mark.matrix]


def run_documented(cluster, heading):
    section = (ROOT / "docs/migration.md").read_text().partition(f"# {heading}\n")[2]
    commands = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    # Links, since the folder of one program may hold another version of the other.
    tools = cluster.directory / "tools"
    if not tools.exists():
        tools.mkdir()
        for name in ("kubectl", "helm"):
            (tools / name).symlink_to(programs.find(name))
    settings = {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "KUBECONFIG": str(cluster.kubeconfig),
        "KUBECACHEDIR": str(cluster.directory / "cache"),
    }
    subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", commands],
        cwd=ROOT,
        env=loopback.environment() | settings,
        timeout=120,
        check=True,
    )


def upstreams_crds():
    """Snug's have the same schema, and two more columns."""
    vpas, checkpoints = (
        yaml.safe_load((CRD_DIRECTORY / f"{kind.lower()}s.yaml").read_text())
        for kind in (VPA, CHECKPOINT)
    )
    columns = vpas["spec"]["versions"][0]["additionalPrinterColumns"]
    columns[:] = [each for each in columns if each["name"] not in ("Applied", "Reason")]
    return vpas, checkpoints


def install_upstream(cluster):
    """What of it stands in Snug's way, applied by kubectl. Its pods are simulated."""
    deployments = [
        manifests.deployment("kube-system", f"vpa-{name}", replicas=1)
        for name in COMPONENTS.values()
    ]
    registration = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": REGISTRATION},
    }
    path = cluster.directory / "upstream.yaml"
    path.write_text(yaml.safe_dump_all([*upstreams_crds(), *deployments, registration]))
    cluster.kubectl("apply", "-f", path)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    wait_for("upstream's pods", lambda: len(cluster.list("Pod", "kube-system")) == len(deployments))


def test_from_upstreams_manifests_to_the_chart_and_back():
    with Sandbox(crds=False, nodes=1) as cluster:
        install_upstream(cluster)
        vpa = manifests.vpa("default", "web")
        checkpoint = vpa | {"kind": CHECKPOINT, "spec": {"vpaObjectName": "web"}}
        before = [cluster.apply(each)["metadata"]["uid"] for each in (vpa, checkpoint)]

        run_documented(cluster, "Replacing them with the chart")
        assert not cluster.list("Pod", "kube-system")
        wait_until_available(cluster, "snug")
        kept = [
            cluster.get(kind, "web", "default")["metadata"]["uid"] for kind in (VPA, CHECKPOINT)
        ]
        assert kept == before
        assert "APPLIED" in cluster.kubectl("get", "vpa", "--all-namespaces")
        assert cluster.list("VerticalPodAutoscalerState") == []
        fill_in(cluster, "snug", "snug")
        assert b"BEGIN CERTIFICATE" in registered_bundle(cluster)

        helm("uninstall", "snug", "--namespace=snug", kubeconfig=cluster.kubeconfig)
        status = {"conditions": [{"type": "RecommendationApplied", "status": "True"}]}
        cluster.patch(VPA, "web", "default", {"status": status}, subresource="status")
        run_documented(cluster, "Back to upstream")
        assert "conditions" not in cluster.get(VPA, "web", "default")["status"]
