"""How much of its namespace's quotas a workload needs for its sizes to come out as they have.

A workload's share moves with every other workload there, and is mostly far more than that.
"""

from typing import NamedTuple

from updater.snapshot.sizer import Sizer
from vpa.model.footprint import footprints
from vpa.model.guards import SizingRequest, quota
from vpa.model.reasons import Reason

# These are met by a search, which tries other sizes than the one that it ends at.
_OF_THE_POD = frozenset({Reason.QUOTA, Reason.NODE_SIZE, Reason.LIMIT_RANGE, Reason.POD_RESOURCES})
# A size that is off by rounding alone is tried, and then not given.
_MARGIN = 1.05


class QuotaNeed(NamedTuple):
    request: SizingRequest
    footprints: list[int]

    @property
    def is_met(self) -> bool:
        return quota.is_clear_for(self.request, self.footprints)


def quota_needs(sizer: Sizer) -> list[QuotaNeed] | None:
    """None if any other share could lead to another size."""
    needs = []
    for request, sizings in sizer.sized:
        if any(each.reason in _OF_THE_POD for sizing in sizings for each in sizing.held):
            return None
        specs = request.spec, *(each.after for each in sizings)
        largest = map(max, *map(footprints, specs))
        needs.append(QuotaNeed(request, [int(each * _MARGIN) for each in largest]))
    return needs
