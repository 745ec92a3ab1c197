"""One healthy installation. Faults are made in the cluster, or else in what was read of it."""

import asyncio
import json
import time
from dataclasses import replace

import pytest
from msgspec import structs

from kubectl_vpa.cluster.connection import ClusterOptions
from kubectl_vpa.cluster.installation import Installation
from kubectl_vpa.doctor.checks import CHECKS
from kubectl_vpa.doctor.snapshot import InstallationSnapshot, read_snapshot
from kubectl_vpa.doctor.webhook import expiry
from tests.cli.running import VPA, deployed, one_line, run, tenant
from tests.cli.test_going_back import killed_once
from tests.cluster.stage import wait_for_lease
from tests.support.installed import (
    LEASES,
    REGISTRATION,
    allow_rollouts,
    change_client_config,
    discard,
    issue,
    registered_hook,
)
from tests.support.scenario import reference
from tests.support.scripted import scripted
from vpa.kube import kinds
from vpa.model.times import DAY
from vpa.model.trust import certificates_in
from vpa.prometheus.access import parse_address
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.series import Life, Load, Scrape

WEBHOOK = "admission-controller"


@pytest.fixture(scope="module", autouse=True)
def installed(sandbox, chart):
    # The two loops are to hold their Leases, and leave the tests' VPAs as they are.
    idle = "--vpa-object-namespace=snug"
    with (
        deployed(sandbox),
        chart.start("recommender", idle, wait=False),
        chart.start("updater", idle, wait=False),
        chart.start("admission", "--status-lease-update-interval=50s"),
    ):
        wait_for_lease(sandbox, chart)
        wait_for("three Leases", lambda: len(sandbox.list("Lease", "snug")) == len(LEASES))
        yield
    for name in LEASES.values():
        discard(sandbox, "Lease", name, "snug")


@pytest.fixture
def check(sandbox, namespace):
    """Runs one check, and gives what it says by level."""

    async def check(name, change=None):
        async with ClusterOptions(str(sandbox.kubeconfig), namespace=namespace).open() as cluster:
            site = await read_snapshot(cluster)
            if change:
                change(site)
            return by_level([each._asdict() async for each in CHECKS[name](site)])

    return check


def by_level(findings):
    said = {}
    for each in findings:
        assert bool(each["fix"]) == (each["level"] not in ("ok", "skipped")), each
        said[each["level"]] = said.get(each["level"], "") + each["message"] + "\n"
    return said


def doctor(kubeconfig, *words, **options):
    result = run(kubeconfig, "doctor", "-o", "json", *words, **options)
    findings = json.loads(result.stdout)["findings"]
    checks = {name: by_level(f for f in findings if f["check"] == name) for name in CHECKS}
    return result.exit_code, checks


def test_a_healthy_installation(sandbox, namespace):
    sandbox.apply(
        manifests.deployment(namespace, "web", replicas=0), manifests.vpa(namespace, "web")
    )
    code, checks = doctor(sandbox.kubeconfig, "-n", namespace)
    levels = {name: list(said) for name, said in checks.items()}
    assert levels == {name: ["ok"] for name in CHECKS} | {"prometheus": ["skipped"]}
    assert (code, len(sandbox.list(VPA, namespace))) == (0, 1)


def test_a_problem_comes_with_its_fix_and_exit_code_1(sandbox, namespace):
    target = {"kind": "Deployment", "name": "web"}
    sandbox.apply(manifests.deployment(namespace, "web", replicas=0))
    sandbox.apply(*(manifests.vpa(namespace, name, targetRef=target) for name in "ab"))
    result = run(sandbox.kubeconfig, "doctor", "-n", namespace)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[-4].startswith(f"vpas problem {namespace}/a and {namespace}/b both have the pods")
    assert lines[-3:] == ["fix: delete b, or set its mode to Off", "", "1 problem, no warnings."]
    assert result.exit_code == 1


def test_what_a_tenant_may_not_check_is_no_pass(sandbox, namespace):
    code, checks = doctor(tenant(sandbox, namespace))
    open_to_all = {"crds", "in-place", "prometheus"}
    assert {name for name, said in checks.items() if "unknown" not in said} == open_to_all
    assert {name for name, said in checks.items() if "ok" in said} == {"crds", "in-place"}
    assert code == 3


