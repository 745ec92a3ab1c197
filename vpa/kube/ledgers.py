"""Keeps a quota ledger up to date for each namespace that has a ResourceQuota."""

from vpa.kube.cluster import Cluster
from vpa.kube.policies import Policies
from vpa.kube.reflector import Cache
from vpa.kube.wire.policy import Namespace
from vpa.model.autoscaler import Autoscaler
from vpa.model.guards.ledger import Ledger
from vpa.model.horizontal import HorizontalAutoscaler
from vpa.model.limit_range import LimitRange, merge_limit_ranges
from vpa.model.quota import Quota
from vpa.model.reference import Ref
from vpa.model.workload import Workload


class Ledgers:
    """The caches of quotas and LimitRanges are indexed by namespace, and that of HPAs by target."""

    def __init__(
        self,
        cluster: Cluster,
        policies: Policies,
        quotas: Cache[Quota],
        limit_ranges: Cache[LimitRange],
        horizontal: Cache[HorizontalAutoscaler] | None,
    ) -> None:
        self._cluster = cluster
        self._policies = policies
        self._quotas = quotas
        self._limit_ranges = limit_ranges
        self._horizontal = horizontal
        self._ledgers: dict[str, Ledger] = {}
        # Of the policies, when each ledger was last asked for, unless its namespace has changed.
        self._revisions: dict[str, int] = {}
        quotas.listen(self._on_quota)
        limit_ranges.listen(self._on_limit_range)
        policies.namespaces.listen(self._on_namespace)
        cluster.autoscalers.listen(self._on_autoscaler)
        if horizontal is not None:
            horizontal.listen(self._on_autoscaler)
        for workloads in cluster.workloads.values():
            workloads.listen(self._on_workload)

    def of(self, namespace: str) -> Ledger:
        ledger = self._ledgers[namespace]
        # Only now, or each of thousands of policies at a start would cost a walk of all workloads.
        if self._revisions.get(namespace) != self._policies.revision:
            self._revisions[namespace] = self._policies.revision
            ledger.reassess_settings()
        ledger.reassess_expired()
        return ledger

    def _open(self, namespace: str) -> None:
        self._revisions[namespace] = self._policies.revision
        ledger = self._ledgers[namespace] = Ledger(
            self._cluster,
            merge_limit_ranges(self._limit_ranges.where(namespace)),
            self._has_hpa,
            self._policies.settings_of,
            self._cluster.clock.now,
        )
        for workloads in self._cluster.workloads.values():
            for workload in workloads.where(namespace):
                ledger.follow(None, workload)

    def _has_hpa(self, target: Ref) -> bool:
        return bool(self._horizontal and self._horizontal.where(target))

    def _on_quota(self, old: Quota | None, new: Quota | None) -> None:
        if new and new.namespace not in self._ledgers:
            self._open(new.namespace)
        elif old and not self._quotas.where(old.namespace):
            del self._ledgers[old.namespace]
            self._revisions.pop(old.namespace, None)

    def _on_namespace(self, old: Namespace | None, new: Namespace | None) -> None:
        if changed := new or old:
            self._revisions.pop(changed.name, None)

    def _on_limit_range(self, old: LimitRange | None, new: LimitRange | None) -> None:
        if (changed := new or old) and changed.namespace in self._ledgers:
            self._open(changed.namespace)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        if (changed := new or old) and (ledger := self._ledgers.get(changed.namespace)):
            ledger.follow(old, new)

    def _on_autoscaler(self, *sides: Autoscaler | HorizontalAutoscaler | None) -> None:
        for target in {each.target for each in sides if each and each.target}:
            if ledger := self._ledgers.get(target.namespace):
                ledger.reassess(target)
