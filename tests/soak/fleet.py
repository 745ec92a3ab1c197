"""The workloads of a soak, and their neighbours."""

from dataclasses import dataclass, field

import yaml

from tests.horizontal.service import autoscaler
from vpa.kube import kinds
from vpa.model.settings import ANNOTATION_PREFIX, DEFAULT_SETTINGS, Settings, parse_settings
from vpa.model.settings import split_settings as split
from vpa.sandbox import manifests, pod_script

MIB = 2**20
NODES = {"node-1": "small", "node-2": "small", "node-3": "large", "node-4": "large"}
IN_PLACE, RECREATE = "InPlaceOrRecreate", "Recreate"
# A need that shows in no pod's status, but in the application's own series.
FAILING = "app_failing"
HEALTH = f'health-query=min_over_time({FAILING}{{pod="$pod"}}[$window]) > bool 0'
POLICY_SETTINGS = "max-decrease=40%,probation-passes=3"
# An HPA ignores a new pod for 30 s. With a shorter window it would flap by itself.
HPA_WINDOW_SECONDS = 60


@dataclass(eq=False)
class Workload:
    name: str
    mode: str
    settings: str = ""
    namespace: str = "shop"
    kind: str = "Deployment"
    replicas: int = 2
    # The template's requests. Its limits are twice the CPU, and a quarter more memory.
    cpu_millis: int = 500
    memory_mib: int = 800
    # What a replica would use without limits. Under an HPA, the CPU is shared among them.
    uses_millis: int = 150
    uses_mib: int = 300
    # Under a lower memory limit it fails in this way: an annotation of `pod_script`, or FAILING.
    needs_mib: int = 0
    fails_by: str = ""
    hpa: bool = False
    # Its recommendation takes longer to follow its usage than a soak has to settle.
    steady: bool = False
    # Why it may end up other than UpToDate.
    reasons: tuple[str, ...] = ()
    spec: dict = field(default_factory=dict)

    @property
    def owned(self):
        """Whether the policy creates its VPA."""
        return self.namespace == "managed"

    @property
    def vpa_name(self):
        return f"{self.name}-{self.kind.lower()}" if self.owned else self.name

    @property
    def target(self):
        group = "batch" if self.kind == "CronJob" else "apps"
        return {"apiVersion": f"{group}/v1", "kind": self.kind, "name": self.name}

    def container(self, factor=1):
        cpu, memory = round(self.cpu_millis * factor), round(self.memory_mib * factor)
        limits = {"cpu_limit": f"{cpu * 2}m", "memory_limit": f"{memory * 5 // 4}Mi"}
        return manifests.container(cpu=f"{cpu}m", memory=f"{memory}Mi", **limits)

    def manifest(self):
        script = {pod_script.READY_AFTER: "1", pod_script.SICK_AFTER: "2"}
        if self.fails_by not in ("", FAILING):
            script[self.fails_by] = f"{self.needs_mib}Mi"
        where = self.namespace, self.name, self.container()
        made = manifests.deployment(*where, replicas=self.replicas, annotations=script)
        if self.kind == "DaemonSet":
            del made["spec"]["replicas"]
        if self.kind == "CronJob":
            job = manifests.job(*where, annotations={pod_script.RUN_FOR: "20"})
            made["spec"] = {"schedule": "* * * * *", "jobTemplate": {"spec": job["spec"]}}
        if self.owned:
            made["metadata"]["annotations"] = annotations(self.settings)
        return made | {"apiVersion": self.target["apiVersion"], "kind": self.kind}

    def vpa(self, **changes):
        spec = {"mode": self.mode, "targetRef": self.target} | self.spec | changes
        made = manifests.vpa(self.namespace, self.name, **spec)
        made["metadata"]["annotations"] = annotations(self.settings)
        return made


def annotations(settings):
    return {ANNOTATION_PREFIX + name: value for name, value in split(settings)}