def program(role, **changes):
    """Changes the first program of a role; `flags` is a dict of changes."""

    def change(site):
        found = site.installation.by_role[role]
        flags = replace(found[0].flags, **changes.get("flags", {}))
        found[0] = replace(found[0], **changes | {"flags": flags})

    return change


def second(role, **flags):
    def change(site):
        found = site.installation.by_role[role]
        found.append(replace(found[0], name="other", flags=replace(found[0].flags, **flags)))

    return change


def second_registration(site):
    (ours,) = (each for each in site.registrations if each.metadata.name == REGISTRATION)
    site.registrations.append(
        structs.replace(ours, metadata=structs.replace(ours.metadata, name="x"))
    )


def no_deployments(site):
    site.installation = Installation()


def nothing(site):
    site.installation, site.registrations = Installation(), []
    site.leases = {role: [] for role in site.leases}


def later(seconds):
    return lambda site: setattr(site, "now", site.now + seconds)


def complaining(site):
    site.leases[WEBHOOK][0]["metadata"]["annotations"]["snug.vpa/problem"] = "it is unwell"


ELSEWHERE = {"leader_elect_resource_namespace": "elsewhere"}
CASES = {
    "down": ("programs", program("updater", available=0), "problem", "0 of 1 replicas"),
    "half down": ("programs", program(WEBHOOK, available=1), "warning", "1 of 2 replicas"),
    "upstream's": ("programs", program("updater", upstream=True), "warning", "upstream's image"),
    "local processes": ("programs", no_deployments, "ok", "renews its Lease snug/vpa-updater"),
    "not installed": ("programs", nothing, "problem", "no sign of the recommender"),
    "no account known": ("permissions", no_deployments, "skipped", "no ServiceAccount"),
    "wrong account": ("permissions", program("updater", account="default"), "problem", "eviction"),
    "renamed Lease": (
        "permissions",
        program("recommender", flags={"leader_elect_resource_name": "mine"}),
        "problem",
        "get, update leases.coordination.k8s.io mine",
    ),
    "stale Leases": ("leases", later(120), "problem", "nobody holds snug/vpa-updater"),
    "no Lease": ("leases", program("updater", flags=ELSEWHERE), "problem", "has not made"),
    "a complaint": ("leases", complaining, "problem", "it is unwell"),
    "Leases apart": ("leases", program("updater", home="x"), "problem", "no webhook renews"),
    "unregistered": ("webhook", lambda s: s.registrations.clear(), "problem", "sends new pods"),
    "no webhook": ("webhook", nothing, "skipped", "there is no webhook"),
    "expired": ("certificate", later(5000 * DAY), "problem", "certificate expired"),
    "live from Prometheus": (
        "usage",
        program("recommender", flags={"usage_source": "prometheus"}),
        "ok",
        "comes from Prometheus",
    ),
    "two updaters": ("rivals", second("updater", **ELSEWHERE), "problem", "snug/other"),
    "a standby": ("rivals", second("updater"), "ok", "no second"),
    "named apart": ("rivals", second("recommender", recommender_name="x", **ELSEWHERE), "ok", "no"),
    "two webhooks": ("rivals", second_registration, "problem", f"{REGISTRATION}, x"),
}


@pytest.mark.parametrize("name, change, level, words", CASES.values(), ids=CASES)
async def test_findings(check, name, change, level, words):
    said = await check(name, change)
    assert words in said.get(level, ""), said
    assert level == "problem" or "problem" not in said


APIS = {
    "no CRDs": ("crds", "", "Off", "problem", "does not serve verticalpodautoscalercheckpoints"),
    "an old CRD": ("crds", "verticalpodautoscalers/status", "Off", "problem", "no status"),
    "no policies": ("crds", "autoscalingpolicies", "Off", "warning", "autoscalingpolicies"),
    "falls back": ("in-place", "pods/resize", "InPlaceOrRecreate", "warning", "are evicted"),
    "not needed": ("in-place", "pods/resize", "Off", "skipped", "no VPA asks"),
}


@pytest.mark.parametrize("name, missing, mode, level, words", APIS.values(), ids=APIS)
async def test_an_api_that_lacks_something(
    sandbox, namespace, check, monkeypatch, name, missing, mode, level, words
):
    served = InstallationSnapshot.served

    async def less(self, api_version):
        return await served(self, api_version) - {missing} if missing else set()

    monkeypatch.setattr(InstallationSnapshot, "served", less)
    sandbox.apply(manifests.vpa(namespace, "web", mode=mode))
    assert words in (await check(name))[level]


