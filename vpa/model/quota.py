"""ResourceQuotas."""

from collections.abc import Mapping

from msgspec import Struct

from vpa.model.footprint import Qos, Side, qos_of
from vpa.model.pod import PodSpec
from vpa.model.selector import Requirement


class Allowance(Struct, frozen=True, gc=False):
    """In millicores or bytes."""

    hard: int
    used: int


class Traits(Struct, frozen=True, gc=False):
    """All that a quota's scopes ask about a pod."""

    best_effort: bool
    has_deadline: bool
    priority_class: str


def traits_of(spec: PodSpec) -> Traits:
    return Traits(qos_of(spec) is Qos.BEST_EFFORT, spec.has_deadline, spec.priority_class)


class Quota(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    allowances: Mapping[tuple[str, Side], Allowance] = {}
    scopes: tuple[Requirement, ...] = ()

    def covers(self, spec: PodSpec) -> bool:
        return not self.scopes or self.selects(traits_of(spec))

    def selects(self, traits: Traits) -> bool:
        if not self.scopes:
            return True
        facts = {
            "BestEffort" if traits.best_effort else "NotBestEffort": "",
            "Terminating" if traits.has_deadline else "NotTerminating": "",
            # Not read from the pod. Taking it to apply can only make us more careful.
            "CrossNamespacePodAffinity": "",
        }
        if traits.priority_class:
            facts["PriorityClass"] = traits.priority_class
        return all(scope.matches(facts) for scope in self.scopes)
