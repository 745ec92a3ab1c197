"""The setting `replace-by: rollout`, from the patch to the end of probation."""

import json
from pathlib import Path

import pytest

from tests.support.applications import GIB, MIB, App
from tests.support.deployments import Deployments
from tests.support.objects import advice, node, requests
from tests.support.overrides import journal, order
from tests.support.scenario import PATIENCE_PASSES, annotate
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.model.deployment import RESTARTED_ANNOTATION
from vpa.sandbox.manifests import container

LARGE = container(cpu="100m", memory="1Gi", memory_limit="1Gi")
SHRINK = {"advised": [advice(cpu="100m", memory="400Mi")]}
KUBECTL_RESTART = {"kubectl.kubernetes.io/restartedAt": "2026-03-02T16:11:00Z"}


def cpus(world):
    return [requests(pod)["cpu"] for pod in world.of()]


def steps(world, step):
    return world.registry.get_sample_value("snug_updater_rollouts_total", {"step": step})


def events(world, reason):
    return [message for said, message in world.said if said == reason]


async def run(world, passes, *, restarts=False):
    for _ in range(passes):
        await world.step()
        if restarts:
            world.restart()


def never_ready(world):
    old = world.of()
    world.trouble = lambda pod: "" if pod in old else "down"


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("replicas", [1, 3])
async def test_pods_are_replaced_by_one_rollout_with_none_missing(replicas, restarts):
    world = Deployments().start(replicas=replicas, vpa={"updatePolicy": {"minReplicas": 5}})
    await run(world, 1, restarts=restarts)
    assert (world.reason(), journal(world)) == (
        "InProgress",
        [("Advice", "Rollout", replicas, "InProgress")],
    )
    await run(world, 12, restarts=restarts)
    assert (cpus(world), world.fewest_ready["web"]) == (["500m"] * replicas, replicas)
    assert (len(world.patches), world.evictions["web"], world.reason()) == (1, 0, "UpToDate")
    assert journal(world) == [("Advice", "Rollout", replicas, "Done")]
    assert "deploymentRollout" not in world.record()
    (said,) = events(world, "RolloutStarted")
    assert "app cpu 100m -> 500m" in said
    assert restarts or steps(world, "Started") == 1


async def test_a_resize_comes_first():
    world = Deployments().start(mode="InPlaceOrRecreate")
    await world.step(3)
    assert (cpus(world), world.patches) == (["500m"], [])


async def test_what_cannot_be_resized_is_rolled_out():
    world = Deployments().start(container(), mode="InPlaceOrRecreate")
    await world.run_times(1)
    assert (len(world.patches), world.resized) == (1, [])


def setting(name, value):
    def give(world):
        annotate(world.vpas["web"], {f"snug.vpa/{name}": value})
        world.put(world.vpas["web"])

    return give


def last_pod_objects(world):
    annotate(world.of()[-1], {"karpenter.sh/do-not-disrupt": "true"})
    world.put(world.of()[-1])


def stale(world):
    world.vpas["web"]["status"]["conditions"] = [{"type": "UsageAvailable", "status": "False"}]
    world.put(world.vpas["web"])


HOLDS = {
    "Stopped": lambda world: order(world, "Stop"),
    "Paused": setting("paused", "true"),
    "DryRun": setting("dry-run", "true"),
    "OptedOut": setting("opt-out", "true"),
    "ScheduledBudget": setting("disruption-budgets", '[{"pods": "0"}]'),
    "DoNotEvict": last_pod_objects,
    "StaleAdvice": stale,
    "WebhookUnreachable": lambda world: setattr(world, "lease_age", 3600),
}


@pytest.mark.parametrize("reason", HOLDS)
async def test_what_holds_an_eviction_holds_a_rollout(reason):
    world = Deployments().start(replicas=2, vpa={"updatePolicy": {"minReplicas": 3}})
    HOLDS[reason](world)
    await world.step(2)
    assert (world.patches, world.reason()) == ([], reason)


@pytest.mark.parametrize("flag", ["--eviction-rate-limit=0.001", "--max-pods-in-flight=1"])
async def test_it_shares_the_limits_of_evictions(flag):
    world = Deployments(flag).start()
    never_ready(world)
    await world.step()
    world.workload("other")
    assert (len(world.patches), await world.run()) == (1, [])
    assert world.reason("other") in ("RateLimit", "ClusterBudget")


def unschedulable(world):
    world.schedulable = False


def refused(world):
    world.refusal = "denied by a policy"


