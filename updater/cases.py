"""Sorting the cluster's pods to the VPAs that have a say over them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from updater.outcome import Outcome
from updater.scene import Scene
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.ownership import Directory, autoscalers_of, controlling
from vpa.model.pod import Pod
from vpa.model.reasons import Hold


@dataclass(slots=True)
class Case:
    """One VPA on its way through a pass."""

    vpa: Autoscaler
    pods: list[Pod] = field(default_factory=list)
    # An older VPA that has some of the pods which this one would have.
    rival: str = ""
    # Set where the VPA as a whole is not acted on.
    hold: Hold | None = None
    scene: Scene | None = None
    # Nothing has changed since an earlier pass, whose scene and conclusion it has.
    at_rest: bool = False
    outcome: Outcome = field(default_factory=Outcome)


class Gathering:
    """Takes pods a few at a time. A VPA that appears meanwhile is left to the next pass."""

    def __init__(self, directory: Directory, vpas: Iterable[Autoscaler]) -> None:
        self.cases = {vpa.uid: Case(vpa) for vpa in vpas}
        self._directory = directory
        self._found: dict[object, Autoscaler | None] = {}

    def add(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            key = pod.owner, id(pod.labels)  # Replicas share their labels.
            if key not in self._found:
                self._found[key] = self._choose(pod)
            if (vpa := self._found[key]) is None and pod.annotations and pod.owner and pod.boosted:
                vpa = Autoscaler(pod.namespace, "", uid=f"none/{pod.namespace}", mode=Mode.OFF)
                self.cases.setdefault(vpa.uid, Case(vpa))
            if vpa and not pod.finished and (case := self.cases.get(vpa.uid)):
                case.pods.append(pod)

    def _choose(self, pod: Pod) -> Autoscaler | None:
        vpas = autoscalers_of(pod.owner, pod.labels, self._directory)
        # A VPA that sizes nothing any more still has boosts to take back.
        chosen = controlling(vpas) or next(iter(vpas), None)
        for other in vpas:
            passed_over = other is not chosen and other.mode is not Mode.OFF
            if chosen and passed_over and other.uid in self.cases:
                self.cases[other.uid].rival = chosen.name
        return chosen
