"""The API server is away, overloaded, silent or forgetful of a token."""

from contextlib import ExitStack
from functools import partial

import pytest

from tests.cluster.stage import VPA, is_ready
from tests.faults.rig import TOKEN_HOLDER
from tests.faults.scene import CHECKPOINT, FLOOR_MIB, KILLABLE, LEARNED, NOBODYS
from tests.support.installed import LEASES
from tests.support.objects import advice, recommendation
from vpa.sandbox import wait_for

GROWN = {"cpu": "500m"}
FAILURES = "failed_eviction_attempts_total"
CHANGED = r'held_total\{reason="InProgress"'
LAPSED, RENEWED = "Writing nothing until the Lease is renewed", "Leading again"


def wait_for_watches(program, watched):
    wait_for(f"the {program.name}'s watches", lambda: program.proxy.watching() >= watched)


def wait_for_renewal(program):
    """Two, since the first may have begun so long ago that it has run out already."""
    answered, before = program.proxy.answered, len(program.proxy.answered)
    wait_for(
        f"the {program.name} to renew its Lease",
        lambda: sum(a.line.startswith("PUT") and a.status == 200 for a in answered[before:]) >= 2,
    )


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "1"}], ids=["bare", "Retry-After"])
def test_too_many_requests(scene, rig, headers):
    scene.learn()
    watched = {program: program.proxy.watching() for program in rig.programs}
    with ExitStack() as stack:
        faults = [stack.enter_context(p.proxy.refusing("", 429, headers)) for p in rig.programs]
        wait_for("refusals", lambda: all("watch=true" in str(each.hits) for each in faults))
        scene.switch("Recreate")
        scene.blank_status()
        rig.recommender.let_pass(0)
        assert (scene.target(), scene.evicted()) == (None, 0)
    for program in rig.programs:
        wait_for_watches(program, watched[program])
    wait_for_renewal(rig.recommender)
    rig.recommender.let_pass(2)
    assert scene.target() == LEARNED
    scene.wait_for_a_beat()
    scene.assert_updater_resumes()
    scene.assert_rolls_out(LEARNED)
    scene.assert_advice_never_fell()


def test_refused_evictions_start_no_back_off(scene, rig):
    scene.deploy()
    with rig.updater.proxy.refusing("/eviction", 429, {"Retry-After": "1"}):
        scene.advise(recommenders=NOBODYS)
        scene.wait_for_reason("RequestFailed")
        scene.assert_left_alone()
    scene.assert_updater_resumes()
    scene.assert_rolls_out(GROWN)


def test_an_eviction_whose_answer_is_lost_is_not_followed_by_another(scene, rig):
    scene.deploy()
    proxy = rig.updater.proxy
    # Neither the answer nor the watch tells the updater that the pod has gone.
    with proxy.freezing("pods"), proxy.losing_answers("/eviction") as lost:
        scene.advise(recommenders=NOBODYS)
        wait_for("an eviction", lambda: lost.hits)
        rig.updater.let_pass(3)
        assert (len(lost.hits), scene.evicted()) == (1, 1)
    scene.assert_rolls_out(GROWN)


def assert_holds_back_only_for(scene, frozen):
    """By its caches nothing is in the updater's way, so it must have asked the API server."""
    updater = scene.rig.updater
    wait_for("news to be lost", lambda: frozen.hits)
    updater.let_pass(0)
    before = updater.total(CHANGED)
    scene.unblock()
    scene.assert_left_alone()
    assert updater.total(CHANGED) > before


@pytest.mark.parametrize("news", ["mode Off", "other advice"])
def test_a_half_open_watch_on_vpas(scene, rig, news):
    def advise(cpu):
        status = {"status": recommendation(advice(cpu=cpu, memory="200Mi"))}
        scene.sandbox.patch(VPA, "web", scene.namespace, status, subresource="status")

    scene.deploy()
    scene.block()
    watched = rig.updater.proxy.watching()
    with rig.updater.proxy.freezing("verticalpodautoscalers") as frozen:
        scene.switch("Off", recommenders=NOBODYS) if news == "mode Off" else advise("100m")
        assert_holds_back_only_for(scene, frozen)
        scene.switch("Recreate", recommenders=NOBODYS)
        advise("700m")
    wait_for_watches(rig.updater, watched)
    scene.assert_updater_resumes()
    scene.assert_rolls_out({"cpu": "700m"})


