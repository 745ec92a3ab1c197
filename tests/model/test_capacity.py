"""The room on nodes: the same as a look at every node would find, for far less work."""

import random
from collections import Counter

import pytest

from admission.scheduling_policy import pinned
from tests.support import objects
from tests.support.reviews import admit
from tests.support.scenario import Scenario
from vpa.model import capacity
from vpa.model.capacity import Capacity
from vpa.model.footprint import size_of
from vpa.model.node import HOSTNAME_LABEL, Node, NodeTerm, Placement, Size, Taint, Toleration
from vpa.model.node_pool import NodePool
from vpa.model.pod import Container, PodSpec
from vpa.model.quantity import parse_quantity
from vpa.model.reference import Ref
from vpa.model.resources import Resources
from vpa.model.selector import Requirement, Selector
from vpa.model.workload import Workload

WEB = Ref("shop", "ReplicaSet", "web")
NODES = 200


def where(key, *values, operator="In"):
    return Selector((Requirement(key, operator, values),))


def named(*names, operator="In"):
    return NodeTerm(fields=where("metadata.name", *names, operator=operator))


def daemon_set(name, cpu="100m", placement=None, **fields):
    template = PodSpec((Container("app", resources=Resources({"cpu": parse_quantity(cpu)})),))
    ref = Ref("shop", "DaemonSet", name)
    return Workload(ref, template=template, placement=placement or Placement(), **fields)


ZONE = NodeTerm(where("zone", "east"))
PINS = {
    "no demands": (Placement(), None, None),
    "a DaemonSet's pod": (Placement(terms=(named("a"),)), {"a"}, None),
    "either of two": (Placement(terms=(named("a"), named("b"))), {"a", "b"}, None),
    "or a whole zone": (Placement(terms=(named("a"), ZONE)), None, None),
    "all but one": (Placement(terms=(named("a", operator="NotIn"),)), None, None),
    "a nodeName": (pinned(Placement(terms=(ZONE,)), "a"), {"a"}, None),
    "a node selector": (Placement(where(HOSTNAME_LABEL, "a")), None, {"a"}),
    "an affinity": (Placement(terms=(NodeTerm(where(HOSTNAME_LABEL, "a")),)), None, {"a"}),
}


@pytest.mark.parametrize(("placement", "names", "hostnames"), PINS.values(), ids=PINS)
def test_a_placement_names_the_nodes_that_it_is_tied_to(placement, names, hostnames):
    assert (placement.node_names(), placement.hostnames()) == (names, hostnames)


PLACEMENTS = [
    *(placement for placement, _, _ in PINS.values()),
    Placement(terms=(ZONE,)),
    Placement(tolerations=(Toleration(operator="Exists"),)),
]


def by_looking_at_everything(things, placement, owner):
    nodes, pools, daemons = (
        [each for each in things if isinstance(each, kind)] for kind in (Node, NodePool, Workload)
    )

    def taken(runs):
        others = (each for each in daemons if each.ref != owner and runs(each.placement))
        return sum((size_of(each.template) for each in others), Size())

    admitting = [node for node in nodes if placement.admits(node)]
    sizes = {
        node.allocatable - taken(lambda each, node=node: each.admits(node))
        for node in [node for node in admitting if node.takes_pods] or admitting
    }
    found = [size for size in sizes if not any(each.holds(size) for each in sizes - {size})]
    if owner.kind != "DaemonSet":
        found += [pool.room - taken(pool.admits) for pool in pools if pool.admits(placement)]
    return Counter(found)


