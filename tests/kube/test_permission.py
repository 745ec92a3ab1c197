import pytest

from vpa.kube.permission import NamespacedPermission, Permission


def denied(clock, times=1):
    permission = Permission("patch things", needed_for="a feature", clock=clock)
    for _ in range(times):
        permission.note_denial()
    return permission


def test_one_moments_denials_count_as_one(clock):
    permission = denied(clock, times=20)
    assert not permission.worth_trying
    clock.at += 5
    assert permission.worth_trying


def test_a_lasting_denial_is_tried_every_five_minutes(clock):
    permission = denied(clock)
    for _ in range(20):
        clock.at += permission.pause
        permission.note_denial()
    assert permission.pause == 300


def test_a_denial_that_has_ended_is_not_held_against_it(clock, caplog):
    permission = denied(clock)
    permission.note_success()
    assert permission.worth_trying
    clock.at += 240
    permission.note_denial()
    assert (permission.pause, len(caplog.records)) == (5, 1)


NAMESPACES = [f"n{number}" for number in range(1000)]


@pytest.fixture
def run_pass(clock):
    """A minute on, it has a write for each namespace. Gives those in which it was sent."""
    permission = NamespacedPermission("patch things", needed_for="a feature", clock=clock)

    def run_pass(granted=(), namespaces=NAMESPACES):
        clock.at += 60
        tried = []
        for namespace in filter(permission.worth_trying, namespaces):
            tried.append(namespace)
            (permission.note_success if namespace in granted else permission.note_denial)(namespace)
        return tried

    return run_pass


def test_denied_everywhere_it_warns_once_and_all_take_turns(run_pass, caplog):
    assert [len(run_pass()) for _ in range(5)] == [1000, 1000, 1000, 0, 1000]
    later = [run_pass() for _ in range(130)]
    assert max(map(len, later)) <= 11
    assert {each for tried in later[:105] for each in tried} == set(NAMESPACES)
    assert len(caplog.records) == 1


def test_the_one_namespace_that_grants_it_is_never_paused(run_pass):
    assert all("n999" in run_pass({"n999"}) for _ in range(5))


def test_a_grant_for_all_is_used_everywhere_within_minutes(run_pass):
    for _ in range(5):
        run_pass()
    for _ in range(5):
        run_pass(set(NAMESPACES))
    assert run_pass(set(NAMESPACES)) == NAMESPACES


@pytest.mark.parametrize("minutes_before", [0, 10])
def test_a_passing_denial_does_not_wait_behind_the_lasting_ones(run_pass, minutes_before):
    for _ in range(minutes_before):
        run_pass({"n999"})
    run_pass()
    run_pass()
    assert "n999" in run_pass({"n999"})


def test_the_end_of_a_passing_denial_leaves_the_others_their_turns(run_pass):
    counts = [len(run_pass({"n999"} if minute % 10 else ())) for minute in range(40)]
    assert max(counts[5:]) <= 12


def test_one_namespace_is_tried_ever_more_rarely(run_pass):
    tried = [minute for minute in range(20) if run_pass(namespaces=["n"])]
    assert tried == [0, 1, 2, 4, 8, 13, 18]


def test_a_namespace_that_is_no_longer_written_to_is_forgotten(run_pass):
    run_pass(namespaces=["gone"])
    for _ in range(130):
        run_pass(namespaces=["n"])
    assert [run_pass(namespaces=["gone"]) for _ in range(2)] == [["gone"], ["gone"]]
