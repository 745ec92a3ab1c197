"""A record that the recommender has created before the updater wrote to it."""

import json
from pathlib import Path

from tests.support.scenario import NS, Scenario
from vpa.kube.kinds import STATE
from vpa.model.times import HOUR

RELEASED = json.loads((Path(__file__).with_name("samples") / "conditions.json").read_text())
PEAKS_ONLY = {
    "apiVersion": STATE.api_version,
    "kind": STATE.name,
    "metadata": {"namespace": NS, "name": "web"},
    "status": {"recommender": {"memoryPeaks": {"app": "100Mi"}}},
}


async def test_a_back_off_is_still_taken_over_from_the_conditions():
    world = Scenario()
    world.workload()
    world.vpas["web"]["status"]["conditions"] = RELEASED["NoEffect"]
    world.put(world.vpas["web"], PEAKS_ONLY)
    assert await world.run_times(3) == []
    assert world.record()["backOff"]["reason"] == "NoEffect"


async def test_for_a_vpa_in_mode_off_it_is_left_alone_until_the_vpa_is_gone():
    world = Scenario()
    world.workload(mode="Off")
    world.put(PEAKS_ONLY)

    async def requests_in_an_hour():
        seen = []
        for _ in range(2):
            await world.run()
            seen += [r.method for r in world.client.requests if STATE.plural in r.path]
            world.clock.at += HOUR
        return seen

    assert await requests_in_an_hour() == []
    world.remove(world.vpas["web"])
    assert await requests_in_an_hour() == ["DELETE"]
