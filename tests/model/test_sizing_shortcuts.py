"""What spares a review its work gives the same results as doing that work."""

import json
import random

import pytest

from tests.support import objects, random_pods
from tests.support.offline import Offline
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler
from vpa.model.footprint import as_created, size_of
from vpa.model.guards import ledger
from vpa.model.limit_range import LimitRange, Range
from vpa.model.pod import Container, PodSpec
from vpa.model.quantity import parse_quantity
from vpa.model.quota import Quota
from vpa.model.reference import Ref
from vpa.model.resources import Resources
from vpa.model.selector import Requirement
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.model.sizing import size_pod, upper_estimate
from vpa.model.status import Recommendation, Status

CUSTOM = {"apiVersion": "example.com/v1", "kind": "Shard", "name": "shard"}
QUOTA = objects.quota("shop", {"cpu": "1"})
QUOTAS = [
    Quota("shop", "q", scopes=scopes) for scopes in [(), (Requirement("BestEffort", "Exists"),)]
]


def watching(*things):
    world = Offline()
    view = CachedClusterView(world.cluster, (), None, Policies(world.cluster, DEFAULT_SETTINGS))
    for thing in things:
        world.put(thing)
    return world, view


def workload(rng, name):
    """A StatefulSet, a VPA and an HPA."""
    text = json.dumps([*random_pods.workload(rng, "shop"), objects.hpa("shop", "web")])
    owner, _, vpa, hpa = json.loads(text.replace('"web"', f'"{name}"'))
    hpa["spec"]["scaleTargetRef"]["kind"] = "StatefulSet"
    owner["spec"]["replicas"] = rng.randint(0, 3)
    if rng.random() < 0.3:
        owner["metadata"]["ownerReferences"] = [CUSTOM | {"controller": True}]
    if rng.random() < 0.3:
        vpa["spec"]["targetRef"] = CUSTOM
    return owner, vpa, hpa


def totals(view):
    found = view.ledger("shop")
    refs = [Ref("shop", "StatefulSet", "a"), Ref("shop", "Shard", "shard", "example.com")]
    demands = [found.demands(quota, without=ref) for quota in QUOTAS for ref in refs]
    return demands, set(found.parts_of(refs[1]))


@pytest.mark.parametrize("seed", range(4))
def test_a_ledger_that_has_followed_changes_equals_one_that_is_made_afresh(seed):
    rng, stored = random.Random(seed), {}
    world, view = watching(QUOTA)
    for _ in range(100):
        ranges = [c for c in random_pods.constraints(rng, "shop") if c["kind"] == "LimitRange"]
        scaled = [
            each | {"status": {"replicas": rng.randint(0, 4)}}
            for each in stored.values()
            if each["kind"] == "StatefulSet"
        ]
        thing = rng.choice([*workload(rng, rng.choice("abc")) * 2, *ranges[:1], *scaled[:2]])
        key = thing["kind"], thing["metadata"]["name"]
        if rng.random() < 0.25:
            world.remove(stored.pop(key, thing))
        else:
            world.put(thing)
            stored[key] = thing
        assert totals(view) == totals(watching(*stored.values(), QUOTA)[1])


def test_a_rollout_and_a_quotas_status_size_no_pod(monkeypatch):
    owner, _, vpa = random_pods.workload(random.Random(1), "shop")
    vpa["spec"].pop("startupBoost", None)
    sized = []
    monkeypatch.setattr(ledger, "size_pod", lambda *a, **k: sized.append(a) or size_pod(*a, **k))
    world, _ = watching(owner, vpa)
    assert not sized
    world.put(QUOTA)
    assert len(sized) == 1
    world.put(owner | {"status": {"replicas": 5}}, QUOTA | {"status": {"used": {"cpu": "1"}}})
    assert len(sized) == 1


def test_no_pod_is_sized_above_its_upper_estimate():
    rng, estimated = random.Random(1), 0
    for _ in range(400):
        owner, _, vpa = random_pods.workload(rng, "shop")
        world, view = watching(owner, vpa, *random_pods.constraints(rng, "shop"))
        (vpa,), ranges = world.cluster.autoscalers, view.limit_range("shop")
        spec = as_created(world.cluster.workload(vpa.target).template, ranges)
        if estimate := upper_estimate(spec, vpa, ranges):
            estimated += 1
            assert estimate.holds(size_of(size_pod(spec, vpa, ranges).after))
    assert estimated > 150


def test_no_estimate_is_made_for_a_pod_that_is_older_than_its_limit_range():
    def memory(text):
        return {"memory": parse_quantity(text)}

    spec = PodSpec((Container("app", resources=Resources(memory("2000Mi"))),))
    vpa = Autoscaler("n", "web", status=Status({"app": Recommendation(memory("100Mi"))}))
    ranges = LimitRange(container=Range(min=memory("700Mi"), default_limit=memory("1000Mi")))
    assert size_of(size_pod(spec, vpa, ranges).after).memory_bytes == 1400 * 2**20
    assert upper_estimate(spec, vpa, ranges) is None