def unsized(world):
    world.webhook_is_called = False


FAILURES = {"NotReady": never_ready, "Unschedulable": unschedulable, "Refused": refused}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("reason", FAILURES)
async def test_a_new_pod_that_fails_leaves_all_as_it_was(reason, restarts):
    world = Deployments().start()
    world.annotate_template(KUBECTL_RESTART | {RESTARTED_ANNOTATION: "earlier"})
    world.owners["web"]["spec"]["template"] = template = world.template
    (old,) = world.of()
    FAILURES[reason](world)
    await run(world, PATIENCE_PASSES, restarts=restarts)
    assert len(world.patches) == 1
    await run(world, 30, restarts=restarts)
    assert (world.patches[1:], world.template, world.of()) == (["earlier"], template, [old])
    assert (world.fewest_ready["web"], world.evictions["web"], world.reason()) == (1, 0, reason)
    assert journal(world) == [("Advice", "Rollout", 1, "Failed")]
    assert len(events(world, "RolloutUndone")) == 1
    assert requests(await world.admitted())["cpu"] == ("500m" if reason == "NotReady" else "100m")


async def test_each_failure_doubles_the_wait():
    world = Deployments().start()
    template = world.template
    never_ready(world)
    await world.until(lambda: len(world.patches) == 2)
    assert (world.template, steps(world, "Undone")) == (template, 1)
    assert await world.until(lambda: len(world.patches) == 3, 500) == 120
    await world.until(lambda: len(world.patches) == 4)
    assert await world.until(lambda: len(world.patches) == 5, 500) == 240


async def test_the_deployment_says_how_long_a_start_may_take():
    world = Deployments().start(spec={"progressDeadlineSeconds": 1800})
    never_ready(world)
    await world.step(25)
    world.trouble = lambda _: ""
    await world.step(3)
    assert (len(world.patches), cpus(world), world.reason()) == (1, ["500m"], "UpToDate")


async def test_a_rollout_that_its_controller_gives_up_on_is_undone():
    world = Deployments().start()
    never_ready(world)
    await world.step(2)
    stalled = {"type": "Progressing", "status": "False", "message": "it has timed out"}
    world.edit({"status": {"conditions": [stalled]}})
    await world.step()
    assert world.patches[1:] == [None]
    assert "it has timed out" in world.condition()["message"]


async def test_a_pod_that_comes_unsized_ends_it():
    world = Deployments().start()
    unsized(world)
    await world.step(60)
    assert (len(events(world, "RolloutStarted")), world.reason()) == (1, "NoEffect")
    assert world.fewest_ready["web"] == 1


async def test_an_annotation_that_something_removes_is_not_put_back_again_and_again():
    world = Deployments().start()
    for _ in range(30):
        await world.step()
        world.annotate_template({RESTARTED_ANNOTATION: None})
    assert (len(world.patches), world.reason()) == (1, "NoEffect")


async def test_a_size_that_something_undoes_is_no_endless_series():
    world = Deployments().start()
    for _ in range(60):
        await world.step()
        if world.reason() == "UpToDate":
            (pod,) = world.of()
            requests(pod)["cpu"] = "100m"
            world.put(pod)
    assert (len(world.patches), world.reason()) == (2, "EvictionLoop")


async def test_a_template_that_someone_has_changed_since_is_theirs():
    world = Deployments().start()
    never_ready(world)
    await world.step(2)
    world.annotate_template(KUBECTL_RESTART)
    template = world.template
    await world.step(30)
    assert (len(world.patches), world.template) == (1, template)


async def test_an_undo_does_not_go_by_a_stale_cache():
    world = Deployments().start()
    never_ready(world)
    await world.step(3)
    world.frozen.add("Deployment")
    world.edit({"spec": {"template": {"spec": {"serviceAccountName": "theirs"}}}})
    await world.run_times(20)
    assert (len(world.patches), world.reason()) == (1, "NotReady")


async def test_an_undo_waits_for_the_end_of_a_stop():
    world = Deployments().start()
    never_ready(world)
    await world.step(2)
    stop = order(world, "Stop")
    await world.step(20)
    assert len(world.patches) == 1
    world.remove(stop)
    await world.step()
    assert world.patches[1:] == [None]


async def test_kubectls_restart_still_ends_a_back_off():
    world = Deployments().start()
    refused(world)
    await world.step(20)
    assert "backOff" in world.record()
    world.refusal = ""
    world.annotate_template(KUBECTL_RESTART)
    await world.step(4)
    assert (cpus(world), world.reason(), len(world.patches)) == (["500m"], "UpToDate", 2)


