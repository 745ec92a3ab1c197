"""Replicas share their records, whenever they arrive, and for no longer than they live."""

import tracemalloc
import weakref

import pytest

from tests.support.offline import raw
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.kube.wire.common import resource_list
from vpa.kube.wire.pod import decode_pod
from vpa.model.resources import as_text
from vpa.sandbox.manifests import container, pod, vpa


def replica(number):
    name = f"web-{number}"
    manifest = pod("n", name, container(cpu=f"{number + 1}m"), nodeSelector={"pool": name})
    manifest["metadata"]["ownerReferences"] = [
        {"kind": "ReplicaSet", "name": name, "controller": True}
    ]
    decoded = decode_pod(raw(manifest))
    return decoded.spec, decoded.actual, decoded.labels, decoded.owner, decoded.placement


def test_a_late_replica_shares_with_the_first_however_many_others_came_between():
    first = replica(0)
    others = [replica(number) for number in range(1, 5000)]
    assert list(map(id, replica(0))) == list(map(id, first))
    assert not set(map(id, others[0])) & set(map(id, first))


def test_a_record_goes_with_the_last_replica():
    held = replica(-2)
    watched = [weakref.ref(each) for each in held]
    del held
    assert [each() for each in watched] == [None] * 5


def test_equal_resource_lists_are_held_once_and_each_keeps_its_own_spelling():
    first = resource_list({"cpu": "1", "memory": "1Gi"})
    assert resource_list({"cpu": "1", "memory": "1Gi"}) is first
    assert as_text(resource_list({"memory": "1", "cpu": "1Gi"})) == {"memory": "1", "cpu": "1Gi"}
    spelled = [as_text(resource_list({"memory": each})) for each in (10**18, 1e18, "1E")]
    assert [each["memory"] for each in spelled] == ["1E", "1e18", "1E"]


def with_names(text):
    return decode_pod, pod("n", "web", {"name": "app", "resources": {"requests": {text: "1"}}})


def with_tolerations(text):
    return decode_pod, pod("n", "web", container(), tolerations=[{"key": text}])


def with_conditions(text):
    conditions = [{"type": "Other", "status": "True", "message": text}]
    return decode_autoscaler, vpa("n", "web") | {"status": {"conditions": conditions}}


@pytest.mark.parametrize("build", [with_names, with_tolerations, with_conditions])
def test_nothing_large_outlives_its_object(build):
    """The webhook sees objects before the API server has checked them."""
    tracemalloc.start()
    try:
        for number in range(20):
            decode, manifest = build(str(number).ljust(100_000, "x"))
            decode(raw(manifest))
        assert tracemalloc.get_traced_memory()[0] < 1_000_000
    finally:
        tracemalloc.stop()
