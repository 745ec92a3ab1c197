"""The script that the simulated metrics APIs play: who uses what, when, and what goes wrong."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from vpa.model.quantity import parse_quantity
from vpa.sandbox import kubelet
from vpa.sandbox.manifests import Manifest

# A quantity, or a function from a sample's Unix time to one.
Amount = str | Callable[[float], str]
# An HTTP status, or no answer at all.
Fault = int | Literal["hang"]

_EVERYWHERE = ""


@dataclass(frozen=True, slots=True)
class Sample:
    """One pod's usage at one time."""

    pod_metadata: Manifest
    at: float
    containers: dict[str, dict[str, str]]


@dataclass(slots=True)
class _Timeline:
    """The date of back-dated samples, which moves a step with each."""

    at: float
    step_seconds: float


@dataclass(slots=True)
class _Script:
    """What is set for one namespace, or for all."""

    amounts: dict[tuple[str, str], dict[str, Amount]] = field(default_factory=dict)
    timeline: _Timeline | None = None
    fault: Fault | None = None
    skew_seconds: float = 0.0


class Usage:
    """Safe to call from any thread. A setting without a namespace holds for all of them."""

    def __init__(self) -> None:
        # How many requests each API has had: "resource" and "external".
        self.requests: Counter[str] = Counter()
        self._scripts: defaultdict[str, _Script] = defaultdict(_Script)
        self._lock = threading.Lock()

    def set(
        self,
        namespace: str,
        pod_name_prefix: str,
        container: str = "app",
        *,
        cpu: Amount | None = None,
        memory: Amount | None = None,
    ) -> None:
        """Say what a running container uses. The longest prefix wins; None is not reported."""
        given = {"cpu": cpu, "memory": memory}
        amounts = {resource: amount for resource, amount in given.items() if amount is not None}
        for amount in amounts.values():
            if isinstance(amount, str):
                parse_quantity(amount)  # Fail in the caller, not in some later request.
        with self._lock:
            self._scripts[namespace].amounts[pod_name_prefix, container] = amounts

    def fast_forward(
        self, *, behind_seconds: float, step_seconds: float = 60, namespace: str = _EVERYWHERE
    ) -> None:
        """Date samples back, and move their time on by a step with each answer that has them.

        Confidence grows with the span and number of samples, so this gives days of history in
        seconds. Once it has caught up, the time is the real time.
        """
        with self._lock:
            self._scripts[namespace].timeline = _Timeline(
                time.time() - behind_seconds, step_seconds
            )

    def skew(self, seconds: float, *, namespace: str) -> None:
        """Date samples as a node would whose clock is so far ahead."""
        with self._lock:
            self._scripts[namespace].skew_seconds = seconds

    def fail(self, status: int = 500, *, namespace: str = _EVERYWHERE) -> None:
        """Answer with an error. A cluster-wide list merely omits a namespace that fails."""
        self._set_fault(namespace, status)

    def hang(self, *, namespace: str = _EVERYWHERE) -> None:
        """Leave requests unanswered for good; only those after `recover` get an answer."""
        self._set_fault(namespace, "hang")

    def recover(self, *, namespace: str = _EVERYWHERE) -> None:
        self._set_fault(namespace, None)

    def reset(self, namespace: str = _EVERYWHERE) -> None:
        """Forget what was set with this namespace, or with none."""
        with self._lock:
            self._scripts.pop(namespace, None)

    def fault(self, namespace: str) -> Fault | None:
        with self._lock:
            return self._scripts[namespace].fault or self._scripts[_EVERYWHERE].fault

    def sample(self, pods: Iterable[Manifest]) -> list[Sample]:
        """Measure those of the pods that have a script, and move their timelines on."""
        now = time.time()
        samples = []
        used: dict[int, _Timeline] = {}
        with self._lock:
            for pod in pods:
                script = self._scripts[pod["metadata"]["namespace"]]
                timeline = script.timeline or self._scripts[_EVERYWHERE].timeline
                at = min(timeline.at, now) if timeline else now
                if not script.fault and (containers := _measure(pod, script, at)):
                    pod["metadata"].pop("managedFields", None)  # The bulk of it.
                    samples.append(Sample(pod["metadata"], at + script.skew_seconds, containers))
                    if timeline:
                        used[id(timeline)] = timeline
            for timeline in used.values():
                timeline.at += timeline.step_seconds
                if timeline.at >= now:
                    timeline.at = math.inf
        return samples

    def _set_fault(self, namespace: str, fault: Fault | None) -> None:
        with self._lock:
            self._scripts[namespace].fault = fault


def _measure(pod: Manifest, script: _Script, at: float) -> dict[str, dict[str, str]]:
    pod_name = pod["metadata"]["name"]
    prefixes = [pod_name[:length] for length in range(len(pod_name), -1, -1)]
    measured = {}
    for spec, status in kubelet.long_running(pod):
        keys = ((prefix, spec["name"]) for prefix in prefixes)
        amounts = next((script.amounts[key] for key in keys if key in script.amounts), None)
        if amounts and "running" in status["state"]:
            measured[spec["name"]] = {
                resource: amount if isinstance(amount, str) else amount(at)
                for resource, amount in amounts.items()
            }
    return measured
