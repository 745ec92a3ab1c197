"""The index of policies against a plain scan of them, through random edits."""

import random

import pytest
from msgspec import structs

from kubectl_vpa.plan.caches import suppose, suppose_gone
from tests.support import objects
from tests.support.offline import Offline, raw
from vpa.kube import kinds
from vpa.kube.cluster_view import CachedClusterView
from vpa.kube.policies import Policies
from vpa.kube.wire.policy import decode_policy
from vpa.model.policy import InvalidSettings, by_precedence, effective_settings
from vpa.model.selector import NAMESPACE_NAME_LABEL, Requirement, Selector
from vpa.model.selector_index import SelectorIndex
from vpa.model.settings import DEFAULT_SETTINGS
from vpa.sandbox import manifests

KEYS, VALUES = ("team", "tier", "app"), ("a", "b", "c", "")
NAMESPACES, WORKLOADS = ("a", "b", "c"), ("web", "api")
SETTINGS = {
    "direction": ("up", "down", "both"),
    "profile": ("default", "careful"),
    "max-decrease": ("10%", "20%", "50%"),
    "memory-limit": ("keep", "ratio"),
}


def some(rng, things, most):
    return rng.sample(list(things), rng.randint(0, most))


def random_labels(rng):
    return {key: rng.choice(VALUES) for key in some(rng, KEYS, 3)}


def random_selector(rng, keys):
    def expression():
        operator = rng.choice(("In", "NotIn", "Exists", "DoesNotExist"))
        values = rng.choices(VALUES, k=rng.randint(1, 4)) if operator.endswith("In") else []
        return {"key": rng.choice(keys), "operator": operator, "values": values}

    return {"matchExpressions": [expression() for _ in range(rng.choice((0, 0, 1, 1, 3)))]}


def random_policy(rng, name):
    settings = {name: rng.choice(SETTINGS[name]) for name in some(rng, SETTINGS, 4)}
    return objects.policy(
        name,
        priority=rng.randint(-2, 2),
        kinds=some(rng, ("Deployment", "Job"), 2),
        namespaceSelector=random_selector(rng, (*KEYS, NAMESPACE_NAME_LABEL)),
        workloadSelector=random_selector(rng, KEYS),
        settings=settings | ({"cpu-limit-ceiling": "0"} if rng.random() < 0.01 else {}),
    )


class RandomCluster(Offline):
    def __init__(self, seed, most_policies):
        super().__init__()
        self.rng, self.names = random.Random(seed), [f"p{n}" for n in range(most_policies)]
        self.policies = Policies(self.cluster, DEFAULT_SETTINGS)
        self.view = CachedClusterView(self.cluster, (), None, self.policies)
        for namespace in NAMESPACES:
            self.put({"kind": "ResourceQuota", "metadata": {"namespace": namespace, "name": "q"}})
            for name in WORKLOADS:
                self.put(manifests.vpa(namespace, name))

    async def edit(self):
        rng, cache = self.rng, self.policies.cache
        namespace, policy = rng.choice(NAMESPACES), random_policy(rng, rng.choice(self.names))
        workload = manifests.deployment(namespace, rng.choice(WORKLOADS))
        workload["metadata"]["labels"] = random_labels(rng)
        around = random_labels(rng) | {NAMESPACE_NAME_LABEL: namespace}
        thing = rng.choice((policy, workload, manifests.namespace(namespace, around)))
        match rng.randrange(12):
            case 0:
                listed = [random_policy(rng, name) for name in self.names if rng.random() < 0.8]
                self.client.answers["GET", kinds.POLICY.plural] = {"items": listed}
                await cache.fill()
            case 1:
                suppose(self.cluster, kinds.POLICY, decode_policy(raw(policy)))
            case 2:
                suppose_gone(self.cluster, kinds.POLICY, decode_policy(raw(policy)))
            case 3 | 4:
                self.remove(thing)
            case _:
                self.put(thing)

    def scan(self, target):
        """The policies that select it, and whether any might or might not for lack of labels."""
        workload = self.cluster.workload(target)
        namespace = self.policies.namespaces.get("", target.namespace)
        labels = workload.labels if workload else {}
        around = namespace.labels if namespace else {NAMESPACE_NAME_LABEL: target.namespace}
        selecting, undecided = [], False
        for policy in by_precedence(self.policies.cache):
            # For each requirement: whether it holds, and whether its label can be seen.
            terms = [(each.matches(labels), workload) for each in policy.workloads.requirements]
            terms += [
                (each.matches(around), namespace or each.key == NAMESPACE_NAME_LABEL)
                for each in policy.namespaces.requirements
            ]
            terms.append((not policy.kinds or target.kind in policy.kinds, True))
            selecting += [policy] if all(holds for holds, _ in terms) else []
            if not all(seen for _, seen in terms):
                undecided |= all(holds for holds, seen in terms if seen)
        return selecting, undecided


def valid(settings_of, *arguments):
    try:
        settings = settings_of(*arguments)
    except InvalidSettings:
        return None
    return settings, settings.model_fields_set


@pytest.mark.parametrize(("seed", "most_policies"), [(1, 3), (2, 8), (3, 40), (4, 150), (5, 150)])
async def test_it_agrees_with_a_scan(seed, most_policies):
    world = RandomCluster(seed, most_policies)
    policies = world.policies
    for _ in range(120):
        await world.edit()
        for vpa in world.cluster.autoscalers:
            selecting, undecided = world.scan(vpa.target)
            assert policies.selecting(vpa.target) == selecting
            assert policies.lacks_labels(vpa.target) == undecided
            expected = valid(effective_settings, DEFAULT_SETTINGS, selecting, vpa)
            assert valid(policies.settings_of, vpa) == expected
            if world.cluster.workload(vpa.target) and world.rng.random() < 0.5:
                claim = world.view.ledger(vpa.namespace)._claims[vpa.target]
                assert claim.settings == (expected and expected[0])


@pytest.mark.parametrize("sound", [0, 20])
def test_the_mistake_that_is_named_does_not_depend_on_other_policies(sound):
    world, wrong = Offline(), {"cpu-limit-ceiling": "0"}
    policies = Policies(world.cluster, DEFAULT_SETTINGS)
    world.put(manifests.vpa("a", "web"), *(objects.policy(f"p{n}") for n in range(sound)))
    world.put(objects.policy("first", settings=wrong), objects.policy("last", settings=wrong))
    with pytest.raises(InvalidSettings, match="AutoscalingPolicy last: "):
        policies.settings_of(*world.cluster.autoscalers)


def test_a_status_is_no_reason_to_look_at_workloads_again():
    world = Offline()
    policies, policy = Policies(world.cluster, DEFAULT_SETTINGS), objects.policy("all")
    world.put(policy, policy | {"status": {"workloads": 1}})
    assert policies.revision == 1
    suppose(world.cluster, kinds.POLICY, structs.replace(policies.cache.get("", "all"), priority=1))
    assert policies.revision == 2


def test_what_is_removed_leaves_nothing_behind():
    index = SelectorIndex()
    index.add("stays", "stays", [Selector((Requirement("app", "Exists"),))])
    for number in range(100):
        selector = Selector((Requirement("app", "In", (str(number),)),) * 2)
        assert index.add(number, number, [selector]) == 0b10
        index.remove(number)
    assert [each._reversed_by for each in index._requirements.values()] == [{"app": 0b1}]
