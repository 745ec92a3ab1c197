from pathlib import Path

import pytest
import yaml

from tests.cli.running import VPA, as_json, deployed, one_line, run, tenant
from tests.cluster.stage import SMALL, Stage
from tests.support.installed import discard
from tests.support.objects import advice, namespaced, policy
from vpa.kube.client import Client
from vpa.model.resources import MIB
from vpa.sandbox import manifests, wait_for

OVERRIDE = "VerticalPodAutoscalerOverride"
CLOSED = '[{pods: 0, schedule: "* * * * *", duration: 1h}]'


@pytest.fixture
def stage(sandbox, namespace):
    stage = Stage(sandbox, namespace, None)
    stage.deploy(replicas=2)
    stage.advise(mode="Off")
    return stage


@pytest.fixture
def plan(sandbox, namespace):
    def rows(*words):
        found = as_json(sandbox.kubeconfig, "plan", "-n", namespace, *words)
        return {row["autoscaler"]: row for row in found["workloads"]}

    return rows


def fate(row):
    (group,) = row["pods"]
    return group["action"], group["containers"][0]["after"]["requests"]["cpu"]


def reasons(row, key="holds"):
    return [each["reason"] for each in row[key]]


def test_it_only_reads_and_prints_what_the_manual_describes(sandbox, namespace, stage, monkeypatch):
    methods, request = set(), Client.request

    def recording(self, method, *arguments, **options):
        methods.add(method if self is not sandbox._client else "GET")
        return request(self, method, *arguments, **options)

    monkeypatch.setattr(Client, "request", recording)
    found = as_json(sandbox.kubeconfig, "plan", "deploy/web", "-n", namespace)
    assert methods == {"GET"}
    assert found["version"] == 1
    assert found["totals"] == {
        "workloads": 1,
        "workloadsChanged": 1,
        "pods": 2,
        "podsEvicted": 0,
        "podsResized": 2,
        "podsRestarted": 0,
        "podsLater": 0,
        "requestsBefore": {"cpu": 200, "memory": 400 * MIB},
        "requestsAfter": {"cpu": 1000, "memory": 400 * MIB},
    }
    (row,) = found["workloads"]
    manual = (Path(__file__).parents[2] / "docs/plan.md").read_text()
    for key in (*found, *found["totals"], *row, *row["pods"][0]):
        assert f"`{key}`" in manual
    assert "At the moment: the webhook's Lease" in found["notes"][0]

    printed = run(sandbox.kubeconfig, "plan", "-n", namespace).stdout
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert "deployment/web 2 resize app cpu 100m -> 500m 200m -> 1" in lines
    assert "CPU requests 200m -> 1 (+400%)" in lines


def test_modes_settings_and_selection(sandbox, namespace, stage, plan):
    stage.deploy("api", replicas=2, labels={"tier": "back"})
    stage.advise("api", mode="Recreate", settings={"direction": "down", "paused": "true"})
    rows = plan()
    assert (fate(rows["web"]), fate(rows["api"])) == (("resize", 500), ("keep", 100))
    assert (reasons(rows["api"]), reasons(rows["api"], "lifted")) == (["Direction"], ["Paused"])

    (api,) = plan("-l", "tier=back", "--settings=direction=both,cpu-margin=1").values()
    assert (fate(api), api["changedSettings"]) == (("evict", 500), ["direction", "cpu-margin"])
    assert reasons(api, "cautions") == ["AdviceMayChange"]

    (web,) = plan("web", "--mode=Initial").values()
    assert (fate(web), web["newPod"][0]["after"]["requests"]["cpu"]) == (("keep", 100), 500)
    assert reasons(plan("web", "--settings=dry-run=true")["web"]) == ["DryRun"]

    web = plan("web", f"--settings=disruption-budgets={CLOSED}")["web"]
    assert (fate(web), web["pods"][0]["laterSteps"]) == (("resize", 500), 1)
    web = plan("web", "--settings=disruption-budgets=[{pods: 0}]")["web"]
    assert (fate(web), reasons(web)) == (("keep", 100), ["ScheduledBudget"])

    stage.advise("missing")
    assert reasons(plan("missing")["missing"]) == ["NoPods"]
    assert plan("-l", "tier=none") == {}
    assert "it has api, missing" in one_line(run(sandbox.kubeconfig, "plan", "db", "-n", namespace))


def test_floors_and_cautions(sandbox, namespace, stage, plan):
    stage.advise("web", advice(cpu="100m", memory="50Mi"), mode="Recreate")
    doubt = {"status": {"conditions": [{"type": "LowConfidence", "status": "True"}]}}
    sandbox.patch(VPA, "web", namespace, doubt, subresource="status")
    sandbox.apply(manifests.pod_disruption_budget(namespace, "web", maxUnavailable=0))
    web = plan("--settings=memory-limit-floor=300Mi")["web"]
    assert web["pods"][0]["containers"][0]["after"]["limits"]["memory"] == 300 * MIB
    assert reasons(web, "floors") == ["LimitFloor"]
    assert reasons(web, "cautions") == ["LowerMemoryLimit", "DisruptionBudget", "LittleHistory"]


