"""`Applications` under a Deployment controller that surges, one step of a rollout in each pass."""

import copy

from tests.support.applications import App, Applications, Run, amount
from tests.support.scenario import NS, SMALL, reference
from vpa.kube.client import ApiError
from vpa.model.deployment import RESTARTED_ANNOTATION

ROLLOUT = {"replace-by": "rollout"}


class Deployments(Applications):
    """It has one Deployment, `web`."""

    def __init__(self, *flags, **more):
        super().__init__(*flags, **more)
        self.permitted, self.webhook_is_called = True, True
        # What keeps a new pod from being created, or from getting a node.
        self.refusal, self.schedulable = "", True
        # The millicores that its pods can have in all before one finds no node.
        self.capacity = None
        # Each value that the updater has given its annotation; None takes it away.
        self.patches = []
        self.said = []
        self._replica_sets = []
        self.client.answers |= {
            ("POST", "/selfsubjectaccessreviews"): lambda _: {
                "status": {"allowed": self.permitted}
            },
            ("GET", "/deployments/web"): lambda _: self.deployment,
            ("PATCH", "/deployments/web"): self.store_patch,
        }

    @property
    def deployment(self):
        return copy.deepcopy(self.stored["Deployment", NS, "web"])

    @property
    def template(self):
        return self.deployment["spec"]["template"]

    def start(self, container=SMALL, app=None, *, replicas=1, settings=None, spec=None, **workload):
        settings = ROLLOUT | (settings or {})
        self.deploy(app or App(), container, replicas=replicas, settings=settings, **workload)
        strategy = {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
        self.edit({"spec": {"strategy": strategy} | (spec or {})})
        self.owners["web"]["spec"]["template"] = self.template
        self._replica_sets.append(self.owners["web"])
        self._count_pods()
        return self

    def edit(self, change):
        """A merge patch, as the API server stores it."""
        old = self.deployment
        new = _merged(old, change)
        meta = new["metadata"]
        meta["generation"] = meta.get("generation", 0) + (new["spec"] != old["spec"])
        meta["resourceVersion"] = str(int(meta.get("resourceVersion", 0)) + 1)
        if not new["spec"]["template"]["metadata"].get("annotations"):
            new["spec"]["template"]["metadata"].pop("annotations", None)
        self.put(new)

    def annotate_template(self, annotations):
        self.edit({"spec": {"template": {"metadata": {"annotations": annotations}}}})

    def store_patch(self, request):
        if (
            request.body["metadata"]["resourceVersion"]
            != self.deployment["metadata"]["resourceVersion"]
        ):
            return ApiError(409, "the object has been modified")
        notes = request.body["spec"]["template"]["metadata"]["annotations"]
        self.patches.append(notes[RESTARTED_ANNOTATION])
        self.edit({"spec": request.body["spec"]})
        return self.deployment

    async def run(self):
        evicted = await super().run()
        self.said += self.events()
        await self._roll()
        return evicted

    async def drain(self, pod):
        if pod in self.of():  # The controller may have scaled it away in the same pass.
            await super().drain(pod)

    def run_pod(self, pod, app, name):
        if pod["spec"]["nodeName"]:
            super().run_pod(pod, app, name)

    async def _roll(self):
        if self.deployment["spec"].get("paused"):
            self._count_pods()
            return
        current, wanted = self._current_replica_set(), self.deployment["spec"]["replicas"]
        new = self._pods_of(current)
        # A ReplicaSet sheds pods that are not Ready first, and then its newest.
        old = sorted((pod for pod in reversed(self.of()) if pod not in new), key=self._is_ready)
        # As Kubernetes does with a maxUnavailable of 0, whether or not the old pod is Ready.
        while old and len(old) + sum(map(self._is_ready, new)) > wanted:
            self.delete(self.members["web"].pop(old.pop(0)["metadata"]["name"]))
        short = len(new) < wanted and len(new) + len(old) <= wanted
        if short and not self.refusal:
            pod = await self.admitted() if self.webhook_is_called else self.blank_pod("web")
            self.pods[pod["metadata"]["name"]] = pod
            self._adopt(pod, Run(self.clock.now(), changed_at=self.clock.now()))
            asked = (amount(p, "cpu", "requests") for p in self.of() if p["spec"]["nodeName"])
            if not self.schedulable or (self.capacity is not None and sum(asked) > self.capacity):
                self.set_state(pod, "unschedulable")
        self._count_pods(refused=short and self.refusal)

    def _current_replica_set(self):
        found = [each for each in self._replica_sets if each["spec"]["template"] == self.template]
        if not found:
            found = [copy.deepcopy(self._replica_sets[0])]
            found[0]["metadata"]["name"] = f"web-rs{len(self._replica_sets)}"
            found[0]["spec"]["template"] = self.template
            self._replica_sets += found
            self.put(*found)
        self.owners["web"] = found[0]
        return found[0]

    def _count_pods(self, refused=""):
        failure = {"type": "ReplicaFailure", "status": "True", "message": refused}
        for each in self._replica_sets:
            pods, fails = len(self._pods_of(each)), bool(refused) and each is self.owners["web"]
            each["spec"]["replicas"] = pods + fails
            each["status"] = {"replicas": pods, "conditions": [failure] * fails}
            self.put(each)
        status = {
            "observedGeneration": self.deployment["metadata"]["generation"],
            "replicas": len(self.of()),
            "updatedReplicas": len(self._pods_of(self.owners["web"])),
        }
        self.edit({"status": status})

    def _pods_of(self, owner):
        return [p for p in self.of() if p["metadata"]["ownerReferences"] == [reference(owner)]]

    def _is_ready(self, pod):
        return self.runs[pod["metadata"]["name"]].ready


def _merged(old, change):
    if not (isinstance(old, dict) and isinstance(change, dict)):
        return copy.deepcopy(change)
    both = old | {key: _merged(old.get(key, {}), value) for key, value in change.items()}
    return {key: value for key, value in both.items() if value is not None}