def workloads():
    small = {"cpu_millis": 100, "memory_mib": 260, "uses_millis": 250}
    limits = "cpu-limit=headroom,cpu-limit-headroom=300m,cpu-limit-ceiling=2"
    limits += ",memory-limit=headroom,memory-limit-headroom=200Mi,memory-limit-ceiling=4Gi"
    tuning = "cpu-percentile=0.8,cpu-margin=0.2,cpu-half-life=1h"
    tuning += ",memory-percentile=0.95,memory-margin=0.2,memory-half-life=12h"
    floors = "cpu-limit-floor=600m,memory-limit-floor=700Mi"
    boost = {"startupBoost": {"cpu": {"type": "Factor", "factor": 2, "durationSeconds": 3}}}
    shared = {"hpa": True, "cpu_millis": 1000, "uses_millis": 600, "steady": True}
    one = Workload
    return [
        one("web", RECREATE, 'disruption-budgets=[{"pods": 1}]', replicas=4),
        one("api", IN_PLACE, limits, replicas=3, spec=boost),
        one("cache", "InPlace", "max-growth=3", **small, reasons=("Runaway",)),
        one("search", "Auto", tuning, steady=True),
        one("mail", "Initial", reasons=("UpdateMode",)),
        one("docs", "Off", reasons=("UpdateMode",)),
        one("held", RECREATE, "paused=true", reasons=("Paused",)),
        one("trial", IN_PLACE, "dry-run=true", reasons=("DryRun",)),
        one("lone", RECREATE, "replace-by=rollout", replicas=1),
        one("feed", IN_PLACE, "strategy=adaptive", steady=True),
        one("bank", IN_PLACE, "profile=careful,pod-minimums=if-needed"),
        one("java", RECREATE, floors, reasons=("LimitFloor",)),
        one("sick", RECREATE, "probation-passes=8", needs_mib=600, fails_by=pod_script.SICK_BELOW),
        one("hungry", IN_PLACE, replicas=3, needs_mib=600, fails_by=pod_script.HOLDS),
        one("quiet", IN_PLACE, HEALTH, needs_mib=600, fails_by=FAILING),
        one("front", IN_PLACE, "hpa=size", **shared, reasons=("HPA",)),
        one("queue", RECREATE, **shared, reasons=("HPA",)),
        one("db", RECREATE, "strategy=adaptive", kind="StatefulSet", replicas=3, steady=True),
        one("agent", IN_PLACE, "size-by=size", kind="DaemonSet", **small, steady=True),
        one("nightly", RECREATE, kind="CronJob", reasons=("NoPods",)),
        one("grower", RECREATE, "direction=up", "tight", **small, reasons=("Quota", "Direction")),
        one("ranged", IN_PLACE, "", "tight", **small, reasons=("Quota", "LimitRange")),
        one("logs", IN_PLACE, "min-history-before-decrease=1d", "managed", kind="DaemonSet"),
        one("blog", IN_PLACE, "", "managed"),
        one("legacy", IN_PLACE, "opt-out=true", "managed", reasons=("OptedOut",)),
    ]


def policy(settings=POLICY_SETTINGS, mode=IN_PLACE):
    guardrails = {"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": "2"}}]}
    spec = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "managed"}},
        "createAutoscalers": {"updateMode": mode, "resourcePolicy": guardrails},
        "settings": {name: yaml.safe_load(text) for name, text in split(settings)},
    }
    head = {"apiVersion": kinds.POLICY.api_version, "kind": kinds.POLICY.name}
    return head | {"metadata": {"name": "managed"}, "spec": spec}


def neighbours(fleet):
    head = {"apiVersion": "v1", "metadata": {"namespace": "tight", "name": "tight"}}
    hard = {"requests.cpu": "2500m", "requests.memory": "6Gi"}
    yield head | {"kind": "ResourceQuota", "spec": {"hard": hard}}
    most = {"type": "Container", "max": {"cpu": "700m", "memory": "1Gi"}}
    yield head | {"kind": "LimitRange", "spec": {"limits": [most]}}
    for name in ("web", "db", "hungry"):
        yield manifests.pod_disruption_budget("shop", name, maxUnavailable=1)
    for each in fleet:
        if each.hpa:
            behavior = {"scaleDown": {"stabilizationWindowSeconds": HPA_WINDOW_SECONDS}}
            scaler = autoscaler(each.namespace, 2, 6, behavior=behavior, scaleTargetRef=each.target)
            scaler["metadata"]["name"] = each.name
            yield scaler


def unused_settings(fleet):
    """Those that nothing gives a value other than their default."""
    given = [parse_settings(text) for text in (POLICY_SETTINGS, *(w.settings for w in fleet))]
    return [
        about.alias
        for name, about in Settings.model_fields.items()
        if all(getattr(each, name) == getattr(DEFAULT_SETTINGS, name) for each in given)
    ]
