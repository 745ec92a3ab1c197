"""Sizes that are known beforehand to do harm are never tried."""

import pytest

from tests.support.applications import GIB, MIB, App, Applications, amount
from tests.support.objects import advice, limit_range, quota, requests, restarts_for
from tests.support.scenario import NS
from vpa.kube.kinds import STATE
from vpa.model.settings import DEFAULT_SETTINGS, override, parse_settings
from vpa.model.status import history_note
from vpa.model.times import DAY, format_instant
from vpa.sandbox.manifests import container

MODES = ["Recreate", "InPlaceOrRecreate", "InPlace"]
modes = pytest.mark.parametrize("mode", MODES)
FROM_LIMIT = {
    "name": "GOMEMLIMIT",
    "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}},
}


def app(request, limit, **more):
    return container(cpu="500m", cpu_limit="500m", memory=request, memory_limit=limit, **more)


def java(options):
    return {"env": [{"name": "JAVA_TOOL_OPTIONS", "value": options}]}


async def settled(pod, target, mode="Recreate", *, things=(), flags=(), passes=20, **workload):
    world = Applications("--feature-gates=InPlace=true", shared=flags)
    world.put(*things)
    world.deploy(App(), pod, advised=[advice(cpu="500m", memory=target)], mode=mode, **workload)
    await world.step(passes)
    return world


def memory(world):
    """The one request and the one limit that all pods have, in MiB."""
    ((request,), (limit,)) = (set(world.sizes(side=side)) for side in ("requests", "limits"))
    return request / MIB, limit / MIB


def peak(size):
    status = {"recommender": {"memoryPeaks": {"app": size}}}
    return {"kind": STATE.name, "metadata": {"namespace": NS, "name": "web"}, "status": status}


HEAPS = {
    "in env": (app("6Gi", "6Gi", **java("-Xmx3g")), (3840, 3840), "Heap"),
    "in args": (app("6Gi", "6Gi", args=["-Xmx3g"]), (3840, 3840), "Heap"),
    "near its floor already": (app("4Gi", "4Gi", args=["-Xmx3g"]), (4096, 4096), "Heap"),
    "Burstable": (app("4Gi", "6Gi", args=["-Xmx3g"]), (1024, 3840), "UpToDate"),
    "above its own limit": (app("2Gi", "3Gi", args=["-Xmx3g"]), (1024, 3072), "UpToDate"),
    "twin": (app("4Gi", "4Gi", **java("-XX:MaxRAMPercentage=75")), (1024, 1024), "UpToDate"),
}


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("pod, size, reason", HEAPS.values(), ids=HEAPS)
async def test_fixed_heap(mode, pod, size, reason):
    world = await settled(pod, "1Gi", mode)
    assert (memory(world), world.reason()) == (size, reason)


async def test_a_floor_does_not_become_the_ratio():
    world = await settled(app("4Gi", "6Gi", args=["-Xmx3g"]), "1Gi", "Initial")
    for pod in world.of():
        await world.drain(pod)
    world.vpas["web"]["spec"]["updatePolicy"]["updateMode"] = "InPlace"
    world.advise(advice(cpu="500m", memory="4Gi"))
    await world.step(4)
    assert memory(world) == (4096, 6144)


READERS = {
    "replaced": ("InPlaceOrRecreate", app("2Gi", "2Gi"), (700, 700), 4, "UpToDate"),
    "left as it is": ("InPlace", app("2Gi", "2Gi"), (2048, 2048), 0, "ReadAtStart"),
    "only its request": ("InPlaceOrRecreate", app("1Gi", "2Gi"), (700, 2048), 0, "UpToDate"),
    "restarted": (
        "InPlace",
        app("2Gi", "2Gi", resizePolicy=restarts_for("memory")),
        (700, 700),
        0,
        "UpToDate",
    ),
}


@pytest.mark.parametrize("mode, pod, size, evictions, reason", READERS.values(), ids=READERS)
async def test_limit_read_at_start(mode, pod, size, evictions, reason):
    world = await settled(pod | {"env": [FROM_LIMIT]}, "700Mi", mode)
    assert (memory(world), world.evictions["web"], world.reason()) == (size, evictions, reason)


