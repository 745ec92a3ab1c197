"""Which new pod is the first to try a smaller size, before the updater has seen one that does."""

from vpa.kube.cluster_view import CachedClusterView
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import OBSERVED_ANNOTATION, Pod
from vpa.model.state import Floor, StateRecord


class FirstPods:
    """One for each version of a record. The updater writes it before an eviction of its own."""

    def __init__(self, view: CachedClusterView) -> None:
        self._view = view
        self._taken: set[tuple[str, str]] = set()
        view.states.listen(self._on_record)

    def claim(self, vpa: Autoscaler, pod: Pod, *, dry_run: bool) -> bool:
        record, key = self._view.record(vpa), (vpa.namespace, vpa.name)
        floor = next((each for each in record.bounds.floors if each.but_first), None)
        if floor is None:
            return True
        # We are called again when a later webhook changes the pod, and keep to our first answer.
        if OBSERVED_ANNOTATION in pod.annotations and _is_below(pod, floor):
            return True
        if key in self._taken:
            return False
        if not dry_run:
            self._taken.add(key)
        return True

    def _on_record(self, old: StateRecord | None, _: StateRecord | None) -> None:
        if old:
            self._taken.discard((old.namespace, old.name))


def _is_below(pod: Pod, floor: Floor) -> bool:
    return any(
        container.resources.requests.get(resource, least) < least
        for container in pod.spec.lasting
        if container.name in floor.at_least
        for resource, least in floor.at_least[container.name].requests.items()
    )
