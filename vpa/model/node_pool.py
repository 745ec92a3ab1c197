"""Karpenter's NodePools, as nodes that do not exist yet."""

from collections.abc import Mapping

from msgspec import Struct, structs

from vpa.model.node import HOSTNAME_LABEL, Placement, Size, Taint
from vpa.model.selector import Requirement, Selector

POOL_LABEL = "karpenter.sh/nodepool"
# Karpenter can choose the value of such a label even if the pool says nothing of it.
_WELL_KNOWN = (
    *("kubernetes.io/", "k8s.io/", "k8s.aws/", "azure.com/", "karpenter.sh/"),
    # EKS Auto Mode's. Others in that domain, such as a managed node group's, are not Karpenter's.
    "eks.amazonaws.com/instance-",
)
_ZONE_LABEL = "topology.kubernetes.io/zone"
# Karpenter takes these, which volumes have, for that one.
_ZONE_ALIASES = (
    "failure-domain.beta.kubernetes.io/zone",
    "topology.disk.csi.azure.com/zone",
    "topology.ebs.csi.aws.com/zone",
    "topology.ebs.csi.eks.amazonaws.com/zone",
)


class NodePool(Struct, frozen=True, gc=False):
    name: str
    labels: Mapping[str, str]
    requirements: tuple[Requirement, ...]
    taints: tuple[Taint, ...]
    # The largest node that it may still add, going by its limits and its requirements.
    room: Size
    namespace: str = ""

    def admits(self, placement: Placement) -> bool:
        terms = [term.labels for term in placement.terms if not term.fields.requirements]
        return (
            self._can_meet(placement.selector)
            and (not placement.terms or any(map(self._can_meet, terms)))
            and placement.tolerates(self.taints)
        )

    def _can_meet(self, selector: Selector) -> bool:
        labels = {**self.labels, POOL_LABEL: self.name}
        wanted = (
            structs.replace(each, key=_ZONE_LABEL) if each.key in _ZONE_ALIASES else each
            for each in selector.requirements
        )
        return all(e.matches(labels) if e.key in labels else self._can_choose(e) for e in wanted)

    def _can_choose(self, wanted: Requirement) -> bool:
        if wanted.key == HOSTNAME_LABEL:  # A new node has a name that nobody knows yet.
            return wanted.operator in ("NotIn", "Exists")
        own = [each for each in self.requirements if each.key == wanted.key]
        if not own:
            return any(domain in wanted.key for domain in _WELL_KNOWN) or wanted.matches({})
        both = [wanted, *own]
        listed = [value for each in both if each.operator == "In" for value in each.values]
        if not listed:
            return wanted.operator != "DoesNotExist"
        return any(all(each.matches({wanted.key: value}) for each in both) for value in listed)
