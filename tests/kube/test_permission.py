from vpa.kube.permission import Permission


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
