"""One test's namespace on the real control plane."""

import re

from tests.support.objects import advice, recommendation, requests
from vpa.sandbox import manifests, wait_for

VPA = "VerticalPodAutoscaler"
FAST = "--updater-interval=300ms"
SMALL = manifests.container(cpu="100m", memory="200Mi", cpu_limit="200m", memory_limit="400Mi")
GROW = advice(cpu="500m", memory="200Mi")


def wait_for_lease(sandbox, installation):
    def renewed():
        leases = sandbox.list("Lease", installation.namespace)
        return any(
            each["metadata"]["name"] == "vpa-admission-controller" and each["spec"].get("renewTime")
            for each in leases
        )

    wait_for("the webhook's Lease", renewed)


def is_ready(pod):
    conditions = pod["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


class Stage:
    def __init__(self, sandbox, namespace, updater):
        self.sandbox, self.namespace, self.updater = sandbox, namespace, updater

    def deploy(self, name="web", *containers, replicas=4, **template):
        containers = containers or [SMALL]
        self.sandbox.apply(
            manifests.deployment(self.namespace, name, *containers, replicas=replicas, **template)
        )
        return self.wait_for_pods(name, replicas, lambda pod: pod["status"]["phase"] == "Running")

    def advise(self, name="web", *advised, settings=None, **spec):
        vpa = manifests.vpa(self.namespace, name, **spec)
        vpa["metadata"]["annotations"] = {f"snug.vpa/{k}": v for k, v in (settings or {}).items()}
        self.sandbox.apply(vpa)
        status = {"status": recommendation(*advised or [GROW])}
        self.sandbox.patch(VPA, name, self.namespace, status, subresource="status")

    def pods(self, name="web"):
        found = self.sandbox.list("Pod", self.namespace, labels={"app": name})
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def wait_for_pods(self, name, count, holds=is_ready):
        def probe():
            pods = self.pods(name)
            return pods if len(pods) == count and all(map(holds, pods)) else None

        return wait_for(f"{count} pods of {name}", probe)

    def wait_for_size(self, name, count, container="app", **wanted):
        return self.wait_for_pods(
            name, count, lambda p: is_ready(p) and requests(p, container).items() >= wanted.items()
        )

    def fewest_ready_until_sized(self, name, count, **wanted):
        ready = []

        def done():
            pods = self.pods(name)
            ready.append(sum(map(is_ready, pods)))
            return ready[-1] == count and all(requests(p).items() >= wanted.items() for p in pods)

        wait_for(f"{count} pods of {name} at {wanted}", done)
        return min(ready)

    def condition(self, name="web", type_="RecommendationApplied"):
        status = self.sandbox.get(VPA, name, self.namespace).get("status", {})
        return next((each for each in status.get("conditions", []) if each["type"] == type_), {})

    def wait_for_reason(self, reason, name="web"):
        """Gives the message."""

        def probe():
            found = self.condition(name)
            return found["message"] if found.get("reason") == reason else None

        return wait_for(f"{name} to say {reason}", probe)

    def events(self, reason, name=""):
        return [
            event["message"]
            for event in self.sandbox.list("Event", self.namespace)
            if event["reason"] == reason and event["involvedObject"]["name"].startswith(name)
        ]

    def evictions(self, name="web"):
        return len(self.events("EvictedByVPA", name))

    def let_pass(self, passes):
        def count():
            found = re.search(
                r'latency_seconds_count\{step="total"\} (\S+)', self.updater.metrics()
            )
            return float(found[1]) if found else 0

        last = count() + passes + 1
        wait_for(f"{passes} passes of the updater", lambda: count() >= last)

    def update_an_ordinary_workload(self):
        elsewhere = Stage(self.sandbox, f"{self.namespace}-ordinary", self.updater)
        self.sandbox.create_namespace(elsewhere.namespace)
        try:
            elsewhere.deploy("ordinary", replicas=2)
            elsewhere.advise("ordinary")
            elsewhere.wait_for_size("ordinary", 2, cpu="500m")
        finally:
            self.sandbox.delete("Namespace", elsewhere.namespace)
            for kind in (VPA, "Pod"):
                self.sandbox.delete_all(kind, elsewhere.namespace)
