"""The real updater and the real webhook over hand-filled caches, a pass at a time.

The test plays controller and kubelet, so each step happens exactly when it says.
"""

import copy
import itertools
import json
from functools import partial
from unittest import mock

import jsonpatch

from admission.flags import Flags as WebhookFlags
from admission.review import Reviewer
from tests.support.objects import advice, recommendation
from tests.support.offline import Offline, flags_from
from tests.support.reviews import admit
from updater.flags import Flags
from updater.loop import Updater
from vpa.kube import kinds
from vpa.kube.client import ApiError, Cause
from vpa.model.selector import parse_selector
from vpa.model.times import format_instant
from vpa.runtime.logs import Logger
from vpa.sandbox import manifests

NS = "shop"
PATIENCE_PASSES = Flags().patience_passes
SMALL = manifests.container(cpu="100m", memory="200Mi")
GROW = advice(cpu="500m", memory="200Mi")
# For a test of what else protects a workload.
UNWATCHED = "--disable-guards=probation,rollback,restore-limit"
BUDGET_SPENT = ApiError(
    429, "no", (Cause("DisruptionBudget", "The disruption budget web needs 3"),)
)


class Scenario(Offline):
    def __init__(self, *flags, shared=(), webhook=(), records=True):
        """`shared` flags go to both programs. Without `records` their CRD is missing."""
        super().__init__()
        self._flags, self._webhook_flags = (*flags, *shared), (*webhook, *shared)
        self._records = records
        self.vpas, self.owners, self.pods = {}, {}, {}
        self._numbers = itertools.count()
        self._resize_patches, self._annotations = {}, {}
        self.lease_age = 0
        self.lease_notes = {}
        self.webhook_start = "first"
        # What the API server holds, and the kinds whose watches bring no news of it.
        self.stored, self.frozen = {}, set()
        for kind in (kinds.POD, kinds.VPA, *kinds.WORKLOADS):
            self.client.answers["GET", f"/{kind.plural}"] = partial(self._list, kind.name)
        self.client.answers |= {
            ("GET", "/api/v1"): {"resources": [{"name": "pods/resize"}]},
            ("GET", "/leases/vpa-admission-controller"): self._lease,
            ("PATCH", "/status"): self._store_status,
            ("PATCH", ""): self._store_record,
        }
        self.restart()

    def restart(self):
        """Start the programs anew, with nothing but what the API server holds."""
        self.connect()
        self.updater = Updater(flags_from(Flags, None, *self._flags), self.context)
        self.reviewer = Reviewer(flags_from(WebhookFlags, None, *self._webhook_flags), self.cluster)
        self.updater.observer.records.available = self._records
        self.put(*self.stored.values())

    def put(self, *things):
        self.stored |= {_key(thing): copy.deepcopy(thing) for thing in things}
        super().put(*(thing for thing in things if thing["kind"] not in self.frozen))

    def remove(self, *things):
        for thing in things:
            self.stored.pop(_key(thing), None)
        super().remove(*(thing for thing in things if thing["kind"] not in self.frozen))

    def workload(
        self,
        name="web",
        *containers,
        replicas=4,
        kind="ReplicaSet",
        advised=(GROW,),
        mode="Recreate",
        settings=None,
        vpa=None,
        namespace=NS,
        **template,
    ):
        """A controller with Ready pods, and its VPA. A ReplicaSet gets a Deployment above it."""
        owner = manifests.deployment(
            namespace, name, *containers or [SMALL], replicas=replicas, **template
        )
        owner["status"] = {"replicas": replicas}
        top = owner | {"kind": kind}
        if kind == "ReplicaSet":
            top = copy.deepcopy(owner)
            top["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": "25%"}}
            owner["metadata"]["ownerReferences"] = [reference(top)]
        self.owners[name] = owner = owner | {"kind": kind}
        self.put(top, owner)
        if advised is not None:
            self.autoscaler(name, reference(top), advised, mode, settings, namespace, **vpa or {})
        return [self.add_pod(self.blank_pod(name)) for _ in range(replicas)]

    def autoscaler(
        self, name, target, advised, mode="Recreate", settings=None, namespace=NS, **spec
    ):
        vpa = manifests.vpa(namespace, name, mode=mode, targetRef=target, **spec)
        vpa["metadata"] |= {
            "uid": f"vpa-{name}",
            "generation": 1,
            "creationTimestamp": self.ago(1000 - len(self.vpas)),
            "annotations": {f"snug.vpa/{key}": value for key, value in (settings or {}).items()},
        }
        self.vpas[name] = vpa | {"status": recommendation(*advised)}
        self.put(self.vpas[name])

    def advise(self, *advised, name="web"):
        self.vpas[name]["status"] |= recommendation(*advised)
        self.put(self.vpas[name])

    def blank_pod(self, name):
        owner = self.owners[name]
        pod = copy.deepcopy(owner["spec"]["template"]) | {"kind": "Pod"}
        pod_name = f"{name}-{next(self._numbers)}"
        pod["metadata"] |= {
            "namespace": owner["metadata"]["namespace"],
            "name": pod_name,
            "uid": f"uid-{pod_name}",
            "ownerReferences": [reference(owner)],
        }
        return pod

    async def admitted(self, name="web", pod=None, **request):
        return (await admit(self.reviewer, pod or self.blank_pod(name), **request))[1]

    def add_pod(self, pod, state="ready"):
        self.pods[pod["metadata"]["name"]] = pod
        pod["status"] = {"startTime": self.ago(3600)}
        self.set_state(pod, state)
        return pod

    def set_state(self, pod, state):
        """`ready`, `starting` (Running but not Ready), `pending` or `unschedulable`."""
        ready = [each for each in pod["status"].get("conditions", []) if each["type"] == "Ready"]
        conditions = {
            "ready": ready
            or [{"type": "Ready", "status": "True", "lastTransitionTime": self.ago(0)}],
            "unschedulable": [
                {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            ],
        }
        running = state in ("ready", "starting")
        pod["spec"]["nodeName"] = "" if state == "unschedulable" else "node-1"
        pod["status"] |= {
            "phase": "Running" if running else "Pending",
            "conditions": conditions.get(state, []),
        }
        self.put(pod)

    def kill(self, pod, container="app", *, ran_for=60, ago=10, running=True):
        ended = {
            "reason": "OOMKilled",
            "startedAt": self.ago(ago + ran_for),
            "finishedAt": self.ago(ago),
        }
        state = {"running": {"startedAt": self.ago(ago)}} if running else {}
        status = {"name": container, "state": state, "lastState": {"terminated": ended}}
        pod["status"]["containerStatuses"] = [status]
        self.set_state(pod, "ready" if running else "starting")

    async def run(self):
        """One pass, a minute after the last. Gives the pods that it asked to evict."""
        self.clock.at += 60
        self.client.requests.clear()
        # The updater logs an unforeseen error and goes on, which would pass for doing nothing.
        with mock.patch.object(Logger, "exception", side_effect=AssertionError):
            await self.updater.run_pass()
        bodies = [request.body for request in self.client.sent("POST", "/eviction")]
        self.resized = [
            self.pods[r.path.split("/")[-2]] for r in self.client.sent("PATCH", "/resize")
        ]
        for request in self.client.sent("PATCH", "/resize"):
            name = request.path.split("/")[-2]
            self._resize_patches[name] = request.body
            for annotating in self.client.sent("PATCH", f"/pods/{name}"):
                self._annotations[name] = annotating.body["metadata"]["annotations"]
        return [
            self.pods[b["metadata"]["name"]] for b in bodies if not b["deleteOptions"]["dryRun"]
        ]

    async def run_times(self, passes):
        return [pod for _ in range(passes) for pod in await self.run()]

    async def replace(self, pods, state="ready", *, webhook=True):
        new = []
        for pod in pods:
            self.delete(pod)
            name = pod["metadata"]["labels"]["app"]
            new.append(
                self.add_pod(await self.admitted(name) if webhook else self.blank_pod(name), state)
            )
        return new

    def delete(self, pod):
        self.remove(self.pods.pop(pod["metadata"]["name"]))

    def answer_resize(self, pod, condition=None, reason="", message="", *, state="ready"):
        """Store the resize that was sent. With a condition, the node has not carried it out."""
        status = pod["status"]
        old = [{"name": c["name"], "resources": c["resources"]} for c in pod["spec"]["containers"]]
        status.setdefault("containerStatuses", copy.deepcopy(old))
        patch = self._resize_patches.pop(pod["metadata"]["name"], [])
        jsonpatch.apply_patch(pod, patch, in_place=True)
        annotate(pod, self._annotations.pop(pod["metadata"]["name"], {}))
        self.set_state(pod, state)
        if condition:
            said = {"type": condition, "status": "True", "reason": reason, "message": message}
            status["conditions"].append(said)
        else:
            del status["containerStatuses"]
        self.put(pod)

    def condition(self, name="web", type_="RecommendationApplied"):
        conditions = self.vpas[name]["status"].get("conditions", [])
        return next((each for each in conditions if each["type"] == type_), None)

    def reason(self, name="web"):
        return self.condition(name)["reason"]

    def events(self):
        """Those of the last pass, as reason and message."""
        return [(r.body["reason"], r.body["message"]) for r in self.client.sent("POST", "/events")]

    def ago(self, seconds):
        return format_instant(self.clock.now() - seconds)

    def _list(self, kind, request):
        selector = parse_selector(request.params.get("labelSelector", ""))
        wanted = request.params.get("fieldSelector", "").removeprefix("metadata.name=")
        items = [
            thing
            for (*where, name), thing in self.stored.items()
            if where == [kind, request.path.split("/")[-2]]
            and wanted in ("", name)
            and selector.matches(thing["metadata"].get("labels", {}))
        ]
        return {"items": items}

    def _lease(self, _):
        spec = {"renewTime": self.ago(self.lease_age), "acquireTime": self.webhook_start}
        return {"metadata": {"annotations": self.lease_notes}, "spec": spec}

    def record(self, name="web"):
        stored = self.stored.get((kinds.STATE.name, NS, name))
        return stored and stored["status"]["updater"]

    def _store_record(self, request):
        if kinds.STATE.plural not in request.path:
            return {}
        # Server-side apply leaves the other program's fields alone.
        others = self.stored.get(_key(request.body), {}).get("status", {})
        # The API server drops the fraction of a whole number.
        own = json.loads(json.dumps(request.body["status"]), parse_float=_number)
        self.put(record := request.body | {"status": others | own})
        return record

    def _store_status(self, request):
        vpa = self.vpas[request.path.split("/")[-2]]
        vpa["status"] |= copy.deepcopy(request.body["status"])
        vpa["status"]["conditions"] = list(vpa["status"]["conditions"])
        self.put(vpa)
        return vpa


def annotate(pod, changes):
    merged = pod["metadata"]["annotations"] | changes
    pod["metadata"]["annotations"] = {k: v for k, v in merged.items() if v is not None}


def _number(text):
    return int(value) if (value := float(text)).is_integer() else value


def _key(thing):
    return thing["kind"], thing["metadata"].get("namespace", ""), thing["metadata"]["name"]


def reference(thing):
    kind, name = thing["kind"], thing["metadata"]["name"]
    return {"apiVersion": thing["apiVersion"], "kind": kind, "name": name, "controller": True}