NEIGHBOURS = {
    "Karpenter": (WEBHOOK, kinds.NODE_POOL),
    "Karpenter, for the updater": ("updater", kinds.NODE_POOL),
    "Kupid": (WEBHOOK, kinds.SCHEDULING_POLICY),
    "Kupid, for the cluster": (WEBHOOK, kinds.CLUSTER_SCHEDULING_POLICY),
}


@pytest.mark.parametrize("role, kind", NEIGHBOURS.values(), ids=NEIGHBOURS)
async def test_a_neighbours_kind_is_needed_only_where_it_is_served(check, monkeypatch, role, kind):
    served = set()

    async def only(self, api_version):
        return served

    monkeypatch.setattr(InstallationSnapshot, "served", only)
    stranger, lack = program(role, account="default"), f"list, watch {kind}"
    assert lack not in (await check("permissions", stranger))["warning"]
    served.add(kind.plural)
    assert lack in (await check("permissions", stranger))["warning"]
    assert list(await check("permissions")) == ["ok"]


@pytest.mark.parametrize("disabled, needed", [((), True), (("room",), False)])
async def test_the_guard_room_needs_cluster_autoscalers_status(check, disabled, needed):
    stranger = program("updater", account="default", flags={"disable_guards": frozenset(disabled)})
    said = await check("permissions", stranger)
    assert ("get configmaps cluster-autoscaler-status" in said["warning"]) == needed


async def test_patching_deployments_is_needed_only_where_rollouts_are_asked_for(
    sandbox, namespace, check
):
    vpa = manifests.vpa(namespace, "web")
    vpa["metadata"]["annotations"] = {"snug.vpa/replace-by": "rollout"}
    sandbox.apply(manifests.deployment(namespace, "web", replicas=0), vpa)
    said = await check("permissions")
    assert f"rollout has no effect in {namespace}: " in said["warning"]
    allow_rollouts(sandbox, namespace)
    assert list(await check("permissions")) == ["ok"]


EXTERNAL = {"use_external_metrics": True, "external_metrics_cpu_metric": "cores"}
OTHER_SECRET = {"tls_secret": "mine"}
NEEDS = {
    "an external metric": (
        program("recommender", flags=EXTERNAL),
        "may not list cores.external.metrics.k8s.io\n",
    ),
    "a metric that is not used": (
        program("recommender", flags=EXTERNAL | {"use_external_metrics": False}),
        "",
    ),
    "a renamed Secret": (program(WEBHOOK, flags=OTHER_SECRET), "may not get, update secrets mine"),
    "files by flag": (program(WEBHOOK, flags=OTHER_SECRET | {"given": {"tls-cert-file"}}), ""),
    "an unrelated volume": (program(WEBHOOK, flags=OTHER_SECRET, mounts=("/etc/tls",)), "mine"),
}


@pytest.mark.parametrize("change, lack", NEEDS.values(), ids=NEEDS)
async def test_permissions_that_only_some_flags_need(check, change, lack):
    said = await check("permissions", change)
    assert lack in said["problem"] if lack else list(said) == ["ok"]


@pytest.mark.parametrize("registers", [True, False])
async def test_a_webhook_cannot_register_without_reading_registrations(check, registers):
    nobody = program(WEBHOOK, flags={"register_webhook": registers}, account="default")
    said = await check("permissions", nobody)
    assert ("list mutatingwebhookconfigurations" in said["problem"]) == registers


async def test_a_webhook_with_upstreams_volume_needs_no_secret(sandbox, stock, check):
    name, mount = "vpa-admission-controller", {"name": "tls", "mountPath": "/etc/tls-certs"}
    container = manifests.container(WEBHOOK, volumeMounts=[mount])
    spec = {"serviceAccountName": name, "volumes": [{"name": "tls", "emptyDir": {}}]}
    try:
        sandbox.apply(manifests.deployment("kube-system", name, container, replicas=1, **spec))
        said = await check("permissions")
        assert f"kube-system/{name}" in said["warning"]
        assert "problem" not in said
    finally:
        discard(sandbox, "Deployment", name, "kube-system")


