"""Which VPA a pod belongs to. All three programs ask here, so they cannot disagree."""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.reference import Ref
from vpa.model.workload import Workload


class Directory(Protocol):
    """Looks up workloads and their VPAs, as client-go's listers do."""

    def workload(self, ref: Ref) -> Workload | None: ...

    def autoscalers_for(self, target: Ref) -> list[Autoscaler]: ...

    def custom_targets(self, namespace: str) -> Iterable[Ref]: ...


def owner_chain(owner: Ref | None, directory: Directory) -> list[Ref]:
    """From a pod's controller upwards, as far as can be read."""
    chain: list[Ref] = []
    while owner is not None and owner not in chain:
        chain.append(owner)
        workload = directory.workload(owner)
        owner = workload.owner if workload else None
    return chain


def autoscalers_of(
    owner: Ref | None, labels: Mapping[str, str], directory: Directory
) -> list[Autoscaler]:
    """The VPAs whose target is in this pod's owner chain, oldest first."""
    if owner is None:
        return []
    controller = directory.workload(owner) if owner.built_in else None
    if controller and controller.selector and not controller.selector.matches(labels):
        return []  # Its controller is about to let go of it.
    chain = owner_chain(owner, directory)
    found = [vpa for ref in chain for vpa in directory.autoscalers_for(ref)]
    top = chain[-1]
    if not found and top.group:
        # A custom kind's own owner cannot be read, so the target may lie above it. Only here do
        # labels claim a pod, and never from the target's own sibling.
        for target in directory.custom_targets(top.namespace):
            scale = directory.workload(target)
            sibling = (target.group, target.kind) == (top.group, top.kind)
            if scale and scale.selector and not sibling and scale.selector.matches(labels):
                found += directory.autoscalers_for(target)
    return sorted(found, key=lambda vpa: vpa.age_order) if len(found) > 1 else found


def serves(recommender: str, vpa: Autoscaler) -> bool:
    return recommender in (vpa.recommenders or ("default",))


def controlling(autoscalers: Iterable[Autoscaler]) -> Autoscaler | None:
    """Of a pod's VPAs the one that sizes it: the oldest that does anything."""
    chosen = None
    for vpa in autoscalers:
        acts = vpa.mode is not Mode.OFF or vpa.boosts
        if acts and (chosen is None or vpa.age_order < chosen.age_order):
            chosen = vpa
    return chosen


def template_revision(vpa: Autoscaler, owners: Collection[Ref | None], directory: Directory) -> int:
    """Of the template that a VPA's pods are made from; 0 if that is unknown.

    A custom kind's cannot be read, so that of its pods' owner stands for it, if they have just one.
    """
    only = next(iter(owners)) if len(owners) == 1 else None
    ref = vpa.target if vpa.target and vpa.target.built_in else only
    workload = directory.workload(ref) if ref else None
    return workload.revision if workload else 0
