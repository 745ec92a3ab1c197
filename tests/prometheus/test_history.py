"""History from a real Prometheus, through the recommender's own passes."""

import math

import pytest

from tests.prometheus.rig import MIB, STEADY, advice, amount, condition, passing_on
from tests.prometheus.victoria import on_both
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.sandbox import manifests
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import MEMORY_METRIC, Installation, Life, Load, Scrape

USUAL = Load(0.5, 512 * MIB)
HUGE = Load(8, 8192 * MIB)
SMALL = {"cpu": "50m", "memory": "100Mi"}
GONE = "web-7d9f8c6b54-x2k4p"
EIGHT_DAYS = 8 * 24 * 60

every_installation = pytest.mark.parametrize("installation", Installation)
both_charts = pytest.mark.parametrize("installation", [Installation.STACK, Installation.CHART])


async def first_pass(start, values=None, **deployment):
    rig = start(values)
    rig.deploy(**deployment)
    await rig.run_pass()
    return rig


def write_usual(prometheus, space, end, days=8, **scrape):
    series = Scrape(**scrape).deployment(space, "web", USUAL, end - days * DAY, end, replicas=1)
    prometheus.write(series)


@every_installation
@pytest.mark.parametrize("owners", [True, False], ids=["by-owner", "by-name"])
async def test_eight_days_of_deleted_pods_and_no_neighbour(
    prometheus, space, now, start, installation, owners
):
    scrape = Scrape(installation, 900)
    prometheus.write(scrape.deployment(space, "web", USUAL, now - 8 * DAY, now, owners=owners))
    for namespace, name in [(space, "web-api"), (space, "web2"), (f"{space}-b", "web")]:
        prometheus.write(scrape.deployment(namespace, name, HUGE, now - DAY, now, owners=owners))
    rig = await first_pass(start)

    assert advice(rig.status())["target"] == STEADY
    # Eight days of confidence put the upper bound an eighth above.
    assert advice(rig.status())["upperBound"]["cpu"] == "660m"
    assert condition(rig.status(), "FetchingHistory")["status"] == "False"
    assert condition(rig.status(), "LowConfidence")["status"] == "False"
    assert [list(rows) for rows in rig.recommender.model.history.rows.values()] == [["app"]]


@both_charts
async def test_more_points_than_one_query_may_have(prometheus, space, now, start, installation):
    life = Life(space, GONE, now - 8 * DAY, now)
    prometheus.write(Scrape(installation, 60).container(life, USUAL))
    rig = await first_pass(start, {"history-resolution": "1m"})
    assert rig.snapshot().count == EIGHT_DAYS
    assert advice(rig.status())["target"] == STEADY


@both_charts
@pytest.mark.parametrize("label", ["cluster", "k8s_cluster_name", "region"])
async def test_a_store_of_two_clusters(prometheus, space, now, start, front, installation, label):
    for value, load in [("ours", USUAL), ("theirs", HUGE)]:
        scrape = Scrape(installation, external_labels={label: value})
        prometheus.write(scrape.deployment(space, "web", load, now - DAY, now))
    refused = (await first_pass(start, usage=SMALL)).status()
    assert advice(refused) is None
    assert f"the label {label};" in condition(refused, "FetchingHistory")["message"]

    front.script = passing_on(prometheus)
    values = {"prometheus-address": front.url, "prometheus-label-matchers": f"{label}=ours"}
    assert advice((await first_pass(start, values)).status())["target"] == STEADY
    queries = [asked.form["query"] for asked in front.asked]
    assert all(query.count("{") == query.count(f'{label}="ours"') > 0 for query in queries)


async def test_a_cluster_that_left_the_store_is_noticed_too(prometheus, space, now, start):
    write_usual(prometheus, space, now, 1, external_labels={"cluster": "ours"})
    write_usual(prometheus, space, now - 3 * DAY, 1, external_labels={"cluster": "theirs"})
    status = (await first_pass(start)).status()
    assert "the label cluster" in condition(status, "UsageAvailable")["message"]


async def test_two_replicas_of_prometheus_count_once(prometheus, space, now, start):
    for each in Scrape().container(Life(space, GONE, now - DAY, now), USUAL):
        prometheus.write(
            Series(each.name, each.labels | {"replica": r}, each.samples) for r in "ab"
        )
    rig = await first_pass(start)
    assert (advice(rig.status())["target"], rig.snapshot().count) == (STEADY, 1440)


