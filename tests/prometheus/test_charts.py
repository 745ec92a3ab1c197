"""History under the labels, the endpoints and the matchers that installations have."""

import pytest

from tests.cli.running import run
from tests.prometheus import charts
from tests.prometheus.rig import MIB, STEADY, advice, condition
from tests.prometheus.victoria import on_both
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.sandbox import manifests
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import MEMORY_METRIC, Life, Load, Scrape

USUAL = Load(0.5, 512 * MIB)
GIB = 2**30
BUMPED = int(GIB * 1.2)


def a_day(space, now, **scrape):
    """A pod whose name does not tell its owner, and which was killed once at 1Gi."""
    scrape, life = Scrape(**scrape), Life(space, "odd", now - DAY, now)
    usage = list(scrape.pod(life, USUAL))
    memory = next(each for each in usage if each.name == MEMORY_METRIC)
    return [
        *usage,
        Series("container_oom_events_total", memory.labels, [(now, 0)]),
        scrape.owner(life, "ReplicaSet", "also-odd"),
        scrape.owner(Life(space, "also-odd", now - DAY, now), "Deployment", "web", of="ReplicaSet"),
        *scrape.oom_kill(life, now - 5.5 * HOUR, GIB),
    ]


async def loaded(start, values=None, **deployment):
    rig = start({"history-length": "2d"} | (values or {}))
    rig.deploy(**deployment)
    await rig.run_pass()
    assert condition(rig.status(), "UsageAvailable")["status"] == "True"
    assert condition(rig.status(), "FetchingHistory")["reason"] == "Loaded"
    return rig


def gaps(rig):
    return condition(rig.status(), "FetchingHistory").get("message", "")


def learned(rig):
    floors = [floor.need_bytes for floor in rig.snapshot().floors]
    return advice(rig.status())["target"]["cpu"], rig.snapshot().count, floors


WHOLE = STEADY["cpu"], 1440, [BUMPED]
CHARTS = [
    charts.two_endpoints,
    charts.resource_endpoint_alone,
    charts.victoria_stack,
    charts.grafana,
    charts.unhonoured,
]


@pytest.mark.parametrize("relabel", CHARTS)
async def test_usage_owners_and_kills_count_once(prometheus, space, now, start, relabel):
    prometheus.write(relabel(a_day(space, now)))
    assert learned(await loaded(start)) == WHOLE


@on_both
@pytest.mark.parametrize("relabel", [charts.two_endpoints, charts.victoria_stack])
async def test_live_usage_from_two_endpoints_counts_once(prometheus, space, now, start, relabel):
    life = Life(space, "web-live", now - HOUR, now)
    prometheus.write(relabel(list(Scrape(every_seconds=60).pod(life, USUAL))))
    rig = start({"storage": "", "usage-source": "prometheus"}, at=now - MINUTE)
    rig.deploy(usage={"cpu": "9", "memory": "9Gi"})
    for _ in range(3):
        await rig.run_pass()
        rig.world.clock.at += MINUTE
    assert (advice(rig.status())["target"], rig.snapshot().count) == (STEADY, 2)


async def test_two_endpoints_do_not_hide_two_clusters(prometheus, space, now, start):
    for region in ("ours", "theirs"):
        prometheus.write(
            charts.two_endpoints(a_day(space, now, external_labels={"region": region}))
        )
    rig = start()
    rig.deploy()
    await rig.run_pass()
    assert "by the label region;" in condition(rig.status(), "UsageAvailable")["message"]


@pytest.mark.parametrize(
    "matchers",
    [
        'job="kubelet",metrics_path="/metrics/cadvisor"',
        'image!="",pod=~"odd"',
        "kubernetes_io_os=linux",
    ],
)
async def test_a_matcher_for_cadvisor_leaves_state_metrics_alone(
    prometheus, space, now, start, matchers
):
    prometheus.write(charts.victoria_stack(a_day(space, now)))
    rig = await loaded(start, {"prometheus-label-matchers": matchers})
    assert (learned(rig), gaps(rig)) == (WHOLE, "")


@pytest.mark.parametrize("label", ["cluster", "region"])
async def test_another_clusters_state_metrics_never_stand_in(prometheus, space, now, start, label):
    ours, theirs = (a_day(space, now, external_labels={label: each}) for each in ("a", "b"))
    prometheus.write([*(each for each in ours if not charts.is_state(each)), *theirs])
    rig = await loaded(start, {"prometheus-label-matchers": f"{label}=a,job=kubelet"})
    assert advice(rig.status()) is None
    assert f'(no kube_pod_owner{{{label}="a"}})' in gaps(rig)