@pytest.mark.parametrize("stored", [True, False], ids=["stored", "not stored"])
@pytest.mark.parametrize("status", [0, 504])
async def test_a_lost_answer_makes_for_one_rollout(stored, status):
    world = Deployments().start()

    def unanswered(request):
        assert world.record()["deploymentRollout"]["restartedAt"]
        world.client.answers["PATCH", "/deployments/web"] = world.store_patch
        if stored:
            world.store_patch(request)
        return ApiError(status, "no answer")

    world.client.answers["PATCH", "/deployments/web"] = unanswered
    await run(world, 10, restarts=True)
    assert (len(world.patches), cpus(world)) == (1, ["500m"])
    assert [each[3] for each in journal(world)] == ["Withdrawn", "Done"][stored:]


async def test_a_watch_that_lags_makes_for_one_rollout():
    world = Deployments().start()
    world.frozen |= {"Deployment", "ReplicaSet", "Pod"}
    await world.run_times(10)
    assert len(world.patches) == 1


async def test_a_patch_that_is_refused_is_reported_and_leaves_nothing_behind():
    world = Deployments("--min-replicas=1").start()
    world.client.answers["PATCH", "/deployments/web"] = ApiError(403, "a policy forbids it")
    assert (await world.run(), world.reason()) == ([], "RequestFailed")
    assert "a policy forbids it" in world.condition()["message"]
    assert not world.record().keys() & {"deploymentRollout", "journal", "rounds"}


async def test_nothing_is_patched_that_the_record_does_not_have():
    world = Deployments().start()
    world.client.answers["PATCH", f"/{STATE.plural}/web"] = ApiError(500, "etcd is away")
    await world.step(2)
    assert (world.patches, world.reason()) == ([], "RequestFailed")


async def test_a_smaller_size_is_on_probation_after_its_rollout():
    world = Deployments().start(LARGE, **SHRINK)
    await world.step(4)
    assert (world.sizes(), world.reason()) == ([400 * MIB], "Probation")
    await world.step(5)
    assert (world.reason(), journal(world)) == ("UpToDate", [("Advice", "Rollout", 1, "Done")])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("failure", ["sick", "killed"])
async def test_a_pod_that_is_harmed_later_is_rolled_back_by_a_rollout(failure, restarts):
    app = App(900 * MIB, failure, after=4)
    world = Deployments().start(LARGE, app, vpa={"updatePolicy": {"minReplicas": 2}}, **SHRINK)
    await run(world, 20, restarts=restarts)
    assert (world.sizes(), world.ready(), world.reason()) == ([GIB], 1, "RolledBack")
    assert (len(world.patches), world.evictions["web"]) == (2, 0)
    assert journal(world) == [
        ("Advice", "Rollout", 1, "RolledBack"),
        ("Rollback", "Rollout", 1, "Done"),
    ]
    assert world.record()["probation"]["failedSizes"]


async def test_a_size_too_small_to_start_at_never_serves_and_the_next_try_goes_halfway():
    cpu = container(cpu="1", memory="200Mi")
    app, advised = App(400, "unstartable", "cpu"), [advice(cpu="100m", memory="200Mi")]
    world = Deployments().start(cpu, app, advised=advised)
    template = world.template
    await world.step(6)
    assert (cpus(world), world.template, world.reason()) == (["1"], template, "RolledBack")
    await world.step(130)
    assert (cpus(world), world.fewest_ready["web"]) == (["550m"], 1)


async def test_a_rescue_that_falls_short_does_not_wait_for_the_deadline():
    app, enough = App(3 * GIB, "killed", after=0), advice(cpu="100m", memory="4Gi")
    world = Deployments().start(LARGE, app, advised=[advice(cpu="100m", memory="1Gi")])
    await world.step(2)
    world.advise(advice(cpu="100m", memory="2Gi"))
    await world.until(lambda: world.patches, 3)
    world.advise(enough)
    await world.until(world.ready, 5)
    await world.step()
    assert world.sizes() == [4 * GIB]


async def test_a_rollback_that_does_not_start_either_is_no_endless_series():
    world = Deployments().start(LARGE, vpa={"updatePolicy": {"minReplicas": 2}}, **SHRINK)
    await world.step(4)
    world.apps["web"].outage = "down"
    await world.step(100)
    assert len(events(world, "RolloutStarted")) == 2


