"""Packing pods onto few nodes. Amounts are arrays with a column for each resource.

Finding the fewest is NP-hard. Three starts are each finished by first-fit decreasing, and the best
result wins: empty nodes, the places that pods already have, and nodes filled one at a time with
whatever best matches the room that is left. So a count is one that can be reached, and a cleverer
packing might need fewer.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Floats hold bytes exactly up to 8 PiB, and a sum of absurd requests does not wrap around.
Amounts = NDArray[np.float64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

_NOWHERE = -1
# How many sizes of pod are compared for one place. All of them would take quadratic time.
_SHORTLIST = 128


@dataclass(frozen=True, slots=True)
class Problem:
    """One pool's nodes and movable pods, as arrays."""

    # By node: what it has left for pods that can move, and whether it stays even without any.
    rooms: Amounts
    kept: Mask
    # By pod: what it requests, the node that it is on now, and its row in the two masks below.
    demands: Amounts
    homes: Indexes
    rules: Indexes
    # By rule and node: whether the node admits such a pod, and whether a new one like it would.
    admits: Mask
    copy_admits: Mask


@dataclass(frozen=True, slots=True)
class Packing:
    """A place for each pod of a `Problem`."""

    # The nodes in use. One that is listed again stands for a new node like it.
    nodes: Indexes
    # By pod. Numbers beyond the last node's are new nodes.
    places: Indexes
    # Pods for which no node that they may use has room, not even a new one.
    misfits: int


def pack(problem: Problem, start: Indexes) -> Packing:
    """Uses no more nodes than `start` does, as long as the pods still fit where it puts them."""
    demands, too_large = _within_reach(problem)
    scale = np.maximum(problem.rooms.mean(axis=0), 1)
    # A resource matters as far as it is scarce.
    weights = demands.sum(axis=0) / np.maximum(problem.rooms.sum(axis=0), 1) / scale
    largest_first = np.lexsort((-problem.rooms @ weights, ~problem.kept))
    choices = problem.admits.sum(axis=1)[problem.rules]
    hardest_first = np.lexsort((-(demands @ weights), choices))
    nowhere = np.full(len(demands), _NOWHERE)
    matched = _match(problem, demands, largest_first, weights / scale)
    tries = [
        _first_fit(problem, demands, each, largest_first, hardest_first)
        for each in (start, nowhere, matched)
    ]
    best = min(tries, key=lambda each: (each.misfits, len(each.nodes)))
    return Packing(best.nodes, best.places, best.misfits + too_large)


def _within_reach(problem: Problem) -> tuple[Amounts, int]:
    """A pod that outgrows every node counts as all that its own node has."""
    demands, too_large = problem.demands.copy(), 0
    for rule, admits in enumerate(problem.admits):
        pods = np.flatnonzero(problem.rules == rule)
        shapes = np.unique(problem.rooms[admits], axis=0)
        for shape in shapes[::-1]:
            pods = pods[(demands[pods] > shape).any(axis=1)]
        demands[pods] = np.minimum(demands[pods], problem.rooms[problem.homes[pods]])
        too_large += int((demands[pods] != problem.demands[pods]).any(axis=1).sum())
    return demands, too_large


