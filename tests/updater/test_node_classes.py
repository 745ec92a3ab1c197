"""A DaemonSet whose classes of nodes have advice of their own."""

import pytest

from tests.support.applications import App, Applications
from tests.support.objects import advice, node, tied_to
from tests.support.scenario import NS
from vpa.kube.kinds import STATE
from vpa.model.autoscaler import Autoscaler
from vpa.model.node import NodeClass
from vpa.model.node_class import autoscaler_for
from vpa.sandbox.manifests import container

APP = container(cpu="100m", memory="1Gi", memory_limit="1Gi")
NODES = [*(f"small-{n}" for n in range(4)), "large-0", "large-1", "odd-0"]


class Agents(Applications):
    """Each pod is tied to a node, whose name begins with its class."""

    def start(self, app=None, mode="Recreate"):
        self.put(*(node(name, labels={"size": name[:-2]}) for name in NODES))
        self._next = list(NODES)
        overall = [advice(cpu="100m", memory="1Gi")]
        options = {"kind": "DaemonSet", "replicas": len(NODES), "settings": {"size-by": "size"}}
        self.deploy(app or App(), APP, advised=overall, mode=mode, **options)
        status = {"desiredNumberScheduled": len(NODES), "currentNumberScheduled": len(NODES)}
        self.put(self.owners["web"] | {"status": status | {"numberReady": len(NODES)}})

    def advise_class(self, value, *advised):
        name = autoscaler_for(Autoscaler(NS, "web"), NodeClass("size", value), {}).name
        own = {"vpa": "web", "label": "size", "value": value, "containerRecommendations": advised}
        record = {"kind": STATE.name, "metadata": {"namespace": NS, "name": name}}
        status = self.stored.get((STATE.name, NS, name), {}).get("status", {})
        self.put(record | {"status": status | {"recommender": {"nodeClass": own}}})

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


async def test_classes_take_pods_down_in_turn(agents):
    agents.start()
    for value in ("small", "large", "odd"):
        agents.advise_class(value, advice(cpu="500m", memory="1Gi"))
    assert len(await agents.run()) == 1
    assert len(await agents.run()) == 1


async def test_a_rollback_stays_in_its_class(agents):
    agents.start(App(need=500 * 2**20), "InPlaceOrRecreate")
    agents.advise_class("small", advice(cpu="100m", memory="600Mi"))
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
    agents.vpas["web"]["metadata"]["annotations"] = {}
    agents.put(agents.vpas["web"])
    await agents.step(65)
    assert agents.by_class()["large"] == {"100m"}
    assert agents.condition()["message"] == "7 of 7 pods are up to date"
