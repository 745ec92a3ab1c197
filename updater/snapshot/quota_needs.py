"""How much of its namespace's quotas a workload needs for its sizes to come out as they have.

A workload's share moves with every other workload there, and is mostly far more than that.
"""

from collections.abc import Sequence

from vpa.model.footprint import footprints
from vpa.model.guards import SizingRequest, quota
from vpa.model.reasons import Reason
from vpa.model.sizing import Sizing

# These are met by a search, which tries other sizes than the one that it ends at.
_OF_THE_POD = frozenset({Reason.QUOTA, Reason.NODE_SIZE, Reason.LIMIT_RANGE, Reason.POD_RESOURCES})
# A size that is off by rounding alone is tried, and then not given.
_MARGIN = 1.05


class QuotaNeeds:
    __slots__ = ("_exact", "_largest")

    def __init__(self) -> None:
        # Each request, with the largest footprints that it has had or come to.
        self._largest: list[tuple[SizingRequest, Sequence[int]]] = []
        # Any other share could lead to another size.
        self._exact = False

    def note(self, request: SizingRequest, sizing: Sizing) -> None:
        self._exact |= any(each.reason in _OF_THE_POD for each in sizing.held)
        again = self._largest and self._largest[-1][0] is request
        had = self._largest.pop()[1] if again else footprints(request.spec)
        self._largest.append((request, tuple(map(max, had, footprints(sizing.after)))))

    @property
    def are_met(self) -> bool:
        """By the shares as they are now."""
        return not self._exact and all(
            quota.is_clear_for(request, [int(each * _MARGIN) for each in largest])
            for request, largest in self._largest
        )