def test_a_stop_is_lifted_and_a_revert_is_not(sandbox, namespace, stage, plan):
    def order(action, **spec):
        spec |= {"action": action, "since": "2026-01-01T00:00:00Z"}
        sandbox.apply(namespaced("snug.vpa/v1alpha1", OVERRIDE, namespace, "order", **spec))
        return plan()["web"]

    web = order("Stop")
    assert (fate(web), reasons(web, "lifted")) == (("resize", 500), ["Stopped"])
    web = order("Revert", targetRef={"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
    assert (fate(web), reasons(web), web["lifted"]) == (("keep", 100), ["Reverted"], [])


def test_a_policy_does_what_the_plan_said(sandbox, namespace, stage, plan, tmp_path):
    def selecting(name, app, **spec):
        here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
        own = {"matchExpressions": [{"key": "app", "operator": "In", "values": app.split()}]}
        return policy(name, namespaceSelector=here, workloadSelector=own, **spec)

    def modes():
        found = sandbox.list(VPA, namespace)
        return {v["metadata"]["name"]: v["spec"]["updatePolicy"]["updateMode"] for v in found}

    for name in ("kept", "dropped", "added", "apart"):
        sandbox.apply(manifests.deployment(namespace, name, SMALL, replicas=0))
    stage.advise("apart", mode="Off")
    for name in ("web", "kept", "dropped", "added"):
        sandbox.patch("Deployment", name, namespace, {"metadata": {"labels": {"app": name}}})
    new = [
        selecting("first", "kept added", createAutoscalers={"updateMode": "Recreate"}),
        selecting("second", "web", settings={"cpu-limit": "keep"}),
    ]
    (path := tmp_path / "policies.yaml").write_text(yaml.safe_dump_all(new))
    flags = f"--vpa-object-namespace={namespace}", "--recommender-interval=200ms"
    try:
        sandbox.apply(selecting("first", "kept dropped", createAutoscalers={}))
        with sandbox.start("recommender", *flags):
            wait_for("the policy's VPAs", lambda: len(modes()) == 4)
            rows = plan("-f", path)
            assert {name: (row["autoscalerAction"], row["mode"]) for name, row in rows.items()} == {
                "added-deployment": ("create", "Recreate"),
                "dropped-deployment": ("delete", None),
                "kept-deployment": ("change", "Recreate"),
                "web": ("", "Off"),
            }
            assert reasons(rows["added-deployment"]) == ["NoRecommendation"]
            assert rows["web"]["changedSettings"] == ["cpu-limit"]
            assert list(plan("-f", path, "deploy/added")) == ["added-deployment"]
            assert list(plan("-f", path, "deploy/dropped")) == ["dropped-deployment"]
            assert len(modes()) == 4

            sandbox.apply(*new)
            foreseen = {name: row["mode"] for name, row in rows.items() if row["mode"]}
            wait_for("the VPAs of the plan", lambda: modes() == foreseen | {"apart": "Off"})
            assert {row["autoscalerAction"] for row in plan("-f", path).values()} == {""}
    finally:
        for each in new:
            discard(sandbox, "AutoscalingPolicy", each["metadata"]["name"])


def test_someone_who_may_only_read_one_namespace(sandbox, namespace, stage, request):
    kubeconfig = tenant(sandbox, namespace)
    # It stands for a VPA of a policy that this person cannot see.
    unseen = sandbox.apply(policy("unseen", kinds=["Nothing"]))
    owner = {key: unseen[key] for key in ("apiVersion", "kind")} | {"controller": True}
    owner |= {key: unseen["metadata"][key] for key in ("name", "uid")}
    managed = manifests.vpa(namespace, "api", mode="Off")
    managed["metadata"] |= {"name": "api-deployment", "ownerReferences": [owner]}
    sandbox.apply(manifests.deployment(namespace, "api", SMALL, replicas=0), managed)
    request.addfinalizer(lambda: discard(sandbox, "AutoscalingPolicy", "unseen"))
    sandbox.patch("Namespace", namespace, "", {"metadata": {"labels": {"sized": "yes"}}})
    sized = {"matchLabels": {"sized": "yes"}}
    given = yaml.safe_dump(policy("own", namespaceSelector=sized, settings={"cpu-limit": "keep"}))
    result = run(kubeconfig, "plan", "-f", "-", "--mode=Recreate", input=given)
    printed = " ".join(result.stdout.split())
    assert (result.exit_code, result.stderr) == (0, "")
    assert "deployment/web 2 evict app cpu 100m -> 200m 200m" in printed
    for words in ("You may not list all autoscalingpolicies", "nodes", "deployment/api"):
        assert words in printed
    assert "deleted" not in printed
    assert "you may not list" in one_line(run(kubeconfig, "plan", "-A"))


def test_the_flags_are_those_of_the_installed_programs(sandbox, namespace, stage, chart, plan):
    with deployed(sandbox, "--set=updater.extraArgs={--min-replicas=3,--dry-run}"):
        web = plan("--mode=Recreate")["web"]
    assert (reasons(web), reasons(web, "lifted")) == (["TooFewReplicas"], ["DryRun"])


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--settings=direktion=up"], "--settings: direktion: no such setting"),
        (["web", "-A"], "give -n in place of -A"),
    ],
)
def test_a_wrong_command_line(words, cause):
    assert cause in one_line(run("/dev/null", "plan", *words), code=2)


def test_a_policys_guardrails(sandbox, namespace, stage, plan, tmp_path):
    capped = {"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": "300m"}}]}
    stored = sandbox.apply(policy("guarded", kinds=["Nothing"]))
    owner = {key: stored[key] for key in ("apiVersion", "kind")} | {"controller": True}
    owner |= {key: stored["metadata"][key] for key in ("name", "uid")}
    creates = {"updateMode": "Recreate", "resourcePolicy": capped}
    path = tmp_path / "policy.yaml"
    path.write_text(yaml.safe_dump(policy("guarded", createAutoscalers=creates)))
    try:
        sandbox.delete(VPA, "web", namespace)
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
        stage.advise("web-deployment", mode="Off", targetRef=target)
        sandbox.patch(VPA, "web-deployment", namespace, {"metadata": {"ownerReferences": [owner]}})
        assert fate(plan("-f", path)["web-deployment"]) == ("evict", 300)
    finally:
        discard(sandbox, "AutoscalingPolicy", "guarded")
