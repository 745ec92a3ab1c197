"""A DaemonSet whose classes of nodes have advice of their own."""

import json
from itertools import product
from pathlib import Path

import pytest

from tests.support.applications import App, Applications, amount
from tests.support.objects import advice, node, tied_to
from tests.support.overrides import order
from tests.support.scenario import NS
from vpa.kube.kinds import STATE
from vpa.model.autoscaler import Autoscaler
from vpa.model.node import NodeClass
from vpa.model.node_class import record_name
from vpa.sandbox.manifests import container

APP = container(cpu="100m", memory="1Gi", memory_limit="1Gi")
NODES = [*(f"small-{n}" for n in range(4)), "large-0", "large-1", "odd-0"]
# Each is a class.
HOSTS = [f"host{n}-0" for n in range(6)]
AS_IT_IS, MORE = advice(cpu="100m", memory="1Gi"), advice(cpu="500m", memory="1Gi")
TOO_LITTLE = advice(cpu="100m", memory="300Mi")
NEED = 500 * 2**20
IN_PLACE = "InPlaceOrRecreate"
TYPO = {"snug.vpa/size-by": "size", "snug.vpa/cpu-limit": "kep"}


class Agents(Applications):
    """Each pod is tied to a node, whose name begins with its class."""

    def start(self, app=None, mode="Recreate", *, nodes=NODES, overall=AS_IT_IS, settings=None):
        self.put(*(node(name, labels={"size": name[:-2]}) for name in nodes))
        self._next, settings = list(nodes), {"size-by": "size"} | (settings or {})
        options = {"kind": "DaemonSet", "replicas": len(nodes), "settings": settings}
        self.deploy(app or App(), APP, advised=[overall], mode=mode, **options)
        counts = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady")
        self.put(self.owners["web"] | {"status": dict.fromkeys(counts, len(nodes))})

    def set(self, annotations):
        self.vpas["web"]["metadata"]["annotations"] = annotations
        self.put(self.vpas["web"])

    def advise_hosts(self, advised):
        for name in HOSTS:
            self.advise_class(name[:-2], advised)

    def advise_class(self, value, *advised, **more):
        name = record_name(Autoscaler(NS, "web"), NodeClass("size", value))
        own = {"vpa": "web", "label": "size", "value": value, "containerRecommendations": advised}
        record = {"kind": STATE.name, "metadata": {"namespace": NS, "name": name}}
        status = self.stored.get((STATE.name, NS, name), {}).get("status", {})
        self.put(record | {"status": status | {"recommender": {"nodeClass": own | more}}})

    def blank_pod(self, name):
        pod = super().blank_pod(name)
        pod["spec"] |= tied_to(self._next.pop(0))
        return pod

    async def drain(self, pod):
        self._next.append(node_of(pod))
        await super().drain(pod)

    def put(self, *things):
        for thing in things:
            if thing["kind"] == "Pod":
                thing["spec"]["nodeName"] = node_of(thing)
        super().put(*things)

    def by_class(self, resource="cpu"):
        found = {}
        for pod in self.of():
            size = pod["spec"]["containers"][0]["resources"]["requests"][resource]
            found.setdefault(node_of(pod)[:-2], set()).add(size)
        return found


