"""AKS's admissions enforcer adds terms to the selector of every webhook. Here the test does."""

import pytest

from kubectl_vpa.cluster.connection import ClusterOptions
from kubectl_vpa.doctor.snapshot import read_snapshot
from kubectl_vpa.doctor.webhook import check_webhook
from tests.cluster.stage import wait_for_lease
from tests.support.installed import (
    LEASES,
    REGISTRATION,
    MountedSecret,
    change_client_config,
    issue,
    registered_bundle,
    registered_hook,
)
from vpa.kube.client import Patch
from vpa.kube.policies import Policies
from vpa.kube.webhooks import PROBLEM_ANNOTATION, UNCHECKED_ANNOTATION
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.sandbox import manifests, wait_for

KIND = "MutatingWebhookConfiguration"
MANAGED = {"control-plane": "true", "kubernetes.azure.com/managedby": "aks"}
TERMS = [{"key": key, "operator": "NotIn", "values": [value]} for key, value in MANAGED.items()]

pytestmark = pytest.mark.matrix


def select(sandbox, terms):
    change = {
        "webhooks": [{"name": "vpa.k8s.io", "namespaceSelector": {"matchExpressions": terms}}]
    }
    sandbox.patch(KIND, REGISTRATION, "", change, how=Patch.STRATEGIC)


def write_certificate(files):
    authority, pair = issue("127.0.0.1", "localhost")
    files.write(authority, pair.certificate, pair.key)
    return authority


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    files = MountedSecret(tmp_path_factory.mktemp("certificates"))
    write_certificate(files)
    return files


@pytest.fixture(scope="module")
def lease(sandbox, chart, files):
    """Reads the Lease of a webhook that runs in one of AKS's own namespaces, as upstream's does."""

    def label(labels):
        sandbox.patch("Namespace", chart.namespace, "", {"metadata": {"labels": labels}})

    flags = "--status-lease-update-interval=100ms", "--tls-overlap=1s"
    with chart.start("admission", *flags, *files.flags):
        wait_for_lease(sandbox, chart)
        select(sandbox, TERMS)
        label(MANAGED)
        yield lambda: sandbox.get("Lease", LEASES["admission"], chart.namespace)
        label(dict.fromkeys(MANAGED))


def note(lease, key):
    return lease()["metadata"]["annotations"].get(key, "")


def wait_for_good_beats(lease, count=3):
    renewals = set()

    def enough():
        found = lease()
        if found["metadata"]["annotations"].keys() & {PROBLEM_ANNOTATION, UNCHECKED_ANNOTATION}:
            renewals.clear()
        renewals.add(found["spec"]["renewTime"])
        return len(renewals) > count

    wait_for("renewals after a check that passed", enough)


async def doctor(sandbox, namespace, *, labels=True):
    async with ClusterOptions(str(sandbox.kubeconfig), namespace=namespace).open() as cluster:
        site = await read_snapshot(cluster)
        if not labels:  # A cache that was never filled.
            site.policies = Policies(cluster, DEFAULT_SETTINGS)
        return [(each.level, each.message) async for each in check_webhook(site)]


def test_the_self_check_goes_on(sandbox, lease):
    wait_for_good_beats(lease)
    url = registered_hook(sandbox)["clientConfig"]["url"]
    # The certificate is good for this name too, so only a probe can tell.
    change_client_config(sandbox, url=f"https://localhost:{sandbox.free_port()}")
    wait_for("the fault", lambda: "cannot reach the webhook" in note(lease, PROBLEM_ANNOTATION))
    change_client_config(sandbox, url=url)
    wait_for_good_beats(lease)


def test_the_terms_stay_through_a_new_certificate(sandbox, files, lease):
    authority = write_certificate(files)
    wait_for("the new CA alone", lambda: registered_bundle(sandbox) == authority)
    assert registered_hook(sandbox)["namespaceSelector"] == {"matchExpressions": TERMS}
    settled = sandbox.get(KIND, REGISTRATION)
    wait_for_good_beats(lease, 5)
    assert sandbox.get(KIND, REGISTRATION) == settled


async def test_doctor_names_the_vpas_that_are_left_out(sandbox, namespace, lease):
    sandbox.apply(manifests.vpa(namespace, "web"), manifests.vpa(namespace, "idle", mode="Off"))
    assert [level for level, _ in await doctor(sandbox, namespace)] == ["ok"]
    sandbox.apply(manifests.namespace(namespace, MANAGED))
    (reached, _), (level, message) = await doctor(sandbox, namespace)
    assert (reached, level) == ("ok", "warning")
    assert message.startswith(f"new pods of {namespace}/web are not sized")


async def test_doctor_blames_no_route_for_labels_that_it_cannot_see(sandbox, chart, lease):
    ((level, message),) = await doctor(sandbox, chart.namespace, labels=False)
    assert level == "unknown"
    assert "may leave that namespace out" in message


async def test_doctor_tells_of_a_self_check_that_cannot_run(sandbox, namespace, lease):
    select(sandbox, [{"key": "no-such-label", "operator": "Exists"}])
    try:
        wait_for("the Lease to say so", lambda: note(lease, UNCHECKED_ANNOTATION))
        level, message = (await doctor(sandbox, namespace))[-1]
    finally:
        select(sandbox, TERMS)
    assert level == "warning"
    assert message.endswith("its registration selects no namespace that it serves")
