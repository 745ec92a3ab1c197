"""What in a record ends by the time alone, and so is written although nothing has happened.

Whatever `checks` waits to be gone, such as a back-off, is not among it. Nor is the end of a
record whose VPA or class of nodes has gone, since a soak leaves none such.
"""

import math
from typing import NamedTuple

from tests.soak.fleet import HPA_WINDOW_SECONDS
from vpa.kube import kinds
from vpa.model.status import read_instant
from vpa.model.times import DAY, HOUR

# A VPA that is not due for other reasons is looked at in every 30th pass.
_LATE_PASSES = 35
_REFUSAL_PASSES = 120
_ROUNDS_PASSES = 2880
_MESSAGE_PASSES = 65


class Expiry(NamedTuple):
    """It is written at some time between the two instants."""

    what: str
    earliest: float
    latest: float

    def may_fall_within(self, start, end):
        return self.earliest < end and start < self.latest


def of_updater(record, refused_at, pass_seconds):
    """`refused_at` tells by container when the record got its entry of `refusedLimits`."""

    def after(what, instant, seconds=0):
        if at := read_instant(instant or ""):
            yield Expiry(what, at + seconds, at + seconds + _LATE_PASSES * pass_seconds)

    probation = record.get("probation", {})
    yield from after("the end of its held size", probation.get("heldSize", {}).get("until"))
    for each in probation.get("restoredLimits", []):
        yield from after("the end of a restored limit", each.get("until"))
    for each in record.get("floors", []):
        if each["guard"] == "probation":
            yield from after("the renewal of a floor", each.get("until"), -DAY)
    for each in record.get("growth", {}).values():
        yield from after("the end of a growth", each["roseAt"], 8 * DAY)
    last_at = record.get("rounds", {}).get("lastAt")
    yield from after("the end of its rounds", last_at, _ROUNDS_PASSES * pass_seconds)
    counted_at = record.get("savings", {}).get("totals", {}).get("at")
    yield from after("the hourly write of its savings", counted_at, HOUR)
    for container in record.get("refusedLimits", {}):
        # A restart of the updater counts the passes anew, and so does another refusal.
        earliest = refused_at.get(container, 0) + (_REFUSAL_PASSES - 1) * pass_seconds
        yield Expiry("the end of a refused limit", earliest, math.inf)


def of_recommender(record, now, pass_seconds):
    def each_full(what, period, late_passes):
        late = late_passes * pass_seconds
        at = math.ceil((now - late) / period) * period
        return Expiry(what, at, at + late)

    if record.get("memoryPeaks"):
        yield each_full("the end of a day of memory peaks", DAY, 2)
    if demand := record.get("totalDemand"):
        yield each_full("the end of an hour of total demand", HOUR, _MESSAGE_PASSES)
        if demand["reason"] in ("Lowering", "Raising", "Capped", "Stabilizing"):
            for wait in HPA_WINDOW_SECONDS, HOUR:
                at = read_instant(demand["since"]) + wait
                yield Expiry("the end of a step's wait", at, at + 2 * pass_seconds)


def refusals(requests):
    """By a record's name and a container: since when each write has had its `refusedLimits`."""
    found = {}
    for each in requests:
        if each.done and (each.program, each.resource) == ("updater", kinds.STATE.plural):
            refused = each.body.get("status", {}).get("updater", {}).get("refusedLimits", {})
            found[each.name] = {
                name: found.get(each.name, {}).get(name, each.at) for name in refused
            }
    return found
