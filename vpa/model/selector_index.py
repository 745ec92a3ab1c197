"""Which of many label selectors match, found by the labels and not by trying each selector.

Each item has one bit, and a set of items is an integer. A requirement has one outcome for an
object without labels, and only a label that it names can reverse that. So a look-up starts from
those outcomes and flips the bits that are filed under the object's labels. That serves `NotIn`
and `DoesNotExist` as well as `In`, and remembers no answer that could go stale.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from vpa.model.selector import Requirement, Selector

T = TypeVar("T")
# None if they are unknown.
Labels = Mapping[str, str] | None


class _Requirements:
    """At most one of each item."""

    def __init__(self) -> None:
        self.items = 0
        self._failing_without_labels = 0
        # By a label's key and value, or by its key alone if any value will do.
        self._reversed_by: dict[tuple[str, str] | str, int] = {}

    def toggle(self, bit: int, requirement: Requirement) -> None:
        """Add it, or remove it if it is there."""
        self.items ^= bit
        if not requirement.matches({}):
            self._failing_without_labels ^= bit
        key, filed = requirement.key, self._reversed_by
        labels: set[tuple[str, str] | str] = set()
        if requirement.operator in ("In", "NotIn"):
            labels = {(key, value) for value in requirement.values}
        elif requirement.operator in ("Exists", "DoesNotExist"):
            labels = {key}
        for label in labels:
            if label not in filed:
                filed[label] = bit  # Not a copy: among 5,000 items it takes up to 700 bytes.
            elif rest := filed.pop(label) ^ bit:
                filed[label] = rest

    def failing(self, labels: Mapping[str, str]) -> int:
        failing, filed = self._failing_without_labels, self._reversed_by
        for label in (*labels, *labels.items()):
            if label in filed:
                failing ^= filed[label]
        return failing


class SelectorIndex(Generic[T]):
    """Items with several selectors each, such as one for a pod and one for its namespace."""

    def __init__(self) -> None:
        self._all = 0
        self._entries: dict[Hashable, tuple[int, Sequence[Selector]]] = {}
        # By the length of the item's bit.
        self._items: dict[int, tuple[int, T]] = {}
        # By the place of the selector in its item, and of the requirement in its selector.
        self._requirements: dict[tuple[int, int], _Requirements] = defaultdict(_Requirements)

    def add(self, key: Hashable, item: T, selectors: Sequence[Selector]) -> int:
        """Gives its bit. The key must not be in use."""
        bit = ~self._all & (self._all + 1)  # The lowest that is free.
        self._entries[key], self._items[bit.bit_length()] = (bit, selectors), (bit, item)
        self._toggle(bit, selectors)
        return bit

    def remove(self, key: Hashable) -> int:
        """Gives the bit that it had."""
        bit, selectors = self._entries.pop(key)
        del self._items[bit.bit_length()]
        self._toggle(bit, selectors)
        return bit

    def matching(self, *labels: Labels) -> int:
        """The items whose selectors each match their labels, as far as those are known."""
        failing = 0
        for (selector, _), requirements in self._requirements.items():
            if (known := labels[selector]) is not None:
                failing |= requirements.failing(known)
        return self._all ^ failing

    def undecided(self, *labels: Labels) -> int:
        """Those of `matching` that ask something of the unknown labels."""
        asking = 0
        for (selector, _), requirements in self._requirements.items():
            if labels[selector] is None:
                asking |= requirements.items
        return asking and asking & self.matching(*labels)

    def items(self, bits: int) -> Iterator[T]:
        """In no particular order."""
        while bits:
            bit, item = self._items[bits.bit_length()]
            bits ^= bit
            yield item

    def _toggle(self, bit: int, selectors: Sequence[Selector]) -> None:
        self._all ^= bit
        for outer, selector in enumerate(selectors):
            for inner, requirement in enumerate(selector.requirements):
                requirements = self._requirements[outer, inner]
                requirements.toggle(bit, requirement)
                if not requirements.items:
                    del self._requirements[outer, inner]
