"""The benchmarks' stand-in must put the programs to work, or its figures would flatter them."""

from collections import Counter

import pytest

from bench.fleet import objects, programs, staging
from bench.fleet.history import day_of_checkpoints
from bench.fleet.offline import DirectClient, MovedClock, join
from bench.fleet.stand_in import StandIn
from recommender.flags import Flags as RecommenderFlags
from recommender.loop import Recommender
from tests.support.offline import flags_from
from updater.flags import Flags as UpdaterFlags
from updater.loop import Updater
from vpa.model.reasons import Reason
from vpa.model.status import APPLIED, LOW_CONFIDENCE
from vpa.sandbox import SandboxError

FITS, MISFIT = objects.Member("a", 48), objects.Member("a", 49)


async def test_a_day_of_history_gives_advice_that_replaces_only_the_misfits_pods():
    clock = MovedClock()
    stand_in = StandIn(2, clock.now)
    client, contexts = DirectClient(stand_in), []
    for member in (FITS, MISFIT):
        await staging.apply(client, [objects.deployment(member, 4), objects.vpa(member)])
    await staging.apply(client, [objects.demanding_vpa(MISFIT)])
    before = set(stand_in.stored["pods"])
    await staging.apply(client, day_of_checkpoints(sorted(before), now=clock.at))

    def updater(context):
        contexts.append(context)
        return Updater(
            flags_from(UpdaterFlags, {"use-admission-controller-status": "false"}), context
        )

    running = [
        await join(stand_in, clock, lambda context: Recommender(RecommenderFlags(), context)),
        await join(stand_in, clock, updater),
    ]
    for _ in range(5):
        clock.at += 60
        for program in running:
            await program.run_pass()
    gone = before - set(stand_in.stored["pods"])
    assert Counter(objects.number_of(name) for _, name in gone) == {MISFIT.number: 4}
    for vpa in contexts[0].cluster.autoscalers:
        assert vpa.status.condition(APPLIED).reason == Reason.UP_TO_DATE
        assert vpa.status.says(LOW_CONFIDENCE, False)


def test_the_commands_may_have_upstreams_names(tmp_path):
    (tmp_path / "updater").touch()
    assert programs.find(tmp_path, "updater") == tmp_path / "updater"
    with pytest.raises(SandboxError, match="neither vpa-recommender nor recommender"):
        programs.find(tmp_path, "recommender")
