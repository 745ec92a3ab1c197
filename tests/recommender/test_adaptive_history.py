"""The `adaptive` strategy's state, filled from a real Prometheus."""

import time

import pytest

from tests.prometheus.rig import MIB, STEADY, Rig, advice, amount, login
from vpa.model.times import DAY
from vpa.sandbox.series import Load, Scrape


@pytest.mark.parametrize("switched", [False, True], ids=["from the start", "after a switch"])
async def test_a_week_of_history_is_learned_in_one_pass(sandbox, monkeypatch, switched):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    prometheus, now, space = sandbox.prometheus(), int(time.time()), f"adaptive-{switched:d}"
    # Busy for a third of each day, but for the last two.
    load = Load(
        lambda at: 2 if now - at > 2 * DAY and (now - at) % DAY < DAY / 3 else 0.5, 512 * MIB
    )
    prometheus.write(Scrape(every_seconds=900).deployment(space, "web", load, now - 8 * DAY, now))
    values = {"storage": "prometheus"} | login(prometheus)
    rig = Rig(space, values, now=now)
    rig.deploy(usage={"cpu": "500m", "memory": "512Mi"})
    if switched:
        await rig.run_pass()
        assert advice(rig.status())["target"]["memory"] == STEADY["memory"]
        count = rig.snapshot().count
    vpa = rig.objects["VerticalPodAutoscaler", "web"]
    vpa["metadata"]["annotations"] = {"snug.vpa/strategy": "adaptive"}
    rig.put(vpa)
    await rig.run_pass()

    got = advice(rig.status())
    assert got["lowerBound"] == got["target"] == got["upperBound"]
    assert 2 < amount(got["target"]["cpu"]) < 2.7
    assert amount(got["target"]["memory"]) == pytest.approx(512 * MIB * 1.113 * 1.05, rel=0.001)
    if switched:
        assert rig.snapshot().count == count  # The histograms took nothing twice.
    again = Rig(space, values, now=now + 600, after=rig)
    await again.run_pass()
    assert advice(again.status()) == got
