"""What a guard may ask of the sizing function."""

from collections.abc import Mapping

from msgspec import Struct

from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason
from vpa.model.resources import amount_of


class Restriction(Struct, frozen=True, gc=False):
    """A limit on how one resource of a pod may change."""

    resource: str
    reason: Reason
    message: str
    may_rise: bool = True
    may_fall: bool = True
    # The containers that these two are about; None for all.
    only: frozenset[str] | None = None
    # The highest request, by container.
    at_most: Mapping[str, Quantity] = {}
    # Whether `at_most` holds even below what the pod came with. Nothing else forces a change.
    forces: bool = False
    # The lowest request, and the lowest and highest limit. A container without a limit gets none.
    at_least: Mapping[str, Quantity] = {}
    limit_at_least: Mapping[str, Quantity] = {}
    limit_at_most: Mapping[str, Quantity] = {}
    # Whether these lead back from a size that did harm, and so beat the VPA's own caps.
    restores: bool = False
    # Whether a new pod would be free of it.
    in_place_only: bool = False
    # The most that the pod may come to with its overhead, in millicores or bytes.
    total_requests: int | None = None
    total_limits: int | None = None

    def least_amounts(self, container: str) -> tuple[int, ...]:
        """Its lowest request and limit; 0 where there is none."""
        sides = self.at_least, self.limit_at_least
        return tuple(amount_of(self.resource, s[container]) if container in s else 0 for s in sides)

    @property
    def is_bound(self) -> bool:
        return bool(self.at_least or self.limit_at_least or self.limit_at_most)


def by_limit_range(resource: str, subject: str) -> Restriction:
    message = f"a LimitRange does not allow the advised {resource} for {subject}; widen it"
    return Restriction(resource, Reason.LIMIT_RANGE, message)


def by_pod_resources(resource: str) -> Restriction:
    message = f"the advised {resource} does not fit the pod's own spec.resources; raise them"
    return Restriction(resource, Reason.POD_RESOURCES, message)


def by_own_limit(resource: str, container: str) -> Restriction:
    message = f"the {resource} limit of container {container} is below its target; raise the limit"
    return Restriction(resource, Reason.CONTAINER_LIMIT, message)
