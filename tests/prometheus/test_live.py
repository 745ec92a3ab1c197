"""Live usage from Prometheus and from the external metrics API."""

import pytest

from recommender.history.samples import MISSING
from tests.prometheus.rig import MIB, STEADY, Rig, advice, condition
from tests.prometheus.victoria import on_both
from vpa.kube.client import ApiError
from vpa.model.times import HOUR, MINUTE, format_instant
from vpa.sandbox import manifests
from vpa.sandbox.series import Installation, Life, Load, Scrape

LIVE = {"storage": "", "usage-source": "prometheus"}
UNREAD = {"cpu": "9", "memory": "9Gi"}
EXTERNAL = {
    "usage-source": "external",
    "external-metrics-cpu-metric": "cores",
    "external-metrics-memory-metric": "bytes",
}


@pytest.mark.parametrize("installation", Installation)
async def test_a_scrape_counts_once_and_a_silence_is_named(
    prometheus, space, now, start, installation
):
    life = Life(space, "web-live", now - HOUR, now)
    prometheus.write(Scrape(installation, 60).pod(life, Load(0.5, 512 * MIB)))
    rig = start(LIVE, at=now - MINUTE)
    rig.deploy(usage=UNREAD)
    for _ in range(4):
        await rig.run_pass()
        rig.world.clock.at += MINUTE
    assert (advice(rig.status())["target"], rig.snapshot().count) == (STEADY, 2)
    assert condition(rig.status(), "FetchingHistory") == {}

    rig.world.clock.at += HOUR
    await rig.run_pass()
    assert "has no recent" in condition(rig.status(), "UsageAvailable")["message"]


@pytest.mark.parametrize("storage", ["", "prometheus"])
@on_both
async def test_the_first_advice_waits_for_the_second_scrape(prometheus, space, now, start, storage):
    life = Life(space, "web-live", now - MINUTE, now)
    prometheus.write(Scrape(every_seconds=60).pod(life, Load(0.5, 512 * MIB)))
    rig = start(LIVE | {"storage": storage}, at=now - 50)
    rig.deploy(usage=UNREAD)
    await rig.run_pass()
    assert condition(rig.status(), "RecommendationProvided")["reason"] == "PartialUsage"
    rig.world.clock.at += MINUTE
    await rig.run_pass()
    assert advice(rig.status())["target"] == STEADY


def restarted(prometheus, space, now, *, scrapes, installation=Installation.STACK):
    """A busy run whose last scrape was at `now`, and a calm one that follows it."""
    scrape = Scrape(installation, 30)
    calm = Life(space, "web-live", now + 30, now + 30 * scrapes)
    prometheus.write(scrape.container(Life(space, "web-live", now - HOUR, now), Load(4, 900 * MIB)))
    prometheus.write(scrape.container(calm, Load(0.5, 512 * MIB)))


async def reading(rig, at):
    rig.world.clock.at = at
    (only,) = await rig.recommender._feeder._source.read(timeout=30)
    return only.cpu_millis, only.memory_bytes / MIB


@pytest.mark.parametrize("installation", Installation)
async def test_a_dead_run_gives_its_peak_once_and_no_rate(
    prometheus, space, now, start, installation
):
    died = now - HOUR
    restarted(prometheus, space, died, scrapes=4, installation=installation)
    rig = start(LIVE)
    assert await reading(rig, died + 40) == (MISSING, 900)
    assert await reading(rig, died + 100) == (500, 512)
    # No scrape falls into this interval, so memory is the latest value.
    assert await reading(rig, died + 220) == (500, 512)


def items(value, now, **labels):
    labels = labels or {"pod": "web-live", "name": "app"}
    good = {"metricLabels": labels, "timestamp": format_instant(now), "value": value}
    return {"items": [good | {"value": "9G"}, good, good | {"value": "?"}, {"value": "1"}]}


async def test_external_metrics_fail_by_the_namespace(now):
    rig = Rig("shop", EXTERNAL, now=now)
    for name in ("web", "api"):
        rig.deploy(name, usage=UNREAD)
    rig.put(manifests.vpa("other", "far"))
    rig.world.client.answers |= {
        ("GET", "/shop/cores"): items("500m", now),
        ("GET", "/shop/bytes"): items("512Mi", now),
        ("GET", "/other/bytes"): ApiError(403, "forbidden"),
    }
    await rig.run_pass()
    assert advice(rig.status())["target"] == STEADY
    assert condition(rig.status(), "UsageAvailable")["status"] == "True"
    assert "bytes from external" in condition(rig.status("far"), "UsageAvailable")["message"]
    assert sum("external.metrics" in request.path for request in rig.world.client.requests) == 4


async def test_a_resource_that_has_no_external_metric_is_not_waited_for(now):
    rig = Rig("shop", EXTERNAL | {"external-metrics-cpu-metric": ""}, now=now)
    rig.deploy(usage=UNREAD)
    rig.world.client.answers["GET", "/bytes"] = items("512Mi", now)
    await rig.run_pass()
    assert advice(rig.status())["target"] == {"memory": STEADY["memory"]}


async def test_external_metrics_that_name_no_container(now):
    rig = Rig("shop", EXTERNAL | {"container-name-label": "c"}, now=now)
    rig.deploy(usage=UNREAD)
    rig.world.client.answers["GET", "/cores"] = items("1", now)
    await rig.run_pass()
    assert "the labels pod and c" in condition(rig.status(), "UsageAvailable")["message"]
