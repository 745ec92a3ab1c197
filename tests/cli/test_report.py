"""`vpa report` against the real control plane and the real Prometheus."""

import asyncio
import json
import time

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from kubectl_vpa.main import main
from recommender.checkpoints import codec
from recommender.flags import Flags
from tests.cli.running import deployed
from tests.prometheus.rig import STEADY, Rig, amount, login
from tests.prometheus.rig import advice as written_advice
from tests.support import custom_kind
from tests.support.objects import advice, hpa, limit_range, namespaced, recommendation
from vpa.model.autoscaler import RESET_ANNOTATION
from vpa.model.reference import Ref
from vpa.model.times import DAY, format_instant
from vpa.sandbox import Sandbox, manifests, wait_for
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import Life, Load, Scrape

MIB, GIB = 2**20, 2**30
VPA = "VerticalPodAutoscaler"
BIG = manifests.container(cpu="1", memory="1Gi", cpu_limit="2", memory_limit="1Gi")
SMALLER = advice(cpu="250m", memory="256Mi")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("PROMETHEUS_USERNAME", raising=False)
    monkeypatch.delenv("PROMETHEUS_PASSWORD", raising=False)


class Shop:
    """One namespace, and the command pointed at it."""

    def __init__(self, sandbox, namespace):
        self.sandbox, self.namespace = sandbox, namespace

    def run(self, *arguments, kubeconfig=None):
        where = [f"--kubeconfig={kubeconfig or self.sandbox.kubeconfig}", "-n", self.namespace]
        words = ["report", *where, *map(str, arguments)]
        return CliRunner().invoke(main, words, catch_exceptions=False)

    def rows(self, *arguments, **options):
        result = self.run("-o", "json", *arguments, **options)
        assert result.exit_code == 0, result.stderr
        found = json.loads(result.stdout)["containers"]
        return {f"{row['workload']}/{row['container']}": row for row in found}

    def deploy(self, name="web", *containers, replicas=2, **template):
        containers = containers or [BIG]
        made = manifests.deployment(
            self.namespace, name, *containers, replicas=replicas, **template
        )
        self.sandbox.apply(made)
        self.wait_for_pods(name, replicas)
        return made

    def wait_for_pods(self, name, count):
        def running():
            pods = self.sandbox.list("Pod", self.namespace, labels={"app": name})
            return sum(pod["status"]["phase"] == "Running" for pod in pods) == count

        wait_for(f"the pods of {name}", running)

    def cron_job(self, name, *containers):
        job = {"spec": manifests.job(self.namespace, name, *containers)["spec"]}
        spec = {"schedule": "0 3 * * *", "suspend": True, "jobTemplate": job}
        made = namespaced("batch/v1", "CronJob", self.namespace, name, **spec)
        self.sandbox.apply(made)
        return made

    def advise(self, name="web", *advised, conditions=(), settings=None, **spec):
        vpa = manifests.vpa(self.namespace, name, mode="Off", **spec)
        vpa["metadata"]["annotations"] = {f"snug.vpa/{k}": v for k, v in (settings or {}).items()}
        self.sandbox.apply(vpa)
        status = recommendation(*advised or [SMALLER]) | {"conditions": list(conditions)}
        self.sandbox.patch(VPA, name, self.namespace, {"status": status}, subresource="status")

    def checkpoint(self, name, status, state=None):
        spec = {"vpaObjectName": name, "containerName": "app"}
        made = namespaced("autoscaling.k8s.io/v1", f"{VPA}Checkpoint", self.namespace, name, **spec)
        made["metadata"]["annotations"] = {codec.STATE_ANNOTATION: state} if state else {}
        self.sandbox.apply(made | {"status": status})

    def reader_of(self, *resources):
        """A kubeconfig that may list these, and nothing else."""
        meta = {"namespace": self.namespace, "name": "reader"}
        head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": meta}
        groups = ["", "apps", "batch", "autoscaling.k8s.io"]
        rule = {"apiGroups": groups, "resources": list(resources), "verbs": ["list"]}
        binding = {
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
            "subjects": [{"kind": "ServiceAccount", **meta}],
        }
        self.sandbox.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta},
            head | {"kind": "Role", "rules": [rule]},
            head | {"kind": "RoleBinding"} | binding,
        )
        who = f"--as=system:serviceaccount:{self.namespace}:reader"
        ask = "auth", "can-i", "--list", "-n", self.namespace, who
        wait_for("the role to hold", lambda: resources[0] in self.sandbox.kubectl(*ask))
        return self.sandbox.kubeconfig_for(self.namespace, "reader")

    def remember(self, name, load, days=8):
        """Give Prometheus a Deployment's past. Returns the flags that reach it."""
        prometheus, now = self.sandbox.prometheus(), int(time.time())
        span = now - days * DAY, now
        prometheus.write(Scrape(every_seconds=900).deployment(self.namespace, name, load, *span))
        login = "--username", prometheus.username, f"--password={prometheus.password}"
        return f"--prometheus-address={prometheus.url}", *login

    def kustomized(self, root, component, *bases):
        """Each object as Kustomize makes it, by name. The API server must accept them all."""
        (root / "base.yaml").write_text(yaml.safe_dump_all(bases))
        index = {"namespace": self.namespace, "resources": ["base.yaml"], "components": [component]}
        (root / "kustomization.yaml").write_text(yaml.safe_dump(index))
        made = list(yaml.safe_load_all(self.sandbox.kubectl("kustomize", root)))
        self.sandbox.apply(*made)
        return {each["metadata"]["name"]: each for each in made}


