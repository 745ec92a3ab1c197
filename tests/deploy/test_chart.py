"""What the chart renders. No cluster is needed."""

import importlib
import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.installed import CHART, COMPONENTS, DEPLOY, helm, pod_spec, render
from vpa import __version__
from vpa.model.budgets import Budget, parse_budgets
from vpa.model.node import Size
from vpa.runtime.flags import parse_flags
from vpa.sandbox.sandbox import CRD_DIRECTORY

pytestmark = [pytest.mark.integration, pytest.mark.matrix]  # Helm.

COMMON = (
    "--set=common.featureGates.InPlace=true,common.featureGates.PerVPAConfig=false",
    "--set=common.settings.cpu-limit=keep,common.disableGuards={hpa,quota}",
    '--set-json=common.largestNode={"cpu":16,"memory":68719476736}',
    "--set=common.ignoredNamespaces={a,b},common.loggingFormat=json",
)
MONITORING = "--set=monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true"


@pytest.fixture(scope="module")
def objects():
    return render()


def flags_of(objects, program):
    kind = importlib.import_module(f"{program}.flags").Flags
    return parse_flags(kind, pod_spec(objects, program)["containers"][0]["args"])


def test_it_passes_lint():
    helm("lint", "--strict", CHART)
    helm("lint", "--strict", CHART, *COMMON, MONITORING)


def test_the_plain_manifests_are_what_it_renders_every_time():
    for path, text in runpy.run_path(str(DEPLOY / "render.py"))["rendered"]().items():
        assert path.read_text() == text, "run `python deploy/render.py`"


def test_it_carries_the_crds_even_as_flux_packs_it(tmp_path):
    def links(folder, names):
        return [name for name in names if Path(folder, name).is_symlink()]

    packed = shutil.copytree(CHART, tmp_path / "snug", ignore=links)
    found = yaml.safe_load_all(helm("template", packed, "--include-crds"))
    crds = [each for each in found if each and each["kind"] == "CustomResourceDefinition"]
    assert crds == [yaml.safe_load(p.read_text()) for p in sorted(CRD_DIRECTORY.glob("*.yaml"))]


