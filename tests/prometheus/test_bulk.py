"""What makes history cheap to load must not change what is loaded."""

import json
import re
from collections import Counter

import numpy as np
import pytest

from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.reader import Reader, Usage
from recommender.sources.prometheus.state_metrics import StateMetrics
from recommender.sources.source import SourceError
from tests.prometheus.rig import EMPTY, MIB, Front, Rig, advice, condition, login, passing_on
from tests.prometheus.test_access import connect
from vpa.model.autoscaler import RESET_ANNOTATION
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR, MINUTE, format_instant
from vpa.prometheus import promql
from vpa.prometheus.promql import in_lists
from vpa.sandbox import manifests
from vpa.sandbox.series import Life, Load, Scrape


def matrix(*every):
    result = [{"metric": {"pod": str(n)}, "values": points} for n, points in enumerate(every)]
    return EMPTY | {"data": {"resultType": "matrix", "result": result}}


@pytest.mark.parametrize("indent", [None, 2])
async def test_each_series_keeps_its_own_usable_points(front, indent):
    reply = matrix(
        [[1, "NaN"], [2.5, "0.1"], [3, "+Inf"], [4, "Inf"]],
        [],
        [[1, "-Inf"], [2, "-3"]],
        [[4, "1e+21"], [5, "0"]],
    )
    front.script = lambda _: (200, json.dumps(reply, indent=indent))
    found = await connect(front.url).range("up", 1, 5, 1)
    assert [(labels["pod"], list(times), list(values)) for labels, times, values in found] == [
        ("0", [2.5], [0.1]),
        ("1", [], []),
        ("2", [], []),
        ("3", [4, 5], [1e21, 0]),
    ]


@pytest.mark.parametrize("points", [[[1]], [[1, "many"]], [[1, None]], {"1": "2"}, None])
async def test_points_of_another_shape_are_refused(front, points):
    front.script = lambda _: (200, matrix(points, [[1, "1"]]))
    with pytest.raises(SourceError, match="no list of series"):
        await connect(front.url).range("up", 1, 5, 1)


def test_usage_is_found_in_either_line_of_a_container_whose_labels_changed():
    key = "web-0", "app"
    usage = Usage([key, key], np.array([[np.nan, 7], [5, np.nan]]))
    assert [usage.at(key, 0), usage.at(key, 1), usage.at(("web-1", "app"), 0)] == [5, 7, 0]