async def test_of_several_replicas_one_is_evicted_to_try_a_smaller_size_and_the_rest_roll():
    world = Deployments().start(LARGE, replicas=3, **SHRINK)
    await world.step(25)
    assert (world.sizes(), world.patches) == ([400 * MIB, GIB, GIB], [])
    assert world.reason() == "Probation"
    await world.step(15)
    assert (world.sizes(), len(world.patches), world.evictions["web"]) == ([400 * MIB] * 3, 1, 1)
    assert journal(world) == [("Advice", "Mixed", 3, "Done")]


@pytest.mark.parametrize("after", [2, 15], ids=["on probation", "after it"])
async def test_a_harmful_size_reaches_one_of_several_replicas(after):
    world = Deployments().start(LARGE, App(900 * MIB, after=after), replicas=3, **SHRINK)
    await world.step(30)
    assert (world.sizes(), [len(each) for each in world.harmed["web"].values()]) == ([GIB] * 3, [1])


async def test_no_rollout_spreads_a_second_try_that_was_not_foreseen():
    world = Deployments().start(LARGE, App(600 * MIB, after=1), replicas=2, **SHRINK)
    await world.step(170)
    assert sorted(world.harmed["web"]) == [400 * MIB, 556 * MIB]
    assert not events(world, "RolloutUndone")


async def test_replicas_that_may_not_be_evicted_try_no_smaller_size():
    world = Deployments().start(
        LARGE, replicas=2, vpa={"updatePolicy": {"minReplicas": 3}}, **SHRINK
    )
    await world.step(3)
    assert (world.sizes(), world.reason()) == ([GIB] * 2, "TooFewReplicas")
    assert "a smaller size that none has tried" in world.condition()["message"]


async def test_a_revert_goes_by_rollout_too():
    world = Deployments().start()
    await world.step(4)
    order(world, "Revert", "web")
    await world.step(10)
    assert (cpus(world), world.reason(), world.fewest_ready["web"]) == (["100m"], "Reverted", 1)
    assert journal(world)[-1] == ("Revert", "Rollout", 1, "Done")


async def test_two_surges_do_not_count_on_the_same_room():
    world = Deployments().start()
    world.put(node("node-1", cpu="1100m"))
    world.workload("other", replicas=2, advised=[advice(cpu="450m", memory="200Mi")])
    world.client.answers["GET", "/configmaps/cluster-autoscaler-status"] = ApiError(404, "none")
    assert (await world.run(), len(world.patches), world.reason("other")) == ([], 1, "NoRoom")


async def test_replicas_that_fit_only_without_a_surge_are_evicted():
    world = Deployments().start(replicas=3)
    world.put(node("node-1", cpu="1550m"))
    world.client.answers["GET", "/configmaps/cluster-autoscaler-status"] = ApiError(404, "none")
    await world.step(10)
    assert (cpus(world), world.reason()) == (["500m"] * 3, "UpToDate")
    assert (world.patches, world.evictions["web"]) == ([], 3)


async def test_an_undo_that_frees_room_neither_ends_the_back_off_nor_is_a_change():
    world = Deployments().start(replicas=3)
    await world.step()
    world.capacity = 900
    world.put(node("node-1", cpu="900m"))
    await world.step(40)
    assert (cpus(world), world.patches[1:]) == (["100m"] * 3, [None])
    assert "backOff" in world.record()
    assert journal(world) == [("Advice", "Rollout", 3, "Failed")]


async def paused_in_mid_rollout(container, app, advised, **more):
    world = Deployments().start(container, app, advised=[advised], **more)
    await world.step()
    world.edit({"spec": {"paused": True}})
    return world


async def test_a_paused_rollout_says_so_and_holds_all_but_a_rescue():
    more_cpu = advice(cpu="500m", memory="1Gi")
    world = await paused_in_mid_rollout(LARGE, App(), more_cpu, replicas=2)
    await world.step(3)
    assert "the Deployment is paused" in world.condition()["message"]
    world.advise(advice(cpu="500m", memory="2Gi"))
    await world.step(3)
    assert not world.evictions["web"]
    killed = world.of()[0]
    world.trouble = lambda pod: "down" if pod is killed else ""
    world.end(killed, "OOMKilled")
    await world.step(4)
    assert (sorted(world.sizes()), world.ready()) == ([GIB, GIB, 2 * GIB], 3)
    assert (world.evictions["web"], len(world.patches)) == (1, 1)


