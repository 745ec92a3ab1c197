"""All three programs, and pods of 256Mi that need 300Mi."""

import pytest

from tests.cluster.stage import is_ready, names
from tests.node.bed import MIB, asks, is_backing_off, is_running, program, status
from tests.support.objects import restarts_for
from vpa.sandbox import manifests

pytestmark = pytest.mark.usefixtures("updater", "recommender")

APP = program(cpu="50m", memory="256Mi", memory_limit="256Mi")
MOMENTS = {"running": is_running, "stopped": is_backing_off}
MODES = ["Recreate", "InPlaceOrRecreate", "InPlace"]


def starve(bed, name, app=APP, *, replicas=1, holds_after):
    """In mode Off, so that the test can choose the moment at which the rescue arrives."""
    bed.autoscale(name, "Off")
    bed.run(name, app, replicas=replicas, holds="300Mi", holds_after=holds_after)


def rescue(bed, name, mode, moment):
    bed.wait(f"advice for {name}", lambda: bed.target(name).get("memory", 0) > 300 * MIB)
    bed.wait(f"the moment for {name}", lambda: MOMENTS[moment](bed.pods(name)[0]))
    bed.autoscale(name, mode)


def assert_cured(bed, name, replicas=1):
    pods = bed.until(name, "to serve", replicas=replicas)
    for pod in pods:
        assert 300 * MIB < min(bed.enforced(pod, "memory")) < 600 * MIB
        assert asks(pod, "memory", "limits") < 600 * MIB
    bed.wait_for_reason("UpToDate", name)
    assert bed.target(name)["memory"] < 600 * MIB
    return pods


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("mode", MODES)
def test_a_rescue_cures_whenever_it_arrives(bed, seconds, mode, moment):
    starve(bed, "web", replicas=2, holds_after=seconds)
    before = bed.until("web", "to exist", lambda pod: True, replicas=2)
    rescue(bed, "web", mode, moment)
    after = assert_cured(bed, "web", 2)
    assert mode != "InPlace" or names(after) == names(before)


@pytest.mark.smoke
def test_a_stopped_container_is_cured_with_and_without_replacing_its_pod(bed, seconds, real_node):
    modes = {"strict": "InPlace", "either": "InPlaceOrRecreate"}
    for name in modes:
        starve(bed, name, holds_after=seconds)
    for name, mode in modes.items():
        rescue(bed, name, mode, "stopped")
    (pod,) = names(bed.pods("strict"))
    assert_cured(bed, "either")
    assert names(assert_cured(bed, "strict")) == {pod}
    # Or the rescue met a running container. A simulated back-off is too short to rule that out.
    again = [line for line in bed.updater.log().splitlines() if "Applied a limit again" in line]
    assert not real_node or any(pod in line for line in again)


def test_a_rescue_cures_where_a_budget_forbids_every_eviction(bed, seconds):
    bed.sandbox.apply(manifests.pod_disruption_budget(bed.namespace, "web", minAvailable=2))
    starve(bed, "web", replicas=2, holds_after=seconds)
    rescue(bed, "web", "InPlaceOrRecreate", "stopped")
    assert_cured(bed, "web", 2)


def test_a_rescue_cures_a_container_that_restarts_for_memory(bed, seconds):
    starve(bed, "web", APP | {"resizePolicy": restarts_for("memory")}, holds_after=seconds)
    rescue(bed, "web", "InPlace", "stopped")
    assert_cured(bed, "web")


def test_a_container_that_dies_at_once_is_replaced(bed):
    starve(bed, "web", holds_after=0)
    rescue(bed, "web", "InPlaceOrRecreate", "stopped")
    assert_cured(bed, "web")


def test_where_in_place_cannot_cure_the_status_says_so_and_the_advice_stays(bed):
    starve(bed, "web", holds_after=0)
    rescue(bed, "web", "InPlace", "stopped")
    assert "app memory 256Mi" in bed.wait_for_reason("ResizeIneffective")
    (pod,) = bed.pods()
    restarts = status(pod)["restartCount"] + 2
    # An emulated container may be slow enough to die for the cure to come in time.
    (pod,) = bed.until(
        "web",
        "to be killed twice more",
        lambda p: is_ready(p) or status(p)["restartCount"] > restarts,
    )
    if not is_ready(pod):
        assert bed.condition()["reason"] != "UpToDate"
        bed.sandbox.delete("Pod", *names([pod]), bed.namespace)
    assert_cured(bed, "web")
