import pytest

from vpa.model.autoscaler import Autoscaler, Boost, Mode
from vpa.model.ownership import autoscalers_of, controlling
from vpa.model.reference import Ref, reference
from vpa.model.selector import parse_selector
from vpa.model.workload import Workload

SET, DEPLOYMENT, OTHER = (
    Ref("n", *each) for each in [("ReplicaSet", "a-1"), ("Deployment", "a"), ("Deployment", "b")]
)
FLEET, SIBLING, SHARD = (
    Ref("n", *each, "example.com") for each in [("Fleet", "a"), ("Fleet", "b"), ("Shard", "a")]
)
NAMESAKE = reference("n", "example.com/v1", "Deployment", "a")


class Directory:
    def __init__(self, owners, targets):
        self.owners, self.targets = owners, targets

    def workload(self, ref):
        if ref in self.owners:
            return Workload(ref, self.owners[ref], selector=parse_selector("app=a"))
        return None

    def autoscalers_for(self, target):
        return [Autoscaler("n", "vpa", target=target)] if target in self.targets else []

    def custom_targets(self, _):
        return [target for target in self.targets if target.group]


# The pod's owner and label, each object's owner, the VPA's target, and whether the pod is its.
CASES = {
    "through a ReplicaSet": (SET, "a", {SET: DEPLOYMENT}, DEPLOYMENT, True),
    "a target with an owner": (SET, "a", {SET: DEPLOYMENT, DEPLOYMENT: FLEET}, DEPLOYMENT, True),
    "labels alone": (SET, "a", {SET: DEPLOYMENT, OTHER: None}, OTHER, False),
    "no owner": (None, "a", {FLEET: None}, FLEET, False),
    "relabelled for debugging": (SET, "x", {SET: DEPLOYMENT}, DEPLOYMENT, False),
    "a cycle": (SET, "a", {SET: DEPLOYMENT, DEPLOYMENT: SET}, DEPLOYMENT, True),
    "another group's kind": (SET, "a", {SET: DEPLOYMENT, NAMESAKE: None}, NAMESAKE, False),
    "a custom owner, whatever its selector": (FLEET, "x", {FLEET: None}, FLEET, True),
    "above an unreadable link": (SHARD, "a", {FLEET: None}, FLEET, True),
    "there too the labels must match": (SHARD, "x", {FLEET: None}, FLEET, False),
    "a sibling's pod": (SIBLING, "a", {FLEET: None}, FLEET, False),
}


@pytest.mark.parametrize("owner, app, owners, target, belongs", CASES.values(), ids=CASES)
def test_belonging(owner, app, owners, target, belongs):
    assert len(autoscalers_of(owner, {"app": app}, Directory(owners, [target]))) == belongs


@pytest.mark.parametrize("api_version", ["apps/v1", "extensions/v1beta1", ""])
def test_every_spelling_names_the_same_deployment(api_version):
    assert reference("n", api_version, "Deployment", "a") == DEPLOYMENT


def test_the_first_vpa_that_acts_controls():
    off, boosting = (Autoscaler("n", "a", mode=Mode.OFF, boost=b) for b in (None, Boost(2)))
    assert controlling([off]) is None
    older = Autoscaler("n", "z", created_at=-1)
    assert controlling([boosting, older]) is older
    assert controlling([off, boosting, Autoscaler("n", "b")]) is boosting
