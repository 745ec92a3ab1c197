"""`hpa: size` takes its first step from a real Prometheus's history."""

import pytest

from tests.horizontal.service import SIZE, autoscaler
from tests.prometheus.rig import MIB, advice
from vpa.model.times import DAY, HOUR
from vpa.sandbox.series import Life, Load, Scrape

QUARTER = Load(0.25, 512 * MIB)


def deploy(rig):
    rig.deploy(usage={"cpu": "250m", "memory": "512Mi"})
    pod = rig.objects["Pod", "web-live"]
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    pod["spec"]["nodeName"], pod["status"]["conditions"] = "node", [ready]
    rig.put(pod, autoscaler(rig.namespace))


def switch_on(rig):
    vpa = rig.objects["VerticalPodAutoscaler", "web"]
    vpa["metadata"]["annotations"] = SIZE
    rig.put(vpa)


def past_hours(rig, now):
    """The live pod is one of its own."""
    return [each for each in rig.snapshot().total_cpu if each.number < now // HOUR - 1]


@pytest.mark.parametrize("resolution", ["1h", "15m", "3h"])
async def test_rollouts_neither_add_to_the_total_nor_take_from_it(
    prometheus, space, now, start, resolution
):
    prometheus.write(
        Scrape().deployment(space, "web", QUARTER, now - 2 * DAY, now, replicas=4, revisions=5)
    )
    rig = start({"history-resolution": resolution, "history-length": "2d"})
    deploy(rig)
    switch_on(rig)
    await rig.run_pass()
    hours = past_hours(rig, now)
    assert len(hours) >= 45
    assert {each.replicas for each in hours} == {4}
    # A pod that ends within a step has a rate that is up to a third too low.
    assert all(660 < each.mean <= each.highest < 1010 for each in hours)
    assert advice(rig.status())["target"]["cpu"] == "1"


async def test_history_is_read_again_when_the_setting_comes_later(prometheus, space, now, start):
    scrape, since = Scrape(), now - 2 * DAY
    prometheus.write(scrape.deployment(space, "web", QUARTER, since, now, replicas=4, revisions=1))
    added = Life(space, "web-7d9f8c6b54-x2k4p", now - 9 * HOUR, now - 4 * HOUR)
    prometheus.write(scrape.container(added, QUARTER))
    rig = start()
    deploy(rig)
    await rig.run_pass()
    count = rig.snapshot().count
    assert rig.snapshot().total_cpu == ()
    switch_on(rig)
    await rig.run_pass()
    assert max(each.mean for each in past_hours(rig, now)) == pytest.approx(1250, rel=0.01)
    assert (advice(rig.status())["target"]["cpu"], rig.snapshot().count) == ("1", count)
    assert not rig.recommender.model.history.totals.unfilled
