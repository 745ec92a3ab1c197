"""What the workloads of one namespace need of its quotas, as running totals.

One change costs one workload's work, and a question costs the same in a namespace of any size.
"""

import math
from collections.abc import Callable, Collection

from msgspec import Struct, structs

from vpa.model.autoscaler import Autoscaler
from vpa.model.footprint import MEASURES, as_created, footprints
from vpa.model.guards import direction
from vpa.model.limit_range import LimitRange
from vpa.model.ownership import Directory, controlling
from vpa.model.pod import PodSpec
from vpa.model.quota import PodScopes, Quota, scopes_of
from vpa.model.reference import Ref
from vpa.model.settings import Settings
from vpa.model.sizing import size_pod
from vpa.model.workload import Workload


class Claim(Struct, frozen=True, gc=False):
    """One workload's need of a quota."""

    pod_scopes: PodScopes
    # One pod's footprints, by its template and as advised; None where no advice is applied.
    sizes: list[int]
    advised: list[int] | None
    # Whether a VPA may change its pods.
    sized: bool
    # Its replicas and surge; how many of those do not exist; how many are about to be created.
    places: int = 0
    vacant: int = 0
    imminent: int = 0
    # When `advised` changes by itself, since the history is then long enough for a decrease.
    expires_at: float = math.inf
    # Those that it was assessed by; None without a VPA, or if they are invalid.
    settings: Settings | None = None


class Demand(Struct, gc=False):
    """Some claims together, in one measure."""

    # For all places, each at the lesser of template and advice; and for the vacant ones.
    reserved: int = 0
    vacant: int = 0
    # The workloads that a VPA may grow, and their pods that are about to be created.
    growers: int = 0
    imminent: int = 0


