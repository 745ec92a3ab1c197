"""The chart's optional dashboard. tests/cli/test_dashboard_live.py runs it under its account."""

import pytest

from kubectl_vpa.dashboard.command import command
from tests.support.installed import pod_spec, render

pytestmark = pytest.mark.integration  # Helm.

ON = "--set=dashboard.enabled=true"


def own(objects):
    return {each["kind"]: each for each in objects if each["metadata"]["name"] == "snug-dashboard"}


def pod_of(objects):
    spec = own(objects)["Deployment"]["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    return spec, container, command.make_context("dashboard", list(container["args"])).params


@pytest.mark.parametrize("values", ["dashboard.service=true", "dashboard=null"])
def test_nothing_is_rendered_unless_it_is_enabled(values):
    assert not own(render(f"--set={values}"))


def test_it_listens_on_loopback_only_reads_and_is_hardened_as_the_others():
    objects = render(ON, "--set=monitoring.dashboard=true")
    kinds = {"ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Deployment", "ConfigMap"}
    assert own(objects).keys() == kinds
    spec, container, options = pod_of(objects)
    assert (options["address"], options["all_namespaces"]) == ("127.0.0.1:8080", True)
    other = pod_spec(objects, "recommender")
    assert spec["securityContext"] == other["securityContext"]
    for field in ("securityContext", "image"):
        assert container[field] == other["containers"][0][field]
    for rule in own(objects)["ClusterRole"]["rules"]:
        assert set(rule["verbs"]) <= {"get", "list", "watch"}
        assert not {"secrets", "configmaps", "*"} & set(rule["resources"])


def test_a_service_one_namespace_and_prometheus():
    values = "dashboard.service=true,dashboard.prometheus=true,common.namespace=shop"
    values += ",prometheus.address=https://prometheus.test,prometheus.basicAuthSecret=login"
    objects = render(ON, f"--set={values}")
    spec, container, options = pod_of(objects)
    assert (options["address"], options["namespace"]) == (":8080", "shop")
    assert own(objects)["Service"]["spec"]["ports"][0]["targetPort"] == "http"
    assert container["readinessProbe"]["httpGet"] == {"path": "/ready", "port": "http"}
    assert options["password_file"] == (f"{container['volumeMounts'][0]['mountPath']}/password",)
    assert spec["volumes"] == pod_spec(objects, "recommender")["volumes"]
    with pytest.raises(AssertionError, match=r"needs prometheus\.address"):
        render(ON, "--set=dashboard.prometheus=true")
