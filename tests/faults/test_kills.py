"""`kill -9` or SIGTERM, and a new process in the place of the old one."""

import os
import random
import signal
import time

import pytest

from tests.faults.scene import CHECKPOINT, KILLABLE, LEARNED, NOBODYS
from tests.support.installed import LEASES
from vpa.sandbox import manifests, pod_script, wait_for

REPLICAS = 6
SLOW_TO_START = {pod_script.READY_AFTER: "0.3"}


def restart(program):
    program.start()
    program.wait_until_started()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("victim", ["recommender", "updater", "admission"])
def test_a_kill_in_the_middle_of_a_rollout(scene, rig, victim, seed):
    program, dice = getattr(rig, victim), random.Random(f"{victim} {seed}")
    scene.learn(replicas=REPLICAS, annotations=SLOW_TO_START)
    gone = rig.witness.gone[scene.namespace]
    evictions, pause = dice.randint(1, REPLICAS // 2), dice.uniform(0, 0.3)
    # However slow this process is, the rollout cannot end before the kill.
    spared = max(scene.first_pods)
    scene.protect(spared, True)
    scene.switch("Recreate")
    wait_for(f"{evictions} evictions", lambda: len(gone) >= evictions)
    time.sleep(pause)
    program.process.kill()
    scene.protect(spared, False)
    restart(program)
    # Pods that were on their way when the webhook died come back unsized, and go once more.
    scene.assert_rolls_out(LEARNED, most_unsized=REPLICAS // 2 if victim == "admission" else 0)
    scene.blank_status()
    rig.recommender.let_pass(2)
    assert scene.target() == LEARNED
    scene.assert_advice_never_fell()


def test_a_pod_that_a_dead_webhook_missed_holds_the_rollout_until_it_is_back(scene, rig):
    scene.deploy()
    rig.admission.process.kill()
    try:
        scene.advise(recommenders=NOBODYS)
        scene.wait_for_reason("NoEffect")
        rig.updater.let_pass(3)
        assert len(rig.witness.gone[scene.namespace]) == 1
    finally:
        restart(rig.admission)
    scene.wait_for_a_beat()
    rig.updater.let_pass(2)
    assert scene.condition()["reason"] != "NoEffect"
    scene.assert_rolls_out({"cpu": "500m"}, most_unsized=1)


def test_a_peak_and_an_oom_survive_a_kill_straight_after_they_show(scene, rig):
    def use(memory):
        scene.sandbox.usage.set(scene.namespace, "peak", cpu="500m", memory=memory)

    def targets():
        return scene.target(), scene.target("peak")

    scene.learn(KILLABLE)
    scene.sandbox.apply(
        manifests.deployment(scene.namespace, "peak", replicas=1),
        manifests.vpa(scene.namespace, "peak", mode="Off"),
    )
    use("1Gi")
    wait_for("advice", lambda: targets() == (LEARNED, LEARNED))
    scene.sandbox.nodes.oom_kill(scene.namespace, pod := min(scene.first_pods))
    use("3Gi")
    wait_for("more memory", lambda: LEARNED not in targets())
    rig.recommender.process.kill()
    raised = targets()
    use("400Mi")
    scene.sandbox.delete("Pod", pod, scene.namespace)
    scene.blank_status()
    scene.blank_status("peak")
    restart(rig.recommender)
    rig.recommender.let_pass(1)
    assert targets() == raised


def test_sigterm_saves_what_is_unsaved_before_the_lease_is_let_go(scene, rig):
    def holder():
        lease = scene.sandbox.get("Lease", LEASES["recommender"], "snug")
        return lease["spec"].get("holderIdentity")

    def samples():
        (checkpoint,) = scene.sandbox.list(CHECKPOINT, scene.namespace)
        return checkpoint["status"]["totalSamplesCount"]

    scene.learn()
    process = rig.recommender.process
    try:
        with rig.recommender.proxy.holding(f"PATCH .*/{scene.namespace}/.*checkpoints/") as held:
            wait_for("a routine checkpoint", lambda: held.hits)
            before = samples()
            os.kill(process.pid, signal.SIGTERM)
            wait_for("the last checkpoint", lambda: len(held.hits) > 1)
            assert holder()
        wait_for("the recommender to end", lambda: process.exit_code is not None)
        assert (process.exit_code, holder(), samples() > before) == (0, "", True)
    finally:
        process.kill()
        restart(rig.recommender)
