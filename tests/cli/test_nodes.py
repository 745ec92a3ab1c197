"""`vpa report --nodes`: the estimate by table, and the command on the real control plane."""

import itertools
import json

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_vpa.report.nodes.estimate import estimate
from kubectl_vpa.report.nodes.formats import print_estimate
from kubectl_vpa.report.nodes.packing import Problem, pack
from kubectl_vpa.report.nodes.records import decode_placed_pod, decode_pool_node
from tests.cli.running import one_line, run, tenant
from tests.cluster.stage import Stage
from tests.support.objects import advice, limit_range, node
from tests.support.offline import raw
from vpa.sandbox import manifests
from vpa.sandbox.manifests import container

POOL = "karpenter.sh/nodepool"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}
NUMBERS = itertools.count()


def host(name, cpu="4", memory="8Gi", *, labels=None, has=None, pool="main", **spec):
    thing = node(name, cpu, memory, {POOL: pool, "kubernetes.io/hostname": name}, **spec)
    thing["metadata"]["labels"] |= labels or {}
    thing["status"]["allocatable"] |= has or {}
    return thing


def pod(on, cpu="1", memory="1Gi", *, to=None, owner="ReplicaSet", name="", asks=None, **spec):
    """`to` is the advised CPU."""
    own = container(cpu=cpu, memory=memory, ports=spec.pop("ports", None))
    own["resources"]["requests"] |= asks or {}
    thing = manifests.pod("shop", name or f"pod-{next(NUMBERS)}", own, nodeName=on, **spec)
    version = "v1" if owner == "Node" else "apps/v1"
    reference = {"apiVersion": version, "kind": owner, "name": "x", "controller": True}
    thing["metadata"]["ownerReferences"] = [reference] if owner else []
    return thing | {"advised": to and container(cpu=to, memory=memory)}


def estimated(*things):
    pods = [each for each in things if each["kind"] == "Pod"]
    wished = [p | {"spec": {"containers": [p["advised"]]}} for p in pods if p["advised"]]
    return estimate(
        [decode_pool_node(raw(each)) for each in things if each["kind"] == "Node"],
        [decode_placed_pod(raw(each)) for each in pods],
        {(t.namespace, t.name): t.pod.spec for t in map(decode_placed_pod, map(raw, wished))},
    )


def one_on_each(*sizes, on="abc", **options):
    return [pod(name, *sizes, **options) for name in on]


def affinity(**term):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


def among(key, *values):
    return [{"key": key, "operator": "In", "values": list(values)}]


