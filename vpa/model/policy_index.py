"""Finding a workload's AutoscalingPolicies among thousands."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping

from vpa.model.policy import Policy, by_precedence, precedence
from vpa.model.selector import NAMESPACE_NAME_LABEL, Requirement, Selector
from vpa.model.selector_index import Labels, SelectorIndex
from vpa.model.settings import DEFAULT_SETTINGS, override

# Sorting up to so many is quicker than any way around it.
_FEW = 16
# Counts as one more setting, since a mistake holds a VPA whatever the other policies say.
_MISTAKE = ""


class PolicyIndex:
    """`labels` are a workload's, and `around` are its namespace's."""

    def __init__(self) -> None:
        self._index = SelectorIndex[Policy]()
        # Each policy's precedence and its bit, in that order.
        self._ranking: list[tuple[tuple[int, str], int]] = []
        # By the name of a setting, the policies that give it.
        self._giving: dict[str, int] = defaultdict(int)

    def follow(self, old: Policy | None, new: Policy | None) -> None:
        """Take in a policy's change, with None for an absent side."""
        if old:
            bit = self._index.remove(old.name)
            del self._ranking[bisect_left(self._ranking, (precedence(old), bit))]
            for name in self._giving:
                self._giving[name] &= ~bit
        if new:
            bit = self._index.add(new.name, new, _selectors(new))
            insort(self._ranking, (precedence(new), bit))
            for name in _given_by(new):
                self._giving[name] |= bit

    def selecting(
        self, kind: str, labels: Mapping[str, str], around: Mapping[str, str]
    ) -> list[Policy]:
        """The one that has the say first."""
        return by_precedence(self._index.items(self._selected(kind, labels, around)))

    def deciding(
        self, kind: str, labels: Mapping[str, str], around: Mapping[str, str]
    ) -> list[Policy]:
        """Enough of `selecting` to give the same settings: few, even if thousands select it."""
        selected = self._selected(kind, labels, around)
        if selected.bit_count() <= _FEW:
            return list(self._index.items(selected))
        if mistaken := selected & self._giving[_MISTAKE]:
            # Policies are applied from the last, so that one's mistake is the one to be named.
            last = next(bit for _, bit in reversed(self._ranking) if bit & mistaken)
            return list(self._index.items(last))
        rivals = {selected & giving for giving in self._giving.values()} - {0}
        return list({each.name: each for each in map(self._first, rivals)}.values())

    def undecided(self, kind: str, namespace: str, labels: Labels, around: Labels) -> bool:
        """Whether a policy's say depends on unknown labels. A namespace's name never is."""
        named = {NAMESPACE_NAME_LABEL: namespace} if around is None else around
        return bool(self._index.undecided({"kind": kind}, labels, named, around))

    def _selected(self, kind: str, labels: Mapping[str, str], around: Mapping[str, str]) -> int:
        return self._index.matching({"kind": kind}, labels, around, around)

    def _first(self, bits: int) -> Policy:
        if bits.bit_count() > _FEW:
            bits = next(bit for _, bit in self._ranking if bit & bits)
        return min(self._index.items(bits), key=precedence)


def _selectors(policy: Policy) -> tuple[Selector, ...]:
    """Of the kind, the workload, the namespace's name and the namespace's other labels."""
    terms = policy.namespaces.requirements
    return (
        Selector((Requirement("kind", "In", policy.kinds),) if policy.kinds else ()),
        policy.workloads,
        Selector(tuple(each for each in terms if each.key == NAMESPACE_NAME_LABEL)),
        Selector(tuple(each for each in terms if each.key != NAMESPACE_NAME_LABEL)),
    )


def _given_by(policy: Policy) -> list[str]:
    try:
        override(DEFAULT_SETTINGS, policy.settings)
    except ValueError:
        return [_MISTAKE]
    return [name for name, _ in policy.settings]
