import json
import math
from pathlib import Path

import pytest

from tests.cli.running import VPA, as_json, deployed, run, tenant
from tests.cluster.stage import FAST, GROW, SMALL, Stage, names, wait_for_lease
from tests.support.objects import advice, limit_range, requests
from vpa.kube.client import Client
from vpa.model.resources import MIB
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.pod_script import STARTED_AGO

UPSTREAM = Path(__file__).parents[1] / "recommender" / "samples" / "upstream.json"
ADAPTIVE = {"strategy": "adaptive"}


@pytest.fixture(scope="module")
def webhook(chart, sandbox):
    with chart.start("admission"):
        wait_for_lease(sandbox, chart)
        yield


@pytest.fixture
def stage(sandbox, namespace, webhook):
    return Stage(sandbox, namespace, None)


@pytest.fixture
def explain(sandbox, namespace):
    return lambda name="web": as_json(sandbox.kubeconfig, "explain", name, "-n", namespace)


def steps(derivation):
    return {step["name"]: step["amount"] for step in derivation["steps"]}


def fates(found):
    return sorted((pod["action"], pod["reason"]) for pod in found["pods"])


def store_checkpoint(sandbox, namespace, **status):
    checkpoint = json.loads(UPSTREAM.read_text())
    checkpoint["metadata"]["namespace"] = namespace
    checkpoint["status"] |= status
    sandbox.apply(checkpoint)


def test_the_steps_end_at_the_real_recommenders_advice(sandbox, namespace, stage, explain):
    (pod,) = stage.deploy("web", SMALL, replicas=1)
    sandbox.usage.set(namespace, "web", cpu="5m", memory="100Mi")
    policy = {"containerName": "*", "maxAllowed": {"memory": "450Mi"}}
    sandbox.apply(manifests.vpa(namespace, "web", mode="Off", container_policies=[policy]))
    flags = f"--vpa-object-namespace={namespace}", "--recommender-interval=200ms"

    def memory():
        advised = sandbox.get(VPA, "web", namespace).get("status", {}).get("recommendation", {})
        return [each["target"]["memory"] for each in advised.get("containerRecommendations", ())]

    with sandbox.start("recommender", *flags):
        wait_for("advice", memory)
        sandbox.nodes.oom_kill(namespace, pod["metadata"]["name"])
        wait_for("the kill to count", lambda: memory() == ["450Mi"])
    found = explain()
    cpu, memory = found["containers"][0]["resources"]
    assert steps(cpu) == {"percentile": 10, "margin": 11, "minimum": 25}
    assert list(steps(memory)) == ["percentile", "margin", "OOM floor", "minimum", "caps"]
    assert "a need of 500Mi" in memory["steps"][2]["detail"]
    assert (cpu["target"], memory["target"], steps(memory)["caps"]) == (25, 450 * MIB, 450 * MIB)
    assert (cpu["discrepancy"], memory["discrepancy"]) == ("", "")
    assert fates(found) == [("keep", "UpdateMode")]
    assert found["newPod"]["containers"][0]["requests"] == {"cpu": 100, "memory": 200 * MIB}


def test_what_upstream_wrote(sandbox, namespace, stage):
    stage.deploy(replicas=2)
    store_checkpoint(sandbox, namespace)
    stage.advise("web", advice(cpu="63m", memory="5Gi"))
    said = {"type": "Odd", "status": "True", "message": "[bold]x\x1b[2J"}
    sandbox.patch(VPA, "web", namespace, {"status": {"conditions": [said]}}, subresource="status")
    result = run(sandbox.kubeconfig, "explain", "web", "-n", namespace)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert (result.exit_code, result.stderr) == (0, "")
    assert {"percentile 55m p90 of the usage", "margin 63m +15%", "margin 4.2Gi +15%"} < set(lines)
    (differs,) = (line for line in lines if "the status differs" in line)
    assert "leaves the open memory peak out" in differs
    assert "memory 200Mi -> 5Gi 400Mi -> 10Gi" in lines
    assert r"Odd=True [bold]x\x1b[2J" in lines
    assert "█" in result.stdout
    assert "\x1b" not in result.stdout
    assert "Default flags are assumed" in result.stdout


