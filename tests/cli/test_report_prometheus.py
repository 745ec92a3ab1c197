"""`vpa report` against the real control plane, with history from the real Prometheus."""

import asyncio
import json
import time

import pytest

from tests.cli.running import deployed, one_line
from tests.cli.shop import BIG, GIB, MIB, VPA, Shop, pod_spec, steady_checkpoint
from tests.prometheus.rig import STEADY, Rig, amount, login
from tests.prometheus.rig import advice as written_advice
from tests.support.objects import advice, hpa
from vpa.model.autoscaler import RESET_ANNOTATION
from vpa.model.times import DAY, format_instant
from vpa.sandbox import Sandbox, manifests
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import Life, Load, Scrape

pytestmark = pytest.mark.usefixtures("plain_environment")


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