@pytest.mark.parametrize("seed", range(4))
def test_rooms_that_have_followed_changes_are_those_that_a_search_finds(seed, monkeypatch):
    monkeypatch.setattr(capacity, "_REMEMBERED", 8 if seed else 100)
    rng, rooms, stored = random.Random(seed), Capacity(None), {}
    for _ in range(150):
        name, zone = rng.choice("abcd"), {"zone": rng.choice(["east", "west"])}
        size = Size(1000 * rng.randint(1, 3), rng.randint(1, 3))
        taints = rng.choice([(), (), (Taint("gpu"),)])
        labels = zone | rng.choice([{}, {HOSTNAME_LABEL: name}, {HOSTNAME_LABEL: "a"}])
        node = Node(name, False, labels, taints, rng.random() < 0.7, allocatable=size)
        daemons = daemon_set(name, rng.choice(["100m", "700m"]), rng.choice(PLACEMENTS))
        follow, new = rng.choice(
            [
                *[(rooms.follow_node, node)] * 4,
                (rooms.follow_pool, NodePool(name, zone, (), taints, size)),
                (rooms.follow_daemon_set, daemons),
            ]
        )
        key = type(new), name
        old, stored[key] = stored.get(key), new if rng.random() < 0.8 else None
        follow(old, stored[key])
        for placement in PLACEMENTS:
            for owner in (WEB, Ref("shop", "DaemonSet", "a")):
                expected = by_looking_at_everything(stored.values(), placement, owner)
                assert Counter(rooms.rooms(placement, owner)) == expected


@pytest.fixture
def looks(monkeypatch):
    """The nodes that have been compared with a placement, once for each time."""
    seen, admits = [], Placement.admits
    monkeypatch.setattr(
        Placement, "admits", lambda self, node: seen.append(node.name) or admits(self, node)
    )
    return seen


def cluster_of(nodes, *daemon_sets):
    rooms = Capacity(None)
    for name in map(str, range(nodes)):
        rooms.follow_node(None, Node(name, labels={HOSTNAME_LABEL: name}, allocatable=Size(9000)))
    for each in daemon_sets:
        rooms.follow_daemon_set(None, each)
    return rooms


def test_the_pods_of_many_daemon_sets_cost_a_few_looks_each(looks):
    agents = [daemon_set(f"agent-{number}") for number in range(20)]
    rooms = cluster_of(NODES, *agents)
    for agent in agents:
        for name in map(str, range(NODES)):
            assert rooms.rooms(Placement(terms=(named(name),)), agent.ref) == (Size(7100),)
    assert len(looks) <= 3 * len(agents) * NODES


def test_pods_that_are_tied_to_nodes_push_nothing_out_of_memory(looks, monkeypatch):
    monkeypatch.setattr(capacity, "_REMEMBERED", 4)
    rooms = cluster_of(NODES)
    for name in map(str, range(NODES)):
        for each in (Placement(), Placement(where(HOSTNAME_LABEL, name))):
            assert rooms.rooms(each, WEB) == (Size(9000),)
    assert len(looks) == 2 * NODES


def test_one_placement_too_many_does_not_cost_all_the_others(looks, monkeypatch):
    monkeypatch.setattr(capacity, "_REMEMBERED", 50)
    rooms = cluster_of(1)
    for number in [*range(51)] * 10:
        rooms.rooms(Placement(tolerations=(Toleration(str(number)),)), WEB)
    assert len(looks) < 3 * 51


def test_a_change_costs_a_look_at_what_has_changed(looks):
    agent = daemon_set("agent")
    rooms = cluster_of(NODES, agent)
    assert rooms.rooms(Placement(), WEB) == (Size(8900),)
    looks.clear()
    rooms.follow_node(None, Node("new", allocatable=Size(20_000)))
    rooms.follow_daemon_set(agent, daemon_set("agent", desired=NODES + 1))
    rooms.follow_pool(None, NodePool("spot", {}, (), (), Size(500)))
    assert rooms.rooms(Placement(), WEB) == (Size(19_900), Size(400))
    assert set(looks) == {"new"}


async def test_the_webhook_and_the_updater_look_only_at_a_daemon_set_pods_own_node(looks):
    world = Scenario()
    world.put(*(objects.node(f"node-{number}") for number in range(NODES)))
    world.workload(kind="DaemonSet", replicas=0)
    pod = world.blank_pod("web")
    pod["spec"] |= objects.tied_to("node-1")
    world.add_pod(pod)
    _, sized = await admit(world.reviewer, pod)
    assert (objects.requests(sized)["cpu"], set(looks)) == ("500m", {"node-1"})
    looks.clear()
    await world.run()
    assert set(looks) == {"node-1"}
