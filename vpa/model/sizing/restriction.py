"""What a guard may ask of the sizing function."""

from collections.abc import Mapping

from msgspec import Struct

from vpa.model.quantity import Quantity
from vpa.model.reasons import Reason


class Restriction(Struct, frozen=True, gc=False):
    """A limit on how one resource of a pod may change. It never forces a change."""

    resource: str
    reason: Reason
    message: str
    may_rise: bool = True
    may_fall: bool = True
    # The highest request, by container.
    at_most: Mapping[str, Quantity] = {}
    # The most that the containers may add up to, in millicores or bytes.
    total_requests: int | None = None
    total_limits: int | None = None