async def test_the_environments_proxy_is_used(front, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("http_proxy", front.url)
    with Front() as behind:
        await connect(behind.url).instant("up", 0)
    assert (len(front.asked), behind.asked) == (1, [])


async def test_a_query_arrives_as_it_was_written(front):
    query = "".join(map(chr, range(1, 128))) + "%41 é€𝄞"
    await connect(front.url).instant(query, 0)
    assert front.asked[0].form == {"query": query, "time": "0.000"}
    assert front.asked[0].headers["Content-Type"] == "application/x-www-form-urlencoded"


PODS = [f"{number:039}" for number in range(120)]
LISTS = {
    "fifty names of forty letters fill a query": ({}, [50, 50, 20]),
    "twice the selectors hold half": ({"repeats": 6}, [25, 25, 25, 25, 20]),
    "a shared container counts once": ({"containers": {p: ["app"] for p in PODS}}, [49, 49, 22]),
    "each other one counts": ({"containers": {p: [f"c{p[1:]}"] for p in PODS}}, [25] * 4 + [20]),
}


@pytest.mark.parametrize("options, sizes", LISTS.values(), ids=LISTS)
def test_lists_of_pods(options, sizes):
    lists = list(in_lists(PODS, **options))
    assert [len(each) for each in lists] == sizes
    assert [pod for each in lists for pod in each] == PODS


async def test_no_query_for_a_namespace_asks_for_every_pod(prometheus, space, now, start, front):
    prometheus.write(Scrape().deployment(space, "web", Load(0.5, 512 * MIB), now - DAY, now))
    front.script = passing_on(prometheus)
    rig = start({"prometheus-address": front.url})
    rig.deploy()
    await rig.run_pass()
    queries = [each.form["query"] for each in front.asked]
    usage = [each for each in queries if "pod=~" in each]
    assert usage
    assert not [each for each in usage if 'container!=""' in each]
    assert not [each for each in queries if "[172800s]" in each and 'pod!=""' in each]


async def test_a_state_is_the_same_beside_other_namespaces(prometheus, space, now):
    spaces = {f"{space}-a": 1, f"{space}-b": 3}
    for name, cores in spaces.items():
        load = Load(lambda at, cores=cores: cores + at % DAY / DAY, cores * 512 * MIB)
        prometheus.write(Scrape().deployment(name, "web", load, now - 2 * DAY, now))

    async def states(*names):
        values = {"storage": "prometheus", "history-length": "2d", "vpa-object-namespace": ""}
        rig = Rig(space, values | login(prometheus), now=now)
        for name in names:
            vpa = manifests.vpa(name, "web")
            vpa["metadata"]["annotations"] = {"snug.vpa/strategy": "adaptive"}
            rig.put(manifests.deployment(name, "web", manifests.container()), vpa)
        for _ in range(2):  # With no pod, the first makes the rows that the strategy then follows.
            await rig.run_pass()
        tracker = rig.recommender.model.tracker
        found = (tracker.snapshot(Ref(name, "Deployment", "web"), "app", now=now) for name in names)
        return [each.states["adaptive"].as_fields() for each in found]

    together = await states(*spaces)
    assert together[0]["cpu"]["age"] > DAY
    assert together[0] != together[1]
    assert together == [(await states(name))[0] for name in spaces]


async def test_a_reset_while_history_loads_is_obeyed(prometheus, space, now, start, front):
    prometheus.write(Scrape().deployment(space, "web", Load(0.5, 512 * MIB), now - DAY, now))
    rig = start({"prometheus-address": front.url})
    rig.deploy()
    vpa = rig.objects["VerticalPodAutoscaler", "web"]
    reset = {"annotations": {RESET_ANNOTATION: format_instant(now - 2 * HOUR)}}

    def resetting(asked):
        if "pod=~" in asked.form["query"]:  # The loop is waiting for this very reply.
            rig.put(vpa | {"metadata": vpa["metadata"] | reset})
        return passing_on(prometheus)(asked)

    front.script = resetting
    await rig.run_pass()
    assert condition(rig.status(), "FetchingHistory")["status"] == "True"
    front.script = passing_on(prometheus)
    await rig.run_pass()
    assert rig.snapshot().count == 2 * (2 * HOUR / MINUTE)  # Of each of two replicas.


async def test_history_is_the_same_however_its_pods_are_split(
    prometheus, space, now, start, front, monkeypatch
):
    for number in range(7):
        life = Life(space, f"web-7d9f8c6b54-bbbb{'bcdfghj'[number]}", now - DAY, now)
        prometheus.write(Scrape().container(life, Load(1 + number, (1 + number) * 512 * MIB)))
    front.script = passing_on(prometheus)

    async def learned(letters):
        monkeypatch.setattr(promql, "_MOST_QUERY_LETTERS", letters)
        front.asked.clear()
        rig = start({"prometheus-address": front.url, "history-length": "1d"})
        rig.deploy()
        await rig.run_pass()
        ranges = [each.form["query"] for each in front.asked if "step" in each.form]
        assert max(each.count("web-") for each in ranges) * len(life.pod) < letters
        of_cpu = sum("cpu" in each for each in ranges)
        return (of_cpu, len(ranges) - of_cpu), (advice(rig.status()), rig.snapshot().count)

    (few, whole), (many, split) = await learned(6000), await learned(140)
    assert (few, many) == ((1, 1), (4, 2))
    assert whole == split
    assert whole[1] == 7 * DAY / MINUTE


async def test_the_sizes_of_many_killed_pods_are_asked_for_in_parts(front):
    front.script = lambda _: (200, EMPTY)
    grid = Grid(3600, 3600, 1)
    reader = Reader(connect(front.url), None, StateMetrics("n", ()), grid)
    keys = [(pod, "app") for pod in PODS]
    kills, memory = {key: {3600: False} for key in keys}, Usage(keys, np.ones((len(keys), 1)))
    assert len(await reader._sized_kills(kills, grid, memory)) == len(PODS)
    named = [re.findall(r"\d{39}", each.form["query"]) for each in front.asked]
    assert max(map(len, named)) * 40 <= 6000
    assert Counter(pod for each in named for pod in each) == dict.fromkeys(PODS, 4)
