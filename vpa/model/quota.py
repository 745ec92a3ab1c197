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


class Quota(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    allowances: Mapping[tuple[str, Side], Allowance] = {}
    scopes: tuple[Requirement, ...] = ()

    def covers(self, spec: PodSpec, qos: Qos | None = None) -> bool:
        best_effort = (qos or qos_of(spec)) is Qos.BEST_EFFORT if self.scopes else False
        facts = {
            "BestEffort" if best_effort else "NotBestEffort": "",
            "Terminating" if spec.has_deadline else "NotTerminating": "",
            # Not read from the pod. Taking it to apply can only make us more careful.
            "CrossNamespacePodAffinity": "",
        }
        if spec.priority_class:
            facts["PriorityClass"] = spec.priority_class
        return all(scope.matches(facts) for scope in self.scopes)