def test_a_vpas_own_settings(sandbox, namespace, stage, explain):
    def cpu(settings, **spec):
        stage.advise(settings=settings, **spec)
        return explain()["containers"][0]["resources"][0]

    sandbox.apply(manifests.deployment(namespace, "web", SMALL, replicas=0))
    store_checkpoint(sandbox, namespace)
    own = cpu({"cpu-percentile": "0.5", "cpu-margin": "1"})
    assert steps(own) == {"percentile": 31, "margin": 62, "minimum": 62}
    assert "until adaptive has seen enough" in cpu(ADAPTIVE)["steps"][0]["detail"]

    checkpoint = json.loads(UPSTREAM.with_name("v3-state-1-adaptive.json").read_text())
    checkpoint["metadata"]["namespace"] = namespace
    sandbox.apply(checkpoint)
    saved = json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"])["adaptive"]["cpu"]
    for mode, field in (("Recreate", "steady_target"), ("InPlaceOrRecreate", "target")):
        wanted = math.ceil(saved[field])
        explained = cpu(ADAPTIVE, mode=mode)
        assert steps(explained) == dict.fromkeys(("adaptive", "score", "minimum"), wanted)
        assert explained["steps"][1]["detail"].startswith("adaptive is in charge: ")


def test_floors_probation_and_failed_sizes(sandbox, namespace, stage, explain, chart):
    env = [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx400m"}]
    app = manifests.container(memory="1Gi", memory_limit="1Gi", env=env)
    stage.deploy("web", app, replicas=2, annotations={STARTED_AGO: "10"})
    patient = {"probation-passes": "100"}
    stage.advise("web", advice(memory="600Mi"), mode="InPlaceOrRecreate", settings=patient)
    with chart.start("updater", FAST, f"--vpa-object-namespace={namespace}"):
        wait_for("a watched pod", lambda: explain()["safety"]["watchedPods"])
        stage.wait_for_reason("Probation")
        safety = explain()["safety"]
        (watched,) = safety["watchedPods"]
        floors = {each["reason"]: each["leastLimit"] for each in safety["bounds"]}
        assert (watched["state"], floors["Heap"]) == ("probation", 528 * MIB)
        sandbox.nodes.oom_kill(namespace, watched["name"])
        stage.wait_for_reason("RolledBack")
        (failed,) = wait_for("a failed size", lambda: explain()["safety"]["failedSizes"])
    assert (failed["container"], failed["limit"]) == ("app", 600 * MIB)
    shown = run(sandbox.kubeconfig, "explain", "web", "-n", namespace).stdout
    assert "limit >= 528Mi" in shown
    assert "600Mi" in shown.partition("Failed sizes")[2]


def test_it_foretells_the_webhook_and_the_updater(
    sandbox, namespace, stage, explain, chart, monkeypatch
):
    pods = stage.deploy(replicas=3)
    sandbox.apply(limit_range(namespace, {"type": "Container", "max": {"cpu": "800m"}}))
    stage.advise()
    stage.wait_for_pods("web", 3)
    sent, request = set(), Client.request

    async def noting(self, method, *arguments, **options):
        if self is not sandbox._client:
            sent.add(method)
        return await request(self, method, *arguments, **options)

    with monkeypatch.context() as patched:
        patched.setattr(Client, "request", noting)
        found = explain()
    assert sent == {"GET"}
    assert {pod["name"] for pod in found["pods"]} == names(pods)
    assert fates(found) == [("evict", "InProgress"), *[("wait", "EvictionTolerance")] * 2]
    assert found["newPod"]["containers"][0]["requests"]["cpu"] == 400
    assert [each["reason"] for each in found["newPod"]["held"]] == ["LimitRange"]

    with chart.start("updater", FAST, f"--vpa-object-namespace={namespace}"):
        sized = stage.wait_for_size("web", 3, cpu="400m")
    assert requests(sized[0], side="limits")["cpu"] == "800m"
    assert fates(explain()) == [("keep", "LimitRange")] * 3


CLOSE = advice(cpu="105m", memory="200Mi")
CASES = {
    "in place": (GROW, {"mode": "InPlaceOrRecreate"}, "resize", "InProgress"),
    "a lone replica": (GROW, {}, "wait", "TooFewReplicas"),
    "a last pod with room": (GROW, {"updatePolicy": {"minReplicas": 1}}, "evict", "InProgress"),
    "mode Initial": (GROW, {"mode": "Initial"}, "wait", "UpdateMode"),
    "paused": (GROW, {"settings": {"paused": "true"}}, "keep", "Paused"),
    "never up": (GROW, {"settings": {"direction": "down"}}, "keep", "Direction"),
    "close enough": (CLOSE, {}, "keep", "UpToDate"),
}


def test_each_fate(stage, explain):
    stage.deploy(replicas=1)
    stage.wait_for_pods("web", 1)
    for case, (advised, spec, *fate) in CASES.items():
        stage.advise("web", advised, **spec)
        assert fates(explain()) == [tuple(fate)], case


def test_a_back_off_is_known_from_the_conditions(sandbox, namespace, stage, explain):
    stage.deploy(replicas=2)
    stage.wait_for_pods("web", 2)
    stage.advise()
    message = "0 of 2 pods; one came back unsized; backing off; editing the VPA's spec ends that"
    said = {"type": "RecommendationApplied", "status": "False", "reason": "NoEffect"}
    status = {"conditions": [said | {"message": message}]}
    sandbox.patch(VPA, "web", namespace, {"status": status}, subresource="status")
    assert fates(explain()) == [("wait", "NoEffect")] * 2


def test_flags_come_from_the_deployments(sandbox, namespace, stage, explain):
    stage.deploy(replicas=1)
    stage.wait_for_pods("web", 1)
    store_checkpoint(sandbox, namespace)
    stage.advise()
    values = (
        "--set=recommender.extraArgs={--recommendation-margin-fraction=1,--from-the-future=1}",
        "--set=updater.extraArgs={--min-replicas=1,--dry-run}",
        "--set=common.settings.cpu-limit=remove",
        # Its files are in its pod.
        "--set=prometheus.address=http://127.0.0.1:1,prometheus.bearerTokenSecret=token",
    )
    with deployed(sandbox, *values):
        found = explain()
    assert steps(found["containers"][0]["resources"][0])["margin"] == 110
    assert found["newPod"]["containers"][0]["limits"] == {"memory": 400 * MIB}
    assert fates(found) == [("wait", "DryRun")]
    passed_over, source = found["notes"]
    assert "unknown flag --from-the-future" in passed_over
    assert source.startswith("The flags are those of snug/snug-recommender, ")


def test_a_tenant_is_told_what_was_assumed(sandbox, namespace, stage):
    stage.deploy(replicas=2)
    stage.wait_for_pods("web", 2)
    stage.advise()
    found = as_json(tenant(sandbox, namespace), "explain", "web")
    assert fates(found)[0] == ("evict", "InProgress")
    for words in ("no Deployment may be read", "webhook's Lease", "nodes"):
        assert any(words in note for note in found["notes"]), words


def test_a_second_vpa_names_the_first(stage, explain):
    stage.deploy(replicas=1)
    stage.advise()
    stage.advise("younger", targetRef={"kind": "Deployment", "name": "web"})
    found = explain("younger")
    assert found["conclusion"]["reason"] == "Superseded"
    assert "sized by the VPA web" in found["newPod"]["note"]


def test_with_little_to_go_by(sandbox, namespace, stage, explain):
    sandbox.apply(manifests.vpa(namespace, "web"))
    result = run(sandbox.kubeconfig, "explain", "web", "-n", namespace)
    assert "there is none yet" in result.stdout
    assert "neither a pod nor a template" in result.stdout

    sandbox.apply(manifests.deployment(namespace, "web", SMALL, replicas=0))
    stage.advise()
    store_checkpoint(sandbox, namespace, version="v9")
    found = explain()
    assert "is unusable: its version is 'v9'" in found["containers"][0]["history"]
    assert found["newPod"]["containers"][0]["requests"]["cpu"] == 500
    assert found["conclusion"]["reason"] == "NoPods"
