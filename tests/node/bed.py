"""One test's namespace on one node, real or simulated, whose containers obey their annotations."""

from tests.cluster.stage import VPA, Stage, is_ready
from tests.support.objects import requests
from tests.vm.disk import WORKLOAD_IMAGE
from vpa.kube.client import Patch
from vpa.model.quantity import parse_quantity
from vpa.model.resources import amount_of
from vpa.sandbox import manifests, wait_for

MIB = 2**20
_PATIENCE_SECONDS = 120
_ORDERS = {
    "name": "orders",
    "downwardAPI": {
        "items": [{"path": "annotations", "fieldRef": {"fieldPath": "metadata.annotations"}}]
    },
}


def program(**resources):
    return manifests.container(
        **resources,
        image=WORKLOAD_IMAGE,
        volumeMounts=[{"name": "orders", "mountPath": "/pod"}],
        readinessProbe={"httpGet": {"port": 8080}, "periodSeconds": 2, "timeoutSeconds": 10},
    )


def script(**orders):
    """As `vpa.sandbox.pod_script` has them."""
    return {f"sandbox.snug.vpa/{name.replace('_', '-')}": str(v) for name, v in orders.items()}


def status(pod):
    return (pod["status"].get("containerStatuses") or [{"state": {}, "restartCount": 0}])[0]


def has(pod, resource, side="requests"):
    """What the node reports, in millicores or bytes."""
    text = status(pod).get("resources", {}).get(side, {}).get(resource, "0")
    return amount_of(resource, parse_quantity(text))


def asks(pod, resource, side="requests"):
    return amount_of(resource, parse_quantity(requests(pod, side=side)[resource]))


def answer(pod):
    """The node's word on a resize that is not done."""
    said = (each for each in pod["status"].get("conditions", []) if "Resize" in each["type"])
    return next(said, {})


def is_running(pod):
    return "running" in status(pod)["state"]


def is_backing_off(pod):
    """The first restart comes at once. After a second kill, the container stays down a while."""
    ended = status(pod)["state"].get("terminated", {})
    return ended.get("reason") == "OOMKilled" and status(pod)["restartCount"] >= 1


class Bed(Stage):
    def __init__(self, sandbox, namespace, updater, real_node, placement):
        super().__init__(sandbox, namespace, updater)
        self._real_node = real_node
        self._template = placement | {
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 2,
            "volumes": [_ORDERS],
        }

    def run(self, name, container, *, replicas=1, **orders):
        template = self._template | {"annotations": script(**orders)}
        self.sandbox.apply(
            manifests.deployment(self.namespace, name, container, replicas=replicas, **template)
        )

    def until(self, name, description, holds=is_ready, *, replicas=1):
        """Gives the pods, once there are so many and it holds for each."""

        def probe():
            pods = self.pods(name)
            return pods if len(pods) == replicas and all(map(holds, pods)) else None

        return self.wait(f"{name} {description}", probe)

    def wait(self, description, probe):
        return wait_for(description, probe, _PATIENCE_SECONDS)

    def order(self, pod, **orders):
        change = {"metadata": {"annotations": script(**orders)}}
        self.sandbox.patch("Pod", pod["metadata"]["name"], self.namespace, change)

    def resize(self, pod, **resources):
        wanted = {"name": "app", "resources": manifests.container(**resources)["resources"]}
        self.sandbox.patch(
            "Pod",
            pod["metadata"]["name"],
            self.namespace,
            {"spec": {"containers": [wanted]}},
            subresource="resize",
            how=Patch.STRATEGIC,
        )

    def autoscale(self, name, mode, resources=("memory",), **policy):
        """A VPA that gets its advice from the recommender."""
        policies = [{"containerName": "*", "controlledResources": list(resources), **policy}]
        self.sandbox.apply(
            manifests.vpa(self.namespace, name, mode=mode, container_policies=policies)
        )

    def target(self, name):
        """In millicores and bytes; empty while there is no advice."""
        found = self.sandbox.get(VPA, name, self.namespace).get("status", {})
        advised = found.get("recommendation", {}).get("containerRecommendations") or [{}]
        target = advised[0].get("target", {})
        return {each: amount_of(each, parse_quantity(text)) for each, text in target.items()}

    def enforced(self, pod, resource):
        """The limits of the pod's cgroup and of its container's. The lower one counts."""
        if self._real_node:
            return self._real_node.limit(pod, resource), self._real_node.limit(pod, resource, "app")
        cgroup = self.sandbox.nodes.cgroup(self.namespace, pod["metadata"]["name"])
        return cgroup[resource], has(pod, resource, "limits")

    def describe(self):
        """For a test that has failed."""
        return self.sandbox.kubectl("describe", "vpa,pods", f"--namespace={self.namespace}")