async def test_memory_is_the_maximum_of_each_step(prometheus, space, now, start):
    def spiky(at):
        return (2048 if (now - at) % DAY == 25 * MINUTE else 100) * MIB

    prometheus.write(Scrape().container(Life(space, GONE, now - 3 * DAY, now), Load(0.5, spiky)))
    target = advice((await first_pass(start)).status())["target"]
    assert amount(target["memory"]) > 2048 * MIB * 1.15


@pytest.mark.parametrize("days_ago, peak", [(7, "2Gi"), (10, "100Mi")])
async def test_a_past_spike_is_the_peak_while_in_the_window(
    prometheus, space, now, start, days_ago, peak
):
    def spiky(at):
        return (2048 if 0 < now - days_ago * DAY - at < HOUR else 100) * MIB

    prometheus.write(Scrape().container(Life(space, GONE, now - 12 * DAY, now), Load(0.5, spiky)))
    assert (await first_pass(start, {"history-length": "12d"})).peaks() == {"app": peak}


async def test_a_lingering_series_is_not_added_to_its_successor(prometheus, space, now, start):
    for hour in range(1, 13):
        life = Life(space, GONE, now - hour * HOUR - 5 * MINUTE, now - (hour - 1) * HOUR)
        prometheus.write(Scrape(every_seconds=60).container(life, USUAL))
    assert advice((await first_pass(start)).status())["target"] == STEADY


@pytest.mark.parametrize("every_seconds", [20, 60])
@on_both
async def test_a_run_that_has_ended_adds_nothing_to_later_steps(
    prometheus, space, now, start, every_seconds
):
    scrape, died = Scrape(every_seconds=every_seconds), now - 30 * MINUTE - 5
    prometheus.write(scrape.container(Life(space, GONE, died - MINUTE, died), Load(8, 512 * MIB)))
    prometheus.write(
        scrape.container(Life(space, GONE, died + MINUTE, now - 10 * MINUTE - 5), USUAL)
    )
    rig = await first_pass(start, {"history-resolution": "1m", "history-length": "1h"})
    # One step of the first run, and the second's from its second scrape to its last.
    assert (advice(rig.status())["target"], rig.snapshot().count) == (STEADY, 20)


@on_both
async def test_short_runs_of_a_cron_job_keep_their_rate(prometheus, space, now, start):
    scrape = Scrape(every_seconds=30)
    for hour in range(1, 7):
        began, job = now - hour * HOUR + 600, f"report-{29000000 + hour}"
        life = Life(space, f"{job}-x2k4p", began, began + 3 * MINUTE)
        prometheus.write([*scrape.container(life, USUAL), scrape.owner(life, "Job", job)])
    rig = start()
    target = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "report"}
    rig.put(manifests.vpa(space, "report", targetRef=target))
    await rig.run_pass()
    assert advice(rig.status("report"))["target"] == STEADY


@on_both
async def test_a_cron_jobs_advice_is_the_same_at_any_minute(prometheus, space, now, start):
    scrape, first = Scrape(every_seconds=60), now // HOUR * HOUR - 3 * HOUR + 5 * MINUTE
    # Each run takes 42 minutes, and is busiest at its start.
    load = Load(lambda at: 2 if at % HOUR < 15 * MINUTE else 1, 512 * MIB)
    for day in range(2):
        began, job = first - day * DAY, f"report-{29000000 + day}"
        life = Life(space, f"{job}-x2k4p", began, began + 42 * MINUTE)
        prometheus.write([*scrape.container(life, load), scrape.owner(life, "Job", job)])
    target = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "report"}
    advised = set()
    for minutes in (44, 55, 70, 85):
        rig = start({"history-length": "2d"}, at=int(first + minutes * MINUTE))
        rig.put(manifests.vpa(space, "report", targetRef=target))
        await rig.run_pass()
        advised.add(advice(rig.status("report"))["target"]["cpu"])
    (only,) = advised
    assert 1.24 < amount(only) < 1.5  # A run's mean, with up to the margin and a bucket.


