"""Where a VPA's settings come from. All three programs ask here."""

from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.policy import decode_namespace, decode_policy
from vpa.model.autoscaler import Autoscaler
from vpa.model.policy import GROUP, KIND, Policy, by_precedence, effective_settings
from vpa.model.reference import Ref
from vpa.model.settings import Settings


class Policies:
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

    def selecting(self, target: Ref | None) -> list[Policy]:
        """The one that has the say first."""
        if target is None or not self.cache:
            return []
        workload, namespace = (
            self._cluster.workload(target),
            self.namespaces.get("", target.namespace),
        )
        labels = workload.labels if workload else {}
        named = {"kubernetes.io/metadata.name": target.namespace}
        around = namespace.labels if namespace else named
        return by_precedence(each for each in self.cache if each.selects(target, labels, around))

    def settings_of(self, vpa: Autoscaler) -> Settings:
        """Raises ValueError, naming the annotation or policy that is wrong."""
        return effective_settings(self._defaults, self.selecting(vpa.target), vpa)
