"""Where a VPA's settings come from. All three programs ask here."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain

from msgspec import structs

from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.policy import Namespace, decode_namespace, decode_policy
from vpa.model.autoscaler import Autoscaler
from vpa.model.ownership import owner_chain
from vpa.model.policy import GROUP, KIND, Policy, by_precedence, effective_settings
from vpa.model.reference import Ref
from vpa.model.selector import Selector
from vpa.model.settings import Settings
from vpa.model.workload import Workload

_NAME_LABEL = "kubernetes.io/metadata.name"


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
        # A deploy may delete a target and apply it again. Its annotations stand meanwhile.
        self._gone: dict[Ref, Workload] = {}
        for workloads in cluster.workloads.values():
            workloads.listen(self._on_workload)
        cluster.autoscalers.listen(self._on_autoscaler)

    def selecting(self, target: Ref | None) -> list[Policy]:
        """The one that has the say first."""
        if target is None or not self.cache:
            return []
        labels = self._labels(target)
        return by_precedence(each for each in self.cache if each.selects(target, *labels))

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
        labels = self._labels(target)
        for policy in self.cache:
            named = tuple(
                term for term in policy.namespaces.requirements if term.key == _NAME_LABEL
            )
            told = structs.replace(
                policy,
                workloads=Selector() if no_workload else policy.workloads,
                namespaces=Selector(named) if no_namespace else policy.namespaces,
            )
            if told != policy and told.selects(target, *labels):
                return True
        return False

    def settings_of(self, vpa: Autoscaler) -> Settings:
        """Raises InvalidSettings."""
        cluster = self._cluster
        found = (cluster.workload(r) or self._gone.get(r) for r in owner_chain(vpa.target, cluster))
        annotated = [each for each in found if each and each.annotations]
        if not (self.cache or annotated or vpa.annotations):  # As for most VPAs.
            return self._defaults
        return effective_settings(self._defaults, self.selecting(vpa.target), vpa, annotated)

    def listen(self, listener: Callable[[Ref], None], namespaces: Collection[str]) -> None:
        """Call it with each VPA's target there that a changed policy or namespace may concern."""

        def on_policy(old: Policy | None, new: Policy | None) -> None:
            if old and new and structs.replace(old, status=new.status) == new:
                return
            for target in chain.from_iterable(map(self._targets, namespaces)):
                labels = self._labels(target)
                if any(each and each.selects(target, *labels) for each in (old, new)):
                    listener(target)

        def on_namespace(old: Namespace | None, new: Namespace | None) -> None:
            if self.cache and (changed := new or old) and changed.name in namespaces:
                for target in self._targets(changed.name):
                    listener(target)

        self.cache.listen(on_policy)
        self.namespaces.listen(on_namespace)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        if new:
            self._gone.pop(new.ref, None)
        elif old and old.annotations and self._cluster.autoscalers_for(old.ref):
            self._gone[old.ref] = old

    def _on_autoscaler(self, old: Autoscaler | None, _: Autoscaler | None) -> None:
        if old and old.target in self._gone and not self._cluster.autoscalers_for(old.target):
            del self._gone[old.target]

    def _targets(self, namespace: str) -> Iterable[Ref]:
        cluster = self._cluster
        built_in = (
            each.ref for cache in cluster.workloads.values() for each in cache.where(namespace)
        )
        return filter(cluster.autoscalers_for, chain(built_in, cluster.custom_targets(namespace)))

    def _labels(self, target: Ref) -> tuple[Mapping[str, str], Mapping[str, str]]:
        """The workload's and its namespace's."""
        workload = self._cluster.workload(target)
        namespace = self.namespaces.get("", target.namespace)
        named = {_NAME_LABEL: target.namespace}
        return workload.labels if workload else {}, namespace.labels if namespace else named