PEAKS = {
    "uneven": (app("1Gi", "2Gi"), "1400Mi", (250, 1610)),
    "twin": (app("1Gi", "2Gi"), "210Mi", (250, 500)),
    "Guaranteed": (app("2Gi", "2Gi"), "1400Mi", (1610, 1610)),
    "near the template's limit": (app("1Gi", "2Gi"), "2000Mi", (250, 2048)),
}


@modes
@pytest.mark.parametrize("pod, used, size", PEAKS.values(), ids=PEAKS)
async def test_uneven_daemon_set(mode, pod, used, size):
    workload = {"kind": "StatefulSet", "replicas": 20, "things": [peak(used)]}
    assert memory(await settled(pod, "250Mi", mode, passes=30, **workload)) == size


async def test_a_peak_that_moves_a_little_replaces_no_pod():
    world = await settled(app("2Gi", "2Gi"), "250Mi", things=[peak("1400Mi")])
    for used in ("1450Mi", "1350Mi"):
        record = world.stored[STATE.name, NS, "web"]
        world.put(record | {"status": record["status"] | peak(used)["status"]})
        world.restart()
        await world.step(3)
    assert world.evictions["web"] == 4


@pytest.mark.parametrize(
    "pod, size", [(app("2Gi", "2Gi"), (1024, 1024)), (app("1Gi", "2Gi"), (1024, 2048))]
)
async def test_a_peak_does_not_take_a_pod_past_max_allowed(pod, size):
    policy = {"container_policies": [{"containerName": "*", "maxAllowed": {"memory": "1Gi"}}]}
    assert memory(await settled(pod, "3Gi", things=[peak("2100Mi")], vpa=policy)) == size


async def test_a_floor_gives_way_to_a_limit_range():
    ratio = limit_range(NS, {"type": "Container", "maxLimitRequestRatio": {"memory": "4"}})
    world = await settled(app("1Gi", "2Gi"), "250Mi", things=[peak("1400Mi"), ratio])
    request, limit = memory(world)
    assert (limit, limit / request <= 4, request < 410, world.reason()) == (
        1610,
        True,
        True,
        "Peak",
    )


async def test_a_floor_that_is_stated():
    floors = {"memory-limit-floor": "1500Mi", "cpu-limit-floor": "4"}
    world = await settled(app("1Gi", "2Gi"), "250Mi", settings=floors)
    assert (memory(world), world.sizes("cpu")) == ((250, 1500), [500] * 4)


@pytest.mark.parametrize("mode", MODES[:2])
async def test_a_floor_keeps_a_pod_guaranteed_under_a_quota(mode):
    tight = quota(NS, {"requests.memory": "13Gi"}, used={"requests.memory": "8Gi"})
    world = await settled(app("2Gi", "2Gi"), "3Gi", mode, things=[peak("3Gi"), tight])
    resources = (await world.admitted())["spec"]["containers"][0]["resources"]
    assert resources["requests"] == resources["limits"]


CAPS = {
    "LimitRange": limit_range(NS, {"type": "Container", "max": {"memory": "2Gi"}}),
    "pod's LimitRange": limit_range(NS, {"type": "Pod", "max": {"memory": "2Gi"}}),
    "quota": quota(NS, {"limits.memory": "10Gi"}, used={"limits.memory": "4Gi"}),
}


@pytest.mark.parametrize("cap", CAPS.values(), ids=CAPS)
@pytest.mark.parametrize("asked", ["1000Mi", "1Gi"])
async def test_a_floor_that_is_out_of_reach_does_not_cancel_an_increase(cap, asked):
    world = await settled(app(asked, "1Gi"), "2Gi", things=[peak("1900Mi"), cap])
    assert 1.5 * GIB < amount(await world.admitted(), "memory") <= 2 * GIB


@modes
async def test_a_limit_floor_that_is_set_later_reaches_the_running_pods(mode):
    world = await settled(app("1Gi", "2Gi"), "250Mi", mode)
    world.vpas["web"]["metadata"]["annotations"]["snug.vpa/memory-limit-floor"] = "1500Mi"
    world.put(world.vpas["web"])
    await world.step(20)
    assert (memory(world), world.reason()) == ((250, 1500), "UpToDate")


async def follow(world, share, rounds):
    for _ in range(rounds):
        used = share(max(world.sizes()))
        world.advise(advice(cpu="500m", memory=f"{round(used * 1.15 / MIB)}Mi"))
        await world.step(6)
        world.restart()