@pytest.mark.parametrize("away", [50 * MINUTE, 2 * HOUR])
async def test_a_run_at_the_start_of_an_absence_is_read(prometheus, space, now, start, away):
    scrape, back = Scrape(every_seconds=30), now // (5 * HOUR) * 5 * HOUR - 5 * HOUR + 5 * MINUTE
    for number, (began, cores) in enumerate([(back - 20 * HOUR, 0.1), (back - away + 120, 3)]):
        job = f"report-{29000000 + number}"
        life = Life(space, f"{job}-x2k4p", began, began + 20 * MINUTE)
        prometheus.write(
            [*scrape.container(life, Load(cores, MIB)), scrape.owner(life, "Job", job)]
        )
    rig = start({"history-length": "2d"}, at=int(back - away))
    target = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "report"}
    rig.put(manifests.vpa(space, "report", targetRef=target))
    await rig.run_pass()
    assert amount(advice(rig.status("report"))["target"]["cpu"]) < 0.2
    rig = start({"history-length": "2d"}, at=int(back), after=rig)
    await rig.run_pass()
    assert amount(advice(rig.status("report"))["target"]["cpu"]) > 3


async def test_points_that_cannot_be_usage_are_skipped(prometheus, space, now, start):
    write_usual(prometheus, space, now, 1)
    for number, bad in enumerate([math.nan, math.inf, -math.inf, -5]):
        labels = {"namespace": space, "pod": f"web-7d9f8c6b54-bbbb{number}", "container": "app"}
        prometheus.write([Series(MEMORY_METRIC, labels, [(now - 2 * HOUR, bad)])])
    rig = await first_pass(start)
    assert advice(rig.status())["target"] == STEADY
    assert (rig.snapshot().memory.weights > 0).sum() == 1


async def test_names_are_escaped(prometheus, space, now, start):
    scrape = Scrape()
    for pod, owner, load in [('a.b"\\(', "web", USUAL), ('aXb"\\(', "other", HUGE)]:
        life = Life(space, pod, now - DAY, now)
        prometheus.write([*scrape.container(life, load), scrape.owner(life, "Deployment", owner)])
    assert advice((await first_pass(start)).status())["target"] == STEADY


@both_charts
async def test_pods_found_by_their_labels(prometheus, space, now, start, installation):
    scrape, key = Scrape(installation), "app.kubernetes.io/name"
    for pod, app, load in [("odd", "web", USUAL), (GONE, "other", HUGE)]:
        life = Life(space, pod, now - 3 * DAY, now - 2 * DAY)
        prometheus.write([*scrape.container(life, load), scrape.pod_labels(life, {key: app})])
    rig = start()
    rig.deploy()
    deployment = manifests.deployment(space, "web")
    deployment["spec"]["selector"] = {"matchLabels": {key: "web"}}
    rig.put(deployment)
    await rig.run_pass()
    assert advice(rig.status())["target"] == STEADY


@pytest.mark.parametrize("query", ['pods{job="x"}', 'pods{job="x"}[8d]', "max_over_time(pods[1d])"])
async def test_upstreams_flags_keep_their_meaning(prometheus, space, now, start, query):
    times = range(now - int(DAY), now + 1, 300)
    for job, factor in [("mine", 1), ("other", 9)]:
        labels = {"job": job, "ns": space, "p": "odd", "c": "app"}
        cpu = [(at, (at - times[0]) * 0.5 * factor) for at in times]
        memory = [(at, 512 * MIB * factor) for at in times]
        prometheus.write([Series("cores", labels, cpu), Series("bytes", labels, memory)])
    labels = {"job": "x", "where": space, "who": "odd", "tag_app": "web"}
    prometheus.write([Series("pods", labels, [(now - HOUR, 1)])])
    values = {
        "prometheus-cadvisor-job-name": "mine",
        "history-cpu-metric": "cores",
        "history-memory-metric": "bytes",
        "history-length": "12h",
        "container-namespace-label": "ns",
        "container-pod-name-label": "p",
        "container-name-label": "c",
        "metric-for-pod-labels": query,
        "pod-namespace-label": "where",
        "pod-name-label": "who",
        "pod-label-prefix": "tag_",
    }
    rig = await first_pass(start, values)
    assert (advice(rig.status())["target"], rig.snapshot().count) == (STEADY, 720)