def stored_unchecked(manifest):
    """As if it had been made before the webhook was there to refuse it."""
    manifest["metadata"]["labels"] = {"snug.vpa/webhook": "skip"}
    return manifest


async def test_faulty_vpas(sandbox, namespace, check):
    sandbox.apply(manifests.deployment(namespace, "web", replicas=0))
    (replica_set,) = wait_for("a ReplicaSet", lambda: sandbox.list("ReplicaSet", namespace))
    inner = {"kind": "ReplicaSet", "name": replica_set["metadata"]["name"]}
    typo = stored_unchecked(manifests.vpa(namespace, "typo", mode="InPlace"))
    typo["metadata"]["annotations"] = {"snug.vpa/direction": "sideways"}
    web = manifests.vpa(namespace, "web", container_policies=[{"containerName": "ap"}])
    sandbox.apply(web, manifests.vpa(namespace, "inner", targetRef=inner), typo)
    thing = {"apiVersion": "example.com/v1", "kind": "Thing", "name": "a"}
    sandbox.apply(manifests.vpa(namespace, "custom", targetRef=thing))
    status = {
        "conditions": [{"type": "ConfigUnsupported", "status": "True", "message": "no scale"}]
    }
    sandbox.patch(VPA, "custom", namespace, {"status": status}, subresource="status")
    said = await check("vpas")
    assert "custom: no scale" in said["warning"]
    assert "both have the pods of ReplicaSet" in said["problem"]
    assert "typo is held still: snug.vpa/direction" in said["problem"]
    assert f"Deployment {namespace}/typo does not exist" in said["warning"]
    assert "containerPolicies names ap" in said["warning"]
    assert "ever answered" not in said["problem"]
    assert "ever answered" in (await check("vpas", later(600)))["problem"]
    assert "lacks the feature gate" in (await check("in-place"))["problem"]


async def test_an_injected_sidecar_is_known_by_its_pods(sandbox, namespace, check):
    named = [{"containerName": name, "mode": "Off"} for name in ("istio-proxy", "absent")]
    sandbox.apply(manifests.deployment(namespace, "web", replicas=0))
    sandbox.apply(manifests.vpa(namespace, "web", container_policies=named))
    assert list(await check("vpas")) == ["ok"]
    injected = manifests.pod(namespace, "web", *map(manifests.container, ("app", "istio-proxy")))
    web = sandbox.get("Deployment", "web", namespace)
    injected["metadata"]["ownerReferences"] = [reference(web) | {"uid": web["metadata"]["uid"]}]
    sandbox.apply(injected)
    (said,) = (await check("vpas"))["warning"].splitlines()
    assert said.endswith("containerPolicies names absent, but the containers are app, istio-proxy")


async def test_what_going_back_to_upstream_loses(sandbox, namespace):
    world = await killed_once(now=time.time() - 3 * DAY)
    (checkpoint,) = world.checkpoints.values()
    checkpoint["metadata"]["namespace"] = namespace
    web = manifests.deployment(namespace, "web", replicas=0)
    sandbox.apply(web, manifests.vpa(namespace, "web"))
    sandbox.patch(VPA, "web", namespace, {"status": world.status()}, subresource="status")

    async def going_back(kubeconfig=sandbox.kubeconfig):
        result = await asyncio.to_thread(run, kubeconfig, "doctor", "--going-back", "-n", namespace)
        return result.exit_code, " ".join(result.stdout.split())

    assert (await going_back())[1].endswith("No problems, no warnings.")
    await asyncio.to_thread(run, sandbox.kubeconfig, "stop", "-n", namespace, "--yes")
    assert "web is under a stop, which upstream would ignore" in (await going_back())[1]
    web["metadata"]["annotations"] = {"snug.vpa/opt-out": "true"}
    sandbox.apply(checkpoint, web)
    code, said = await going_back()
    assert f"Deployment {namespace}/web, container app: memory could fall" in said
    assert "minAllowed: {memory: 1229Mi}" in said
    assert "has the setting opt-out, which upstream would ignore" in said
    assert code == 0
    code, said = await going_back(tenant(sandbox, namespace, resources="verticalpodautoscalers"))
    assert (code, "you may not list verticalpodautoscalercheckpoints" in said) == (3, True)
    assert "on which settings depend" in said


