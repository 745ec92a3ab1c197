"""How one object names another."""

from msgspec import Struct

BUILT_IN_KINDS = frozenset(
    {
        "CronJob",
        "DaemonSet",
        "Deployment",
        "Job",
        "ReplicaSet",
        "ReplicationController",
        "StatefulSet",
    }
)


class Ref(Struct, frozen=True, order=True, cache_hash=True, weakref=True):
    """A workload's identity, as in a `targetRef` or an owner reference."""

    namespace: str
    kind: str
    name: str
    # Empty for Kubernetes' own groups, so that `apps/v1`, `extensions/v1beta1` and a missing
    # apiVersion all name the same Deployment.
    group: str = ""

    @property
    def built_in(self) -> bool:
        return not self.group and self.kind in BUILT_IN_KINDS

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def reference(namespace: str, api_version: str, kind: str, name: str) -> Ref:
    group = api_version.rpartition("/")[0]
    # A custom resource's group must contain a dot; `apps` and `batch` do not.
    return Ref(namespace, kind, name, group if "." in group else "")
