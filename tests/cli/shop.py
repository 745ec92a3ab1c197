"""A namespace on the real control plane, and `vpa report` pointed at it."""

import json
import time

import numpy as np
import yaml
from click.testing import CliRunner

from kubectl_vpa.main import main
from recommender.checkpoints import codec
from recommender.flags import Flags
from tests.support.objects import advice, namespaced, recommendation
from vpa.model.reference import Ref
from vpa.model.times import DAY
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.series import Scrape

MIB, GIB = 2**20, 2**30
VPA = "VerticalPodAutoscaler"
BIG = manifests.container(cpu="1", memory="1Gi", cpu_limit="2", memory_limit="1Gi")
SMALLER = advice(cpu="250m", memory="256Mi")


class Shop:
    """One namespace, and the command pointed at it."""

    def __init__(self, sandbox, namespace):
        self.sandbox, self.namespace = sandbox, namespace

    def run(self, *arguments, kubeconfig=None):
        where = [f"--kubeconfig={kubeconfig or self.sandbox.kubeconfig}", "-n", self.namespace]
        words = ["report", *where, *map(str, arguments)]
        return CliRunner().invoke(main, words, catch_exceptions=False)

    def rows(self, *arguments, **options):
        result = self.run("-o", "json", *arguments, **options)
        assert result.exit_code == 0, result.stderr
        found = json.loads(result.stdout)["containers"]
        return {f"{row['workload']}/{row['container']}": row for row in found}

    def deploy(self, name="web", *containers, replicas=2, **template):
        containers = containers or [BIG]
        made = manifests.deployment(
            self.namespace, name, *containers, replicas=replicas, **template
        )
        self.sandbox.apply(made)
        self.wait_for_pods(name, replicas)
        return made

    def wait_for_pods(self, name, count):
        def running():
            pods = self.sandbox.list("Pod", self.namespace, labels={"app": name})
            return sum(pod["status"]["phase"] == "Running" for pod in pods) == count

        wait_for(f"the pods of {name}", running)

    def cron_job(self, name, *containers):
        job = {"spec": manifests.job(self.namespace, name, *containers)["spec"]}
        spec = {"schedule": "0 3 * * *", "suspend": True, "jobTemplate": job}
        made = namespaced("batch/v1", "CronJob", self.namespace, name, **spec)
        self.sandbox.apply(made)
        return made

    def advise(self, name="web", *advised, conditions=(), settings=None, **spec):
        vpa = manifests.vpa(self.namespace, name, mode="Off", **spec)
        vpa["metadata"]["annotations"] = {f"snug.vpa/{k}": v for k, v in (settings or {}).items()}
        self.sandbox.apply(vpa)
        status = recommendation(*advised or [SMALLER]) | {"conditions": list(conditions)}
        self.sandbox.patch(VPA, name, self.namespace, {"status": status}, subresource="status")

    def checkpoint(self, name, status, state=None):
        spec = {"vpaObjectName": name, "containerName": "app"}
        made = namespaced("autoscaling.k8s.io/v1", f"{VPA}Checkpoint", self.namespace, name, **spec)
        made["metadata"]["annotations"] = {codec.STATE_ANNOTATION: state} if state else {}
        self.sandbox.apply(made | {"status": status})

    def reader_of(self, *resources):
        """A kubeconfig that may list these, and nothing else."""
        meta = {"namespace": self.namespace, "name": "reader"}
        head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": meta}
        groups = ["", "apps", "batch", "autoscaling.k8s.io"]
        rule = {"apiGroups": groups, "resources": list(resources), "verbs": ["list"]}
        binding = {
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
            "subjects": [{"kind": "ServiceAccount", **meta}],
        }
        self.sandbox.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta},
            head | {"kind": "Role", "rules": [rule]},
            head | {"kind": "RoleBinding"} | binding,
        )
        who = f"--as=system:serviceaccount:{self.namespace}:reader"
        ask = "auth", "can-i", "--list", "-n", self.namespace, who
        wait_for("the role to hold", lambda: resources[0] in self.sandbox.kubectl(*ask))
        return self.sandbox.kubeconfig_for(self.namespace, "reader")

    def remember(self, name, load, days=8):
        """Give Prometheus a Deployment's past. Returns the flags that reach it."""
        prometheus, now = self.sandbox.prometheus(), int(time.time())
        span = now - days * DAY, now
        prometheus.write(Scrape(every_seconds=900).deployment(self.namespace, name, load, *span))
        login = "--username", prometheus.username, f"--password={prometheus.password}"
        return f"--prometheus-address={prometheus.url}", *login

    def kustomized(self, root, component, *bases):
        """Each object as Kustomize makes it, by name. The API server must accept them all."""
        (root / "base.yaml").write_text(yaml.safe_dump_all(bases))
        index = {"namespace": self.namespace, "resources": ["base.yaml"], "components": [component]}
        (root / "kustomization.yaml").write_text(yaml.safe_dump(index))
        made = list(yaml.safe_load_all(self.sandbox.kubectl("kustomize", root)))
        self.sandbox.apply(*made)
        return {each["metadata"]["name"]: each for each in made}


def pod_spec(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]


def target(api_version, kind, name):
    return {"apiVersion": api_version, "kind": kind, "name": name}


def steady_checkpoint(millis, memory_bytes, *, days, samples=50):
    """Its status and its annotation. Memory may be a function of the time."""
    history, now = Flags().empty_history(), time.time()
    row = history.row(Ref("", "Deployment", ""), "app")
    stream = np.array([history.open_stream(row)])
    for at in np.linspace(now - days * DAY, now, samples):
        history.add_cpu(stream, np.array([at]), np.array([millis]))
        used = memory_bytes(at) if callable(memory_bytes) else memory_bytes
        history.add_memory(stream, np.array([at]), np.array([used]))
    status, state = codec.encode(history.snapshot(row, {}, now=now), now=now)
    return status | {"totalSamplesCount": days * 1440}, state