def _match(problem: Problem, demands: Amounts, nodes: Indexes, weights: Amounts) -> Indexes:
    """Fill node after node, so that pods heavy in CPU end up beside pods heavy in memory."""
    places = np.full(len(demands), _NOWHERE)
    # Replicas are one candidate.
    table, kind_of = np.unique(
        np.column_stack((demands, problem.rules)), axis=0, return_inverse=True
    )
    waiting: list[list[int]] = [[] for _ in table]
    for pod, kind in enumerate(kind_of.ravel().tolist()):
        waiting[kind].append(pod)
    sizes, rules = np.ascontiguousarray(table[:, :-1].T, np.float64), table[:, -1].astype(np.intp)
    # A pod with few nodes to choose from must take its chance when one of them comes up.
    worth = sizes.T * weights / np.maximum(problem.admits.sum(axis=1), 1)[rules, None]
    left = np.ones(len(table), dtype=bool)
    for node in nodes:
        free, kinds = problem.rooms[node].copy(), np.flatnonzero(left & problem.admits[rules, node])
        while len(kinds := kinds[left[kinds] & _fitting(sizes.take(kinds, axis=1), free)]):
            few = kinds[:: len(kinds) // _SHORTLIST + 1]
            few_sizes, few_worth = sizes.take(few, axis=1), worth[few]
            while True:
                fits = _fitting(few_sizes, free) & left[few]
                best = np.where(fits, few_worth.dot(free), -1).argmax()
                if not fits[best]:
                    break
                kind = few[best]
                places[waiting[kind].pop()] = node
                free -= few_sizes[:, best]
                left[kind] = bool(waiting[kind])
    return places


def _fitting(sizes: Amounts, free: Amounts) -> Mask:
    """`sizes` has a row for each resource, which is several times faster than a column."""
    fits: Mask = np.logical_and.reduce(sizes <= free[:, None])
    return fits


def _first_fit(
    problem: Problem, demands: Amounts, start: Indexes, nodes: Indexes, pods: Indexes
) -> Packing:
    """Leave pods where `start` has them while they fit, and find places for the others."""
    bins, misfits = _Bins(problem, nodes), 0
    start = np.where(start < len(nodes), start, _NOWHERE)
    places = bins.settle(start, demands)
    for pod in pods[(places != start)[pods]]:
        if bins.holds(start[pod], demands[pod]):
            places[pod] = bins.put(start[pod], demands[pod])
    for pod in pods[places[pods] == _NOWHERE]:
        place = bins.find(problem.rules[pod], demands[pod])
        if place is None:
            place = problem.homes[pod]
            misfits += not bins.holds(place, demands[pod])
        places[pod] = bins.put(place, demands[pod])
    return Packing(bins.origins[bins.used], places, misfits)


class _Bins:
    """The pool's nodes, followed by those that had to be added."""

    def __init__(self, problem: Problem, order: Indexes) -> None:
        self._problem = problem
        self._order = order
        self._free = problem.rooms.T.copy()
        self._admits = problem.admits
        self.used = problem.kept.copy()
        self.origins = np.arange(len(order))

    def settle(self, start: Indexes, demands: Amounts) -> Indexes:
        """Take in, all at once, the pods of those nodes that `start` does not overfill."""
        placed, loads = start != _NOWHERE, np.zeros_like(self._problem.rooms)
        np.add.at(loads, start[placed], demands[placed])
        sound = np.logical_and.reduce(loads <= self._problem.rooms, axis=1)
        settled = placed & sound[start]
        self._free -= loads.T * sound
        self.used[start[settled]] = True
        return np.where(settled, start, _NOWHERE)

    def holds(self, place: int | np.intp, demand: Amounts) -> bool:
        return bool((demand <= self._free[:, place]).all())

    def put(self, place: int | np.intp, demand: Amounts) -> int:
        self._free[:, place] = np.maximum(self._free[:, place] - demand, 0)
        self.used[place] = True
        return int(place)

    def find(self, rule: int, demand: Amounts) -> int | None:
        """A node in use, or else the largest idle one, or else a new one."""
        problem, order = self._problem, self._order
        fits = np.logical_and.reduce(self._free >= demand[:, None]) & self._admits[rule]
        in_use = fits & self.used
        if in_use[first := in_use.argmax()]:
            return int(first)
        if fits.any():
            return int(order[fits[order].argmax()])
        fits = (problem.rooms >= demand).all(axis=1) & problem.copy_admits[rule]
        return self._add(order[fits[order].argmax()]) if fits.any() else None

    def _add(self, like: np.intp) -> int:
        self._free = np.column_stack((self._free, self._problem.rooms[like]))
        self._admits = np.column_stack((self._admits, self._problem.copy_admits[:, like]))
        self.used = np.append(self.used, False)
        self.origins = np.append(self.origins, like)
        return len(self.origins) - 1
