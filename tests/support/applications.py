"""A `Scenario` whose pods run applications with a hidden need, and fail in some way below it.

It plays controller and kubelet by itself, a pass at a time.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import jsonpatch

from tests.support.scenario import Scenario, annotate
from vpa.model.quantity import parse_quantity
from vpa.model.resources import amount_of
from vpa.model.times import format_instant

MIB, GIB = 2**20, 2**30
# Those of the second row show only when a container starts.
FAILURES = ("killed", "sick", "wedged", "crashes")
FAILURES += ("slow", "unstartable")
_LIVENESS_PASSES = 2


@dataclass
class App:
    """Below `need` it is OOM-killed, fails its probes (`wedged`: for good), or crashes, each after
    so many passes. Or it starts more slowly than its liveness probe allows, or not at all."""

    need: int = 0
    failure: str = "sick"
    resource: str = "memory"
    after: int = 2
    # Whatever their size, its pods fail their probes, or crash.
    outage: str = ""


@dataclass
class Run:
    """One pod's container."""

    started_at: float
    age: int = 0
    starved: int = 0
    restarts: int = 0
    ended: dict | None = None
    waiting: str = ""
    has_started: bool = False
    wedged: bool = False
    ready: bool = False
    changed_at: float = 0
    said: str = ""


def amount(pod, resource, side="limits"):
    """A container without a limit is as well off as its request makes it."""
    resources = pod["spec"]["containers"][0]["resources"]
    text = resources.get(side, {}).get(resource) or resources["requests"][resource]
    return amount_of(resource, parse_quantity(text))


class Applications(Scenario):
    def __init__(self, *flags, **more):
        super().__init__(*flags, **more)
        self.apps, self.runs, self.members = {}, {}, defaultdict(dict)
        # By workload: passes that a pod was down, the fewest Ready, and who was harmed by what.
        self.lost, self.fewest_ready = Counter(), {}
        self.harmed = defaultdict(lambda: defaultdict(set))
        self.evictions = Counter()
        # An outage of single pods, as `App.outage` is of all.
        self.trouble = lambda _: ""

    def deploy(self, app, container, name="web", **workload):
        """Its pods have been Ready for an hour, and took ten seconds to start."""
        self.apps[name] = app
        for pod in self.workload(name, container, **workload):
            at = self.clock.now() - 3600
            self._adopt(pod, Run(at, 60, has_started=True, ready=True, changed_at=at + 10))

    def of(self, name="web"):
        return list(self.members[name].values())

    def sizes(self, resource="memory", side="limits", name="web"):
        return sorted(amount(pod, resource, side) for pod in self.of(name))

    def ready(self, name="web"):
        return sum(self.runs[pod].ready for pod in self.members[name])

    async def drain(self, pod):
        name = pod["metadata"]["labels"]["app"]
        self.delete(self.members[name].pop(pod["metadata"]["name"]))
        new = await self.admitted(name)
        self.pods[new["metadata"]["name"]] = new
        self._adopt(new, Run(now := self.clock.now(), changed_at=now))

    def end(self, pod, reason):
        """The container is restarted at once."""
        run, now = self.runs[pod["metadata"]["name"]], self.clock.now()
        times = {"startedAt": format_instant(run.started_at), "finishedAt": format_instant(now + 5)}
        run.ended, run.restarts = {"reason": reason, "exitCode": 137, **times}, run.restarts + 1
        run.started_at, run.age, run.starved, run.has_started, run.wedged = (
            now + 6,
            0,
            0,
            False,
            False,
        )

    async def step(self, passes=1):
        for _ in range(passes):
            for pod in await self.run():
                self.evictions[pod["metadata"]["labels"]["app"]] += 1
                await self.drain(pod)
            for pod in self.resized:
                self._resize(pod)
            self._annotate()
            for name, app in self.apps.items():
                for pod in self.of(name):
                    self.run_pod(pod, app, name)
                self.lost[name] += len(self.members[name]) - (ready := self.ready(name))
                self.fewest_ready[name] = min(ready, self.fewest_ready.get(name, ready))

    async def until(self, holds, passes=60):
        """Gives how many passes it took."""
        for number in range(passes):
            if holds():
                return number
            await self.step()
        raise AssertionError(self.condition())

    def _adopt(self, pod, run):
        self.runs[pod["metadata"]["name"]] = run
        self.members[pod["metadata"]["labels"]["app"]][pod["metadata"]["name"]] = pod
        pod["metadata"]["creationTimestamp"] = at = format_instant(run.started_at)
        pod["spec"]["nodeName"], pod["status"] = "node-1", {"phase": "Running", "startTime": at}
        self._report(pod, run)

    def _resize(self, pod):
        name, container = pod["metadata"]["name"], pod["spec"]["containers"][0]
        jsonpatch.apply_patch(pod, self._resize_patches.pop(name), in_place=True)
        if container.get("resizePolicy"):
            self.end(pod, "Completed")
        self.put(pod)

    def _annotate(self):
        for request in self.client.sent("PATCH", ""):
            if pod := self.pods.get(request.path.partition("/pods/")[2]):
                pod["metadata"].setdefault("annotations", {})
                annotate(pod, request.body["metadata"]["annotations"])
                self.put(pod)

    def run_pod(self, pod, app, name):
        outage = app.outage or self.trouble(pod)
        run, size = self.runs[pod["metadata"]["name"]], amount(pod, app.resource)
        short, at_start = size < app.need, app.failure in ("slow", "unstartable")
        run.age, run.starved, run.waiting = run.age + 1, (run.starved + 1) * short, ""
        harmed = short and (not run.has_started if at_start else run.starved > app.after)
        run.has_started |= not harmed
        run.wedged |= harmed and app.failure == "wedged"
        ready = not (harmed or run.wedged or outage)
        if harmed:
            self.harmed[name][size].add(pod["metadata"]["name"])
        if harmed and app.failure == "unstartable":
            run.waiting = "RunContainerError"
        elif harmed and app.failure in ("killed", "crashes"):
            self.end(pod, "OOMKilled" if app.failure == "killed" else "Error")
        elif (
            harmed and app.failure == "slow" and run.age >= _LIVENESS_PASSES
        ) or outage == "crash":
            self.end(pod, "Error")
        if ready != run.ready:
            run.ready, run.changed_at = ready, max(run.started_at, self.clock.now()) + 10
        self._report(pod, run)

    def _report(self, pod, run):
        if (said := repr((run.started_at, run.waiting, run.ready, run.changed_at))) == run.said:
            return
        run.said, since = said, format_instant(run.changed_at)
        state = {"running": {"startedAt": format_instant(run.started_at)}}
        status = {
            "name": "app",
            "restartCount": run.restarts,
            "state": {"waiting": {"reason": run.waiting}} if run.waiting else state,
            "lastState": {"terminated": run.ended} if run.ended else {},
        }
        ready = {"type": "Ready", "status": str(run.ready), "lastTransitionTime": since}
        pod["status"] |= {"conditions": [ready], "containerStatuses": [status]}
        self.put(pod)
