"""A part of the simulation in `hidden_needs`, small enough for each run of the tests."""

from tests.support.scenario import UNWATCHED
from tests.updater.hidden_needs import AT_START, LATE, faults, simulate


async def test_one_replica_at_most_is_harmed_and_each_workload_ends_near_its_need():
    found = faults(await simulate(25, 1))
    # Such a size is tried only on a new pod, which this mode never makes.
    large = found.pop("ends above 1.5 times its need")
    assert all(each.mode == "InPlace" and each.app.failure in AT_START for each in large)
    assert found == {fault: [] for fault in found}


async def test_those_that_fail_after_their_probation_come_back_too():
    found = faults(await simulate(10, 1, after=LATE))
    assert (found["ends below its need"], found["ends with a pod down"]) == ([], [])


async def test_without_the_guards_it_finds_the_faults():
    found = faults(await simulate(6, 1, UNWATCHED))
    assert found["more than one replica harmed by one size"] and found["ends below its need"]