ABC = [host(name) for name in "abc"]
ZONED = [host(name, labels={"zone": name}) for name in "abc"]
GPU = {"nvidia.com/gpu": "1"}
# The cluster, and the nodes that it needs repacked and then advised.
CASES = {
    "empty nodes all go": (ABC, 0, 0),
    "repacking alone": ([*ABC, *one_on_each("1")], 1, 1),
    "the advice alone": ([*ABC, *one_on_each("3", to="1")], 3, 1),
    "a node may be filled to the brim": ([*ABC, *one_on_each("2", to="2001m")], 2, 3),
    "pods without advice stay": ([*ABC, pod("a", "4"), *one_on_each("3", to="1", on="bc")], 3, 2),
    "memory binds where CPU does not": ([*ABC, *one_on_each("3", "5Gi", to="1")], 3, 3),
    "the advice needs new nodes": ([host("a"), *one_on_each(to="3", on="aaaa")], 1, 4),
    "a DaemonSet takes room on each node, and holds none": (
        [*ABC, *one_on_each("1", owner="DaemonSet"), *one_on_each("2", on="ab")],
        2,
        2,
    ),
    "a DaemonSet's advice makes room": (
        [*ABC, *one_on_each("2", owner="DaemonSet", to="1"), *one_on_each("1500m", on="ab")],
        2,
        1,
    ),
    "a new node runs the DaemonSet too": (
        [host("a"), pod("a", owner="DaemonSet"), *one_on_each(to="2", on="aaa")],
        1,
        3,
    ),
    "a DaemonSet's pod that waits for room counts": (
        [
            host("a"),
            pod(
                "",
                "2",
                owner="DaemonSet",
                affinity=affinity(matchFields=among("metadata.name", "a")),
            ),
            *one_on_each("2", on="aa"),
        ],
        2,
        2,
    ),
    "a static pod of every node goes with it": (
        [
            *ABC,
            *(pod(n, owner="Node", name=f"proxy-{n}") for n in "abc"),
            pod("a", "2"),
            pod("b", "2"),
        ],
        2,
        2,
    ),
    "a static pod of one node keeps it": ([*ABC, pod("c", owner="Node", name="etcd-c")], 1, 1),
    "the control plane stays": (
        [host(n, labels={"node-role.kubernetes.io/control-plane": ""}) for n in "abc"],
        3,
        3,
    ),
    "node selectors": (
        [
            *ZONED,
            pod("a", nodeSelector={"zone": "a"}),
            pod("b", nodeSelector={"zone": "b"}),
            pod("c"),
        ],
        2,
        2,
    ),
    "required node affinity": (
        [
            *ZONED,
            pod("a", affinity=affinity(matchExpressions=among("zone", "a"))),
            *one_on_each(on="bc", affinity=affinity(matchExpressions=among("zone", "b", "c"))),
        ],
        2,
        2,
    ),
    "affinity to a node's name": (
        [*ABC, *(pod(n, affinity=affinity(matchFields=among("metadata.name", n))) for n in "ac")],
        2,
        2,
    ),
    "a taint keeps pods off the large node": (
        [host("a", "64", taints=[TAINT]), *ABC[1:], *one_on_each("3", on="bc")],
        2,
        2,
    ),
    "unless they tolerate it": (
        [
            host("a", "64", taints=[TAINT]),
            *ABC[1:],
            *one_on_each("3", on="bc", tolerations=[TAINT]),
        ],
        1,
        1,
    ),
    "a pod that no node admits any more stays where it is": (
        [*ABC, *one_on_each(on="ab", nodeSelector={"gone": "yes"})],
        2,
        2,
    ),
    "the limit on pods, DaemonSets included": (
        [
            *(host(n, has={"pods": "3"}) for n in "abc"),
            *one_on_each(),
            *one_on_each(owner="DaemonSet"),
        ],
        2,
        2,
    ),
    "GPUs": ([*(host(n, has=GPU) for n in "abc"), *one_on_each(asks=GPU)], 3, 3),
    "a resource that no node lists": ([*ABC, *one_on_each(asks=GPU)], 1, 1),
    "a pod stays in its pool": ([host("a"), host("b", pool="other"), pod("a"), pod("b")], 2, 2),
    "finished pods take no room": (
        [*ABC, pod("a", "4"), pod("b", "4") | {"status": {"phase": "Succeeded"}}],
        1,
        1,
    ),
    "a tight packing that first fit would miss is kept": (
        [
            *(host(name, "10") for name in "ab"),
            *(
                pod(n, cpu, to=to)
                for n in "ab"
                for cpu, to in (("4", "3999m"), ("3", ""), ("3", ""))
            ),
        ],
        2,
        2,
    ),
}


@pytest.mark.parametrize("things, repacked, advised", CASES.values(), ids=CASES)
def test_nodes_needed(things, repacked, advised):
    total = estimated(*things).total
    assert (total.repacked.nodes, total.advised.nodes, total.misfits) == (repacked, advised, 0)


MISFITS = {
    "larger than any node": ([*ABC, pod("a", to="5"), pod("b")], 2),
    "no new node has the old one's name": (
        [*ABC, *one_on_each(to="3", on="aa", nodeSelector={"kubernetes.io/hostname": "a"})],
        1,
    ),
}


