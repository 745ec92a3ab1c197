"""A recommender without a network, beside an API server that stores what it is sent."""

import copy
import json

import jsonpatch

from recommender.flags import Flags
from recommender.loop import Recommender
from tests.support.offline import Offline, RecordingClient, flags_from
from vpa.kube.client import ApiError
from vpa.kube.kinds import STATE
from vpa.model.quantity import parse_quantity
from vpa.model.times import format_instant
from vpa.sandbox import manifests

MIB = 2**20
CHECKPOINTS = "verticalpodautoscalercheckpoints"


class StoringClient(RecordingClient):
    """Keeps checkpoints, records and statuses in its world. `answers` override that."""

    def __init__(self, world):
        super().__init__()
        self.world = world

    async def request(self, method, path, **options):
        scripted = await super().request(method, path, **options)
        if any(method == key[0] and path.endswith(key[1]) for key in self.answers):
            return scripted
        body = json.loads(json.dumps(self.requests[-1].body))
        parts = path.split("/")[4:]
        namespace, parts = (parts[1], parts[2:]) if parts[0] == "namespaces" else ("", parts)
        if parts[0] == CHECKPOINTS:
            answer = self.checkpoint(method, namespace, "".join(parts[1:]), body)
        elif parts[0] == STATE.plural:
            self.world.apply(answer := self.applied(body, options["params"]["fieldManager"]))
        elif parts[0] == "verticalpodautoscalers":
            answer = self.world.objects.get(("VerticalPodAutoscaler", namespace, parts[1]))
            if answer and method == "PATCH":
                self.world.apply(answer | {"status": body["status"]})
        else:
            answer = {"items": self.world.pod_metrics()} if "metrics.k8s.io" in path else None
        if answer is None:
            raise ApiError(404, "not found")
        return json.dumps(answer).encode()

    def applied(self, record, manager):
        """As server-side apply does it: what a manager leaves out of its own fields is dropped."""
        old = self.world.objects.get(key_of(record), {"status": {}})["status"]
        own, key = record.get("status", {}).get("recommender", {}), (*key_of(record), manager)
        before, self.world.managed[key] = self.world.managed.get(key, ()), set(own)
        others = {k: v for k, v in old.get("recommender", {}).items() if k not in before}
        return record | {"status": old | {"recommender": others | own}}

    def checkpoint(self, method, namespace, name, body):
        stored, key = self.world.checkpoints, (namespace, name)
        if method == "POST":
            body["metadata"]["namespace"] = namespace
            if stored.setdefault((namespace, body["metadata"]["name"]), body) is not body:
                raise ApiError(409, "already exists")
            return body
        if not name:
            return {"items": [each for key, each in stored.items() if namespace in ("", key[0])]}
        if method == "PATCH" and key in stored:
            try:
                stored[key] = jsonpatch.apply_patch(stored[key], body)
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
                raise ApiError(422, str(error)) from None
        return stored.pop(key, None) if method == "DELETE" else stored.get(key)


class World:
    """Everything is in the namespace `n` unless a manifest says otherwise."""

    def __init__(self, *flags, scope=None, now=1_800_000_000.0):
        self.objects, self.checkpoints, self.usage, self.managed = {}, {}, {}, {}
        self.scope = scope
        self.restart(*flags, now=now)

    def restart(self, *flags, now=None):
        """As after `kill -9`: only what the API server holds is left."""
        self.offline = offline = Offline(now or self.clock.at, self.scope)
        self.clock, self.client = offline.clock, StoringClient(self)
        offline.cluster.__init__(self.client, offline.cluster.scope, self.clock)
        self.recommender = Recommender(flags_from(Flags, None, *flags), offline.context)
        offline.put(*self.objects.values())

    def apply(self, *things):
        for thing in things:
            self.objects[key_of(thing)] = thing
        self.offline.put(*things)

    def delete(self, kind, name):
        self.offline.remove(self.objects.pop((kind, "n", name)))

    def deploy(self, name="web", *containers, replicas=1, **vpa):
        """A Deployment, its pods `<name>-0`, ... and a VPA. Each container uses 500m and 512Mi."""
        containers = containers or [manifests.container()]
        self.apply(manifests.deployment("n", name, *containers))
        for number in range(replicas):
            self.add_pod(f"{name}-{number}", name, *containers)
        self.set_vpa(name, **vpa)

    def add_pod(self, name, deployment="web", *containers, **template):
        pod = manifests.pod("n", name, *containers, labels={"app": deployment}, **template)
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment}
        pod["metadata"] |= {
            "uid": name,
            "creationTimestamp": format_instant(self.clock.at),
            "ownerReferences": [owner | {"controller": True}],
        }
        pod["spec"]["nodeName"] = "node"
        self.apply(pod | {"status": {"phase": "Running"}})
        for container in pod["spec"]["containers"]:
            self.use(name, container["name"], cpu="500m", memory="512Mi")

    def set_vpa(self, name="web", annotations=None, **spec):
        vpa = manifests.vpa("n", name, **spec)
        old = self.objects.get(key_of(vpa), {"metadata": {"generation": 0}})
        generation = old["metadata"]["generation"] + 1
        vpa["metadata"] |= {"uid": name, "generation": generation, "annotations": annotations}
        self.apply(old | vpa)

    def use(self, pod, container="app", **usage):
        self.usage.setdefault(pod, {})[container] = usage

    def pod_metrics(self):
        return [
            {
                "metadata": {"namespace": "n", "name": pod},
                "timestamp": format_instant(self.clock.at),
                "containers": [{"name": name, "usage": each} for name, each in usage.items()],
            }
            for pod, usage in self.usage.items()
            if ("Pod", "n", pod) in self.objects
        ]

    def kill(self, pod="web-0", *, at=None, where="lastState"):
        ended = {"reason": "OOMKilled", "finishedAt": format_instant(at or self.clock.at)}
        changed = copy.deepcopy(self.objects["Pod", "n", pod])
        status = {"name": "app", "state": {"waiting": {}}, where: {"terminated": ended}}
        changed["status"]["containerStatuses"] = [status]
        self.apply(changed)

    async def run(self, passes=1, *, every=60):
        for _ in range(passes):
            self.clock.at += every
            await self.recommender.run_pass()

    def status(self, name="web"):
        return self.objects["VerticalPodAutoscaler", "n", name].get("status", {})

    def advice(self, name="web"):
        return advice_in(self.status(name))

    def target(self, name="web", container="app"):
        return self.advice(name)[container]["target"]

    def memory_mib(self, name="web"):
        return parse_quantity(self.target(name)["memory"]).whole / MIB

    def peaks(self, name="web"):
        record = self.objects.get((STATE.name, "n", name))
        return record and record["status"]["recommender"]["memoryPeaks"]

    def conditions(self, name="web"):
        return conditions_in(self.status(name))


def key_of(thing):
    return thing["kind"], thing["metadata"].get("namespace", ""), thing["metadata"]["name"]


def advice_in(status):
    entries = status.get("recommendation", {}).get("containerRecommendations") or ()
    return {entry["containerName"]: entry for entry in entries}


def conditions_in(status):
    return {
        each["type"]: (each["status"], each.get("reason", ""), each.get("message", ""))
        for each in status.get("conditions", ())
    }
