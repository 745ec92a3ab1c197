"""Keep every replica, and the next rollout's surge, inside the namespace's ResourceQuotas.

A pod may grow beyond its template by the smaller of two amounts:

- Its fixed share. What the quota has beyond all templates, replicas and surges is split equally
  among the workloads that a VPA may grow, and then among each one's pods. It does not depend on who
  asks first, so neither two workloads nor two webhooks can claim the same room. A workload whose
  advice is below its template counts at its advice.
- What is free right now, once room is set aside for every pod that does not exist yet, at its
  template's size. This covers bare pods, and pods that have yet to shrink.
"""

from collections.abc import Iterator, Sequence

from vpa.model.footprint import MEASURES, footprint, footprints, successor
from vpa.model.guards.ledger import Claim, Demand, Ledger
from vpa.model.guards.request import SizingRequest
from vpa.model.quota import Allowance, PodScopes
from vpa.model.reasons import Reason
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Restriction
from vpa.model.workload import Workload


def restrict(request: SizingRequest, _: list[Restriction]) -> Iterator[Restriction]:
    spec, namespace = request.spec, request.vpa.namespace
    if not (quotas := request.view.quotas(namespace)):
        return
    once_sized = PodScopes(False, spec.has_deadline, spec.priority_class)
    ledger = request.view.ledger(namespace)
    top, own = _own_claim(request, ledger, once_sized)
    for quota in quotas:
        if not quota.selects(once_sized):
            continue
        if not quota.covers(spec):
            message = f"any request would put the pod under ResourceQuota {quota.name}; give it one"
            for resource in RESOURCES:
                yield Restriction(resource, Reason.QUOTA, message, total_requests=0)
            continue
        others = ledger.demands(quota, without=top)
        for (resource, side), allowance in quota.allowances.items():
            measure = MEASURES.index((resource, side))
            running = max((footprint(s, resource, side) for s in request.charged), default=0)
            most = _ceiling(allowance, own, own.sizes[measure], others[measure], running)
            message = (
                f"ResourceQuota {quota.name} has too little {side}.{resource} for the advised size "
                "of every replica and a rollout's surge; raise it"
            )
            if side == "requests":
                yield Restriction(resource, Reason.QUOTA, message, total_requests=most)
            else:
                yield Restriction(resource, Reason.QUOTA, message, total_limits=most)


def is_clear_for(request: SizingRequest, largest: Sequence[int]) -> bool:
    """Whether the quotas leave the pod these footprints, in each of `MEASURES`."""
    for each in restrict(request, []):
        at = MEASURES.index((each.resource, "requests"))
        for most, size in (each.total_requests, largest[at]), (each.total_limits, largest[at + 1]):
            if most is not None and most < size:
                return False
    return True


def _ceiling(allowance: Allowance, own: Claim, size: int, others: Demand, running: int) -> int:
    """The most that one pod may come to. `running` is what it is counted with already."""
    headroom = allowance.hard - others.reserved - own.places * size
    share = headroom // (others.growers + 1) // own.places
    free = allowance.hard - allowance.used + running - others.vacant - own.vacant * size
    return size + max(0, min(share, free // (others.imminent + own.imminent)))


def _own_claim(request: SizingRequest, ledger: Ledger, pod_scopes: PodScopes) -> tuple[Ref, Claim]:
    """The workload that speaks for the pod, and its claim with this pod still to be created."""
    owners = list(filter(None, map(request.view.directory.workload, request.chain)))
    # The highest owner with a template; a custom kind's scale, failing that.
    top = owners[0] if owners else Workload(request.chain[-1])
    for each in owners:
        if each.template:
            top = each
    pod = successor(request.spec, owners[0].template if owners else None, request.ranges)
    imminent = max(1, top.desired - top.present)
    # In a rollout this pod may be the surge itself. At any other time the surge is still to come.
    rolling = len(ledger.parts_of(top.ref)) > 1
    vacant = max(1, top.desired + top.surge - top.present) if rolling else imminent + top.surge
    places = max(1, top.desired) + top.surge
    return top.ref, Claim(pod_scopes, footprints(pod), None, True, places, vacant, imminent)