async def test_nor_do_its_kills_where_only_the_job_is_named(prometheus, space, now, start):
    for cluster in "ab":
        every = a_day(space, now, external_labels={"cluster": cluster})
        every = [
            e for e in every if cluster == "b" or not ("reason" in e.name or "restarts" in e.name)
        ]
        jobs = {True: f"{cluster}-state", False: f"{cluster}-cadvisor"}
        prometheus.write(charts.relabelled(e, job=jobs[charts.is_state(e)]) for e in every)
    rig = await loaded(start, {"prometheus-label-matchers": "job=a-cadvisor"})
    assert (advice(rig.status()) is not None, rig.snapshot().floors) == (True, [])


GAPS = {
    "kube_pod_container_resource_limits": "past OOM kills count from usage, not from a limit",
    "kube_pod_owner": "deleted pods' owners are guessed",
    "kube_pod_container_status_last_terminated_reason": "past OOM kills cannot be found",
    "container_oom_events_total": "OOM kills of child processes cannot be seen",
}


@pytest.mark.parametrize("metric, said", GAPS.items(), ids=GAPS)
async def test_what_cannot_be_found_is_said(prometheus, space, now, start, metric, said):
    prometheus.write(each for each in a_day(space, now) if each.name != metric)
    rig = await loaded(start)
    assert gaps(rig) == f"Prometheus has usage, but {said} (no {metric})"
    # Also by a later run, which may have nothing to load.
    later = start({"history-length": "2d"}, after=rig)
    await later.run_pass()
    assert gaps(later) == gaps(rig)


async def test_a_reason_is_missed_only_once_there_was_an_end(prometheus, space, now, start):
    calm = [each for each in a_day(space, now - 60) if "reason" not in each.name]
    restarts = calm.pop()
    prometheus.write([*calm, Series(restarts.name, restarts.labels, [(now - 60, 0)])])
    assert gaps(await loaded(start)) == ""
    phase = {"namespace": space, "pod": "report-x2k4p", "phase": "Failed"}
    prometheus.write([Series("kube_pod_status_phase", phase, [(now - 60, 1)])])
    assert "kills of containers that were not restarted cannot be found" in gaps(
        await loaded(start)
    )


async def test_only_a_workload_with_a_sidecar_misses_their_series(prometheus, space, now, start):
    prometheus.write(a_day(space, now))
    rig = start({"history-length": "2d"})
    for name in ("web", "plain"):
        rig.deploy(name)
    deployment = manifests.deployment(space, "web")
    sidecar = manifests.container() | {"name": "proxy", "restartPolicy": "Always"}
    deployment["spec"]["template"]["spec"]["initContainers"] = [sidecar]
    rig.put(deployment)
    await rig.run_pass()
    assert "kills of native sidecars cannot be found" in gaps(rig)
    assert not condition(rig.status("plain"), "FetchingHistory").get("message")


def test_the_commands_say_it_too(sandbox, namespace, prometheus, now):
    scrape = Scrape(external_labels={"cluster": namespace})
    prometheus.write(scrape.deployment(namespace, "web", USUAL, now - DAY, now, owners=False))
    prometheus.write(
        [scrape.owner(Life("elsewhere", "web-0", now - 600, now), "StatefulSet", "web")]
    )
    sandbox.apply(manifests.deployment(namespace, "web", replicas=0))
    sandbox.apply(manifests.vpa(namespace, "web"))
    loaded = {"type": "FetchingHistory", "status": "False", "message": "no owners"}
    status = {"status": {"conditions": [loaded]}}
    sandbox.patch("VerticalPodAutoscaler", "web", namespace, status, subresource="status")
    env = {"PROMETHEUS_USERNAME": prometheus.username, "PROMETHEUS_PASSWORD": prometheus.password}
    words = ["-n", namespace, f"--prometheus-address={prometheus.url}"]
    words.append(f"--prometheus-label-matchers=cluster={namespace}")
    said = run(sandbox.kubeconfig, "doctor", *words, env=env).stdout
    assert "owners are guessed" in said and "past OOM kills cannot be found" in said
    assert f"{namespace}/web has gaps: no owners" in said
    assert "owners are guessed" in run(sandbox.kubeconfig, "report", *words, env=env).stderr