def test_a_half_open_watch_on_pods(scene, rig):
    scene.deploy()
    scene.block()
    watched, sick = rig.updater.proxy.watching(), min(scene.first_pods)
    with rig.updater.proxy.freezing("pods") as frozen:
        scene.sandbox.nodes.set_ready(scene.namespace, sick, ready=False)
        scene.wait_for_pods(
            "web", 2, lambda pod: is_ready(pod) != (pod["metadata"]["name"] == sick)
        )
        assert_holds_back_only_for(scene, frozen)
        scene.sandbox.nodes.set_ready(scene.namespace, sick)
    wait_for_watches(rig.updater, watched)
    scene.assert_updater_resumes()
    scene.assert_rolls_out(GROWN)


def test_a_kill_that_a_half_open_watch_hid_is_counted_later(scene, rig):
    scene.learn(KILLABLE)
    watched = rig.recommender.proxy.watching()
    with rig.recommender.proxy.freezing("pods"):
        scene.sandbox.nodes.oom_kill(scene.namespace, pod := min(scene.first_pods))
        scene.sandbox.delete("Pod", pod, scene.namespace)
        rig.recommender.let_pass(2)
        assert scene.target() == LEARNED
    wait_for_watches(rig.recommender, watched)
    rig.recommender.let_pass(2)
    assert scene.mib() >= FLOOR_MIB


def test_an_updater_that_cannot_renew_its_lease_waits(scene, rig):
    scene.deploy()
    updater = rig.updater
    with updater.logging(RENEWED), ExitStack() as stack:
        with updater.logging(LAPSED):
            stack.enter_context(updater.proxy.refusing(f"/leases/{LEASES['updater']}", 503))
        rig.recommender.let_pass(1)  # It keeps time while the updater makes no passes.
        before = updater.passes(), updater.total(FAILURES)
        scene.advise(recommenders=NOBODYS)
        rig.recommender.let_pass(4)
        assert (updater.passes(), updater.total(FAILURES)) == before
        assert (scene.evicted(), scene.condition()) == (0, {})
    scene.assert_updater_resumes()
    scene.assert_rolls_out(GROWN)


def test_a_restart_of_the_api_server(scene, rig, sandbox):
    scene.learn(KILLABLE)
    watched = {program: program.proxy.watching() for program in rig.programs}
    recommender, updater, failures = rig.recommender, rig.updater, rig.updater.total(FAILURES)
    with (
        recommender.logging(RENEWED),
        updater.logging(RENEWED),
        # So that only the recommender's memory holds the kill, and an exit would lose it for good.
        recommender.proxy.refusing("^(POST|PATCH) ", 503),
    ):
        with recommender.logging("Counted an OOM kill"):
            sandbox.nodes.oom_kill(scene.namespace, pod := min(scene.first_pods))
        sandbox.delete("Pod", pod, scene.namespace)
        wait_for("the pod to go", scene.evicted)
        try:
            with recommender.logging(LAPSED), updater.logging(LAPSED):
                sandbox.stop_api_server()
            assert all(each.process.endpoint.answers("/health-check") for each in rig.programs)
        finally:
            sandbox.start_api_server()
        # The controllers restart too, and a rollout that began without them would back off.
        sandbox.delete("Pod", max(scene.first_pods), scene.namespace)
        scene.start_counting(2)
        scene.switch("Recreate")
        assert scene.target() == LEARNED
    wait_for_watches(recommender, watched[recommender])
    recommender.let_pass(2)
    assert scene.mib() >= FLOOR_MIB
    assert '"floors"' in str(sandbox.list(CHECKPOINT, scene.namespace))
    wait_for_watches(updater, watched[updater])
    scene.wait_for_a_beat()
    scene.assert_updater_resumes()
    scene.assert_rolls_out(scene.target())
    scene.assert_advice_never_fell()
    assert updater.total(FAILURES) <= failures


