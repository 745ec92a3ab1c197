"""The pods whose health tells whether a failure at a smaller size has another cause."""

from collections.abc import Mapping, Sequence

from updater.progress.probation import signs
from updater.progress.probation.sizes import Sizes, asked_by, lowered
from updater.progress.probation.state import Watch
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.pod import Pod


class Peers:
    """For one review. In an outage all pods ask the same, and each answer walks all pods."""

    def __init__(
        self, pods: Sequence[Pod], watches: Mapping[str, Watch], workload: WorkloadSnapshot
    ) -> None:
        self._pods, self._watches, self._workload = pods, watches, workload
        self._larger: dict[object, list[Pod]] = {}
        self._failing: dict[object, bool] = {}

    def given(self, watches: Mapping[str, Watch]) -> "Peers":
        """Once a review has begun its watches it may end some, as a rollback does, and no more."""
        same = len(watches) == len(self._watches)
        return self if same else Peers(self._pods, watches, self._workload)

    def larger_than(self, size: Sizes) -> list[Pod]:
        if (key := frozenset(size.items())) not in self._larger:
            alike = {id(pod.spec): pod for pod in self._pods}
            larger = {n for n, pod in alike.items() if lowered(size, asked_by(pod, self._workload))}
            self._larger[key] = [
                pod for pod in self._pods if id(pod.spec) in larger and pod.uid not in self._watches
            ]
        return self._larger[key]

    def are_failing(self, size: Sizes, since: float) -> bool:
        """Those that are larger than this."""
        if (key := (frozenset(size.items()), since)) not in self._failing:
            self._failing[key] = signs.are_failing(self.larger_than(size), since)
        return self._failing[key]