@pytest.fixture
def shop(sandbox, namespace):
    return Shop(sandbox, namespace)


def one_line(result, exit_code):
    assert (result.exit_code, result.stdout) == (exit_code, "")
    (line,) = result.stderr.splitlines()
    return line


def pod_spec(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


def target(api_version, kind, name):
    return {"apiVersion": api_version, "kind": kind, "name": name}


def steady_checkpoint(millis, memory_bytes, *, days, samples=50):
    """Its status and its annotation. Memory may be a function of the time."""
    history, now = Flags().empty_history(), time.time()
    row = history.row(Ref("", "Deployment", ""), "app")
    stream = np.array([history.open_stream(row)])
    for at in np.linspace(now - days * DAY, now, samples):
        history.add_cpu(stream, np.array([at]), np.array([millis]))
        used = memory_bytes(at) if callable(memory_bytes) else memory_bytes
        history.add_memory(stream, np.array([at]), np.array([used]))
    status, state = codec.encode(history.snapshot(row, {}, now=now), now=now)
    return status | {"totalSamplesCount": days * 1440}, state


def test_statuses_give_advice_and_checkpoints_or_metrics_give_usage(shop):
    shop.deploy("web", replicas=3)
    shop.advise("web")
    shop.checkpoint("web", steady_checkpoint(200, 200 * MIB, days=8)[0])
    shop.deploy("api", manifests.container(cpu="100m"))
    since = format_instant(time.time() - 2 * DAY)
    upstreams = {"type": "RecommendationProvided", "status": "True", "lastTransitionTime": since}
    shop.advise("api", conditions=[upstreams])
    shop.checkpoint("api", {"version": "v1"})
    shop.sandbox.usage.set(shop.namespace, "api", cpu="180m", memory="90Mi")
    shop.deploy("alone", replicas=1)

    rows = shop.rows()
    web, api = rows.pop("web/app"), rows.pop("api/app")
    assert not rows
    assert (web["pods"], web["finding"], web["confidence"]) == (3, "oversized", "high")
    assert (web["cpu"]["waste"], web["memory"]["waste"]) == (2.25, 3 * 768 * MIB)
    assert web["cpu"]["usageSource"] == "checkpoint"
    assert 0.2 <= web["cpu"]["usage"] < 0.23
    assert 200 * MIB <= web["memory"]["usage"] < 230 * MIB
    assert (api["finding"], api["confidence"], api["cpu"]["shortfall"]) == (
        "at-risk",
        "medium",
        0.3,
    )
    assert (api["cpu"]["usage"], api["cpu"]["usageSource"]) == (0.18, "metrics")
    assert (api["memory"]["request"], api["memory"]["shortfall"]) == (None, None)
    assert list(shop.rows("-l", "app!=web")) == ["api/app"]

    table = shop.run()
    line = next(each for each in table.stdout.splitlines() if "Deployment/api" in each)
    assert " ".join(line.split()) == (
        "Deployment/api app 2 180m 100m -> 250m none 0 300m 90Mi none -> 256Mi none - - "
        "medium (2d) at risk"
    )
    assert "\x1b" not in table.stdout
    assert "lack of a VPA: 1" in table.stderr
    for name, start in {"yaml": "version: 1", "csv": "namespace,", "markdown": "# "}.items():
        assert shop.run("-o", name).stdout.startswith(start)
    page = shop.run("-o", "html").stdout
    assert "daily peaks" in page and "pods now" in page


def test_all_namespaces_are_totalled_apart(shop, sandbox):
    other = Shop(sandbox, f"{shop.namespace}-other")
    sandbox.create_namespace(other.namespace)
    try:
        for each, replicas in ((shop, 1), (other, 2)):
            each.deploy(replicas=replicas)
            each.advise()
        totals = json.loads(shop.run("-A", "-o", "json").stdout)["namespaces"]
    finally:
        sandbox.delete("Namespace", other.namespace)
        for kind in (VPA, "Pod"):
            sandbox.delete_all(kind, other.namespace)
    wasted = {each["name"]: each["cpu"]["waste"] for each in totals}
    assert (wasted[shop.namespace], wasted[other.namespace]) == (0.75, 1.5)


def test_pods_count_once_and_as_they_run(shop, sandbox):
    sidecar = manifests.container("proxy", cpu="50m")
    custom_kind.create(sandbox, shop.namespace, "fleet", BIG, sidecar)
    shop.wait_for_pods("fleet", 2)
    for name in ("first", "second"):
        shop.advise(name, targetRef=custom_kind.target_ref("fleet"))
    shop.advise("gone")

    rows = shop.rows()
    assert list(rows) == ["fleet/app", "fleet/proxy", "gone/app"]
    assert (rows["fleet/app"]["vpa"], rows["fleet/app"]["cpu"]["waste"]) == ("first", 1.5)
    assert (rows["fleet/proxy"]["cpu"]["advice"], rows["fleet/proxy"]["cpu"]["waste"]) == (
        None,
        None,
    )
    gone = rows["gone/app"]
    assert gone["finding"] == "no-advice" and "was not found" in gone["remark"]


def test_fail_above_has_its_own_exit_code_and_still_reports(shop):
    assert "nothing to judge" in shop.run("--fail-above=10%").stderr
    assert shop.run("--fail-above=10%").exit_code == 1
    shop.deploy()
    shop.advise()
    # 1.5 cores and 1.5 GiB, for 730 hours.
    priced = "--cpu-price=0.1", "--memory-price=0.1"
    for limit, code in {"75%": 0, "74.9%": 3, "220": 0, "218": 3}.items():
        result = shop.run(*priced, f"--fail-above={limit}", "-o", "json")
        assert result.exit_code == code
        assert json.loads(result.stdout)["total"]["monthly"]["waste"] == 219
    assert "219 a month" in result.stderr


def test_an_empty_result_is_one_line_and_still_a_document(shop):
    assert "no workloads in namespace" in one_line(shop.run(), 0)
    assert shop.rows() == {}
    shop.deploy(replicas=0)
    assert "--prometheus-address" in one_line(shop.run(), 0)
    assert "matches -l" in one_line(shop.run("-l", "app=other"), 0)


def test_no_cluster_and_no_permission_are_one_line_each(shop, sandbox, tmp_path):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{sandbox.free_port()}"
    (down := tmp_path / "config").write_text(yaml.safe_dump(config))
    assert "cannot reach the cluster" in one_line(shop.run(kubeconfig=down), 1)
    nobody = sandbox.kubeconfig_for(shop.namespace, "default")
    assert "you may not list pods" in one_line(shop.run(kubeconfig=nobody), 1)


def test_advice_is_shown_without_any_source_of_usage(shop):
    shop.deploy()
    shop.advise()
    reader = shop.reader_of("verticalpodautoscalers", "pods", "deployments", "replicasets")
    result = shop.run("-o", "json", kubeconfig=reader)
    (row,) = json.loads(result.stdout)["containers"]
    assert (row["cpu"]["waste"], row["cpu"]["usage"]) == (1.5, None)
    assert "usage is missing" in result.stderr and "grant that permission" in result.stderr


WRONG = {
    "--cpu-price=1": "both --cpu-price and --memory-price",
    "--cpu-price=nan --memory-price=1": "0 or more",
    "--fail-above=30": "write 30%",
    "--fail-above=lots": "such as 30%",
    "--password=hunter2": "without --prometheus-address",
    "--password=a hunter2": "no arguments",
    "--prometheus-address=ftp://me:hunter2@127.0.0.1": "must be a URL",
}


@pytest.mark.parametrize("words, hint", WRONG.items(), ids=list(WRONG))
def test_a_wrong_command_line_is_refused_before_any_connection(words, hint, tmp_path):
    result = CliRunner().invoke(main, ["report", f"--kubeconfig={tmp_path}/none", *words.split()])
    assert hint in one_line(result, 2)
    assert "hunter2" not in result.stderr


@pytest.mark.integration
def test_prometheus_gives_the_recommenders_advice_with_no_crd_installed(tmp_path):
    with Sandbox(crds=False, nodes=1) as bare:
        shop = Shop(bare, "shop")
        bare.create_namespace("shop")
        web = shop.deploy("web")
        shop.deploy("web-new", replicas=1)
        shop.cron_job("nightly", BIG)
        flags = shop.remember("web", Load(0.5, 512 * MIB))
        now = time.time()
        run = Life("shop", f"nightly-{int(now / 60)}-bcdfg", now - DAY / 4, now - DAY / 8)
        bare.prometheus().write(Scrape().pod(run, Load(2, 100 * MIB), Load(0.1, MIB, "injected")))
        assert "--prometheus-address" in one_line(shop.run(), 1)

        rows = shop.rows(*flags, "--patches", tmp_path / "sizes")
        assert list(rows) == ["web/app", "nightly/app", "nightly/injected", "web-new/app"]
        cpu, memory = rows["web/app"]["cpu"], rows["web/app"]["memory"]
        assert {"cpu": f"{cpu['advice'] * 1000:.0f}m", "memory": str(memory["advice"])} == STEADY
        assert (cpu["waste"], cpu["usageSource"]) == (0.826, "prometheus")
        assert (rows["web/app"]["confidence"], rows["web/app"]["vpa"]) == ("high", None)
        nightly = rows["nightly/app"]
        assert (nightly["finding"], nightly["confidence"]) == ("oversized", "low")
        assert nightly["cpu"]["why"] == "no pod runs now, but earlier ones used 2"
        assert "request is unknown" in rows["nightly/injected"]["remark"]
        assert rows["web-new/app"]["finding"] == "no-advice"
        assert "busiest pod" in shop.run(*flags, "-o", "html").stdout

        (container,) = pod_spec(shop.kustomized(tmp_path, "sizes", web)["web"])["containers"]
        assert container["resources"]["requests"] == {"cpu": "587m", "memory": "600Mi"}


def test_prometheus_heeds_a_vpas_policy_and_the_recommenders_flags(shop):
    shop.deploy()
    capped = {"containerName": "*", "maxAllowed": {"memory": "300Mi"}}
    shop.advise(container_policies=[capped], settings={"cpu-margin": "1"})
    flags = shop.remember("web", Load(0.5, 512 * MIB))
    shop.deploy("unseen", replicas=0)
    shop.advise("unseen")
    rows = shop.rows(*flags, "--round-cpu-millicores=100", "--history-length=2d")
    web = rows["web/app"]
    assert (web["cpu"]["advice"], web["memory"]["advice"]) == (1.1, 300 * MIB)
    assert web["historySeconds"] == 2 * DAY
    assert rows["unseen/app"]["cpu"]["advice"] is None

    reset = {RESET_ANNOTATION: format_instant(time.time() - DAY / 2)}
    shop.sandbox.patch(VPA, "web", shop.namespace, {"metadata": {"annotations": reset}})
    assert shop.rows(*flags)["web/app"]["historySeconds"] == pytest.approx(DAY / 2, rel=0.02)


SETTINGS = {
    "adaptive": ("Recreate", {"strategy": "adaptive"}),
    "adaptive in place": ("InPlaceOrRecreate", {"strategy": "adaptive"}),
    "a half-life": ("Recreate", {"cpu-half-life": "7d"}),
}


@pytest.mark.parametrize("mode, settings", SETTINGS.values(), ids=SETTINGS)
def test_prometheus_gives_what_the_recommender_gives_with_those_settings(shop, mode, settings):
    now = time.time()
    # Busy until four days ago, which `classic` has all but forgotten.
    flags = shop.remember("web", Load(lambda at: 2 if now - at > 4 * DAY else 0.5, 512 * MIB))
    shop.deploy(replicas=0)
    vpa = manifests.vpa(shop.namespace, "web", mode=mode)
    vpa["metadata"]["annotations"] = {f"snug.vpa/{key}": each for key, each in settings.items()}
    shop.sandbox.apply(vpa)
    row = shop.rows(*flags)["web/app"]

    rig = Rig(shop.namespace, {"storage": "prometheus"} | login(shop.sandbox.prometheus()))
    rig.deploy(usage={"cpu": "500m", "memory": "512Mi"})
    rig.put(vpa)
    asyncio.run(rig.run_pass())
    target = written_advice(rig.status())["target"]
    assert target["cpu"] != STEADY["cpu"]
    for resource, quantity in target.items():
        assert row[resource]["advice"] == pytest.approx(amount(quantity), rel=0.01)


def test_a_patch_does_not_follow_the_time_of_day(shop, tmp_path):
    now = time.time()
    load = Load(lambda at: 2 if DAY / 4 < (now - at) % DAY < 3 * DAY / 4 else 0.1, 512 * MIB)
    flags = shop.remember("web", load)
    shop.deploy(replicas=0)
    vpa = manifests.vpa(shop.namespace, "web", mode="InPlaceOrRecreate")
    vpa["metadata"]["annotations"] = {"snug.vpa/strategy": "adaptive"}
    shop.sandbox.apply(vpa)
    cpu = shop.rows(*flags, f"--patches={tmp_path}")["web/app"]["cpu"]
    assert cpu["advice"] < 2 <= cpu["advisedRequest"]
    patch = yaml.safe_load((tmp_path / shop.namespace / "deployment-web.yaml").read_text())
    (container,) = pod_spec(patch)["containers"]
    assert amount(container["resources"]["requests"]["cpu"]) == cpu["advisedRequest"]


def test_a_status_for_this_hour_is_no_size_for_a_template(shop):
    shop.deploy(replicas=0)
    hourly = advice(cpu="100m", memory="600Mi")
    shop.advise("web", hourly, settings={"strategy": "adaptive"})
    mode = {"spec": {"updatePolicy": {"updateMode": "InPlaceOrRecreate"}}}
    shop.sandbox.patch(VPA, "web", shop.namespace, mode)
    row = shop.rows()["web/app"]
    assert row["resources"]["requests"] == {"cpu": "1", "memory": "600Mi"}
    assert row["cpu"]["advisedRequest"] is None and "for this hour" in row["cpu"]["why"]
    shop.checkpoint("web", *steady_checkpoint(500, 512 * MIB, days=8))
    assert shop.rows()["web/app"]["resources"]["requests"]["cpu"] == STEADY["cpu"]


def test_used_is_a_measurement_or_says_that_it_is_a_bucket(shop):
    tiny = manifests.container(cpu="10m", memory="20Mi")
    status, state = steady_checkpoint(1, 13 * MIB, days=8)
    for name, replicas, annotation in (("ours", 1, state), ("upstreams", 0, None)):
        shop.deploy(name, tiny, replicas=replicas)
        shop.advise(name, advice(cpu="25m", memory="262144k"))
        shop.checkpoint(name, status, annotation)
    shop.sandbox.usage.set(shop.namespace, "ours", cpu="1m", memory="11Mi")
    rows, flags = shop.rows(), shop.remember("ours", Load(0.001, 13 * MIB), days=1)
    for row in (rows["ours/app"], shop.rows(*flags)["ours/app"]):
        assert (row["cpu"]["usage"], row["memory"]["usage"]) == (0.001, 13 * MIB)
        assert (row["finding"], row["resources"]) == ("fits", tiny["resources"])
    bucket = rows["upstreams/app"]
    assert (bucket["memory"]["usageExact"], bucket["resources"]) == (False, tiny["resources"])
    assert "<19.6Mi" in shop.run().stdout


def test_no_patch_sets_a_limit_below_a_peak(shop, tmp_path):
    now, peak = time.time(), 1229 * MIB

    def memory(at):
        return peak if any(abs(now - at - days * DAY) < 1000 for days in (5, 5.2)) else 300 * MIB

    flags = shop.remember("web", Load(0.5, memory))
    web = shop.deploy("web", manifests.container(cpu="1", memory="2Gi", memory_limit="2Gi"))
    shop.advise("web", advice(cpu="587m", memory="350Mi"))
    shop.checkpoint("web", steady_checkpoint(500, memory, days=8, samples=800)[0])
    for source in (flags, ()):
        row = shop.rows(*source, "--patches", tmp_path / "sizes")["web/app"]["memory"]
        patch = yaml.safe_load(
            (tmp_path / f"sizes/{shop.namespace}/deployment-web.yaml").read_text()
        )
        limit = amount(pod_spec(patch)["containers"][0]["resources"]["limits"]["memory"])
        assert row["advisedRequest"] < 400 * MIB and peak <= row["peak"] <= limit < 1.5 * GIB
        assert (row["advisedLimit"], row["peakExact"]) == (limit, bool(source))
    shop.kustomized(tmp_path, "sizes", web)


def test_an_hpa_is_named_and_its_headroom_is_no_saving(shop):
    shop.deploy()
    scaler = hpa(shop.namespace, "web")
    scaler["metadata"]["name"], scaler["spec"]["minReplicas"] = "scaler", 2
    shop.sandbox.apply(scaler)
    shop.advise("web", advice(cpu="690m", memory="1Gi"))
    flags = shop.remember("web", Load(0.6, 800 * MIB), days=1)
    for source in (flags, ()):
        row = shop.rows(*source)["web/app"]
        assert (row["cpu"]["waste"], row["cpu"]["finding"], row["hpa"]) == (0, "fits", "scaler")


def test_the_installed_programs_flags_are_the_base(shop, sandbox, chart):
    shop.deploy()
    flags = shop.remember("web", Load(0.5, 512 * MIB), days=1)
    tuning = "--recommendation-margin-fraction=0.5,--round-cpu-millicores=100"
    values = f"--set=recommender.extraArgs={{{tuning}}}", "--set=common.settings.cpu-limit=keep"
    with deployed(sandbox, *values):
        found = json.loads(shop.run(*flags, "-o", "json").stdout)
        own = shop.rows(*flags, "--recommendation-margin-fraction=0")["web/app"]["cpu"]
    cpu = found["containers"][0]["cpu"]
    assert (cpu["advice"], cpu["advisedLimit"], own["advice"]) == (0.8, 2, 0.6)
    assert "CPU p90 + 50%" in found["tuning"] and found["cluster"] and found["since"]


def test_throttling_in_prometheus_is_a_risk(shop):
    shop.deploy(replicas=1)
    flags, now = shop.remember("web", Load(0.8, 800 * MIB), days=1), int(time.time())
    (pod,) = shop.sandbox.list("Pod", shop.namespace)
    life = Life(shop.namespace, pod["metadata"]["name"], now - 1800, now)
    _, memory = Scrape().container(life, Load(0, 0))
    shop.sandbox.prometheus().write(
        Series(name, memory.labels, [(now - 300 * n, rate * (6 - n)) for n in range(6, -1, -1)])
        for name, rate in (
            ("container_cpu_cfs_periods_total", 3000),
            ("container_cpu_cfs_throttled_periods_total", 1200),
        )
    )
    cpu = shop.rows(*flags)["web/app"]["cpu"]
    assert cpu["finding"] == "at-risk" and "throttled in 40%" in cpu["why"]


def test_a_burst_of_minutes_is_a_cpu_peak(shop):
    shop.deploy("web", manifests.container(cpu="2", cpu_limit="4"), replicas=0)
    flags, now = shop.remember("other", Load(0, 0), days=1), int(time.time())
    load = Load(lambda at: 3 if at % 3600 < 180 else 0.05, 500 * MIB)
    past = Scrape(every_seconds=60).deployment(shop.namespace, "web", load, now - DAY / 4, now)
    shop.sandbox.prometheus().write(past)
    cpu = shop.rows(*flags)["web/app"]["cpu"]
    assert cpu["usage"] < 1 and (cpu["peak"], cpu["advisedLimit"]) == (3, 3)


def test_a_kill_that_no_scrape_saw_is_a_peak_and_gives_advice(shop):
    now, scrape = int(time.time()), Scrape(every_seconds=900)
    flags = shop.remember("web", Load(0.5, 512 * MIB), days=1)
    life = Life(shop.namespace, "web-5d8f7c9b4d-x7k2p", now - DAY, now)
    series = [*scrape.pod(life, Load(0.5, 512 * MIB))]
    for name, limit in (("log", MIB), ("app", GIB)):
        series += scrape.oom_kill(life, now - 7200, limit, name)
    shop.sandbox.prometheus().write(series)
    shop.deploy("web", BIG, manifests.container("log"), replicas=0)
    rows = shop.rows(*flags)
    log, app = (rows[f"web/{name}"]["memory"] for name in ("log", "app"))
    assert log["advice"] > 100 * MIB
    assert app["peak"] == GIB <= app["advisedLimit"]


def test_prometheus_logins_never_show(shop, sandbox, tmp_path):
    shop.deploy(replicas=1)
    shop.remember("web", Load(0.5, 512 * MIB), days=1)
    prometheus = sandbox.prometheus()

    def address(password):
        url = prometheus.url.replace("//", f"//{prometheus.username}:{password}@")
        return f"--prometheus-address={url}"

    line = one_line(shop.run(address("hunter2")), 1)
    assert "refused our credentials" in line and "hunter2" not in line
    # A report names its context, and the sandbox's has the same name as its password.
    (renamed := tmp_path / "config").write_text(sandbox.kubeconfig.read_text())
    sandbox.kubectl(f"--kubeconfig={renamed}", "config", "rename-context", "sandbox", "lab")
    for name in ("html", "markdown", "json"):
        words = address(prometheus.password), "--prometheus-insecure", "-o", name
        result = shop.run(*words, kubeconfig=renamed)
        assert result.exit_code == 0 and prometheus.password not in result.output
    down = f"--prometheus-address=http://127.0.0.1:{sandbox.free_port()}"
    assert "Cannot reach Prometheus" in one_line(shop.run(down), 1)


def test_patches_apply_with_kustomize(shop, tmp_path):
    first = manifests.container("migrate", cpu="1")
    proxy = manifests.container("proxy", cpu="100m", cpu_limit="300m", restartPolicy="Always")
    web = shop.deploy("web", manifests.container("log"), BIG, initContainers=[first, proxy])
    extra = [advice(name, cpu="200m") for name in ("proxy", "migrate", "injected")]
    shop.advise("web", advice(cpu="250m", memory="2000000000"), *extra)
    nightly = shop.cron_job("nightly.v1", BIG)
    shop.advise(
        "nightly",
        advice(cpu="3", memory="256Mi"),
        targetRef=target("batch/v1", "CronJob", "nightly.v1"),
        container_policies=[{"containerName": "*", "controlledValues": "RequestsOnly"}],
    )
    twin = shop.cron_job("nightly-v1", BIG)

    assert "2 workloads" in shop.run("--patches", tmp_path / "sizes").stderr
    made = shop.kustomized(tmp_path, "sizes", web, nightly, twin)
    log, app = pod_spec(made["web"])["containers"]
    assert log == manifests.container("log")
    assert app["resources"] == {
        "requests": {"cpu": "250m", "memory": "1908Mi"},
        "limits": {"cpu": "500m", "memory": "1908Mi"},
    }
    sized = {"requests": {"cpu": "200m"}, "limits": {"cpu": "600m"}}
    assert pod_spec(made["web"])["initContainers"] == [first, proxy | {"resources": sized}]
    assert pod_spec(made["nightly.v1"])["containers"][0]["resources"] == {
        "requests": {"cpu": "2", "memory": "256Mi"},
        "limits": {"cpu": "2", "memory": "1Gi"},
    }
    assert pod_spec(made["nightly-v1"])["containers"] == [BIG]


def test_patches_heed_limit_ranges_hpas_and_settings(shop, tmp_path):
    bases = [shop.deploy(name, replicas=0) for name in ("scaled", "unlimited")]
    floor = {"type": "Container", "min": {"memory": "300Mi"}}
    shop.sandbox.apply(limit_range(shop.namespace, floor), hpa(shop.namespace, "scaled"))
    shop.advise("scaled")
    shop.advise("unlimited", settings={"cpu-limit": "remove"})
    for base in bases:
        del base["metadata"]["namespace"]

    # The second round starts from a cluster that the first has changed.
    for _ in range(2):
        shop.run("--patches", tmp_path / "sizes")
        made = shop.kustomized(tmp_path, f"sizes/{shop.namespace}", *bases)
        sizes = {name: pod_spec(each)["containers"][0]["resources"] for name, each in made.items()}
        assert sizes["scaled"]["requests"] == {"cpu": "1", "memory": "300Mi"}
        assert sizes["unlimited"] == {
            "requests": {"cpu": "250m", "memory": "300Mi"},
            "limits": {"memory": "300Mi"},
        }
    patch = tmp_path / "sizes" / shop.namespace / "deployment-scaled.yaml"
    assert "# HorizontalPodAutoscaler scaled scales by the cpu" in patch.read_text()


def test_patches_keep_earlier_ones_and_never_replace_a_strangers_file(shop, tmp_path):
    for name in ("web", "api"):
        shop.deploy(name, replicas=1)
        shop.advise(name)
    shop.sandbox.apply(manifests.job(shop.namespace, "once", BIG))
    shop.advise("once", targetRef=target("batch/v1", "Job", "once"))
    shop.deploy("typo", replicas=0)
    shop.advise("typo", settings={"cpu-limit": "kep"})
    said = shop.run("--patches", tmp_path).stderr
    assert "a Job's template cannot be changed" in said and "typo: snug.vpa/cpu-limit" in said

    shop.run("--patches", tmp_path, "-l", "app=web")
    assert "deployment-api.yaml" in (tmp_path / "kustomization.yaml").read_text()

    folder = tmp_path / shop.namespace
    (folder / "deployment-api.yaml").unlink()
    (folder / "deployment-web.yaml").write_text("mine")
    result = shop.run("--patches", tmp_path)
    assert result.exit_code == 1 and "nothing was written" in result.stderr
    assert (folder / "deployment-web.yaml").read_text() == "mine"
    assert not (folder / "deployment-api.yaml").exists()
