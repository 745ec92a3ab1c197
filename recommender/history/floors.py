"""Each row's OOM floors, which last for its window."""

import math

from recommender.history.oom import Floor, with_floor
from recommender.history.table import Ints, Table

# The columns that `OomFloors` needs in its table, beside `window`: the highest floor, the highest
# of a child's, and when to work them out again.
FLOOR_COLUMNS = {"floor": 0, "child_floor": 0, "floor_until": math.inf}


class OomFloors:
    """The highest are in the table, so that a pass reads those of all rows at once."""

    def __init__(self, facts: Table) -> None:
        self._facts = facts
        self._floors: dict[int, list[Floor]] = {}

    def of(self, row: int, *, now: float) -> list[Floor]:
        if row not in self._floors:
            return []
        window = self._facts["window"].item(row)
        return [floor for floor in self._floors[row] if now - floor.at < window]

    def highest_bytes(self, rows: Ints, *, now: float) -> tuple[Ints, Ints]:
        """Each row's highest floor, and its highest from the kill of a child process."""
        needs, of_children, until = (self._facts[name] for name in FLOOR_COLUMNS)
        for row in rows[until[rows] <= now].tolist():
            floors = self.of(row, now=now)
            needs[row] = max((floor.need_bytes for floor in floors), default=0)
            of_children[row] = max((each.need_bytes for each in floors if each.child), default=0)
            oldest = min((floor.at for floor in floors), default=math.inf)
            until[row] = oldest + self._facts["window"][row]
        return needs[rows], of_children[rows]

    def add(self, row: int, floor: Floor, *, now: float = -math.inf) -> None:
        """Those that have left the window by `now` are dropped."""
        self._floors[row] = with_floor(self.of(row, now=now), floor)
        self.outdate(row)

    def outdate(self, row: int) -> None:
        self._facts["floor_until"][row] = -math.inf

    def forget(self, row: int) -> None:
        self._floors.pop(row, None)
