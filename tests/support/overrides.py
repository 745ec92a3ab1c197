"""Stops and reverts in a `Scenario`, as the command line stores them."""

from tests.support.scenario import NS
from vpa.kube import kinds
from vpa.model.times import format_instant


def order(world, action, workload=None, namespace=NS, **spec):
    """Without a namespace it is for the whole cluster. Gives the object."""
    world.clock.at += 1
    kind = kinds.OVERRIDE if namespace else kinds.CLUSTER_OVERRIDE
    if workload:
        spec["targetRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload}
    thing = {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"namespace": namespace, "name": workload or "all"},
        "spec": {"action": action, "since": format_instant(world.clock.now()), **spec},
    }
    world.put(thing)
    return thing


def journal(world, name="web"):
    """Each change as its cause, method, number of pods and outcome."""
    changes = world.record(name).get("journal", [])
    return [(each["cause"], each["method"], each["pods"], each["outcome"]) for each in changes]
