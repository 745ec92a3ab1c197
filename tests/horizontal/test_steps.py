"""The decisions of `hpa: size`, by table."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from recommender.history.totals import Hour
from recommender.horizontal.pacing import ScaledWorkload, advise
from recommender.horizontal.relief import relief
from recommender.horizontal.replicas import Replica, present_busiest, present_usage, total_of
from recommender.horizontal.step import NO_LIMIT, Container, Limit, next_step
from tests.horizontal.service import autoscaler
from tests.support.objects import hpa
from tests.support.offline import raw
from vpa.kube.wire.horizontal import decode_horizontal
from vpa.model.horizontal import CpuMetric, TotalDemandAdvice
from vpa.model.times import HOUR

POD = CpuMetric("", 0.7, 4, 20)


def metric(**fields):
    return structs.replace(POD, **fields)


def container(
    request, quiet=1000, peak=None, *, hours=24, replicas=(4, 4), busiest=0, start_up=0, **fields
):
    """Its first six hours are at the peak, and it is quiet now unless `usage` says otherwise."""
    levels = [(peak or quiet, replicas[1])] * 6 + [(quiet, replicas[0])] * (hours - 6)
    lines = [
        Hour(number, 60, total, count, total, busiest or total / count, start_up)
        for number, (total, count) in enumerate(levels)
    ]
    return Container(request, np.array(lines, float), **{"usage": quiet / replicas[0]} | fields)


def using(request, usage, busiest=None, **fields):
    """By default it was lowered from 2000m, and its limit is its request."""
    fields = {"held": 2000, "limit": TIGHT} | fields
    return replace(container(request, usage=usage, **fields), busiest=busiest or usage)


TIGHT = Limit(1, 0)
SHORT = {"peak": 20_000, "replicas": (4, 20)}
ONE = {
    "at most half at a time": (container(2000), POD, "Lowering", 1000, "goal is 358m"),
    "down to the target at minReplicas": (container(600), POD, "Lowering", 358, "quiet hours"),
    "within the dead band": (container(411), POD, "InRange", 411, "15% above 358m"),
    "just beyond it": (container(412), POD, "Lowering", 358, ""),
    "room for a surge": (container(900), metric(max_replicas=5), "Lowering", 650, "3 times"),
    "a target above 100% needs less room": (
        container(600),
        metric(max_replicas=5, utilization=2.0),
        "Lowering",
        325,
        "3 times",
    ),
    "a low target leaves the peak short of maxReplicas": (
        container(2000),
        metric(max_replicas=4, utilization=0.25),
        "Lowering",
        1250,
        "80% of 4",
    ),
    "what is used when quiet may be a fixed cost": (
        container(1000, peak=3000),
        metric(max_replicas=100),
        "Lowering",
        715,
        "room for work",
    ),
    "a start-up adds no replica": (
        container(1500, start_up=2080),
        POD,
        "Lowering",
        1000,
        "start-up",
    ),
    "a step ends at the target": (container(2000, usage=980), POD, "Lowering", 1400, ""),
    "a small step waits": (container(2000, usage=1300), POD, "Busy", 2000, "add a replica"),
    "no step above the target": (container(2000, usage=1500), POD, "Busy", 2000, ""),
    "a lull in a busy hour": (container(2000, 5200, 1000, usage=10), POD, "Busy", 2000, ""),
    "many small replicas are in range": (
        container(250, 2000, 3000, replicas=(12, 18)),
        metric(max_replicas=30),
        "InRange",
        250,
        "",
    ),
    "overloaded at maxReplicas": (container(500, **SHORT, usage=1000), POD, "Raising", 1000, ""),
    "gently while quiet": (container(500, **SHORT), POD, "Raising", 625, "goal is 1299m"),
    "not past what a replica can use": (container(1299, **SHORT), POD, "InRange", 1299, ""),
    "further if it can": (container(1500, **SHORT, busiest=2000), POD, "Raising", 1786, "80%"),
    "far below the goal": (container(169), POD, "InRange", 169, "is below 358m"),
    "a limit keeps its margin": (
        container(2000, busiest=900, limit=TIGHT),
        POD,
        "Lowering",
        1125,
        "25% above",
    ),
    "and says when it has less": (
        container(1000, busiest=850, limit=TIGHT),
        POD,
        "InRange",
        1000,
        "below 1063m",
    ),
    "a hot replica keeps its request": (container(1500, busiest=900), POD, "Lowering", 900, "hot"),
    "an unknown HPA had no more minReplicas than ran": (
        container(600),
        metric(min_replicas=16),
        "Lowering",
        358,
        "lowest values",
    ),
    "minAllowed ends the way": (container(800, least=600), POD, "Lowering", 600, ""),
    "so does maxAllowed": (container(500, **SHORT, most=500), POD, "InRange", 500, ""),
    "and the pod minimum": (container(40, 4, minimum=25), POD, "Lowering", 25, ""),
    "which raises nothing": (container(10, 4, minimum=25), POD, "InRange", 10, ""),
    "whole cores": (container(3000, multiple=1000), POD, "Lowering", 2000, ""),
    "under a day of history": (container(2000, hours=23), POD, "ShortHistory", None, "24 hours"),
    "no request": (container(0), POD, "NoRequest", None, "container app"),
    "no usage": (container(2000, usage=None), POD, "NoUsage", None, ""),
}


@pytest.mark.parametrize(("app", "measure", "reason", "millis", "words"), ONE.values(), ids=ONE)
def test_the_next_step(app, measure, reason, millis, words):
    step = next_step({"app": app}, [measure])
    assert (step.reason, step.requests.get("app")) == (reason, millis)
    assert words in step.message


APP, PROXY = container(600, 799), container(300, 199)
FOREIGN = replace(PROXY, controlled=False)
SEVERAL = {
    "a pod's goal is shared by usage": (APP, replace(PROXY, request=100), [POD], (286, 72)),
    "a container's metric leaves the other out": (
        APP,
        PROXY,
        [metric(container="app")],
        (300, None),
    ),
    "an uncontrolled request counts": (
        replace(APP, request=500),
        replace(FOREIGN, request=100),
        [POD],
        (257, None),
    ),
    "but does not starve the rest": (replace(APP, request=300), FOREIGN, [POD], (200, None)),
    "nor push its limit below the target": (
        replace(APP, limit=TIGHT),
        FOREIGN,
        [POD],
        (482, None),
    ),
    "the strictest target counts": (
        APP,
        PROXY,
        [metric(container="app"), metric(container="app", utilization=0.4)],
        (500, None),
    ),
    "each container has its strictest": (
        APP,
        replace(PROXY, request=100),
        [POD, metric(container="proxy", utilization=0.5)],
        (286, 100),
    ),
    "a new sidecar has no history": (APP, container(300, hours=6), [POD], (None, None)),
}


@pytest.mark.parametrize(("app", "proxy", "metrics", "millis"), SEVERAL.values(), ids=SEVERAL)
def test_several_containers_and_metrics(app, proxy, metrics, millis):
    requests = next_step({"app": app, "proxy": proxy}, metrics).requests
    assert (requests.get("app"), requests.get("proxy")) == millis


def test_a_step_that_another_metric_rules_out_is_not_announced():
    containers = {"a-proxy": container(72, 199), "app": APP}
    step = next_step(containers, [POD, metric(container="app", utilization=0.35)])
    assert (step.reason, step.requests) == ("InRange", {"a-proxy": 72, "app": 600})


def test_a_hot_sidecar_keeps_its_limit_while_the_rest_falls():
    proxy = container(200, 199, busiest=150, limit=TIGHT)
    assert next_step({"app": APP, "proxy": proxy}, [POD]).requests["proxy"] >= 150 * 1.25


# With the number of replicas, the target, and the request that follows.
RELIEF = {
    "at the limit": (using(400, 400), 4, 0.7, 800),
    "one replica at it": (using(400, 150, 360), 4, 0.7, 800),
    "short of it": (using(400, 359), 20, 0.7, None),
    "back to the template": (using(1500, 1500), 4, 0.7, 2000),
    "and no further while the HPA has room": (using(2000, 2000), 19, 0.7, None),
    "at maxReplicas, to the target": (using(2000, 2000), 20, 0.8, 2500),
    "by a least step under a high target": (using(2000, 2000), 20, 0.95, 2200),
    "but not for one replica": (using(2000, 500, 2000), 20, 0.7, None),
    "nor without history": (using(2000, 2000, hours=3), 20, 0.7, None),
    "an unknown template": (using(2000, 500, 2000, held=None), 4, 0.7, 4000),
    "maxAllowed": (using(400, 400, most=500), 20, 0.7, 500),
    "a limit that is kept": (using(2000, 2000, limit=Limit(0, 2000)), 20, 0.7, None),
    "a ceiling": (using(400, 400, limit=Limit(1, 0, 600)), 20, 0.7, 600),
    "no limit, at maxReplicas": (using(400, 401, limit=NO_LIMIT), 20, 0.7, 800),
    "no limit, and the HPA has room": (using(400, 900, limit=NO_LIMIT), 19, 0.7, None),
    "no limit, and one burst": (using(400, 250, 900, limit=NO_LIMIT), 4, 0.7, None),
}


@pytest.mark.parametrize(("app", "replicas", "target", "millis"), RELIEF.values(), ids=RELIEF)
def test_relief(app, replicas, target, millis):
    step = relief({"app": app}, [metric(utilization=target)], replicas)
    assert (step and (step.reason, step.requests["app"])) == (millis and ("Capped", millis))


# The last reason for a target, the pods' requests, what the busiest uses, and the next target.
URGENT = {
    "within the window": ("Stabilizing", 500, [500] * 4, 500, 1000),
    "instead of a step down": ("Lowering", 250, [500] * 4, 500, 1000),
    "not before a pod has the last": ("Capped", 700, [500] * 4, 500, 700),
    "not for a pod that stays behind": ("Capped", 1000, [500, 1000, 1000, 1000], 500, 1000),
}


@pytest.mark.parametrize(("was", "given", "pods", "busiest", "millis"), URGENT.values(), ids=URGENT)
def test_the_pace_of_relief(was, given, pods, busiest, millis):
    app = using(0, 250, busiest)
    workload = ScaledWorkload([POD], {"app": app}, [{"app": each} for each in pods])
    advice = advise(workload, TotalDemandAdvice(was, "", 0, {"app": given}), now=60)
    assert (advice.reason, advice.targets) == ("Capped", {"app": millis})


# The last reason for a target of 1000m, its age, the pods' requests, and what follows.
PACING = {
    "no pod has it yet": ("Lowering", 600, [2000] * 4, "Lowering", 1000),
    "one pod lacks it": ("Lowering", 5 * HOUR, [1000, 1000, 1000, 2000], "Lowering", 1000),
    "all have it": ("Lowering", 5 * HOUR, [1000] * 4, "Stabilizing", 1000),
    "within the window": ("Stabilizing", 299, [1000] * 4, "Stabilizing", 1000),
    "after the window": ("Stabilizing", 300, [1000] * 4, "Lowering", 500),
    "mode Off stays a step ahead": ("Lowering", HOUR, [2000] * 4, "Lowering", 1000),
    "and follows the template": ("Lowering", HOUR, [800] * 4, "Lowering", 400),
    "after a revert it starts over": ("InRange", 60, [4000] * 4, "Lowering", 2000),
    "scaled to zero": ("InRange", HOUR, [], "NoUsage", 1000),
    "a reason of a later release": ("Novel", HOUR, [1000] * 4, "Lowering", 500),
}


@pytest.mark.parametrize(("was", "age", "pods", "reason", "millis"), PACING.values(), ids=PACING)
def test_pacing(was, age, pods, reason, millis):
    workload = ScaledWorkload([POD], {"app": container(0)}, [{"app": each} for each in pods])
    advice = advise(workload, TotalDemandAdvice(was, "", -age, {"app": 1000}), now=0)
    assert (advice.reason, advice.targets) == (reason, {"app": millis})
    assert advice.since == (-age if (was, 1000) == (reason, millis) else 0)


def test_a_pod_that_stays_behind_does_not_keep_the_others_from_growing():
    workload = ScaledWorkload([POD], {"app": container(0, **SHORT)}, [{"app": 500}, {"app": 900}])
    advice = advise(workload, TotalDemandAdvice("Lowering", "", 0, {"app": 500}), now=HOUR)
    assert (advice.reason, advice.targets) == ("Raising", {"app": 625})


WARM = Replica(ready=True, started_at=0, sampled_at=HOUR, millis=200)
STARTING = WARM._replace(started_at=HOUR - 60, millis=1500)
# A third replica beside two that use 200m; the total, and the start-up that is noted.
TOTALS = {
    "warm": (WARM._replace(millis=500), 900, 0),
    "starting": (STARTING, 600, 1300),
    "starting and not Ready": (STARTING._replace(ready=False), 400, 0),
    "without a sample": (WARM._replace(millis=-1), 600, 0),
    "with an old sample": (WARM._replace(sampled_at=HOUR - 300, millis=5), 600, 0),
}


@pytest.mark.parametrize(("third", "total", "start_up"), TOTALS.values(), ids=TOTALS)
def test_the_total_of_replicas(third, total, start_up):
    _, sample = total_of([WARM, WARM, third], 60)
    assert (sample.mean, sample.start_up) == pytest.approx((total, start_up))


def test_starting_replicas_alone_give_no_total_though_the_hpa_sees_them():
    assert total_of([STARTING], 60) is None
    assert present_usage([STARTING], 60, now=HOUR) == 1500
    assert present_usage([STARTING], 60, now=2 * HOUR) is None


def test_a_start_up_at_the_limit_is_no_shortage():
    replicas = [WARM._replace(limit=1500), STARTING._replace(limit=1500)]
    assert (total_of(replicas, 60)[1].throttled, present_busiest(replicas, 60, now=HOUR)) == (
        0,
        200,
    )
    assert total_of([WARM._replace(limit=210)], 60)[1].throttled


def test_what_is_read_of_an_hpa():
    others = [hpa("n", "web", "memory"), hpa("n", "web", container="app")]
    others += [hpa("n", "web", type="AverageValue", averageValue="1")]
    behavior = {"scaleUp": {"tolerance": "50m", "stabilizationWindowSeconds": 600}}
    thing = autoscaler(least=0, behavior=behavior)
    thing["spec"]["metrics"] += [each["spec"]["metrics"][0] for each in others]
    thing["spec"]["metrics"] += [{"type": "External", "external": {"metric": {"name": "queue"}}}]
    assert decode_horizontal(raw(thing)).cpu_metrics == (
        CpuMetric("", 0.7, 1, 20, 0.05, 600),
        CpuMetric("app", 0.6, 1, 20, 0.05, 600),
    )
    assert decode_horizontal(raw(autoscaler())).cpu_metrics == (
        CpuMetric("", 0.7, 4, 20, 0.1, 300),
    )
