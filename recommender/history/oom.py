"""What an OOM kill says about the memory that a container needs."""

from dataclasses import dataclass, replace

from vpa.model.resources import MOST_AMOUNT
from vpa.model.times import HOUR, MINUTE

# Without a limit, each bump starts from the request that the last one raised. This stops a node
# that keeps running out of memory from raising a bystander for ever.
_MOST_REPEATED_GROWTH = 2
_MOST_FLOORS = 7
# A lone kill is not taken to show a leap by both this factor and this much.
_DOUBTED_FACTOR, _DOUBTED_BYTES = 2, 2 * 2**30
# A node that runs out kills for a while. A leap that is real comes again by the next night.
_REPEATS_AFTER_SECONDS, _REPEATS_WITHIN_SECONDS = 5 * MINUTE, 26 * HOUR


@dataclass(frozen=True, slots=True)
class Oom:
    """An OOM kill, with the sizes that the container had then."""

    at: float
    # The request, or for an eviction the usage that the node reported.
    base_bytes: int
    # 0 if it had no limit, or if it was the node that ran out.
    limit_hit_bytes: int = 0
    # The container outlived the kill, so no pod status tells of it.
    child: bool = False
    evicted: bool = False

    @property
    def used_bytes(self) -> int:
        """What it proves that the container had in use."""
        return self.base_bytes if self.evicted else self.limit_hit_bytes


@dataclass(frozen=True, slots=True)
class Bump:
    """By how much memory is raised after an OOM kill."""

    ratio: float
    least_bytes: float

    def over(self, used_bytes: float) -> int:
        used_bytes = min(used_bytes, MOST_AMOUNT)
        added = used_bytes + int(min(self.least_bytes, MOST_AMOUNT))
        return max(int(min(added, MOST_AMOUNT)), self.times(used_bytes))

    def times(self, used_bytes: float) -> int:
        # Both may be anything that a quantity can be, which is more than a float can.
        return int(min(min(used_bytes, MOST_AMOUNT) * self.ratio, MOST_AMOUNT))


@dataclass(frozen=True, slots=True)
class Floor:
    """The memory target stays at or above this until the aggregation window has passed."""

    at: float
    need_bytes: int
    # Of a child's kill. The lower bound stays above it too, since nothing else tells an updater.
    child: bool = False


def as_believed(oom: Oom, seen_bytes: float, doubted_at: float) -> tuple[Oom, float]:
    """A container that is killed because its node ran out looks like one that met its limit.

    So a kill far above all usage counts from that usage, and from the limit only if it repeats one
    that was `doubted_at`, whose next value comes back too. `seen_bytes` is the most that any
    replica was seen to use; 0 if there are no samples.
    """
    leap = oom.limit_hit_bytes > max(seen_bytes * _DOUBTED_FACTOR, seen_bytes + _DOUBTED_BYTES)
    apart = abs(oom.at - doubted_at)
    if not (seen_bytes and leap) or _REPEATS_AFTER_SECONDS < apart <= _REPEATS_WITHIN_SECONDS:
        return oom, doubted_at
    return replace(
        oom, limit_hit_bytes=0
    ), doubted_at if apart <= _REPEATS_AFTER_SECONDS else oom.at


def memory_need(oom: Oom, usage_peak_bytes: float, bump: Bump, floors: list[Floor]) -> int:
    usage_peak_bytes = float(usage_peak_bytes)  # numpy cannot compare with a very large int.
    need = bump.over(max(oom.base_bytes, oom.limit_hit_bytes, usage_peak_bytes))
    if floors:
        proven = max(bump.over(usage_peak_bytes), bump.times(oom.limit_hit_bytes))
        need = min(need, max(proven, floors[0].need_bytes * _MOST_REPEATED_GROWTH))
    return need


def with_floor(floors: list[Floor], new: Floor) -> list[Floor]:
    """Oldest first. The first anchors the bound on repeats; others stay while they can matter."""
    first, *rest = sorted([*floors, new], key=lambda floor: floor.at)
    # The two kinds hold up different bounds, so neither can stand for the other.
    ordinary = _lasting([floor for floor in rest if not floor.child])
    of_children = _lasting([floor for floor in rest if floor.child])
    return [first, *sorted(ordinary + of_children, key=lambda floor: floor.at)]


def _lasting(floors: list[Floor]) -> list[Floor]:
    lasting: list[Floor] = []
    for floor in reversed(floors):
        if not lasting or floor.need_bytes > lasting[0].need_bytes:
            lasting.insert(0, floor)
    if len(lasting) > _MOST_FLOORS:
        # The oldest two become one that is as high as the older and lasts as long as the newer.
        lasting[:2] = [replace(lasting[0], at=lasting[1].at)]
    return lasting
