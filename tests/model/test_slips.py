"""Unit slips, wherever a size can be given."""

import pytest

from tests.cli.running import one_line, run
from tests.support.objects import requests
from tests.support.offline import flags_from
from tests.support.reviews import admit
from tests.support.scenario import NS, Scenario
from updater.flags import Flags
from vpa.model.quantity import Quantity, parse_quantity
from vpa.model.settings import Settings, parse_settings
from vpa.runtime.errors import UsageError
from vpa.sandbox import manifests

SIZES = [
    each.alias for each in Settings.model_fields.values() if each.annotation == Quantity | None
]
MEANT = {
    "memory-limit-ceiling=512m": "512m is 0.512 bytes; did you mean 512Mi?",
    "memory-limit-ceiling=2048": "2048 is 2,048 bytes; did you mean 2048Mi?",
    "memory-limit-ceiling=2000m": "did you mean 2000Mi?",
    "memory-limit-ceiling=4Mi": "did you mean 4Gi?",
    "memory-limit-floor=1.5": "did you mean 1.5Gi?",
    "memory-limit-floor=64": "did you mean 64Mi or 64Gi?",
    "memory-limit-floor=2GB": "did you mean 2Gi?",
    "memory-limit-headroom=512Ki": "did you mean 512Mi?",
    "cpu-limit-floor=100": "100 is 100 cores; did you mean 100m?",
    "cpu-limit-headroom=500Mi": "did you mean 500m?",
    "cpu-limit-ceiling=2000": "did you mean 2000m?",
    "cpu-limit-ceiling=500M": "did you mean 500m?",
    "cpu-limit-ceiling=0.5m": "did you mean 0.5?",
}


@pytest.mark.parametrize("setting, ending", MEANT.items(), ids=MEANT)
def test_the_message_says_what_was_meant(setting, ending):
    with pytest.raises(UsageError) as caught:
        flags_from(Flags, {"settings": setting})
    assert str(caught.value).endswith(ending)


def test_no_setting_that_takes_a_size_takes_a_bare_2048():
    assert len(SIZES) >= 6
    for name in SIZES:
        with pytest.raises(ValueError, match=f"{name}: .*did you mean 2048"):
            parse_settings(f"{name}=2048")


@pytest.mark.parametrize(
    "name, text",
    [
        *[("memory-limit-ceiling", t) for t in ("1.2Gi", "1288490188800m", "536870912", "1e9")],
        ("memory-limit-headroom", "1M"),
        *[("cpu-limit-ceiling", text) for text in ("1m", "0.5", "128")],
        ("cpu-limit-floor", "64"),
    ],
)
def test_what_can_be_meant_is_taken(name, text):
    assert getattr(parse_settings(f"{name}={text}"), name.replace("-", "_")) == parse_quantity(text)


@pytest.mark.parametrize(
    "node, meant",
    [
        ("cpu=16,memory=64", "64Gi"),
        ("cpu=16,memory=64Mi", "64Gi"),
        ("cpu=7910,memory=1Ti", "7910m"),
    ],
)
def test_the_largest_node(node, meant):
    with pytest.raises(UsageError, match=f"--largest-node.*{meant}"):
        flags_from(Flags, {"largest-node": node})


def test_an_option_of_the_report(tmp_path):
    words = ["--prometheus-address=http://127.0.0.1:1"]
    words += ["--container-recommendation-max-allowed-memory=512m"]
    assert "did you mean 512Mi?" in one_line(run(tmp_path / "absent", "report", *words), 2)


def capped(memory):
    return [{"containerName": "*", "maxAllowed": {"memory": memory}}]


@pytest.mark.parametrize("text", ["512m", "2048"])
@pytest.mark.parametrize("place", ["annotation", "maxAllowed"])
async def test_the_webhook_refuses_a_new_one(place, text):
    vpa = manifests.vpa(NS, "web", container_policies=capped("1Gi"))
    if place == "annotation":
        vpa["metadata"]["annotations"] = {"snug.vpa/memory-limit-ceiling": text}
    else:
        vpa["spec"]["resourcePolicy"]["containerPolicies"] = capped(text)
    response, _ = await admit(Scenario().reviewer, vpa)
    assert not response["allowed"]
    assert f"did you mean {text.removesuffix('m')}Mi?" in response["status"]["message"]


@pytest.mark.parametrize("slip", ["512m", 2048])
@pytest.mark.parametrize("place", ["annotation", "policy", "maxAllowed"])
async def test_a_stored_one_changes_no_pod(place, slip):
    world = Scenario()
    if place == "policy":
        spec = {"settings": {"memory-limit-ceiling": slip}}
        world.put({"kind": "AutoscalingPolicy", "metadata": {"name": "all"}, "spec": spec})
    world.workload(
        "web",
        manifests.container(cpu="100m", memory="1Gi"),
        settings={"memory-limit-ceiling": str(slip)} if place == "annotation" else {},
        vpa={"container_policies": capped(slip if place == "maxAllowed" else "8Gi")},
    )
    assert (await world.run(), world.reason()) == ([], "InvalidSettings")
    assert "did you mean" in world.condition()["message"]
    assert requests(await world.admitted()) == {"cpu": "100m", "memory": "1Gi"}


@pytest.mark.parametrize(
    "idle", [{"controlledResources": ["cpu"]}, {"containerName": "x", "mode": "Off"}]
)
async def test_a_stored_one_that_has_no_effect_holds_nothing(idle):
    world = Scenario()
    world.workload(vpa={"container_policies": [capped(2048)[0] | idle]})
    assert len(await world.run()) == 1
