"""Where a VPA's settings come from. All three programs ask here."""

from collections.abc import Mapping

from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.policy import decode_namespace, decode_policy
from vpa.model.autoscaler import Autoscaler
from vpa.model.ownership import owner_chain
from vpa.model.policy import GROUP, KIND, Policy, effective_settings
from vpa.model.policy_index import PolicyIndex
from vpa.model.reference import Ref
from vpa.model.selector import NAMESPACE_NAME_LABEL
from vpa.model.settings import Settings
from vpa.model.workload import Workload


class Policies:
    """The caches of AutoscalingPolicies and of the namespaces that they select."""

    def __init__(self, cluster: Cluster, defaults: Settings) -> None:
        self._cluster = cluster
        self._defaults = defaults
        self.cache = cluster.watch(
            kinds.POLICY, decode_policy, scoped=False, needed_for=KIND, when=GROUP
        )
        self.namespaces = cluster.watch(
            kinds.NAMESPACE,
            decode_namespace,
            scoped=False,
            needed_for="selecting namespaces by label",
            when=(GROUP, kinds.SCHEDULING_POLICY.group),
        )
        self._index = PolicyIndex()
        # Counts the changes to policies' specs.
        self.revision = 0
        self.cache.listen(self._on_policy)
        # A deploy may delete a target and apply it again. Its annotations stand meanwhile.
        self._gone: dict[Ref, Workload] = {}
        for workloads in cluster.workloads.values():
            workloads.listen(self._on_workload)
        cluster.autoscalers.listen(self._on_autoscaler)

    def selecting(self, target: Ref | None) -> list[Policy]:
        """The one that has the say first."""
        if target is None or not self.cache:
            return []
        return self._index.selecting(target.kind, *self._labels(target))

    def lacks_labels(self, target: Ref) -> bool:
        """Whether a policy's say depends on the labels of an unseen target or namespace.

        `selecting` takes such labels to be empty. That is all it can do for a kind that may not be
        read, but an object that is missing from its cache may be back in a moment.
        """
        listed = target.built_in and self._cluster.workloads[target.kind].available
        no_workload = listed and not self._cluster.workload(target)
        no_namespace = self.namespaces.available and not self.namespaces.get("", target.namespace)
        if not (no_workload or no_namespace):
            return False
        labels, around = self._labels(target)
        return self._index.undecided(
            target.kind,
            target.namespace,
            None if no_workload else labels,
            None if no_namespace else around,
        )

    def settings_of(self, vpa: Autoscaler) -> Settings:
        """Raises InvalidSettings."""
        cluster = self._cluster
        found = (cluster.workload(r) or self._gone.get(r) for r in owner_chain(vpa.target, cluster))
        annotated = [each for each in found if each and each.annotations]
        if not (self.cache or annotated or vpa.annotations):  # As for most VPAs.
            return self._defaults
        target = vpa.target if self.cache else None
        policies = self._index.deciding(target.kind, *self._labels(target)) if target else []
        return effective_settings(self._defaults, policies, vpa, annotated)

    def _on_policy(self, old: Policy | None, new: Policy | None) -> None:
        self._index.follow(old, new)
        if not (old and new and old.same_spec(new)):
            self.revision += 1

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        if new:
            self._gone.pop(new.ref, None)
        elif old and old.annotations and self._cluster.autoscalers_for(old.ref):
            self._gone[old.ref] = old

    def _on_autoscaler(self, old: Autoscaler | None, _: Autoscaler | None) -> None:
        if old and old.target in self._gone and not self._cluster.autoscalers_for(old.target):
            del self._gone[old.target]

    def _labels(self, target: Ref) -> tuple[Mapping[str, str], Mapping[str, str]]:
        """The workload's and its namespace's."""
        workload = self._cluster.workload(target)
        namespace = self.namespaces.get("", target.namespace)
        named = {NAMESPACE_NAME_LABEL: target.namespace}
        return workload.labels if workload else {}, namespace.labels if namespace else named