class Ledger:
    """One namespace's claims, each at the size that the workload's VPA and settings give it."""

    def __init__(
        self,
        directory: Directory,
        ranges: LimitRange,
        has_hpa: Callable[[Ref], bool],
        settings_of: Callable[[Autoscaler], Settings],
        now: Callable[[], float],
    ) -> None:
        self._directory = directory
        self._ranges = ranges
        self._has_hpa = has_hpa
        self._settings_of = settings_of
        self._now = now
        self._claims: dict[Ref, Claim] = {}
        # Claims with the same scopes are under the same quotas. A demand for each measure.
        self._totals: dict[PodScopes, list[Demand]] = {}
        self._parts: dict[Ref, set[Ref]] = {}
        # No claim expires before this.
        self._next_expiry = math.inf

    def demands(self, quota: Quota, *, without: Ref) -> list[Demand]:
        """In each of `MEASURES`, what the other workloads under this quota need."""
        sums = [Demand() for _ in MEASURES]
        for pod_scopes, totals in self._totals.items():
            if quota.selects(pod_scopes):
                for measure, total in enumerate(totals):
                    demand = sums[measure]
                    demand.reserved += total.reserved
                    demand.vacant += total.vacant
                    demand.growers += total.growers
                    demand.imminent += total.imminent
        if (own := self._claims.get(without)) and quota.selects(own.pod_scopes):
            _count(sums, own, -1)
        return sums

    def parts_of(self, owner: Ref) -> Collection[Ref]:
        """The workloads that it controls and that want pods."""
        return self._parts.get(owner, ())

    def follow(self, old: Workload | None, new: Workload | None) -> None:
        """Take in a workload's change, with None for an absent side."""
        claim = None
        if old:
            claim = self._withdraw(old.ref)
            if old.owner and old.desired > 0:
                self._parts[old.owner].remove(old.ref)
                if not self._parts[old.owner]:
                    del self._parts[old.owner]
        if new is None:
            return
        if new.owner and new.desired > 0:
            self._parts.setdefault(new.owner, set()).add(new.ref)
        if not (new.template and new.desired) or _is_counted_by_its_owner(new):
            return
        # Most changes are to the number of pods, which leaves each pod's size as it is.
        if not (claim and old and _sized_alike(old, new)):
            claim = self._assess(new, new.template)
        places = new.desired + new.surge
        vacant, imminent = max(0, places - new.present), max(0, new.desired - new.present)
        self._enter(
            new.ref, structs.replace(claim, places=places, vacant=vacant, imminent=imminent)
        )

    def reassess(self, target: Ref) -> None:
        """Take in a change to the VPAs or HPAs that have this target."""
        for ref in (target, *self.parts_of(target)):
            if self._withdraw(ref):
                self.follow(None, self._directory.workload(ref))

    def reassess_settings(self) -> None:
        """Take in a change that may have given any workload other settings."""
        for ref, claim in list(self._claims.items()):
            if workload := self._directory.workload(ref):
                _, settings = self._sized_by(workload)
                if settings is not claim.settings and settings != claim.settings:
                    self.reassess(ref)

    def reassess_expired(self) -> None:
        if (now := self._now()) >= self._next_expiry:
            for ref in [ref for ref, claim in self._claims.items() if claim.expires_at <= now]:
                self.reassess(ref)
            expiries = (claim.expires_at for claim in self._claims.values())
            self._next_expiry = min(expiries, default=math.inf)

    def _sized_by(self, workload: Workload) -> tuple[Autoscaler | None, Settings | None]:
        vpas_for = self._directory.autoscalers_for
        own = controlling(vpas_for(workload.ref))
        vpa = own or (controlling(vpas_for(workload.owner)) if workload.owner else None)
        try:
            return vpa, self._settings_of(vpa) if vpa else None
        except ValueError:
            return vpa, None  # The webhook leaves its pods as they are.

    def _assess(self, workload: Workload, template: PodSpec) -> Claim:
        pod, (vpa, settings) = as_created(template, self._ranges), self._sized_by(workload)
        claim = Claim(scopes_of(pod), footprints(pod), None, sized=False, settings=settings)
        if vpa is None or settings is None or settings.opt_out:
            return claim
        own = vpa.target == workload.ref
        if not (own and vpa.status.advice) or vpa.boosts or self._has_hpa(workload.ref):
            return structs.replace(claim, sized=True)
        # A limit matters here only if a quota counts it, and then it is never removed.
        settings = settings.without_removals()
        now, falls_at = self._now(), direction.may_fall_at(settings, vpa.status)
        one_way = list(direction.restrict(settings, vpa.status, now))
        sizing = size_pod(pod, vpa, self._ranges, settings=settings, restrictions=one_way)
        expires_at = falls_at if falls_at > now else math.inf
        return structs.replace(
            claim, sized=True, advised=footprints(sizing.after), expires_at=expires_at
        )

    def _enter(self, ref: Ref, claim: Claim) -> None:
        self._claims[ref] = claim
        self._next_expiry = min(self._next_expiry, claim.expires_at)
        if claim.pod_scopes not in self._totals:
            self._totals[claim.pod_scopes] = [Demand() for _ in MEASURES]
        _count(self._totals[claim.pod_scopes], claim, 1)

    def _withdraw(self, ref: Ref) -> Claim | None:
        if claim := self._claims.pop(ref, None):
            _count(self._totals[claim.pod_scopes], claim, -1)
        return claim


def _count(demands: list[Demand], claim: Claim, sign: int) -> None:
    for measure, demand in enumerate(demands):
        size = claim.sizes[measure]
        advised = claim.advised[measure] if claim.advised else None
        grows = advised is None or advised > size
        demand.reserved += sign * claim.places * (size if advised is None or grows else advised)
        demand.vacant += sign * claim.vacant * size
        if claim.sized and grows:
            demand.growers += sign
            demand.imminent += sign * claim.imminent


def _sized_alike(old: Workload, new: Workload) -> bool:
    """Policies choose a workload by its labels, and its annotations are settings."""
    was, now = ((each.template, each.owner, each.labels, each.annotations) for each in (old, new))
    return was == now


def _is_counted_by_its_owner(workload: Workload) -> bool:
    """A Deployment's ReplicaSet or a CronJob's Job."""
    return workload.owner is not None and workload.owner.built_in