@pytest.mark.parametrize("things, advised", MISFITS.values(), ids=MISFITS)
def test_a_pod_without_room_is_counted_and_named(things, advised):
    total = estimated(*things).total
    assert (total.advised.nodes, total.misfits) == (advised, 1)


def test_pools_are_named_by_the_best_label_or_by_size():
    make = "node.kubernetes.io/instance-type"
    found = estimated(
        node("a", labels={POOL: "spot", make: "m5"}),
        node("b", labels={"cloud.google.com/gke-nodepool": "web", make: "m5"}),
        node("c", labels={make: "m5"}),
        node("d", memory="8388608Ki"),
        node("e", memory="8388600Ki"),
    )
    sizes = {pool.name: outcome.now.nodes for pool, outcome in found.pools.items()}
    assert sizes == {"spot": 1, "web": 1, "m5": 1, "4 CPU, 8Gi": 2}


APART = [{"topologyKey": "zone"}]
LEFT_OUT = {
    "pod-anti-affinity": {"affinity": {"podAntiAffinity": {REQUIRED: APART}}},
    "pod-affinity": {"affinity": {"podAffinity": {REQUIRED: APART}}},
    "topology-spread": {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]},
    "host-ports": {"ports": [{"hostPort": 80}]},
    "persistent-volumes": {"volumes": [{"name": "v", "persistentVolumeClaim": {}}]},
    "host-paths": {"volumes": [{"name": "v", "hostPath": {}}]},
    "resource-claims": {"resourceClaims": [{"name": "gpu"}]},
    "do-not-evict": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
    "no-controller": {"owner": None},
    "other-scheduler": {"schedulerName": "gang"},
}


@pytest.mark.parametrize("name, spec", LEFT_OUT.items(), ids=LEFT_OUT)
def test_constraints_that_are_left_out_are_counted_where_they_bind(name, spec, capsys):
    harmless = pod(
        "a",
        ports=[{"containerPort": 80}],
        volumes=[{"name": "hostPath", "emptyDir": {}}],
        topologySpreadConstraints=[{"whenUnsatisfiable": "ScheduleAnyway"}],
        affinity={"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": APART}},
    )
    daemon = pod("a", **spec | {"owner": "DaemonSet"})
    found = estimated(*ABC, harmless, daemon, *one_on_each(on="bc", **spec))
    assert found.left_out == {name: 2}
    print_estimate(found, "table", [], now=0)
    assert "(2 pods)" in capsys.readouterr().out


SIZES = st.tuples(st.integers(0, 10), st.integers(0, 10))


@settings(max_examples=50)
@given(st.lists(st.tuples(SIZES, st.integers(0, 3), st.booleans()), min_size=1, max_size=30))
def test_a_packing_overfills_no_node_and_breaks_no_rule(pods):
    rooms = np.array([[10.0, 10], [20, 10], [10, 30], [5, 5]])
    admits = np.array([[True] * 4, [True, False, False, True]])
    demands, homes, rules = (np.array(each) for each in zip(*pods, strict=True))
    problem = Problem(rooms, np.zeros(4, bool), demands * 1.0, homes, rules * 1, admits, admits)
    # The start may overfill a node, but it is trusted to obey the rules.
    start = np.where(rules, 0, homes)
    packing = pack(problem, start)
    used = np.unique(packing.places)
    assert (packing.misfits, len(used)) == (0, len(packing.nodes))
    for place, like in zip(used, packing.nodes, strict=True):
        there = packing.places == place
        assert (demands[there].sum(axis=0) <= rooms[like]).all()
        assert admits[problem.rules[there], like].all()


def test_pods_heavy_in_cpu_are_paired_with_pods_heavy_in_memory():
    hosts = [host(f"n{number}", "10", "10Gi") for number in range(24)]
    sizes = [("4", "1Gi"), ("1", "4Gi")] * 12
    pods = [pod(f"n{number}", *size) for number, size in enumerate(sizes)]
    assert estimated(*hosts, *pods).total.repacked.nodes == 6


