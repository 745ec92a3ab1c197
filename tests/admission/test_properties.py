"""Whatever the pod, its policy and its namespace: the patch applies, and does no harm."""

import random

import pytest

from admission.flags import Flags
from admission.review import Reviewer
from tests.support import random_pods
from tests.support.offline import Offline, flags_from
from tests.support.reviews import admit
from vpa.kube.client import ApiError
from vpa.kube.wire.common import resource_list
from vpa.sandbox import wait_for

FLAGS = flags_from(Flags, {"feature-gates": "CPUStartupBoost=true"})


def sized(pod):
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    return [
        [resource_list(each["resources"].get(side)) for side in ("requests", "limits")]
        for each in containers
    ]


async def sized_once_and_twice(pod, *things):
    world = Offline()
    reviewer = Reviewer(FLAGS, world.cluster)
    world.put(*things)
    _, once = await admit(reviewer, pod)
    _, twice = await admit(reviewer, once)
    return once, twice


@pytest.mark.parametrize("seed", range(10))
async def test_no_request_is_above_its_limit_and_a_second_call_changes_nothing(seed):
    rng = random.Random(seed)
    for _ in range(150):
        owner, pod, vpa = random_pods.workload(rng, "shop")
        # Without defaults from an API server, a LimitRange may not allow the pod to begin with.
        quotas = [c for c in random_pods.constraints(rng, "shop") if c["kind"] == "ResourceQuota"]
        once, twice = await sized_once_and_twice(pod, owner, vpa, *quotas)
        assert twice == once
        for requests, limits in sized(once):
            for name in requests.keys() & limits.keys():
                assert requests[name] <= limits[name]


async def test_a_pod_that_the_api_server_accepts_unpatched_it_accepts_patched(sandbox):
    rng = random.Random(1)
    namespaces = [f"property-{number}" for number in range(40)]
    for namespace in namespaces:
        sandbox.create_namespace(namespace)
        for thing in random_pods.constraints(rng, namespace):
            sandbox.apply(thing)
    wait_for("the quotas", lambda: all(q["status"] for q in sandbox.list("ResourceQuota")))

    accepted = changed = 0
    try:
        for namespace in namespaces:
            stored = [
                thing | {"kind": kind}
                for kind in ("LimitRange", "ResourceQuota")
                for thing in sandbox.list(kind, namespace)
            ]
            for _ in range(25):
                owner, pod, vpa = random_pods.workload(rng, namespace)
                try:
                    pod = sandbox.dry_run(pod)
                except ApiError:
                    continue
                once, twice = await sized_once_and_twice(pod, owner, vpa, *stored)
                assert sized(sandbox.dry_run(once)) == sized(once)
                assert twice == once
                accepted += 1
                changed += once["spec"] != pod["spec"]
    finally:
        for namespace in namespaces:
            sandbox.delete("Namespace", namespace)
    assert accepted > 500
    assert changed > 0.8 * accepted
