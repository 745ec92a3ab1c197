"""Simulated nodes, and the calls that script what happens to their pods."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from vpa.model.times import format_instant
from vpa.sandbox import kubelet, pod_script
from vpa.sandbox.background import Background
from vpa.sandbox.manifests import Manifest
from vpa.sandbox.objects import Objects
from vpa.sandbox.pod_runner import PodRunner


class Nodes:
    """Nodes with no kubelet and no containers. `pod_script` lists the annotations they obey."""

    def __init__(self, objects: Objects, runner: PodRunner, background: Background) -> None:
        self._objects = objects
        self._runner = runner
        self._background = background

    def add(
        self,
        name: str,
        *,
        cpu: str = "16",
        memory: str = "64Gi",
        pods: int = 110,
        labels: Mapping[str, str] | None = None,
        taints: Sequence[Manifest] = (),
    ) -> None:
        size = {"cpu": cpu, "memory": memory, "pods": str(pods)}
        self._background.run(self._runner.adopt(name, size))
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
        self._objects.apply(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name, "labels": labels},
                "spec": {"taints": list(taints)},
            }
        )
        ready = {
            "type": "Ready",
            "status": "True",
            "reason": "Simulated",
            "lastTransitionTime": format_instant(time.time()),
        }
        status = {"capacity": size, "allocatable": size, "conditions": [ready]}
        self._objects.patch("Node", name, "", {"status": status}, subresource="status")

    def remove(self, name: str) -> None:
        """Delete the node. Its pods run on until they are deleted themselves."""
        self._objects.delete("Node", name)

    def set_ready(self, namespace: str, pod: str, ready: bool = True) -> None:
        self._annotate(namespace, pod, pod_script.READY_AFTER, "0" if ready else "never")

    def answer_resizes(self, namespace: str, pod: str, answer: pod_script.Resize | str) -> None:
        """Change the answer to the pod's resizes, including one that is under way."""
        self._annotate(namespace, pod, pod_script.RESIZE, pod_script.Resize(answer))

    def oom_kill(
        self,
        namespace: str,
        pod: str,
        container: str = "app",
        *,
        ran_for: float = 60,
        crash_loop: bool = False,
    ) -> None:
        """Kill a container now, `ran_for` seconds after it last started.

        It restarts at once if the pod's policy allows. With `crash_loop` it stays down until
        `end_crash_loop`, or until it is resized.
        """

        def kill(manifest: Manifest) -> None:
            kubelet.oom_kill(
                manifest, container, ran_for=ran_for, crash_loop=crash_loop, now=time.time()
            )

        self._background.run(self._runner.edit(namespace, pod, kill))

    def end_crash_loop(self, namespace: str, pod: str) -> None:
        restart = partial(kubelet.end_crash_loops, now=time.time())
        self._background.run(self._runner.edit(namespace, pod, restart))

    def cgroup(self, namespace: str, pod: str) -> Mapping[str, int]:
        """The limits of the pod's own cgroup, in millicores and bytes. No status shows these."""
        return self._background.run(self._runner.cgroup(namespace, pod))

    def _annotate(self, namespace: str, pod: str, key: str, value: str) -> None:
        self._objects.patch("Pod", pod, namespace, {"metadata": {"annotations": {key: value}}})