async def test_budgets_that_cannot_be_read(sandbox, namespace, check):
    vpa = stored_unchecked(manifests.vpa(namespace, "web"))
    vpa["metadata"]["annotations"] = {"snug.vpa/disruption-budgets": "[{pods: 1, duration: 1h}]"}
    sandbox.apply(vpa)
    assert "disruption-budgets: schedule and duration" in (await check("vpas"))["problem"]


async def test_a_webhook_that_cannot_be_reached(sandbox, namespace, check):
    def route(url):
        change_client_config(sandbox, url=url)

    def defaulted():
        return "updatePolicy" in sandbox.dry_run(manifests.vpa(namespace, "x", mode=None))["spec"]

    url = registered_hook(sandbox)["clientConfig"]["url"]
    try:
        route(f"https://127.0.0.1:{sandbox.free_port()}")
        wait_for("the route to break", lambda: not defaulted())
        # Without the Lease's word on its address, only the dry run can tell.
        said = await check("webhook", lambda site: site.leases[WEBHOOK].clear())
        assert "cannot reach the webhook" in said["problem"]
    finally:
        route(url)
        wait_for("the route to work again", defaulted)


@pytest.mark.parametrize(
    "age, lifetime, level",
    [
        (60, 90, "ok"),
        (70, 90, "warning"),
        (91, 90, "problem"),
        (-1, 90, "problem"),
        (330, 365, "ok"),
    ],
)
def test_expiry(age, lifetime, level):
    authority, _ = issue(age=age * DAY, lifetime=lifetime * DAY)
    assert expiry("it", certificates_in(authority)[0], now=time.time()).level == level


async def test_a_failing_usage_source(sandbox, namespace, check):
    sandbox.apply(manifests.vpa(namespace, "web"))
    said = {"type": "UsageAvailable", "status": "False", "message": "it is down"}
    sandbox.patch(VPA, "web", namespace, {"status": {"conditions": [said]}}, subresource="status")
    sandbox.usage.fail(namespace=namespace)
    first, second = (await check("usage"))["problem"].splitlines()
    assert first == f"UsageAvailable is False on {namespace}/web: it is down"
    assert second.startswith("metrics.k8s.io does not answer")


async def test_upstreams_manifests_with_swapped_images(sandbox, stock, check):
    images = {
        "vpa-updater": "registry.example/snug-updater:0.1.0",
        "vpa-recommender": "registry.example/autoscaling/vpa-recommender:1.7.1",
        "image-updater": "registry.example/updater:1",
    }
    try:
        for name, image in images.items():
            container = manifests.container(name.partition("-")[2], image=image)
            account = {"serviceAccountName": name}
            sandbox.apply(
                manifests.deployment("kube-system", name, container, replicas=1, **account)
            )
        said = await check("permissions")
        assert "problem" not in said
        assert "guard quota" in said["warning"]
        assert (await check("rivals"))["problem"].count("kube-system/") == 2
        assert "vpa-recommender runs upstream's image" in (await check("programs"))["warning"]
    finally:
        for name in images:
            discard(sandbox, "Deployment", name, "kube-system")


def test_prometheus(sandbox, namespace):
    prometheus, now = sandbox.prometheus(), time.time()
    scrape = Scrape(external_labels={"site": namespace}, every_seconds=60)
    prometheus.write(scrape.pod(Life(namespace, "web", now - 300, now), Load(1, 2**20)))
    env = {
        "PROMETHEUS_USERNAME": prometheus.username,
        "PROMETHEUS_PASSWORD": prometheus.password,
        "no_proxy": "127.0.0.1",
    }

    def ask(site):
        words = (
            f"--prometheus-address={prometheus.url}",
            f'--prometheus-label-matchers=site="{site}"',
        )
        return doctor(sandbox.kubeconfig, "-n", namespace, *words, env=env)[1]["prometheus"]

    assert "by the labels namespace, pod, container" in ask(namespace)["ok"]
    assert "has no series like" in ask("nowhere")["problem"]
    line = one_line(run(sandbox.kubeconfig, "doctor", "--prometheus-header=a: b"), code=2)
    assert "need --prometheus-address" in line


async def test_a_prometheus_that_the_cluster_names_is_not_dialled(check):
    async with scripted() as server:
        address = parse_address(f"http://127.0.0.1:{server.port}")
        flags = {"storage": "prometheus", "prometheus_address": address}
        said = await check("prometheus", program("recommender", flags=flags))
    assert (list(said), server.seen) == (["skipped"], [])