async def test_a_paused_rollout_does_not_hold_a_rollback():
    world = await paused_in_mid_rollout(LARGE, App(900 * MIB, after=2), *SHRINK["advised"])
    world.client.answers["PATCH", "/deployments/web"] = ApiError(409, "it has been modified")
    await world.step(10)
    assert (world.sizes(), world.ready(), world.fewest_ready["web"]) == ([GIB] * 2, 2, 1)


@pytest.mark.parametrize("passes, undone", [(1, False), (12, True)])
async def test_a_new_pod_that_has_been_ready_has_the_whole_deadline_again(passes, undone):
    world = Deployments().start(replicas=2)
    await world.step()
    world.edit({"spec": {"paused": True}})
    await world.step(15)
    new = world.of()[-1]
    world.trouble = lambda pod: "down" if pod is new else ""
    await world.step(passes)
    world.trouble = lambda _: ""
    await world.step(2)
    assert world.patches[1:] == [None] * undone


@pytest.mark.parametrize("status", [{"observedGeneration": 0}, {"updatedReplicas": 0}])
async def test_the_only_ready_pod_waits_for_an_obstacle_to_pass(status):
    world = Deployments().start(vpa={"updatePolicy": {"minReplicas": 1}})
    world.edit({"status": status})
    await world.step()
    assert "is the only Ready pod, and waits" in world.condition()["message"]
    await world.step(4)
    assert (cpus(world), world.evictions["web"], world.fewest_ready["web"]) == (["500m"], 0, 1)


async def test_the_only_ready_pod_outlasts_a_rollout_of_someone_elses_that_hangs():
    world = Deployments().start(vpa={"updatePolicy": {"minReplicas": 1}})
    never_ready(world)
    await world.step(2)
    world.annotate_template(KUBECTL_RESTART)
    await world.step(5)
    assert (world.evictions["web"], world.fewest_ready["web"]) == (0, 1)


async def test_a_scale_after_a_patch_that_was_lost_is_no_removal():
    world = Deployments().start(replicas=3)
    world.client.answers["PATCH", "/deployments/web"] = ApiError(500, "etcd is away")
    await world.step()
    world.client.answers["PATCH", "/deployments/web"] = world.store_patch
    world.edit({"spec": {"replicas": 2}})
    world.delete(world.members["web"].pop("web-2"))
    await world.step(12)
    assert (cpus(world), world.reason()) == (["500m"] * 2, "UpToDate")


@pytest.mark.parametrize("answered", [True, False], ids=["answered", "seen"])
async def test_a_restart_does_not_forget_that_the_annotation_was_there(answered):
    world = Deployments().start()
    never_ready(world)
    if not answered:
        world.client.answers["PATCH", "/deployments/web"] = lambda request: (
            world.store_patch(request) and ApiError(504, "no answer")
        )
    await run(world, 1 if answered else 2, restarts=True)
    world.annotate_template({RESTARTED_ANNOTATION: None})
    await world.step()
    assert world.reason() == "NoEffect"


async def test_an_undo_that_is_refused_is_told_of_until_it_gets_through():
    world = Deployments().start()
    never_ready(world)
    await world.step(2)
    world.client.answers["PATCH", "/deployments/web"] = ApiError(403, "a change freeze")
    await world.step(15)
    assert "could not be undone (a change freeze)" in world.condition()["message"]
    (said,) = events(world, "RolloutNotUndone")
    assert "a change freeze" in said
    world.client.answers["PATCH", "/deployments/web"] = world.store_patch
    await world.step()
    assert world.patches[1:] == [None]
    assert "freeze" not in world.condition()["message"]


async def test_a_failure_during_a_dry_run_keeps_its_back_off():
    world = Deployments().start()
    never_ready(world)
    await world.step(2)
    setting("dry-run", "true")(world)
    await run(world, 15, restarts=True)
    assert len(world.patches) == 1
    setting("dry-run", "false")(world)
    await world.step(5)
    assert (world.patches[1:], world.reason()) == ([None], "NotReady")
    assert journal(world) == [("Advice", "Rollout", 1, "Failed")]


async def test_a_stored_rollout_opens_and_is_undone():
    sample = Path(__file__).with_name("samples") / "state-v1alpha1-deployment-rollout.json"
    stored = json.loads(sample.read_text())
    world = Deployments().start(replicas=0)
    world.put(*stored["objects"])
    world.clock.at = stored["now"]
    await world.updater.run_pass()
    (before,) = (each for each in stored["objects"] if each["kind"] == STATE.name)
    assert world.record().items() >= before["status"]["updater"].items()
    assert world.patches == [before["status"]["updater"]["deploymentRollout"]["earlierRestartedAt"]]
