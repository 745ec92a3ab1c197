"""Whose a pod was, and which time a row lacks: the decisions, by table."""

import pytest

from recommender.history.coverage import merged, uncovered
from recommender.sources.prometheus.attribution import LiveObjects, PodInventory, attribute
from recommender.sources.prometheus.grid import grid_over
from vpa.model.reference import Ref
from vpa.model.selector import parse_selector
from vpa.model.times import DAY
from vpa.model.workload import Workload

LONG = "a-rather-long-release-name-with-a-rather-long-component"


def ref(text):
    kind, name = text.split()
    return Ref("shop", kind, name, "argoproj.io" if kind == "Rollout" else "")


def claims(target, pod, *, others=(), running=None, **inventory):
    selector = parse_selector("app.kubernetes.io/name=web")
    workloads = [Workload(ref(target), selector=selector), *(Workload(ref(o)) for o in others)]
    found = attribute(
        PodInventory({pod}, **inventory), LiveObjects(workloads, running or {}), [ref(target)]
    )
    return found[ref(target)] == [pod]


@pytest.mark.parametrize(
    "target, pod, others, expected",
    [
        ("Deployment web", "web-7d9f8c6b54-x2k4p", [], True),
        ("Deployment web", "web-api-7d9f8c6b54-x2k4p", [], False),
        ("Deployment web", "web-worker-x2k4p", [], False),
        ("Deployment web", "web-29456789-x2k4p", [], False),
        ("Deployment web", "web-0", [], False),
        ("Deployment web", "web-bcdfgh-x2k4p", ["DaemonSet web-bcdfgh"], False),
        ("StatefulSet db", "db-12", [], True),
        ("StatefulSet db", "db-2-0", [], False),
        ("DaemonSet log", "log-x2k4p", [], True),
        ("DaemonSet log", "log-redis", [], False),
        ("DaemonSet log", "log-x2k4p", ["Job log"], False),
        ("CronJob report", "report-29456789-x2k4p", [], True),
        ("CronJob report", "report-7d9f8c6b54-x2k4p", [], False),
        ("Rollout web", "web-7d9f8c6b54-x2k4p", [], True),
        ("Rollout web", "web-7d9f8c6b54-x2k4p", ["Deployment web"], False),
        (f"Deployment {LONG}", f"{LONG}-7dx2k4p", [], True),
        (f"Deployment {LONG}", f"{LONG}-7dx2k4p", [f"Deployment {LONG}-7d-two"], False),
    ],
)
def test_by_name(target, pod, others, expected):
    assert claims(target, pod, others=others) == expected


POD = "web-7d9f8c6b54-x2k4p"
OURS, THEIRS = {"app_kubernetes_io_name": "web"}, {"app_kubernetes_io_name": "api"}
SET = "ReplicaSet", "odd"
EVIDENCE = {
    "owners, whatever the name": (
        "odd",
        {"owners": {("Pod", "odd"): SET, SET: ("Deployment", "web")}},
        True,
    ),
    "owners beat the name": (POD, {"owners": {("Pod", POD): ("Job", "other")}}, False),
    "a bare pod": (POD, {"owners": {("Pod", POD): None}, "labels": {POD: OURS}}, False),
    "a ReplicaSet known by name alone": (
        "odd",
        {"owners": {("Pod", "odd"): ("ReplicaSet", "web-7d9f8c6b54")}},
        True,
    ),
    "a cycle": ("odd", {"owners": {("Pod", "odd"): SET, SET: SET}}, False),
    "labels, whatever the name": ("odd", {"labels": {"odd": OURS}}, True),
    "labels beat the name": (POD, {"labels": {POD: THEIRS}}, False),
    "labels that are not exported say nothing": (POD, {"labels": {POD: {"team": "x"}}}, True),
    "overlapping selectors": (
        "db-0",
        {"labels": {"db-0": OURS}, "others": ["StatefulSet db"]},
        False,
    ),
    "the cluster beats all": (POD, {"running": {POD: []}}, False),
}


@pytest.mark.parametrize("pod, evidence, expected", EVIDENCE.values(), ids=EVIDENCE)
def test_by_evidence(pod, evidence, expected):
    assert claims("Deployment web", pod, **evidence) == expected


def test_what_is_uncovered():
    covered = merged([(5000, 6000), (1000, 2000), (2060, 3000)])
    assert uncovered(covered, 0, 9000) == ((0, 1000), (3000, 5000), (6000, 9000))
    assert uncovered(covered, 4000, 6060) == ((4000, 5000),)


def test_too_many_gaps_give_up_the_oldest():
    spans = [(n * 1000, n * 1000 + 500) for n in range(10)]
    assert merged(spans) == ((0, 2500), *spans[3:])


@pytest.mark.parametrize("step", [15, 60, 3600, 7 * 3600, 3 * DAY])
def test_pieces_hold_each_point_once(step):
    grid = grid_over(0, int(8 * DAY), step)
    pieces = [range(piece.first, piece.end + 1, piece.step) for piece in grid.pieces()]
    assert [at for piece in pieces for at in piece] == [*range(grid.first, grid.end + 1, grid.step)]
    assert grid.start <= 0
    assert max(map(len, pieces)) < 11_000
