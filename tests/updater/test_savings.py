"""What `vpa report --realised` says, against what the pods had between the updater's passes."""

import json
import random

import msgspec
import pytest

from kubectl_vpa.report.realised.figures import Counted, Saved, line_of, start_of
from tests.support.objects import advice, requests
from tests.support.scenario import NS, UNWATCHED, Scenario
from tests.updater.test_record import SAMPLES, writes
from updater.progress.savings import MOST_MIDNIGHTS, Rate, Savings, Totals, rate_of
from updater.record import format as stored
from updater.record.savings import restore
from vpa.kube.wire.pod import decode_pod
from vpa.model.pod import UPDATES_ANNOTATION
from vpa.model.quantity import parse_quantity
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR
from vpa.sandbox.manifests import container

WEB = Ref(NS, "Deployment", "web")
BIG = container(cpu="1", memory="1Gi")
SMALLER = advice(cpu="250m", memory="512Mi")


def recorded(world):
    return restore(msgspec.convert(world.record()["savings"], stored.Savings))


def reported(world, days=30):
    now, savings = int(world.clock.now()), recorded(world)
    start = start_of(days * DAY, now=now)
    return line_of(Counted(WEB, [savings], savings.rate), start=start, now=now)


def gap(world):
    """In cores and GiB, from the manifests alone."""
    template = requests(world.owners["web"]["spec"]["template"])

    def saved(name, unit):
        stated = parse_quantity(template[name]).nanos
        pods = map(requests, world.pods.values())
        return sum(stated - parse_quantity(each[name]).nanos for each in pods) / 1e9 / unit

    return saved("cpu", 1), saved("memory", 2**30)


async def scale(world, replicas):
    while len(world.pods) > replicas:
        world.delete(next(iter(world.pods.values())))
    while len(world.pods) < replicas:
        world.add_pod(await world.admitted())


