"""Limits that were raised while the container was stopped, one status at a time."""

import copy

import jsonpatch
import pytest

from tests.support.objects import advice, requests, restarts_for
from tests.support.scenario import BUDGET_SPENT, Scenario, annotate
from vpa.kube.client import ApiError
from vpa.model.pod import UNCONFIRMED_ANNOTATION
from vpa.sandbox.manifests import container

GATE = "--feature-gates=InPlace=true"
APP = container(cpu="1", memory="256Mi", memory_limit="256Mi")
MORE = advice(cpu="1", memory="400Mi")
A_BYTE_LESS, A_BYTE_MORE = str(400 * 2**20 - 1), str(400 * 2**20 + 1)


class CrashLoop(Scenario):
    """One pod that has been killed, and is stopped."""

    def __init__(self, *flags, mode="InPlace", app=APP, advised=MORE):
        super().__init__(GATE, *flags)
        (self.pod,) = self.workload("web", app, replicas=1, mode=mode, advised=[advised])
        self.client.answers["PATCH", "/resize"] = self._store_resize
        self.client.answers["PATCH", "/pods/web-0"] = self._store_annotations
        self.die()

    def die(self):
        self.clock.at += 5
        self.kill(self.pod, ago=0, running=False)
        self.report()

    def start(self):
        self.clock.at += 5
        self.pod["status"]["containerStatuses"][0]["state"] = {
            "running": {"startedAt": self.ago(0)}
        }
        self.put(self.pod)

    def report(self):
        resources = copy.deepcopy(self.pod["spec"]["containers"][0]["resources"])
        self.pod["status"]["containerStatuses"][0]["resources"] = resources
        self.put(self.pod)

    async def rescue(self):
        assert (await self.run(), self.resized) == ([], [self.pod])
        self.report()

    async def between_passes(self):
        """Gives the memory limit that is asked for afterwards."""
        await self.updater._reapplier.catch_up()
        return requests(self.pod, side="limits")["memory"]

    def _store_resize(self, request):
        jsonpatch.apply_patch(self.pod, request.body, in_place=True)
        self.put(self.pod)
        return {}

    def _store_annotations(self, request):
        annotate(self.pod, request.body["metadata"]["annotations"])
        self.put(self.pod)
        return {}


async def test_it_is_applied_again_the_moment_the_container_runs_and_only_once():
    world = CrashLoop()
    await world.rescue()
    assert await world.between_passes() == "400Mi"
    assert '"memory":"256Mi"' in world.pod["metadata"]["annotations"][UNCONFIRMED_ANNOTATION]
    world.start()
    assert await world.between_passes() == A_BYTE_MORE
    assert await world.run() == world.resized == []
    world.report()
    assert await world.between_passes() == A_BYTE_MORE
    assert UNCONFIRMED_ANNOTATION not in world.pod["metadata"]["annotations"]


async def test_a_rescue_of_a_running_container_needs_nothing_more():
    world = CrashLoop()
    world.start()
    await world.rescue()
    assert await world.between_passes() == "400Mi"
    await world.run_times(2)
    assert (world.resized, world.reason()) == ([], "UpToDate")
    assert UNCONFIRMED_ANNOTATION not in world.pod["metadata"]["annotations"]


async def test_steps_that_come_too_late_do_not_add_up():
    world, asked = CrashLoop(), []
    await world.rescue()
    for _ in range(4):
        world.start()
        asked.append(await world.between_passes())
        world.die()
        assert await world.run() == []
        assert world.reason() == "ResizeIneffective"
    assert asked == [A_BYTE_MORE, "400Mi"] * 2


async def test_a_cpu_limit_is_applied_again_too():
    app = container(cpu="100m", cpu_limit="200m", memory="256Mi", memory_limit="256Mi")
    world = CrashLoop(app=app)
    await world.rescue()
    world.start()
    await world.between_passes()
    assert requests(world.pod, side="limits") == {"cpu": "2001m", "memory": A_BYTE_MORE}
    assert requests(world.pod) == {"cpu": "1", "memory": A_BYTE_MORE}


async def test_where_a_limit_cannot_rise_it_falls():
    world = CrashLoop()
    await world.rescue()
    errors, store = [ApiError(422, "above the maximum")], world._store_resize
    world.client.answers["PATCH", "/resize"] = lambda r: errors.pop() if errors else store(r)
    world.start()
    assert await world.between_passes() == A_BYTE_LESS


@pytest.mark.parametrize(
    ("why", "in_doubt"),
    [('missing container "app" memory usage', True), ("below current usage (419430399)", False)],
)
async def test_a_refusal_confirms_a_limit_only_if_it_tells_of_the_usage(why, in_doubt):
    world = CrashLoop()
    await world.rescue()
    world.start()
    for side in world.pod["spec"]["containers"][0]["resources"].values():
        side["memory"] = A_BYTE_LESS
    refusal = {"type": "PodResizeInProgress", "status": "True", "reason": "Error"}
    world.pod["status"]["conditions"] += [refusal | {"message": f"cannot decrease: {why}"}]
    world.put(world.pod)
    await world.between_passes()
    observer = world.updater.observer
    assert bool(observer.unconfirmed.of(observer.pods.get("shop", "web-0"))) == in_doubt


async def test_a_pod_that_is_still_down_is_replaced_where_the_mode_allows():
    world = CrashLoop(mode="InPlaceOrRecreate")
    await world.rescue()
    assert await world.run() == [world.pod]