def node_of(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"]
    (term,) = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return term["matchFields"][0]["values"][0]


@pytest.fixture
def agents():
    return Agents()


@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
async def test_each_class_gets_its_size_and_the_rest_the_workloads(agents, mode):
    agents.start(mode=mode)
    agents.advise_class("small", advice(cpu="200m", memory="1Gi"))
    agents.advise_class("large", advice(cpu="900m", memory="1Gi"))
    agents.advise_class("odd")
    await agents.step(12)
    assert agents.by_class() == {"small": {"200m"}, "large": {"900m"}, "odd": {"100m"}}
    assert agents.condition()["message"] == "7 of 7 pods are up to date"
    assert agents.evictions["web"] == 6 * (mode == "Recreate")
    agents.advise_class("large", advice(cpu="2", memory="1Gi"))
    await agents.step()
    assert agents.condition()["message"].endswith("(on nodes with size=large)")
    assert {r.body["involvedObject"]["name"] for r in agents.client.sent("POST", "/events")} <= {
        "web",
        *(f"web-{number}" for number in range(20)),
    }


async def test_the_webhook_knows_a_pods_class_without_the_guard_node_size():
    agents = Agents(shared=["--disable-guards=node-size"])
    agents.start()
    agents.advise_class("large", advice(cpu="900m", memory="1Gi"))
    await agents.step(12)
    assert (agents.by_class()["large"], agents.evictions["web"]) == ({"900m"}, 2)


async def test_classes_take_pods_down_in_turn(agents):
    agents.start()
    for value in ("small", "large", "odd"):
        agents.advise_class(value, advice(cpu="500m", memory="1Gi"))
    assert len(await agents.run_times(3)) == 1


async def test_a_rollback_stays_in_its_class(agents):
    agents.start(App(need=500 * 2**20), "InPlaceOrRecreate")
    agents.advise_class("small", advice(cpu="100m", memory="600Mi"))
    await agents.step(10)
    agents.advise_class("large", advice(cpu="100m", memory="300Mi"))
    await agents.until(lambda: agents.condition() and agents.reason() == "RolledBack")
    assert agents.condition()["message"].endswith("(on nodes with size=large)")
    agents.restart()
    await agents.step(15)
    assert agents.by_class("memory") == {"small": {"600Mi"}, "large": {"1Gi"}, "odd": {"1Gi"}}


async def test_without_the_setting_all_go_back_to_the_workloads_advice(agents):
    agents.start(mode="InPlaceOrRecreate")
    agents.advise_class("large", advice(cpu="900m", memory="1Gi"))
    await agents.step(3)
    agents.set({})
    await agents.step(65)
    assert agents.by_class()["large"] == {"100m"}
    assert agents.condition()["message"] == "7 of 7 pods are up to date"


@pytest.mark.parametrize("mode", ["Recreate", IN_PLACE])
async def test_a_size_that_hurts_is_tried_on_one_node(agents, mode):
    agents.start(App(need=NEED), mode, nodes=HOSTS)
    agents.advise_hosts(TOO_LITTLE)
    await agents.step(30)
    assert [len(pods) for pods in agents.harmed["web"].values()] == [1]
    assert (agents.ready(), agents.reason()) == (6, "RolledBack")


async def test_a_disruption_budget_is_for_all_classes(agents):
    agents.start(mode=IN_PLACE, nodes=HOSTS, settings={"disruption-budgets": '[{"pods": "1"}]'})
    agents.advise_hosts(MORE)
    await agents.step()
    assert len(agents.resized) == 1


async def test_a_replacement_that_is_never_ready_stops_all_classes(agents):
    agents.start(nodes=HOSTS)
    first = set(agents.pods)
    agents.trouble = lambda pod: "" if pod["metadata"]["name"] in first else "sick"
    agents.advise_hosts(MORE)
    await agents.step(35)
    assert (agents.evictions["web"], agents.reason()) == (1, "NotReady")


@pytest.mark.parametrize(
    ("move", "restart"),
    [*product(["first advice", "new label"], [False, True]), ("no setting", False)],
)
async def test_a_pod_that_changes_class_on_probation_is_rolled_back(agents, move, restart):
    overall = AS_IT_IS if move == "new label" else TOO_LITTLE
    agents.start(App(need=NEED, failure="sick", after=2), IN_PLACE, nodes=HOSTS, overall=overall)
    if move != "first advice":
        agents.advise_hosts(TOO_LITTLE)
    await agents.step(2)
    (tried,) = (pod for pod in agents.of() if amount(pod, "memory") < NEED)
    if move == "first advice":
        agents.advise_hosts(TOO_LITTLE)
    elif move == "new label":
        agents.advise_class("other", TOO_LITTLE)
        agents.put(node(node_of(tried), labels={"size": "other"}))
    else:
        agents.set({})
    if restart:
        agents.restart()
    await agents.step(40)
    assert (agents.ready(), agents.fewest_ready["web"], min(agents.sizes())) == (6, 5, 2**30)


async def test_a_new_class_does_not_try_what_has_failed(agents):
    agents.start(App(need=NEED), IN_PLACE, nodes=HOSTS, overall=TOO_LITTLE)
    await agents.step(15)
    agents.advise_hosts(TOO_LITTLE)
    await agents.step(2)
    await agents.drain(agents.of()[-1])
    await agents.step(15)
    assert [len(pods) for pods in agents.harmed["web"].values()] == [1]


async def test_a_typo_and_a_short_history_cost_no_record(agents):
    agents.start(mode=IN_PLACE)
    agents.advise_class("large", MORE)
    agents.advise_class("odd")
    await agents.step(3)
    agents.set(TYPO)
    for _ in range(65):
        await agents.step()
        assert agents.client.sent("DELETE", "") == []


async def test_a_stop_holds_each_class_at_its_size(agents):
    agents.start(mode=IN_PLACE)
    agents.advise_class("small", MORE)
    await agents.step(5)
    order(agents, "Stop")
    await agents.step()
    agents.advise_class("large", advice(cpu="900m", memory="1Gi"))
    agents.set(TYPO)
    for pod in agents.of():
        await agents.drain(pod)
    assert agents.by_class() == {"small": {"500m"}, "large": {"100m"}, "odd": {"100m"}}


async def test_a_former_recommenders_advice_does_not_count(agents):
    agents.start(mode=IN_PLACE)
    agents.advise_class("large", MORE, recommender="former")
    await agents.step(3)
    await agents.drain(agents.of()[4])
    assert agents.by_class()["large"] == {"100m"}


@pytest.mark.parametrize(("days", "cpu"), [(1, "100m"), (8, "50m")])
async def test_a_decrease_waits_for_the_classs_own_history(agents, days, cpu):
    agents.start(mode=IN_PLACE, settings={"min-history-before-decrease": "7d"})
    begins = agents.ago(days * 86400)
    agents.advise_class("odd", advice(cpu="50m", memory="1Gi"), historyBegins=begins)
    await agents.step(3)
    assert agents.by_class()["odd"] == {cpu}


async def test_a_rollback_that_is_open_when_classes_begin_holds_none_for_good(agents):
    agents.start(App(need=NEED), IN_PLACE, nodes=HOSTS[:3], overall=TOO_LITTLE)
    await agents.until(lambda: agents.condition() and agents.reason() == "RolledBack")
    agents.advise_hosts(advice(cpu="100m", memory="700Mi"))
    await agents.until(lambda: max(agents.sizes()) == 700 * 2**20, passes=300)


async def test_a_class_that_keeps_failing_lets_the_others_go_first(agents):
    agents.start(nodes=HOSTS)
    agents.advise_hosts(MORE)
    agents.advise_class("host0", advice(cpu="900m", memory="1Gi"))
    admitted = agents.admitted

    async def skipping_one_node(name):
        return agents.blank_pod(name) if agents._next == HOSTS[:1] else await admitted(name)

    agents.admitted = skipping_one_node
    await agents.until(lambda: agents.sizes("cpu", "requests").count(500) == 5, passes=200)


async def test_a_probation_that_stalls_keeps_no_other_class_from_growing(agents):
    agents.start(nodes=HOSTS, settings={"health-query": "up == 0"})
    agents.advise_class("host0", advice(cpu="100m", memory="600Mi"))
    await agents.step(10)
    agents.advise_class("host1", MORE)
    await agents.step(5)
    assert (agents.by_class()["host1"], agents.reason()) == ({"500m"}, "Probation")


async def test_a_stored_sample_gives_a_new_pod_its_classs_size(agents):
    sample = Path(__file__).with_name("samples") / "state-v1alpha1-node-class.json"
    (record,) = json.loads(sample.read_text())["objects"]
    agents.start()
    name = record["metadata"]["name"].replace("agent", "web")
    record["status"]["recommender"]["nodeClass"]["vpa"] = "web"
    agents.put(record | {"metadata": {"namespace": NS, "name": name}})
    await agents.drain(agents.of()[4])
    assert agents.by_class()["large"] == {"100m", "1038m"}
