"""Where each running pod's request ends, and how much of a fall frees room on its node."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vpa.model.footprint import amount_in, footprint
from vpa.model.pod import PodSpec


class Move(NamedTuple):
    """Of one resource of one container of one pod, in millicores or bytes."""

    has: int
    gets: int
    # The part of a fall that the pod as a whole gives up, from 0 to 1.
    freed: float = 1

    @property
    def waste(self) -> int:
        return round(max(0, self.has - self.gets) * self.freed)

    @property
    def shortfall(self) -> int:
        return max(0, self.gets - self.has)


def moves_of(pods: Iterable[tuple[PodSpec, PodSpec]], name: str, resource: str) -> Iterator[Move]:
    """Each pod comes as it is and as it ends. Those without such a request have no move."""
    for before, after in pods:
        if has := _request(before, name, resource):
            gets = _request(after, name, resource) or has
            yield Move(has, gets, _freed(before, after, resource) if gets < has else 1)


def _request(spec: PodSpec, name: str, resource: str) -> int:
    if (container := spec.container(name)) is None:
        return 0
    # The API server gives a pod that has only a limit the same request.
    return amount_in({**container.resources.limits, **container.resources.requests}, resource)


def _freed(before: PodSpec, after: PodSpec, resource: str) -> float:
    """An init container, or the pod's own `spec.resources`, may hold the room all the same."""
    falls = [
        _request(before, each.name, resource) - _request(after, each.name, resource)
        for each in before.lasting
    ]
    kept = sum(falls) - (footprint(before, resource) - footprint(after, resource))
    return min(1, max(0, 1 - kept / sum(each for each in falls if each > 0)))