def test_a_server_that_is_back_but_has_not_loaded_its_roles(scene, rig):
    """A real one forbids everything for some milliseconds, too few to be met in each test run."""
    scene.deploy()
    proxy, watched = rig.updater.proxy, rig.updater.proxy.watching()
    with proxy.refusing("/horizontalpodautoscalers", 503) as away:
        wait_for("an outage", lambda: len(away.hits) >= 5)
        scene.advise(recommenders=NOBODYS)
        away.refusal = (403, None)
        before = len(away.hits)
        wait_for("a refusal", lambda: len(away.hits) > before)
        rig.recommender.let_pass(4)  # It keeps time while the updater makes no passes.
        assert scene.evicted() == 0
    wait_for_watches(rig.updater, watched)
    scene.assert_updater_resumes()
    scene.assert_rolls_out(GROWN)


def test_a_moments_denial_of_a_resize_is_no_reason_to_evict(scene, rig):
    scene.deploy()
    with rig.updater.proxy.refusing("/resize", 403) as denied:
        scene.advise(mode="InPlaceOrRecreate", recommenders=NOBODYS)
        wait_for("a denial", lambda: denied.hits)
    scene.wait_for_size("web", 2, **GROWN)
    assert scene.evicted() == 0


def test_a_rotated_token(scene, rig, chart, sandbox):
    def goes_on_with(program, token):
        return any(each.token == token and each.status == 200 for each in program.proxy.answered)

    scene.learn()
    fresh = {program: chart.token(program.name) for program in rig.programs}
    for program, token in fresh.items():
        program.set_token(token)
    old = rig.updater.proxy.answered[0].token
    sandbox.delete("Secret", TOKEN_HOLDER, chart.namespace)
    # The API server believes a token for some seconds after it has been revoked.
    wait_for("the old token to be refused", lambda: rig.api_server_refuses(old))
    for program, token in fresh.items():
        wait_for(f"the {program.name}'s new token", partial(goes_on_with, program, token))
    wait_for_renewal(rig.recommender)
    scene.blank_status()
    rig.recommender.let_pass(2)
    assert scene.target() == LEARNED
    scene.switch("Recreate")
    scene.assert_updater_resumes()
    scene.assert_rolls_out(LEARNED)


def test_a_vpa_is_created_again_in_the_middle_of_the_updaters_pass(scene, rig):
    scene.deploy()
    scene.block()
    # The pass has chosen its pods by the time that it reads the webhook's Lease.
    with rig.updater.proxy.holding(f"/leases/{LEASES['admission']}") as held:
        wait_for("a pass to be held", lambda: held.hits)
        scene.unblock()
        scene.sandbox.delete(VPA, "web", scene.namespace)
        scene.advise(mode="Off", recommenders=NOBODYS)
    scene.assert_left_alone()
    assert scene.condition()["reason"] == "UpdateMode"
    scene.switch("Recreate", recommenders=NOBODYS)
    scene.assert_updater_resumes()
    scene.assert_rolls_out(GROWN)


def test_a_vpa_is_created_again_in_the_middle_of_the_recommenders_pass(scene, rig):
    scene.learn()
    with rig.recommender.proxy.holding(f"PATCH .*/{scene.namespace}/.*/status") as held:
        wait_for("a write to be held", lambda: held.hits)
        scene.sandbox.delete(VPA, "web", scene.namespace)
        cap = {"containerName": "*", "maxAllowed": {"cpu": "300m"}}
        uid = scene.switch("Off", container_policies=[cap])["metadata"]["uid"]
    rig.recommender.let_pass(2)
    assert scene.target() == LEARNED | {"cpu": "300m"}
    seen = rig.witness.advised[scene.namespace]
    new = wait_for("the witness", lambda: [vpa for vpa in seen if vpa.uid == uid])
    assert {str(vpa.status.advice["app"].target["cpu"]) for vpa in new} == {"300m"}
    scene.assert_advice_never_fell()
