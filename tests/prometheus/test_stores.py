"""The same eight days give the same advice, whichever program answers the queries."""

import math
import random
from urllib.parse import urlencode

import pytest

from tests.prometheus import charts
from tests.prometheus.rig import MIB, Rig, advice, login
from vpa.model.times import DAY, HOUR, MINUTE
from vpa.sandbox.prometheus import Series
from vpa.sandbox.series import Life, Load, Scrape


def eight_days(space, now):
    """A daily wave with noise, a rollout, three kills and a new pod of kube-state-metrics."""

    def wave(low, high, seed):
        def level(at):
            share = (1 + math.sin(2 * math.pi * (at - now) / DAY)) / 2
            return round(
                (low + (high - low) * share) * random.Random(at - now + seed).uniform(0.9, 1.1), 3
            )

        return level

    scrape, rollout, moved = Scrape(), now - 3 * DAY - 20 * MINUTE, now - DAY - 40 * MINUTE
    pods = [
        ("web-7d9f8c6b54-bbbbb", now - 8 * DAY, rollout, now - 6 * DAY - 25 * MINUTE, 900),
        ("web-7d9f8c6b54-ccccc", now - 8 * DAY, rollout, now - 5 * DAY - 10 * MINUTE, 800),
        ("web-5c7b9d8f64-ddddd", rollout, now, now - 2 * DAY - 35 * MINUTE, 700),
    ]
    for seed, (pod, since, until, kill, limit) in enumerate(pods):
        load = Load(wave(0.2, 0.9, seed), wave(300 * MIB, 600 * MIB, seed))
        for run in ((since, kill - 5 * MINUTE), (kill, until)):
            yield from scrape.container(Life(space, pod, run[0] - 7, run[1] - 7), load)
        life = Life(space, pod, since - 11, until - 11)
        limits, *status = scrape.oom_kill(life, kill, limit * MIB)
        # Raised afterwards, so that a kill which is seen again would raise the advice.
        raised = [(at, 1500 * MIB if at > kill + HOUR else size) for at, size in limits.samples]
        status.append(Series(limits.name, limits.labels, raised))
        for each in (scrape.owner(life, "Deployment", "web"), *status):
            for instance, new in (("old", False), ("new", True)):
                if samples := [s for s in each.samples if (s[0] >= moved) == new]:
                    yield Series(each.name, each.labels | {"instance": instance}, samples)


async def learned(space, now, values):
    rig = Rig(space, {"storage": "prometheus"} | values, now=now)
    rig.deploy()
    await rig.run_pass()
    kills = [((now - each.at) / HOUR, each.need_bytes / MIB) for each in rig.snapshot().floors]
    return advice(rig.status()), kills, rig.snapshot().count


KILLS = [(144, 1080), (120, 960), (48, 840)]


@pytest.mark.parametrize("relabel", [list, charts.victoria_stack])
async def test_victoria_metrics(prometheus, victoria_metrics, space, now, relabel):
    series, answers = relabel(list(eight_days(space, now))), []
    for store in (prometheus, victoria_metrics):
        store.write(series)
        answers.append(await learned(space, now, login(store)))
    assert answers[0][1] == KILLS
    assert answers[0] == answers[1]


async def test_a_front_end_that_aligns_ranges_to_their_step(prometheus, front, space, now):
    def aligning(asked):
        form = dict(asked.form)
        for edge in {"start", "end"} & form.keys():
            form[edge] = int(form[edge]) // int(form["step"]) * int(form["step"])
        return prometheus.endpoint.request(f"{asked.path}?{urlencode(form)}")

    now = now // 3600 * 3600 - 1000
    prometheus.write(eight_days(space, now))
    front.script = aligning
    direct = await learned(space, now, login(prometheus))
    assert direct[1] == KILLS
    assert await learned(space, now, {"prometheus-address": front.url}) == direct
    # Some front ends also cut off a range that reaches into the future.
    assert max(float(each.form.get("end") or each.form["time"]) for each in front.asked) == now
