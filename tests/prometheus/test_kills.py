"""Past kills from kube-state-metrics: each is found, and found once."""

import math

import pytest

from recommender.sources.prometheus.terminations import Seen, steps_with_a_kill
from tests.prometheus.charts import relabelled
from tests.prometheus.rig import MIB, advice, amount
from tests.prometheus.victoria import on_both
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.sandbox import manifests
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import Life, Load, Scrape

GONE = "web-7d9f8c6b54-x2k4p"
USUAL = Load(0.5, 512 * MIB)
GAP = Seen()


def well(restarts=0):
    return Seen(restarts=restarts)


def dead(restarts=0):
    return Seen(dead=True, restarts=restarts)


def killed(restarts=math.nan, **more):
    return Seen(**{"killed_before": True, "still": True, "restarts": restarts} | more)


STEPS = {
    "never restarted": ([well(), dead(), dead(), dead()], [1]),
    "restarted at once": ([well(), killed(1), killed(1)], [1]),
    "restarted in the next step": ([well(), dead(), killed(1), killed(1)], [1]),
    "after a back-off": ([well(2), killed(2), killed(3), killed(4)], [1, 3]),
    "and killed again at once": ([well(), dead(), killed(2)], [1, 2]),
    "again": ([well(), killed(1), killed(1), killed(2)], [1, 3]),
    "then for good": ([well(), killed(1), killed(1, dead=True)], [1, 2]),
    "then a plain crash": ([well(), killed(1), killed(2, still=False), well(2)], [1]),
    "a gap in the scrapes": ([well(), killed(1), GAP, GAP, killed(1)], [1]),
    "a kill in that gap": ([well(), killed(1), GAP, killed(2)], [1, 3]),
    "another pod of that name": ([well(), killed(5), killed(1)], [1, 2]),
    "with no count of restarts": ([GAP, killed(), killed()], [1]),
}


@pytest.mark.parametrize("steps, kills", STEPS.values(), ids=STEPS)
def test_steps_with_a_kill(steps, kills):
    assert list(steps_with_a_kill(steps)) == kills


@on_both
@pytest.mark.parametrize("scraped", [True, False], ids=["with usage", "too quick for cAdvisor"])
async def test_killed_jobs(prometheus, space, now, start, scraped):
    """The last failed pod is still there, as a CronJob keeps it."""
    scrape, state, series = Scrape(every_seconds=30), Scrape(), []
    for night in range(1, 5):
        began, job = now - night * DAY + 600, f"report-{29000000 + night}"
        run = Life(space, f"{job}-x2k4p", began, began + 3 * MINUTE)
        kept = Life(space, run.pod, began, min(now, began + DAY))
        series.append(state.owner(kept, "Job", job))
        if scraped or night == 4:
            series += scrape.container(run, Load(0.5, 300 * MIB))
        if scraped or night == 1:
            series += state.oom_kill(kept, run.end, 900 * MIB, restarted=False)
    prometheus.write(series)
    rig = start()
    target = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "report"}
    pod = manifests.pod(space, "report-29000001-x2k4p") | {"status": {"phase": "Failed"}}
    pod["metadata"]["ownerReferences"] = [target | {"controller": True}]
    rig.put(manifests.vpa(space, "report", targetRef=target), pod)
    await rig.run_pass()
    assert amount(advice(rig.status("report"))["target"]["memory"]) >= 900 * MIB * 1.2


@pytest.mark.parametrize("kills, believed", [(1, False), (2, True)])
async def test_a_lone_kill_far_above_all_usage(prometheus, space, now, start, kills, believed):
    """Its node may have run out."""
    scrape = Scrape()
    for number in range(kills):
        life = Life(space, f"web-7d9f8c6b54-x2k4{'pq'[number]}", now - DAY, now)
        at = now - (5 + number) * HOUR
        prometheus.write([*scrape.pod(life, USUAL), *scrape.oom_kill(life, at, 8 * 2**30)])
    rig = start({"history-length": "2d"})
    rig.deploy()
    await rig.run_pass()
    assert len(rig.snapshot().floors) == kills
    assert (amount(advice(rig.status())["target"]["memory"]) > 8 * 2**30) == believed


async def test_a_killed_native_sidecar(prometheus, space, now, start):
    scrape, life = Scrape(), Life(space, GONE, now - DAY, now)
    prometheus.write(scrape.pod(life, USUAL, Load(0.1, 50 * MIB, "proxy")))
    for name in ("proxy", "migrate"):
        prometheus.write(scrape.oom_kill(life, now - 5 * HOUR, 2**30, name, sidecar=True))
    rig = start({"history-length": "2d"})
    rig.deploy()
    deployment = manifests.deployment(space, "web")
    deployment["spec"]["template"]["spec"]["initContainers"] = [
        manifests.container() | {"name": "migrate"},
        manifests.container() | {"name": "proxy", "restartPolicy": "Always"},
    ]
    rig.put(deployment)
    await rig.run_pass()
    assert amount(advice(rig.status(), "proxy")["target"]["memory"]) >= int(2**30 * 1.2)
    assert advice(rig.status(), "migrate") is None
    assert rig.snapshot().floors == []


@on_both
@pytest.mark.parametrize("down", [0, 3 * HOUR], ids=["at once", "after an outage"])
async def test_a_new_pod_of_the_exporter_is_no_kill(prometheus, space, now, start, down):
    scrape, life, moved = Scrape(), Life(space, GONE, now - 2 * DAY, now), now - 9.5 * HOUR
    series = list(scrape.container(life, USUAL))
    for each in scrape.oom_kill(life, now - 30 * HOUR, 2**30):
        old = Series(each.name, each.labels, [s for s in each.samples if s[0] < moved])
        new = Series(each.name, each.labels, [s for s in each.samples if s[0] >= moved + down])
        series += [relabelled(old, instance="old"), relabelled(new, instance="new")]
    prometheus.write(series)
    rig = start({"history-length": "1d"})
    rig.deploy()
    await rig.run_pass()
    assert (rig.snapshot().count, rig.snapshot().floors) == (1440, [])


@on_both
@pytest.mark.parametrize("reason, kills", [("OOMKilled", 1), ("Error", 0)])
async def test_a_second_restart_counts_by_its_reason(prometheus, space, now, start, reason, kills):
    scrape, life, again = Scrape(), Life(space, GONE, now - 2 * DAY, now), now - 5.5 * HOUR
    limit, restarts, shown = scrape.oom_kill(life, now - 30 * HOUR, 2**30)
    counts = [(at, count + (at >= again)) for at, count in restarts.samples]
    first = [each for each in shown.samples if each[0] < again]
    prometheus.write(
        [
            *scrape.container(life, USUAL),
            limit,
            Series(restarts.name, restarts.labels, counts),
            Series(shown.name, shown.labels, first),
            Series(shown.name, shown.labels | {"reason": reason}, shown.samples[len(first) :]),
        ]
    )
    rig = start({"history-length": "1d"})
    rig.deploy()
    await rig.run_pass()
    assert [floor.at for floor in rig.snapshot().floors] == [now - 5 * HOUR] * kills