async def sized_world(*containers, replicas=4, **workload):
    world = Scenario(UNWATCHED)
    world.workload("web", *containers or [BIG], replicas=0, advised=[SMALLER], **workload)
    await scale(world, replicas)
    await world.run()
    return world


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate", "Initial"])
async def test_six_weeks_of_changes_add_up_to_what_the_pods_had(mode):
    world, dice, spans = Scenario(UNWATCHED), random.Random(1), []
    world.workload("web", BIG, advised=[SMALLER], mode=mode)
    for _ in range(30):
        cpu, memory = dice.randrange(100, 1500), dice.randrange(200, 1500)
        world.advise(advice(cpu=f"{cpu}m", memory=f"{memory}Mi"))
        await scale(world, dice.choice([0, 2, 3, 6]))
        if dice.random() < 0.2:
            template = world.owners["web"]["spec"]["template"]["spec"]
            template["containers"] = [container(cpu=dice.choice("123"), memory="1Gi")]
            world.put(world.owners["web"])
            await world.replace(list(world.pods.values()))
        for last in (False, False, True):
            evicted = await world.run()
            spans.append((world.clock.now(), *gap(world)))
            if last:
                world.clock.at += dice.choice([2, 5, 9, 20, 60, 150]) * HOUR
            await world.replace(evicted)
            for pod in world.resized:
                world.answer_resize(pod)
    await world.run()
    ends = [*(at for at, *_ in spans[1:]), world.clock.now()]
    assert ends[-1] - spans[0][0] > 42 * DAY
    for days in (1, 2, 3, 7, 30, 365):
        line = reported(world, days)
        start = max(spans[0][0], (ends[-1] - days * DAY) // DAY * DAY)
        hours = [
            max(0, end - max(at, start)) / HOUR for (at, *_), end in zip(spans, ends, strict=True)
        ]
        truth = [sum(h * span[n] for h, span in zip(hours, spans, strict=True)) for n in (1, 2)]
        assert line.since == start
        assert [line.saved.core_hours, line.saved.gib_hours] == pytest.approx(truth, abs=0.001)


async def test_a_quiet_month_writes_nothing_and_counts_in_full():
    world = await sized_world()
    for _ in range(30):
        world.clock.at += DAY - 60
        world.restart()
        await world.run()
        assert writes(world) == []
    assert reported(world, 31).saved == Saved(3 * 720, 2 * 720, 0, 0)


async def test_scaling_in_each_pass_is_written_hourly_and_counted_exactly():
    world, written, truth = await sized_world(), 0, 0
    for number in range(120):
        truth += gap(world)[0] / 60
        await scale(world, 5 + number % 3)
        await world.run()
        written += len(writes(world))
    assert (written, reported(world).saved.core_hours) == (2, pytest.approx(truth))


async def test_a_job_that_has_ended_is_not_counted_on_by_the_next_updater():
    world = await sized_world(kind="Job")
    await world.run_times(9)
    await scale(world, 0)
    await world.run()
    world.restart()
    world.clock.at += DAY
    await world.run()
    assert reported(world).saved.core_hours == pytest.approx(3 * 10 / 60)


async def test_a_request_where_the_template_has_none_is_growth():
    world = await sized_world(container(), replicas=2)
    world.clock.at += HOUR
    assert reported(world).saved == Saved(-0.5, -1, 0, 0)


async def test_each_kill_counts_once_and_none_from_before_the_count():
    world = Scenario(UNWATCHED)
    one, other, *_ = world.workload("web", BIG, mode="Initial")
    world.kill(one)
    await world.run()
    for pod in (one, other, one):
        world.clock.at += HOUR
        world.kill(pod)
        await world.run_times(2)
        world.restart()
    await world.run()
    assert reported(world).saved.oom_kills == 3


async def test_a_canary_that_is_rolled_back_saved_only_its_own_minutes():
    world = Scenario()
    app = container(cpu="1", memory="1Gi", memory_limit="1Gi")
    world.workload("web", app, advised=[advice(cpu="1", memory="512Mi")], mode="InPlaceOrRecreate")
    truth = 0
    for number in range(8):
        await world.run()
        truth += gap(world)[1] / 60
        for pod in world.resized:
            world.answer_resize(pod)
        if number == 2:
            (canary,) = (p for p in world.pods.values() if requests(p)["memory"] == "512Mi")
            world.kill(canary, ago=0)
    world.clock.at += 60
    saved = reported(world).saved
    assert (saved.oom_kills, saved.rollbacks) == (1, 1)
    assert saved.gib_hours == pytest.approx(truth) != 0


async def test_old_midnights_go_and_the_whole_stays():
    world = await sized_world()
    began = world.clock.now()
    for number in range(50):
        world.clock.at += DAY - 60
        await scale(world, 2 if number % 2 == 0 else 4)
        await world.run()
    assert len(midnights := recorded(world).midnights) == MOST_MIDNIGHTS
    assert reported(world, 45).since == midnights[0].at
    whole = reported(world, 60)
    assert (whole.since, whole.saved.core_hours) == (began, 50 * 24 * 3 * 0.75)


def test_only_what_snug_has_sized_and_a_node_holds_counts():
    def pod(*containers, sized=True, node="node-1", init=()):
        metadata = {"name": "web", "annotations": {UPDATES_ANNOTATION: ""} if sized else {}}
        spec = {"containers": containers, "initContainers": init, "nodeName": node}
        return decode_pod(json.dumps({"metadata": metadata, "spec": spec}).encode())

    small, injected = container(cpu="250m", memory="1Gi"), container("mesh", cpu="2")
    pods = [pod(small, injected), pod(small, sized=False), pod(small, node="")]
    assert rate_of(pods, lambda _: pod(BIG).spec) == Rate(750)
    assert rate_of(pods, lambda _: None) == Rate(pods_without_template=1)
    init = [container("migrate", cpu="900m")]
    assert rate_of([pod(small, init=init)], lambda _: pod(BIG, init=init).spec) == Rate(100)


CORE, UNKNOWN = Rate(1000), Rate(pods_without_template=1)
LINES = {
    "classes of nodes add up": ([CORE, CORE], Rate(2000), 0, 96, ""),
    "a rate that has ended is not continued": ([CORE], Rate(), 0, 0, "have changed since"),
    "nor into a later period": ([CORE], Rate(), DAY, None, "have changed since"),
    "no template": ([UNKNOWN], UNKNOWN, 0, None, "cannot be read"),
    "no totals": ([], CORE, 0, None, "no totals"),
}


@pytest.mark.parametrize("rates, present, start, core_hours, remark", LINES.values(), ids=LINES)
def test_what_is_unknown_is_not_made_up(rates, present, start, core_hours, remark):
    counted = Counted(WEB, [Savings(0, Totals(0), each) for each in rates], present)
    line = line_of(counted, start=int(start), now=int(2 * DAY))
    assert line.saved.core_hours == core_hours and remark in "".join(line.remarks)


def test_stored_savings_open_whole():
    (sample,) = json.loads((SAMPLES / "state-v1alpha1-savings.json").read_text())["objects"]
    fields = msgspec.convert(sample["status"]["updater"], stored.Updater).savings
    assert restore(fields) == Savings(
        1799971200,
        Totals(1800061200, 90000000, 92160000, 60, 2, 1),
        Rate(1500, 2**30, 1),
        (Totals(1800057600, 86400000, 88473600, 60, 1, 0),),
    )
