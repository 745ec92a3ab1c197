"""What `vpa plan` costs on a large cluster.

    python -m bench.plan [VPAS]

A real API server holds the VPAs, all Off, each with advice, a Deployment and two Ready pods of a
size of their own. Every pod has to change. Each command runs in a fresh process, whose CPU time,
start-up included, is the figure.
"""

import argparse
import json
import time

from bench.report import run
from vpa.model.times import format_instant
from vpa.sandbox import Sandbox, manifests

REPLICAS = 2
VPAS_A_NAMESPACE, VPAS_A_NODE = 50, 20
MOST_CPU_SECONDS, AT_VPAS = 10, 1000
CASES = {
    "in place": (),
    "in place, JSON": ("-o", "json"),
    "by eviction": ("--mode=Recreate",),
    "in steps of 30%": ("--settings=max-decrease=30%",),
}


def add_node(sandbox: Sandbox, name: str) -> None:
    """One that nothing simulates, so that its pods cost the machine nothing."""
    sandbox.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    sandbox.patch("Node", name, "", {"spec": {"taints": None}})
    status = {
        "allocatable": {"cpu": "64", "memory": "256Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    sandbox.patch("Node", name, "", {"status": status}, subresource="status")


def add_workload(sandbox: Sandbox, number: int) -> None:
    namespace, name = f"team-{number // VPAS_A_NAMESPACE}", f"app-{number}"
    node, now = f"node-{number // VPAS_A_NODE}", format_instant(time.time())
    if number % VPAS_A_NAMESPACE == 0:
        sandbox.create_namespace(namespace)
    if number % VPAS_A_NODE == 0:
        add_node(sandbox, node)
    app = manifests.container(cpu=f"{100 + number % 1000}m", memory="1Gi", memory_limit="2Gi")
    # Paused, since the controller-manager's rate limit would take minutes over the pods.
    deployment = manifests.deployment(namespace, name, app, replicas=REPLICAS)
    stored = sandbox.apply(deployment | {"spec": deployment["spec"] | {"paused": True}})
    owner = {key: stored[key] for key in ("apiVersion", "kind")}
    owner |= {"name": name, "uid": stored["metadata"]["uid"], "controller": True}
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": now}
    running = {"status": {"phase": "Running", "startTime": now, "conditions": [ready]}}
    for pod_name in (f"{name}-{replica}" for replica in range(REPLICAS)):
        pod = manifests.pod(namespace, pod_name, app, labels={"app": name}, nodeName=node)
        sandbox.apply(pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}})
        sandbox.patch("Pod", pod_name, namespace, running, subresource="status")
    sandbox.apply(manifests.vpa(namespace, name, mode="Off"))
    target = {"cpu": "380m", "memory": f"{400_000 + number}Ki"}
    advice = dict.fromkeys(("target", "lowerBound", "upperBound"), target)
    advised = {"recommendation": {"containerRecommendations": [{"containerName": "app", **advice}]}}
    sandbox.patch(
        "VerticalPodAutoscaler", name, namespace, {"status": advised}, subresource="status"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vpas", type=int, nargs="?", default=AT_VPAS)
    vpas, missed = parser.parse_args().vpas, []
    with Sandbox(nodes=0) as sandbox:
        for number in range(vpas):
            add_workload(sandbox, number)
        print("case              CPU s  wall s")
        for case, words in CASES.items():
            cpu, wall, output = run("plan", "-A", f"--kubeconfig={sandbox.kubeconfig}", *words)
            print(f"{case:16} {cpu:6.1f} {wall:7.1f}", flush=True)
            if vpas <= AT_VPAS and cpu > MOST_CPU_SECONDS:
                missed.append(f"{case} took over {MOST_CPU_SECONDS} CPU s")
            pods, how = vpas * REPLICAS, "evicted" if case == "by eviction" else "resized"
            if "json" in words:
                whole = json.loads(output)["totals"]["podsResized"] == pods
            else:
                whole = f"{pods:,} {how}".encode() in output
            if not whole:
                missed.append(f"{case} did not have all pods {how}")
    if missed:
        raise SystemExit("; ".join(missed))


if __name__ == "__main__":
    main()
