"""Keep every replica, and the next rollout's surge, inside the namespace's ResourceQuotas.

A pod may grow beyond its template by the smaller of two amounts:

- Its fixed share. What the quota has beyond all templates, replicas and surges is split equally
  among the workloads that a VPA may grow, and then among each one's pods. It does not depend on who
  asks first, so neither two workloads nor two webhooks can claim the same room. A workload whose
  advice is below its template counts at its advice.
- What is free right now, once room is set aside for every pod that does not exist yet, at its
  template's size. This covers bare pods, and pods that have yet to shrink.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from vpa.model.autoscaler import Mode
from vpa.model.footprint import Qos, Side, as_created, footprint, qos_of, successor
from vpa.model.guards.situation import Situation
from vpa.model.ownership import controlling
from vpa.model.pod import PodSpec
from vpa.model.quota import Allowance
from vpa.model.reasons import Reason
from vpa.model.reference import Ref
from vpa.model.resources import RESOURCES
from vpa.model.sizing import Restriction, size_pod
from vpa.model.workload import Workload


@dataclass(frozen=True, slots=True)
class Claim:
    """One workload's need of a quota, before any sizing."""

    pod: PodSpec
    # The same pod as its VPA would size it; None where no advice is applied.
    advised: PodSpec | None
    # Its replicas and surge; how many of those do not exist; how many are about to be created.
    places: int
    vacant: int
    imminent: int
    sized: bool


def restrict(situation: Situation, _: list[Restriction]) -> Iterator[Restriction]:
    spec = situation.spec
    quotas = situation.surroundings.quotas(situation.vpa.namespace)
    quotas = [quota for quota in quotas if quota.covers(spec, Qos.BURSTABLE)]
    if not quotas:
        return
    own, others = _claims(situation)
    for quota in quotas:
        if qos_of(spec) is Qos.BEST_EFFORT and not quota.covers(spec):
            message = f"any request would put the pod under ResourceQuota {quota.name}; give it one"
            for resource in RESOURCES:
                yield Restriction(resource, Reason.QUOTA, message, total_requests=0)
            continue
        rivals = [claim for claim in others if quota.covers(claim.pod)]
        for (resource, side), allowance in quota.allowances.items():
            running = footprint(spec, resource, side) if situation.in_place else 0
            most = ceiling(allowance, own, rivals, resource, side, running)
            message = (
                f"ResourceQuota {quota.name} has too little {side}.{resource} for the advised size "
                "of every replica and a rollout's surge; raise it"
            )
            if side == "requests":
                yield Restriction(resource, Reason.QUOTA, message, total_requests=most)
            else:
                yield Restriction(resource, Reason.QUOTA, message, total_limits=most)


def ceiling(
    allowance: Allowance, own: Claim, others: list[Claim], resource: str, side: Side, running: int
) -> int:
    """The most that one pod may come to. `running` is what it is counted with already."""
    headroom, free = allowance.hard, allowance.hard - allowance.used + running
    growers = imminent = 0
    for claim in (own, *others):
        size = footprint(claim.pod, resource, side)
        advised = footprint(claim.advised, resource, side) if claim.advised else None
        headroom -= claim.places * (size if advised is None else min(size, advised))
        free -= claim.vacant * size
        if claim.sized and (advised is None or advised > size):
            growers, imminent = growers + 1, imminent + claim.imminent
    share = headroom // growers // own.places
    return footprint(own.pod, resource, side) + max(0, min(share, free // imminent))


def _claims(situation: Situation) -> tuple[Claim, list[Claim]]:
    directory, ranges = situation.surroundings.directory, situation.ranges
    workloads = list(situation.surroundings.workloads_in(situation.vpa.namespace))
    owners = [workload for ref in situation.chain if (workload := directory.workload(ref))]
    # The highest owner with a template speaks for the pod; a custom kind's scale, failing that.
    top = next((each for each in reversed(owners) if each.template), owners[0] if owners else None)
    others = [
        Claim(
            pod=(pod := as_created(each.template, ranges)),
            advised=_advised(pod, each.ref, situation),
            places=each.desired + each.surge,
            vacant=max(0, each.desired + each.surge - each.present),
            imminent=max(0, each.desired - each.present),
            sized=any(
                vpa.mode is not Mode.OFF or vpa.boosts
                for ref in (each.ref, each.owner)
                if ref
                for vpa in directory.autoscalers_for(ref)
            ),
        )
        for each in workloads
        if each.template and each.desired and each is not top and not _is_part(each)
    ]
    pod = successor(situation.spec, owners[0].template if owners else None, ranges)
    top = top or Workload(situation.chain[-1])
    imminent = max(1, top.desired - top.present)
    # In a rollout this pod may be the surge itself. At any other time the surge is still to come.
    rolling = sum(each.owner == top.ref and each.desired > 0 for each in workloads) > 1
    vacant = max(1, top.desired + top.surge - top.present) if rolling else imminent + top.surge
    return Claim(pod, None, max(1, top.desired) + top.surge, vacant, imminent, sized=True), others


def _advised(pod: PodSpec, workload: Ref, situation: Situation) -> PodSpec | None:
    surroundings = situation.surroundings
    vpas = surroundings.directory.autoscalers_for(workload)
    vpa = controlling(sorted(vpas, key=lambda vpa: vpa.age_order))
    if (
        vpa is None
        or vpa.boosts
        or not vpa.status.advice
        or surroundings.horizontal_autoscalers(workload)
    ):
        return None
    return size_pod(pod, vpa, situation.ranges).after


def _is_part(workload: Workload) -> bool:
    """A Deployment's ReplicaSet or a CronJob's Job, whose pods its owner already counts."""
    return workload.owner is not None and workload.owner.built_in
