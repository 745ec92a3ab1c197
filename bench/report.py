"""What `vpa report` costs on a large cluster, and how soon `vpa --help` answers.

    python -m bench.report [VPAS]

A real API server holds the VPAs, each with advice, a checkpoint, a Deployment and two running pods.
Each command runs in a fresh process, whose CPU time, start-up included, is the figure.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time

import numpy as np

from recommender.checkpoints import codec
from recommender.flags import Flags
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR
from vpa.sandbox import Sandbox, manifests
from vpa.sandbox.manifests import Manifest

REPLICAS = 2
VPAS_A_NAMESPACE = 50
MOST_CPU_SECONDS, AT_VPAS = 5, 1000
MOST_HELP_SECONDS = 0.5
FORMATS = ("table", "json", "yaml", "csv", "markdown", "html")


def checkpoint_status(now: float) -> Manifest:
    """Eight days of usage that is spread over many buckets."""
    history, random = Flags().empty_history(), np.random.default_rng(1)
    row = history.row(Ref("", "Deployment", ""), "app")
    stream = np.array([history.open_stream(row)])
    for at in np.arange(now - 8 * DAY, now, HOUR):
        history.add_cpu(stream, np.array([at]), random.lognormal(5, 0.6, 1))
        history.add_memory(stream, np.array([at]), random.lognormal(19, 0.3, 1))
    return codec.encode(history.snapshot(row, {}, now=now), now=now)[0]


def add_workload(sandbox: Sandbox, number: int, history: Manifest) -> None:
    namespace, name = f"team-{number // VPAS_A_NAMESPACE}", f"app-{number}"
    if number % VPAS_A_NAMESPACE == 0:
        sandbox.create_namespace(namespace)
    container = manifests.container(cpu=f"{100 + number}m", memory="1Gi", memory_limit="2Gi")
    # The controller-manager's rate limit would take minutes over these pods, so they are made here.
    deployment = manifests.deployment(namespace, name, container, replicas=REPLICAS)
    deployment["spec"]["paused"] = True
    uid = sandbox.apply(deployment)["metadata"]["uid"]
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid}
    for replica in range(REPLICAS):
        pod = manifests.pod(
            namespace, f"{name}-{replica}", container, labels={"app": name}, nodeName="elsewhere"
        )
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        sandbox.apply(pod)
    sandbox.apply(
        manifests.vpa(namespace, name, mode="Off"),
        {
            "apiVersion": "autoscaling.k8s.io/v1",
            "kind": "VerticalPodAutoscalerCheckpoint",
            "metadata": {"namespace": namespace, "name": f"{name}-app"},
            "spec": {"vpaObjectName": name, "containerName": "app"},
            "status": history,
        },
    )
    target = {"cpu": "380m", "memory": str(400_000_000 + number)}
    advice = {"containerName": "app", "target": target, "lowerBound": target, "upperBound": target}
    status = {"status": {"recommendation": {"containerRecommendations": [advice]}}}
    sandbox.patch("VerticalPodAutoscaler", name, namespace, status, subresource="status")


def run(*arguments: str) -> tuple[float, float, bytes]:
    """CPU seconds, wall seconds and the output."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "kubectl_vpa", *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vpas", type=int, nargs="?", default=AT_VPAS)
    vpas, missed = parser.parse_args().vpas, []

    wall = statistics.median(run("--help")[1] for _ in range(5))
    print(f"vpa --help: {wall:.2f} s, the median of five", flush=True)
    if wall > MOST_HELP_SECONDS:
        missed.append(f"--help took over {MOST_HELP_SECONDS} s")

    with Sandbox(nodes=0) as sandbox:
        # A node that nothing simulates: its pods stay as they are, and cost the machine nothing.
        sandbox.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "elsewhere"}})
        room = {"status": {"allocatable": {"cpu": "64", "memory": "256Gi"}}}
        sandbox.patch("Node", "elsewhere", "", room, subresource="status")
        history = checkpoint_status(time.time())
        for number in range(vpas):
            add_workload(sandbox, number, history)
        print("format    CPU s  wall s  KiB")
        for name in FORMATS:
            cpu, wall, output = run(
                "report", "-A", f"--kubeconfig={sandbox.kubeconfig}", "-o", name
            )
            print(f"{name:8} {cpu:6.1f} {wall:7.1f} {len(output) // 1024:4}", flush=True)
            if vpas <= AT_VPAS and cpu > MOST_CPU_SECONDS:
                missed.append(f"{name} took over {MOST_CPU_SECONDS} CPU s")
            if name == "json":
                rows = json.loads(output)["containers"]
                whole = sum(row["pods"] == REPLICAS and bool(row["cpu"]["usage"]) for row in rows)
                if whole != vpas:
                    missed.append(f"only {whole} rows had their pods and their usage")
    if missed:
        raise SystemExit("; ".join(missed))


if __name__ == "__main__":
    main()
