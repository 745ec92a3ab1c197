"""A pod on a simulated node: its cgroup, and what its containers' programs do in time."""

import math
from dataclasses import dataclass

from vpa.model.resources import CPU, MEMORY, RESOURCES
from vpa.sandbox import kubelet
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.pod_script import PodScript, Resize, read_script
from vpa.sandbox.resizing import Room, amount, answer_resize, total

# A real kubelet's is ten seconds or more, and it too restarts at once the first time.
_BACK_OFF_SECONDS = 1.5
_RESTART_SECONDS = 0.3
_DEFERRED_RETRY_SECONDS = 0.5


@dataclass(slots=True)
class _Run:
    """One run of a container, with the instants that a status's whole seconds cannot give back."""

    started_at: float
    crashes: str
    restart_at: float = math.inf
    # When it has done its start's work, when its startup probe gives up, and when it falls sick.
    up_at: float | None = None
    given_up_at: float = math.inf
    sick_at: float = math.inf


class RunningPod:
    """A status may fail to be written, so `advance` can be repeated on the one before."""

    def __init__(self, pod: Manifest, *, now: float) -> None:
        self.uid: str = pod["metadata"]["uid"]
        self.node: str = pod["spec"]["nodeName"]
        # In millicores and bytes: the requests that the node has booked, and the cgroup's limits.
        self.allocated: dict[str, int] = {}
        self.cgroup: dict[str, int] = {}
        self._started_at = now
        self._runs: dict[str, _Run] = {}

    def advance(self, pod: Manifest, room: Room, *, now: float) -> float:
        """Bring the pod's status up to now, and give the time of its next scripted step."""
        script = read_script(pod["metadata"].get("annotations", {}))
        if not kubelet.has_started(pod):
            kubelet.start(pod, at=now - script.started_ago_seconds)
            self._follow_sizes(pod, set(RESOURCES))
        kubelet.recall_sizes(pod)
        for each in kubelet.long_running(pod):
            self._step(pod, *each, script, now)
        resized = answer_resize(pod, script, room, now=now)
        self._follow_sizes(pod, resized.enforced)
        for status in resized.woken:
            kubelet.back_off(status)
            self._run_of(status, script, now).restart_at = now + _RESTART_SECONDS

        for spec, status in kubelet.long_running(pod):
            self._feel_limits(spec, status, script, now)
        runs = [self._run_of(status, script, now) for _, status in kubelet.long_running(pod)]
        due = [run.restart_at for run in runs]
        due += [run.started_at + script.holds_after_seconds for run in runs]
        if resized.answer is Resize.DEFERRED:
            due.append(now + _DEFERRED_RETRY_SECONDS)
        ready_at = max(run.started_at for run in runs)
        ready_at += max(script.ready_after_seconds, script.holds_after_seconds)
        ready_at = max(ready_at, *(run.up_at or 0 for run in runs))
        due += [at for run in runs for at in (run.given_up_at, run.sick_at)]
        well = all(now < run.sick_at for run in runs)
        ends_at = self._started_at + script.run_for_seconds
        if not kubelet.has_ended(pod):
            kubelet.report_readiness(pod, probes_pass=well and now >= ready_at, now=now)
            if now >= ends_at:
                kubelet.finish(pod, succeeded=True, now=now)
        if kubelet.has_ended(pod):
            self.allocated = {}
        if generation := pod["metadata"].get("generation"):
            pod["status"]["observedGeneration"] = generation
        return min((at for at in (*due, ready_at, ends_at) if at > now), default=math.inf)

    def _follow_sizes(self, pod: Manifest, enforced: set[str]) -> None:
        statuses = [status for _, status in kubelet.long_running(pod)]
        init = pod["spec"].get("initContainers", [])
        for name in enforced:
            if all(amount(each, "limits", name) for each in (*statuses, *init)):
                self.cgroup[name] = total(statuses, "limits", name)
        self.allocated = {name: total(statuses, "requests", name) for name in RESOURCES}

    def _step(
        self, pod: Manifest, spec: Manifest, status: Manifest, script: PodScript, now: float
    ) -> None:
        run = self._run_of(status, script, now)
        if "running" not in status["state"]:
            if now < run.restart_at:
                return
            kubelet.restart(pod, status, now)
            run = self._run_of(status, script, now)
        full_at = run.started_at + script.holds_after_seconds
        killed = now >= full_at and self._runs_out(pod, status, script)
        if not killed and run.crashes == script.crashes and now < run.given_up_at:
            return
        kubelet.terminate(status, "OOMKilled" if killed else "Error", now)
        if not kubelet.stays_down(pod, spec, now=now):
            run.restart_at = now + (
                _BACK_OFF_SECONDS if status["restartCount"] else _RESTART_SECONDS
            )

    def _feel_limits(self, spec: Manifest, status: Manifest, script: PodScript, now: float) -> None:
        run = self._run_of(status, script, now)
        if run.up_at is None:
            millis = min(amount(status, "limits", CPU) or 1000, self.cgroup.get(CPU, 1000), 1000)
            run.up_at = run.started_at + script.start_work_seconds * 1000 / millis
            probe = spec.get("startupProbe")
            allowed = probe["failureThreshold"] * probe["periodSeconds"] if probe else math.inf
            if run.up_at > run.started_at + allowed:
                run.given_up_at = run.started_at + allowed
        short = 0 < amount(status, "limits", MEMORY) < script.sick_below_bytes
        run.sick_at = min(run.sick_at, now + script.sick_after_seconds) if short else math.inf

    def _runs_out(self, pod: Manifest, status: Manifest, script: PodScript) -> bool:
        running = sum("running" in each["state"] for _, each in kubelet.long_running(pod))
        own, shared = amount(status, "limits", MEMORY), self.cgroup.get(MEMORY, math.inf)
        return 0 < own < script.holds_bytes or shared < running * script.holds_bytes

    def _run_of(self, status: Manifest, script: PodScript, now: float) -> _Run:
        return self._runs.setdefault(status["containerID"], _Run(now, script.crashes))
