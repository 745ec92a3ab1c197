"""The caches of stops and reverts."""

from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.wire.override import decode_override
from vpa.model.override import Override, latest
from vpa.model.reference import Ref

NEEDED_FOR = "`vpa stop` and `vpa revert`"


class Overrides:
    def __init__(self, cluster: Cluster) -> None:
        self.local = cluster.watch(
            kinds.OVERRIDE,
            decode_override,
            index=lambda each: each.target or each.namespace,
            needed_for=NEEDED_FOR,
            when=kinds.OVERRIDE.group,
        )
        self.cluster_wide = cluster.watch(
            kinds.CLUSTER_OVERRIDE,
            decode_override,
            scoped=False,
            needed_for="`vpa stop -A`",
            when=kinds.OVERRIDE.group,
        )

    def covering(self, namespace: str, target: Ref | None) -> list[Override]:
        own = self.local.where(target) if target else ()
        return [*self.cluster_wide, *self.local.where(namespace), *own]

    def deciding(self, namespace: str, target: Ref | None) -> Override | None:
        return latest(self.covering(namespace, target)) if self.local or self.cluster_wide else None
