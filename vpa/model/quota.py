"""ResourceQuotas."""

from collections.abc import Mapping

from msgspec import Struct

from vpa.model.footprint import Qos, Side, qos_of
from vpa.model.pod import PodSpec
from vpa.model.selector import Requirement


class Allowance(Struct, frozen=True, gc=False):
    """A quota's limit on one resource and its use, in millicores or bytes."""

    hard: int
    used: int


class PodScopes(Struct, frozen=True, gc=False):
    """All that a quota's scopes ask about a pod."""

    best_effort: bool
    has_deadline: bool
    priority_class: str


def scopes_of(spec: PodSpec) -> PodScopes:
    return PodScopes(qos_of(spec) is Qos.BEST_EFFORT, spec.has_deadline, spec.priority_class)


class Quota(Struct, frozen=True, gc=False):
    """A ResourceQuota."""

    namespace: str
    name: str
    allowances: Mapping[tuple[str, Side], Allowance] = {}
    scopes: tuple[Requirement, ...] = ()
    # It has as many pods as it allows.
    full: bool = False

    def covers(self, spec: PodSpec) -> bool:
        return not self.scopes or self.selects(scopes_of(spec))

    def selects(self, pod_scopes: PodScopes) -> bool:
        if not self.scopes:
            return True
        facts = {
            "BestEffort" if pod_scopes.best_effort else "NotBestEffort": "",
            "Terminating" if pod_scopes.has_deadline else "NotTerminating": "",
            # Not read from the pod. Taking it to apply can only make us more careful.
            "CrossNamespacePodAffinity": "",
        }
        if pod_scopes.priority_class:
            facts["PriorityClass"] = pod_scopes.priority_class
        return all(scope.matches(facts) for scope in self.scopes)