async def test_a_new_updater_knows_of_it():
    world = CrashLoop(mode="InPlaceOrRecreate")
    await world.rescue()
    again = Scenario()
    again.pods = world.pods
    again.vpas = world.vpas
    again.put(*world.stored.values())
    assert await again.run() == [world.pod]


@pytest.mark.parametrize("edit", ["paused", "mode", "guard"])
async def test_it_stops_at_once_when_resizes_are_switched_off(edit):
    world = CrashLoop(*["--disable-guards=reapply"] * (edit == "guard"))
    await world.rescue()
    metadata = world.vpas["web"]["metadata"]
    if edit == "paused":
        metadata["annotations"] = {"snug.vpa/paused": "true"}
    elif edit == "mode":
        metadata["generation"] += 1
        world.vpas["web"]["spec"]["updatePolicy"]["updateMode"] = "Off"
    world.put(world.vpas["web"])
    world.start()
    assert await world.between_passes() == "400Mi"
    assert await world.run() == world.resized == []


RESTARTS = APP | {"resizePolicy": restarts_for("memory")}


@pytest.mark.parametrize(("budget", "asked"), [({}, A_BYTE_LESS), (BUDGET_SPENT, "400Mi")])
async def test_a_ready_pod_is_restarted_for_it_only_by_a_pass_and_within_its_budget(budget, asked):
    world = CrashLoop("--min-replicas=1", app=RESTARTS)
    await world.rescue()
    world.client.answers["POST", "/eviction"] = budget
    world.set_state(world.pod, "ready")
    world.start()
    assert await world.between_passes() == "400Mi"
    await world.run()
    assert await world.between_passes() == asked


@pytest.mark.parametrize(("protected", "asked"), [("false", A_BYTE_MORE), ("true", "400Mi")])
async def test_a_pod_that_is_not_ready_is_restarted_for_it_at_once_unless_it_asks_not_to_be(
    protected, asked
):
    world = CrashLoop(app=RESTARTS)
    await world.rescue()
    annotate(world.pod, {"karpenter.sh/do-not-disrupt": protected})
    world.start()
    assert await world.between_passes() == asked


async def test_no_resize_is_sent_to_get_that_byte_back():
    world = CrashLoop(advised=advice(cpu="1", memory="400Mi", upper={"memory": "400Mi"}))
    await world.rescue()
    world.start()
    await world.between_passes()
    world.report()
    world.set_state(world.pod, "ready")
    assert await world.run() == world.resized == []


async def test_no_container_is_restarted_to_get_that_byte_back():
    exact = advice(cpu="1", memory="400Mi", upper={"memory": "400Mi"})
    world = CrashLoop("--min-replicas=1", app=RESTARTS, advised=exact)
    await world.rescue()
    world.start()
    await world.between_passes()
    world.report()
    world.set_state(world.pod, "ready")
    for _ in range(2):
        assert await world.run() == world.resized == []
    assert world.reason() == "UpToDate"
    world.advise(advice(cpu="3", memory="400Mi"))
    await world.run()
    assert requests(world.pod) == {"cpu": "3", "memory": A_BYTE_MORE}


async def test_a_restart_that_must_wait_holds_up_no_other_resize_and_is_told_of():
    world = CrashLoop(app=RESTARTS)
    await world.rescue()
    world.set_state(world.pod, "ready")
    world.start()
    await world.run()
    assert world.reason() == "ResizeIneffective"
    assert "fewer than 2 live pods" in world.condition()["message"]
    world.advise(advice(cpu="3", memory="400Mi"))
    await world.run()
    assert requests(world.pod) == {"cpu": "3", "memory": "400Mi"}


async def test_a_running_sidecar_serves_for_a_container_that_never_runs():
    world = CrashLoop()
    world.pod["spec"]["containers"].append(container("mesh", memory="10Mi", memory_limit="64Mi"))
    running = {"name": "mesh", "state": {"running": {"startedAt": world.ago(100)}}}
    world.pod["status"]["containerStatuses"].append(running)
    world.put(world.pod)
    await world.rescue()
    assert await world.between_passes() == "400Mi"
    assert requests(world.pod, "mesh", "limits") == {"memory": str(64 * 2**20 + 1)}


async def test_a_pod_whose_cgroup_has_no_limit_is_not_in_doubt():
    world = CrashLoop(mode="InPlaceOrRecreate")
    world.pod["spec"]["initContainers"] = [container("setup")]
    world.put(world.pod)
    await world.rescue()
    assert await world.run() == []


async def test_the_annotation_is_taken_off_with_the_guard_off_too():
    world = CrashLoop("--disable-guards=reapply")
    world.start()
    await world.rescue()
    await world.between_passes()
    assert UNCONFIRMED_ANNOTATION not in world.pod["metadata"]["annotations"]


async def test_a_pod_that_is_down_with_nothing_more_advised_is_not_up_to_date():
    world = CrashLoop(advised=advice(cpu="1", memory="256Mi"))
    await world.run()
    assert world.reason() == "OOMKilled"
    assert "memory limit: 256Mi" in world.condition()["message"]
    world.start()
    world.set_state(world.pod, "ready")
    # It was killed after a minute.
    for reason in ("OOMKilled", "UpToDate"):
        await world.run()
        assert world.reason() == reason
