"""The kinds that Snug reads or writes, and their API paths."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of object, with what its API path needs."""

    name: str
    api_version: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        root = "apis" if self.group else "api"
        scope = ("namespaces", namespace) if namespace else ()
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return f"/{root}/{self.api_version}/{'/'.join(parts)}"

    def __str__(self) -> str:
        """The name that RBAC and kubectl know it by."""
        return f"{self.plural}.{self.group}".rstrip(".")


POD = Kind("Pod", "v1", "pods")
NAMESPACE = Kind("Namespace", "v1", "namespaces")
NODE = Kind("Node", "v1", "nodes")
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes")
EVENT = Kind("Event", "v1", "events")
LIMIT_RANGE = Kind("LimitRange", "v1", "limitranges")
QUOTA = Kind("ResourceQuota", "v1", "resourcequotas")
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
SECRET = Kind("Secret", "v1", "secrets")
HPA = Kind("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers")
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")
JOB = Kind("Job", "batch/v1", "jobs")
LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases")
POD_METRICS = Kind("PodMetrics", "metrics.k8s.io/v1beta1", "pods")
WEBHOOK_CONFIGURATION = Kind(
    "MutatingWebhookConfiguration",
    "admissionregistration.k8s.io/v1",
    "mutatingwebhookconfigurations",
)

VPA = Kind("VerticalPodAutoscaler", "autoscaling.k8s.io/v1", "verticalpodautoscalers")
CHECKPOINT = Kind(
    "VerticalPodAutoscalerCheckpoint", "autoscaling.k8s.io/v1", "verticalpodautoscalercheckpoints"
)
NODE_POOL = Kind("NodePool", "karpenter.sh/v1", "nodepools")
POLICY = Kind("AutoscalingPolicy", "snug.vpa/v1alpha1", "autoscalingpolicies")
STATE = Kind("VerticalPodAutoscalerState", "snug.vpa/v1alpha1", "verticalpodautoscalerstates")
OVERRIDE = Kind(
    "VerticalPodAutoscalerOverride", "snug.vpa/v1alpha1", "verticalpodautoscaleroverrides"
)
CLUSTER_OVERRIDE = Kind(
    f"Cluster{OVERRIDE.name}", OVERRIDE.api_version, f"cluster{OVERRIDE.plural}"
)
_KUPID = "kupid.gardener.cloud/v1alpha1"
SCHEDULING_POLICY = Kind("PodSchedulingPolicy", _KUPID, "podschedulingpolicies")
CLUSTER_SCHEDULING_POLICY = Kind(
    "ClusterPodSchedulingPolicy", _KUPID, "clusterpodschedulingpolicies"
)

WORKLOADS = (
    DEPLOYMENT,
    Kind("ReplicaSet", "apps/v1", "replicasets"),
    Kind("StatefulSet", "apps/v1", "statefulsets"),
    Kind("DaemonSet", "apps/v1", "daemonsets"),
    JOB,
    Kind("CronJob", "batch/v1", "cronjobs"),
    Kind("ReplicationController", "v1", "replicationcontrollers"),
)