@modes
@pytest.mark.parametrize("asked", ["100Mi", "1Gi"])
async def test_cache(mode, asked):
    world = await settled(app(asked, "2Gi"), asked, mode, passes=1)
    await follow(world, lambda limit: 0.9 * limit, 8)
    assert (memory(world)[1], world.reason()) == (16 * 1024, "Runaway")
    world.clock.at += 30 * DAY
    await follow(world, lambda limit: 0.9 * limit, 2)
    assert amount(await world.admitted(), "memory") == 16 * GIB


async def test_a_need_that_does_not_follow_the_limit_is_met_however_large():
    world = await settled(app("128Mi", "256Mi"), "4Gi")
    assert (memory(world), world.reason()) == ((4096, 8192), "UpToDate")


async def test_growth_with_calm_weeks_between_is_no_runaway():
    world = await settled(app("1Gi", "2Gi"), "1Gi", passes=1)
    for _ in range(5):
        await follow(world, lambda limit: 0.9 * limit, 1)
        world.clock.at += 9 * DAY
        await world.step(31)
    assert (memory(world)[1] > 64 * 1024, world.reason()) == (True, "UpToDate")


@modes
async def test_raise_only(mode):
    world = await settled(app("1Gi", "2Gi"), "250Mi", mode, settings={"memory-limit": "raise-only"})
    assert memory(world) == (250, 2048)
    world.advise(advice(cpu="500m", memory="1500Mi"))
    await world.step(10)
    assert memory(world) == (1500, 3000)


@modes
async def test_max_decrease_goes_a_proven_step_at_a_time(mode):
    world, smallest = (
        await settled(
            app("1000Mi", "1000Mi"), "400Mi", mode, passes=0, settings={"max-decrease": "30%"}
        ),
        [],
    )
    for _ in range(40):
        await world.step()
        smallest.append(world.sizes()[0] // MIB)
    assert (list(dict.fromkeys(smallest)), memory(world)) == ([700, 490, 400], (400, 400))
    assert smallest.count(700) >= 5


@pytest.mark.parametrize(
    "pod, size", [(app("1Gi", "2Gi"), (250, 2048)), (app("1Gi", "1Gi"), (250, 250))]
)
async def test_the_careful_profile(pod, size):
    world = await settled(pod, "250Mi", "InPlace", settings={"profile": "careful"})
    assert (requests(world.of()[0])["memory"], world.reason()) == ("1Gi", "ShortHistory")
    said = history_note(format_instant(world.clock.now() - 8 * DAY))
    world.vpas["web"]["status"]["conditions"].append(
        {"type": "LowConfidence", "status": "False", "message": said}
    )
    world.put(world.vpas["web"])
    await world.step(3)
    assert world.sizes(side="requests")[0] == 717 * MIB
    await world.step(50)
    assert memory(world) == size


def test_a_setting_that_is_given_beats_the_profile_from_whichever_side():
    careful, ratio = (("profile", "careful"),), (("memory-limit", "ratio"),)
    for first, second in (careful, ratio), (ratio, careful):
        settings = override(override(DEFAULT_SETTINGS, first), second)
        assert (settings.memory_limit, settings.cpu_limit) == ("ratio", "raise-only")
    assert override(DEFAULT_SETTINGS, careful).memory_limit == "raise-only"
    assert (
        override(parse_settings("profile=careful"), (("profile", "default"),)).max_decrease is None
    )


@pytest.mark.parametrize(
    "text",
    [
        "max-decrease=30",
        "max-decrease=0%",
        "max-decrease=nan%",
        "probation-passes=0",
        "max-growth=0.5",
    ],
)
def test_a_bad_value_is_refused_by_name(text):
    with pytest.raises(ValueError, match=text.partition("=")[0]):
        parse_settings(text)


@pytest.mark.parametrize(
    "guard, pod",
    [("heap", {"args": ["-Xmx1g"]}), ("read-at-start", {"env": [FROM_LIMIT]}), ("peak", {})],
)
async def test_each_floor_can_be_switched_off(guard, pod):
    things = [peak("1Gi")] if guard == "peak" else []
    for flags, low in ([], False), ([f"--disable-guards={guard}"], True):
        world = await settled(
            app("2Gi", "2Gi", **pod), "250Mi", "InPlace", things=things, flags=flags
        )
        assert (memory(world)[1] == 250) == low