@both_charts
async def test_a_past_kill_counts_once(prometheus, space, now, start, installation):
    scrape, life = Scrape(installation), Life(space, GONE, now - 9 * DAY, now)
    prometheus.write([*scrape.container(life, USUAL), *scrape.oom_kill(life, now - 3 * DAY, 2**30)])
    # This one is older than the history, though its reason shows to this day.
    old = Life(space, "web-7d9f8c6b54-bbbbb", now - 9 * DAY, now)
    prometheus.write([*scrape.container(old, USUAL), *scrape.oom_kill(old, old.start, 2**33)])
    rig = await first_pass(start)
    for restart in range(3):
        assert amount(advice(rig.status())["target"]["memory"]) == int(2**30 * 1.2)
        assert len(rig.snapshot().floors) == 1
        assert rig.peaks() == {"app": "1Gi"}
        rig = start(at=now + (restart + 1) * 600, after=rig)
        await rig.run_pass()


async def test_a_later_vpa_gets_its_history(prometheus, space, now, start):
    write_usual(prometheus, space, now)
    rig = await first_pass(start, name="first")
    rig.deploy("web")
    await rig.run_pass()
    assert advice(rig.status())["target"] == STEADY
    assert advice(rig.status("first")) is None


async def test_restarts_read_only_what_was_missed(prometheus, space, now, start):
    began = now - 6 * HOUR - 7 * MINUTE
    prometheus.write(Scrape().container(Life(space, GONE, began - 2 * DAY, now), USUAL))
    rig = start(at=began)
    rig.deploy()
    await rig.run_pass()
    counts = [rig.snapshot().count]
    for at in (began, began + 7 * MINUTE, now, now):
        rig = start(at=at, after=rig)
        await rig.run_pass()
        await rig.recommender.save_all()
        counts.append(rig.snapshot().count)
    assert counts == [2880, 2880, 2887, 3247, 3247]


async def test_a_peak_while_stopped_raises_the_open_peak(prometheus, space, now, start):
    load = Load(0.5, lambda at: (1536 if at == now - 10 * MINUTE else 400) * MIB)
    prometheus.write(Scrape().container(Life(space, "web-live", now - 2 * DAY, now), load))
    before = start(at=now - 30 * MINUTE)
    before.deploy(usage={"cpu": "500m", "memory": "400Mi"})
    await before.run_pass()
    after = start(after=before)
    await after.run_pass()
    assert after.snapshot().peaks["web-live"].bytes == 1536 * MIB
    assert after.snapshot().memory.total == pytest.approx(before.snapshot().memory.total)


async def test_a_restart_after_a_failed_load(prometheus, space, now, start):
    prometheus.write(Scrape().container(Life(space, "web-live", now - 9 * DAY, now), USUAL))
    rig = start({"password": "wrong"}, at=now - 30 * MINUTE)
    rig.deploy(usage={"cpu": "500m", "memory": "512Mi"})
    for _ in range(20):
        await rig.run_pass()
        rig.world.clock.at += MINUTE
    await rig.recommender.save_all()
    assert rig.checkpoints["web-app"]["status"]["totalSamplesCount"] == 20

    rig = start(after=rig)
    await rig.run_pass()
    # Each minute once, and the sample at either end of the live stretches.
    assert rig.snapshot().count == EIGHT_DAYS + 2


async def test_a_load_that_fails_half_way_leaves_nothing(prometheus, space, now, start, front):
    write_usual(prometheus, space, now, every_seconds=900)
    whole = await first_pass(start)

    def failing_late(asked):
        usage = MEMORY_METRIC in asked.form["query"] and "pod=~" in asked.form["query"]
        last = usage and float(asked.form.get("time", 0)) == now
        return (503, "") if last else passing_on(prometheus)(asked)

    front.script = failing_late
    rig = await first_pass(start, {"prometheus-address": front.url})
    assert not rig.recommender.model.history.rows
    front.script = passing_on(prometheus)
    await rig.run_pass()
    assert rig.snapshot().count == whole.snapshot().count == EIGHT_DAYS


async def test_until_history_is_in_advice_only_grows(space, start):
    stored = {"cpu": "1", "memory": "2Gi"}
    entry = {"containerName": "app"} | dict.fromkeys(
        ["target", "lowerBound", "upperBound", "uncappedTarget"], stored
    )
    status = {"recommendation": {"containerRecommendations": [entry]}}
    rig = await first_pass(start, usage={"cpu": "3", "memory": "100Mi"}, status=status)
    assert "has no series like" in condition(rig.status(), "FetchingHistory")["message"]
    held = advice(rig.status())
    assert held["lowerBound"] == stored
    assert held["target"]["memory"] == held["uncappedTarget"]["memory"] == "2Gi"
    assert amount(held["target"]["cpu"]) > 3
