"""Stop raising a memory limit that usage only ever follows, as a cache's or a leak's does."""

from collections.abc import Iterator

from vpa.model.guards.request import SizingRequest
from vpa.model.reasons import Reason
from vpa.model.resources import MEMORY, readable, rounded_up
from vpa.model.sizing import Restriction

NAME = "runaway"


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    for name, first in request.bounds.grown_from.items():
        container = request.spec.container(name)
        if container and (own := request.own_limit(container, MEMORY)):
            most = max(own, rounded_up(MEMORY, first.whole * request.settings.max_growth))
            message = (
                f"the memory of container {name} has only followed its limit up from "
                f"{readable(MEMORY, first)}, as a cache or a leak does, so the limit stops at "
                f"{readable(MEMORY, most)}; bound its usage, or raise max-growth"
            )
            yield Restriction(MEMORY, Reason.RUNAWAY, message, limit_at_most={name: most})