def test_it_has_the_packages_version():
    (image,) = yaml.safe_load((DEPLOY / "manifests/kustomization.yaml").read_text())["images"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
    assert image["newTag"] == __version__


@pytest.mark.parametrize("program", COMPONENTS)
def test_probes_and_ports_are_where_the_program_listens(objects, program):
    flags, (container,) = flags_of(objects, program), pod_spec(objects, program)["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert not list(flags.warnings())
    assert ports.pop("metrics") == flags.address[1]
    assert ports == ({"https": flags.port} if program == "admission" else {})
    assert program == "admission" or flags.leader_elect
    assert container["readinessProbe"]["httpGet"] == {"path": "/ready", "port": "metrics"}
    assert container["livenessProbe"]["httpGet"] == {"path": "/health-check", "port": "metrics"}
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert f"ENTRYPOINT {container['command']}".replace("'", '"') in (
        (DEPLOY / "Dockerfile").read_text()
    )


@pytest.mark.parametrize(
    "given, ports", [(("9443", "9444"), [9443, 9444]), (("null", "null"), [8000, 8944])]
)
def test_the_webhooks_ports_can_be_chosen_or_absent_from_reused_values(given, ports):
    objects = render(
        "--set=admissionController.port={},admissionController.metricsPort={}".format(*given)
    )
    flags, (container,) = (
        flags_of(objects, "admission"),
        pod_spec(objects, "admission")["containers"],
    )
    assert [flags.port, flags.address[1]] == ports
    assert [port["containerPort"] for port in container["ports"]] == ports


def test_the_user_is_left_to_openshift_or_the_image_unless_it_is_given(objects):
    assert not re.search("runAsUser|runAsGroup|fsGroup", json.dumps(objects))
    # With runAsNonRoot, a kubelet refuses an image whose user is a name.
    assert re.search(r"^USER [1-9]\d*:\d+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    given = render("--set=pods.securityContext.runAsUser=1234")
    for program in COMPONENTS:
        context = pod_spec(given, program)["securityContext"]
        assert (context["runAsUser"], context["runAsNonRoot"]) == (1234, True)


def test_common_values_reach_every_program_that_needs_them():
    objects = render(*COMMON)
    recommender, updater, webhook = (flags_of(objects, program) for program in COMPONENTS)
    for flags in (recommender, updater, webhook):
        assert flags.feature_gates.in_place
        assert flags.ignored_vpa_object_namespaces == ("a", "b")
    for flags in (updater, webhook):
        assert flags.settings.cpu_limit == "keep"
        assert flags.disable_guards == {"hpa", "quota"}
        assert flags.largest_node == Size(16_000, 64 * 2**30)


BUDGETS = {
    "a list": [{"pods": 1, "reasons": ["Grow", "OOM"]}],
    "JSON": '[{"pods": 1, "reasons": ["Grow", "OOM"]}]',
    "YAML": "- pods: 1\n  reasons: [Grow, OOM]\n",
}


@pytest.mark.parametrize("budgets", BUDGETS.values(), ids=BUDGETS)
def test_budgets_among_the_settings_arrive_whole(budgets):
    settings = json.dumps({"disruption-budgets": budgets, "paused": True})
    given = flags_of(render(f"--set-json=common.settings={settings}"), "updater").settings
    assert parse_budgets(given.disruption_budgets) == (Budget(1, ("Grow", "OOM")),)
    assert given.paused


@pytest.mark.parametrize(
    "value, key, flag",
    [
        ("basicAuthSecret", "password", "--password-file"),
        ("bearerTokenSecret", "token", "--prometheus-bearer-token-file"),
        ("caSecret", "ca.crt", "--prometheus-ca-file"),
    ],
)
@pytest.mark.parametrize("program", ["recommender", "updater"])
def test_prometheus_credentials_are_mounted_where_the_flag_looks(program, value, key, flag):
    values = f"--set=prometheus.address=https://prometheus.test,prometheus.{value}=login"
    spec = pod_spec(render(values), program)
    (container,), (volume,) = spec["containers"], spec["volumes"]
    assert "--prometheus-address=https://prometheus.test" in container["args"]
    source = {"secret": {"name": "login", "items": [{"key": key, "path": key}]}}
    assert volume["projected"]["sources"] == [source]
    assert f"{flag}={container['volumeMounts'][0]['mountPath']}/{key}" in container["args"]
    assert ("PROMETHEUS_USERNAME" in str(container["env"])) == (key == "password")


def rules_on(objects, resource):
    rules = (rule for each in objects for rule in each.get("rules", ()))
    return [rule for rule in rules if {resource, "*"} & set(rule["resources"])]


def test_nobody_may_create_pods_or_read_other_secrets(objects):
    for manifests in (objects, list(yaml.safe_load_all((DEPLOY / "add-on.yaml").read_text()))):
        assert not any({"create", "*"} & set(r["verbs"]) for r in rules_on(manifests, "pods"))
        (rule,) = rules_on(manifests, "secrets")
        assert rule["resourceNames"] == [flags_of(objects, "admission").tls_secret]


def test_with_a_given_certificate_there_is_no_secret_of_our_own():
    objects = render("--set=admissionController.tlsSecret=issued")
    assert not rules_on(objects, "secrets")
    assert "Secret" not in {each["kind"] for each in objects}
    assert pod_spec(objects, "admission")["volumes"][0]["secret"] == {"secretName": "issued"}
    assert flags_of(objects, "admission").tls_cert_file == "/etc/tls-certs/tls.crt"


@pytest.mark.parametrize(
    "values, complaint",
    [
        ("updater.replica=2", "replica"),
        ("admissionController.failurePolicy=fail", "failurePolicy"),
        ("admissionController.port=443", "port"),
        ("admissionController.port=8944", "must differ"),
        ("common.namespace=a,common.ignoredNamespaces={b}", "not both"),
        ("prometheus.liveUsage=true", "needs prometheus.address"),
    ],
)
def test_a_mistake_in_the_values_is_refused(values, complaint):
    with pytest.raises(AssertionError, match=complaint):
        render(f"--set={values}")


@pytest.mark.parametrize("updaters", [0, 1])
def test_monitoring_is_optional(objects, updaters):
    extra = render(MONITORING, f"--set=monitoring.labels.team=a,updater.replicas={updaters}")
    labelled = {each["kind"]: each for each in extra if "team" in each["metadata"]["labels"]}
    assert labelled.keys() == {"ServiceMonitor", "PrometheusRule", "ConfigMap"}
    assert labelled.keys().isdisjoint(each["kind"] for each in objects)
    dashboard = (CHART / "monitoring/dashboard.json").read_text()
    assert labelled["ConfigMap"]["data"]["snug.json"] == dashboard
    alerts = {rule["alert"] for rule in labelled["PrometheusRule"]["spec"]["groups"][0]["rules"]}
    assert "SnugRecommenderStalled" in alerts
    assert ("SnugUpdaterStalled" in alerts) == bool(updaters)
