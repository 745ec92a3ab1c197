"""Sorting the cluster's pods to the VPAs that have a say over them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.ownership import Directory, autoscalers_of, controlling
from vpa.model.pod import Pod


@dataclass(slots=True)
class VpaPods:
    vpa: Autoscaler
    pods: list[Pod] = field(default_factory=list)
    rival: str = ""
    # Where the VPA's pods are in classes of nodes, those of all classes.
    replicas: list[Pod] | None = field(default=None, compare=False)


class PodsByVpa:
    """Takes pods a few at a time. A VPA that appears meanwhile is left to the next pass."""

    def __init__(self, directory: Directory, vpas: Iterable[Autoscaler]) -> None:
        self.by_uid = {vpa.uid: VpaPods(vpa) for vpa in vpas}
        self._directory = directory
        self._found: dict[object, VpaPods | None] = {}

    def add(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            key = pod.owner, id(pod.labels)  # Replicas share their labels.
            if (group := self._found.get(key)) is None and key not in self._found:
                vpa = self._choose(pod)
                group = self._found[key] = (
                    (self.by_uid.get(vpa.uid) or VpaPods(vpa)) if vpa else None
                )
            # A boost is taken back even if its VPA is gone. One without a name stands in.
            if group is None and pod.annotations and pod.owner and pod.boosted:
                vpa = Autoscaler(pod.namespace, "", uid=f"none/{pod.namespace}", mode=Mode.OFF)
                group = self.by_uid.setdefault(vpa.uid, VpaPods(vpa))
            if group and not pod.finished:
                group.pods.append(pod)

    def _choose(self, pod: Pod) -> Autoscaler | None:
        vpas = autoscalers_of(pod.owner, pod.labels, self._directory)
        # A VPA that sizes nothing any more still has boosts to take back.
        chosen = controlling(vpas) or next(iter(vpas), None)
        for other in vpas:
            passed_over = other is not chosen and other.mode is not Mode.OFF
            if chosen and passed_over and other.uid in self.by_uid:
                self.by_uid[other.uid].rival = chosen.name
        return chosen
