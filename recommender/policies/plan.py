"""Which VPAs to create, change and delete, and what each policy's status is to say."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from vpa.model.autoscaler import Autoscaler
from vpa.model.budgets import parse_budgets
from vpa.model.ownership import Directory, owner_chain
from vpa.model.policy import GROUP, KIND, Policy
from vpa.model.reference import Ref
from vpa.model.settings import DEFAULT_SETTINGS, override
from vpa.model.workload import Workload

# A Job by itself is over before there is any advice, and a bare ReplicaSet is rarely meant.
_USUAL_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
_LONGEST_NAME = 200
_EXAMPLES = 10


@dataclass(slots=True)
class Matches:
    """What one policy selects, for its status."""

    workloads: list[Ref] = field(default_factory=list)
    managed: int = 0
    # Workloads that have a VPA which a person wrote.
    own: int = 0
    outranked_by: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Plan:
    """The writes that bring the managed VPAs in line with the policies."""

    create: list[tuple[Ref, Policy]] = field(default_factory=list)
    change: list[tuple[Autoscaler, Policy]] = field(default_factory=list)
    delete: list[Autoscaler] = field(default_factory=list)
    # Their workload is gone, perhaps only for the moment.
    waiting: list[Autoscaler] = field(default_factory=list)
    matches: dict[str, Matches] = field(default_factory=lambda: defaultdict(Matches))


def autoscaler_name(target: Ref) -> str:
    name = f"{target.name}-{target.kind.lower()}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def is_managed(vpa: Autoscaler) -> bool:
    """The name counts too, since a person's copy of one of ours carries its owner along."""
    owner, target = vpa.owner, vpa.target
    ours = owner is not None and (owner.group, owner.kind) == (GROUP, KIND)
    return ours and target is not None and vpa.name == autoscaler_name(target)


def plan(
    workloads: Iterable[Workload],
    autoscalers: Iterable[Autoscaler],
    selecting: Callable[[Ref], list[Policy]],
    directory: Directory,
) -> Plan:
    result = Plan()
    managed: dict[Ref | None, Autoscaler] = {}
    covered: set[Ref] = set()
    for each in autoscalers:
        if is_managed(each):
            managed[each.target] = each
        else:
            # A VPA on a Deployment's ReplicaSet speaks for that Deployment too.
            covered.update(owner_chain(each.target, directory))
    for workload in workloads:
        ref = workload.ref
        policies = [] if workload.owner else selecting(ref)
        policies = [each for each in policies if ref.kind in (each.kinds or _USUAL_KINDS)]
        for policy in policies:
            matches = result.matches[policy.name]
            matches.workloads.append(ref)
            matches.own += ref in covered
            matches.outranked_by |= {policies[0].name} - {policy.name}
        asking = None if ref in covered else next((p for p in policies if p.creates), None)
        vpa = managed.pop(ref, None)
        if asking is None:
            result.delete += [vpa] if vpa else []
        elif vpa is None:
            result.create.append((ref, asking))
        else:
            result.matches[asking.name].managed += 1
            if vpa.mode is not asking.creates or (vpa.owner and vpa.owner.name != asking.name):
                result.change.append((vpa, asking))
    result.waiting = list(managed.values())
    return result


def status_of(policy: Policy, matches: Matches, failure: str) -> dict[str, object]:
    try:
        parse_budgets(override(DEFAULT_SETTINGS, policy.settings).disruption_budgets)
    except ValueError as error:
        failure = f"The VPAs that it selects are held still until this is mended: {error}"
    examples = sorted(matches.workloads)[:_EXAMPLES]
    return {
        "observedGeneration": policy.generation,
        "namespaces": len({ref.namespace for ref in matches.workloads}),
        "workloads": len(matches.workloads),
        "managedAutoscalers": matches.managed,
        "ownAutoscalers": matches.own,
        "examples": [str(ref) for ref in examples],
        "outrankedBy": sorted(matches.outranked_by),
        "problem": failure,
    }