def test_the_table_tells_repacking_from_advice(capsys):
    found = estimated(
        *ABC,
        *one_on_each("2", to="1"),
        host("d", pool="[red]db\x1b[2J"),
        *one_on_each(to="3", on="ddd"),
        pod(""),
    )
    print_estimate(found, "table", [], now=0)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:-1] == [
        "POOL PODS WITH ADVICE NODES REPACKED ADVISED COULD GO CPU MEMORY",
        r"[red]db\x1b[2J 3 3 1 1 3 -2 -8 -16Gi",
        "main 3 3 3 2 1 2 8 16Gi",
        "total 6 6 4 3 4 0 0 0",
        "",
        "The number of nodes would stay.",
        "Repacking at today's requests frees 1 node, and the advice then needs 1 more node.",
        r"In pool [red]db\x1b[2J the advice needs 2 more nodes.",
        "Not counted: 1 pod without a node.",
    ]


@pytest.fixture
def pool(sandbox, namespace):
    """Four nodes of four cores that only this test's pods tolerate."""
    names = [f"{namespace}-{number}" for number in range(4)]
    for name in names:
        sandbox.nodes.add(name, cpu="4", memory="8Gi", labels={POOL: namespace}, taints=[TAINT])
    yield {"nodeSelector": {POOL: namespace}, "tolerations": [TAINT]}
    for name in names:
        sandbox.nodes.remove(name)


def test_one_namespace_s_advice_is_packed_among_everybody_s_pods(sandbox, namespace, pool):
    ours, theirs = Stage(sandbox, namespace, None), Stage(sandbox, f"{namespace}-other", None)
    sandbox.create_namespace(theirs.namespace)

    def report(*words, load=json.loads):
        result = run(sandbox.kubeconfig, "report", "--nodes", *words)
        assert result.exit_code == 0, result.stderr
        found = next(each for each in load(result.stdout)["pools"] if each["name"] == namespace)
        return found, [found[stage]["nodes"] for stage in ("now", "repacked", "advised")]

    try:
        for stage, replicas in ((ours, 4), (theirs, 2)):
            stage.deploy("web", container(cpu="2", memory="1Gi"), replicas=replicas, **pool)
            stage.advise("web", advice(cpu="500m"), mode="Off")
        found, nodes = report("-n", namespace, "-o", "json")
        assert nodes == [4, 3, 2]
        assert (found["pods"], found["podsWithAdvice"], found["label"]) == (6, 4, POOL)
        assert found["freed"] == {"byRepacking": 1, "byAdvice": 1, "total": 2}
        assert found["advised"] == {"nodes": 2, "cpu": 8, "memory": 16 * 2**30}
        assert report("-A", "-o", "yaml", load=yaml.safe_load)[1] == [4, 3, 1]
        page = run(sandbox.kubeconfig, "report", "--nodes", "-A", "-o", "html").stdout
        assert "3 could go" in page.partition(f"<span>{namespace}</span>")[2].partition("</h3>")[0]

        # The sizing function has the last word, and not the status.
        sandbox.apply(limit_range(namespace, {"type": "Container", "min": {"cpu": "2"}}))
        assert report("-n", namespace, "-o", "json")[1] == [4, 3, 3]
    finally:
        sandbox.delete("Namespace", theirs.namespace)
        for kind in ("VerticalPodAutoscaler", "Pod"):
            sandbox.delete_all(kind, theirs.namespace)


def test_who_cannot_see_the_whole_cluster_is_told_so(sandbox, namespace):
    line = one_line(run(tenant(sandbox, namespace), "report", "--nodes"))
    assert "you may not list nodes, which --nodes needs" in line


@pytest.mark.parametrize(
    "words", ["-o csv", "--patches=out", "--fail-above=5%", "--cpu-price=1 --memory-price=1"]
)
def test_options_that_are_about_containers_are_refused(words, tmp_path):
    result = run(tmp_path / "absent", "report", "--nodes", *words.split())
    assert "--nodes" in one_line(result, code=2)
