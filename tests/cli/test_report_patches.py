"""The patches that `vpa report` makes of a real cluster, and what Kustomize makes of them."""

import time

import pytest
import yaml

from tests.cli.shop import BIG, GIB, MIB, VPA, pod_spec, steady_checkpoint, target
from tests.prometheus.rig import STEADY, amount
from tests.support.objects import advice, hpa, limit_range
from vpa.model.times import DAY
from vpa.sandbox import manifests
from vpa.sandbox.series import Load

pytestmark = pytest.mark.usefixtures("plain_environment")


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
