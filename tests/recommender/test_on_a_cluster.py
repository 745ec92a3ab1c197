"""The recommender's process on the real API server. Each test has workloads of its own."""

import pytest

from tests.support import custom_kind
from tests.support.recommending import MIB, advice_in, conditions_in
from vpa.model.quantity import parse_quantity
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.manifests import container

NAMESPACE = "learning"
STEADY = {"cpu": "587m", "memory": "628694953"}  # For 500m and 512Mi.
VPA = "VerticalPodAutoscaler"


class Scene:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        flags = f"--vpa-object-namespace={NAMESPACE}", "--recommender-interval=200ms"
        self.process = self.sandbox.start("recommender", *flags, "--kube-api-qps=0")

    def use(self, prefix, memory="512Mi", cpu="500m", name="app"):
        self.sandbox.usage.set(NAMESPACE, prefix, name, cpu=cpu, memory=memory)

    def watch(self, workload):
        """Store a workload with a VPA, and give the workload as it was stored."""
        name = workload["metadata"]["name"]
        target = {"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": name}
        vpa = manifests.vpa(NAMESPACE, name, mode="Off", targetRef=target)
        return self.sandbox.apply(vpa, workload)

    def status(self, name):
        return self.sandbox.get(VPA, name, NAMESPACE).get("status", {})

    def target(self, name, of="app"):
        return wait_for(f"advice for {name}", lambda: advice_in(self.status(name)).get(of))[
            "target"
        ]

    def mib(self, name):
        return parse_quantity(self.target(name)["memory"]).whole / MIB

    def says(self, name, type_, status):
        def found():
            condition = conditions_in(self.status(name)).get(type_)
            return condition if condition and condition[0] == status else None

        return wait_for(f"{type_}={status} on {name}", found)

    def pods(self, name):
        return self.sandbox.list("Pod", NAMESPACE, labels={"app": name})

    def kill(self, name):
        (pod,) = self.pods(name)
        self.sandbox.nodes.oom_kill(NAMESPACE, pod["metadata"]["name"])
        return pod

    def passes(self, count):
        requests = self.sandbox.usage.requests
        goal = requests["resource"] + count + 1
        wait_for(f"{count} passes", lambda: requests["resource"] >= goal)


@pytest.fixture(scope="module")
def scene(sandbox):
    sandbox.create_namespace(NAMESPACE)
    sandbox.apply(custom_kind.definition())
    scene = Scene(sandbox)
    yield scene
    code = scene.process.stop()
    sandbox.usage.reset(NAMESPACE)
    sandbox.delete("Namespace", NAMESPACE)
    for kind in (VPA, "Pod"):
        sandbox.delete_all(kind, NAMESPACE)
    assert (code, "Traceback" in scene.process.log()) == (0, False)


def deployment(name, *containers, **template):
    return manifests.deployment(NAMESPACE, name, *containers, replicas=1, **template)


def test_every_kind_of_workload(scene):
    def like_a_deployment(kind, **changes):
        workload = deployment(kind.lower()) | {"kind": kind}
        spec = {key: value for key, value in (workload["spec"] | changes).items() if value}
        return workload | {"spec": spec}

    labels = {"app": "replicationcontroller"}
    workloads = [
        *map(like_a_deployment, ("Deployment", "ReplicaSet", "StatefulSet")),
        like_a_deployment("DaemonSet", replicas=None),
        like_a_deployment("ReplicationController", selector=labels) | {"apiVersion": "v1"},
        manifests.job(NAMESPACE, "job"),
        custom_kind.fleet(NAMESPACE, "fleet"),
    ]
    names = [each["metadata"]["name"] for each in workloads]
    for name, workload in zip(names, workloads, strict=True):
        scene.use(name)
        stored = scene.watch(workload)
    scene.sandbox.apply(custom_kind.pod_of(stored, "fleet-0"))
    for name in names:
        assert scene.target(name) == STEADY, name
        assert "ConfigUnsupported" not in conditions_in(scene.status(name))


def test_a_cron_job_without_labels_keeps_its_advice_between_runs(scene):
    job = manifests.job(NAMESPACE, "nightly-1")
    job["spec"]["template"]["metadata"] = {}
    spec = {"schedule": "0 0 * * *", "suspend": True, "jobTemplate": {"spec": job["spec"]}}
    metadata = {"namespace": NAMESPACE, "name": "nightly"}
    cron = scene.watch(job | {"kind": "CronJob", "metadata": metadata, "spec": spec})
    scene.use("nightly")
    scene.sandbox.apply(custom_kind.owned(job, cron))
    assert scene.target("nightly") == STEADY
    scene.sandbox.delete("Job", "nightly-1", NAMESPACE)
    scene.says("nightly", "NoPodsMatched", "True")
    assert scene.target("nightly") == STEADY


def test_target_briefly_missing(scene):
    scene.use("synced", "2Gi")
    scene.watch(deployment("synced"))
    advised = scene.target("synced")
    scene.use("synced", "300Mi")
    scene.sandbox.delete("Deployment", "synced", NAMESPACE)
    assert scene.says("synced", "ConfigUnsupported", "True")[2].endswith("does not exist")
    scene.says("synced", "NoPodsMatched", "True")
    scene.sandbox.apply(deployment("synced"))
    wait_for("a pod", lambda: "NoPodsMatched" not in conditions_in(scene.status("synced")))
    scene.passes(2)
    assert scene.target("synced") == advised


def test_blue_and_green(scene):
    def roll_out(colour, memory):
        scene.use(f"colours-{colour}", memory)
        owner = scene.watch(custom_kind.fleet(NAMESPACE, "colours", selector=f"hash={colour}"))
        replicas = deployment(f"colours-{colour}", labels={"hash": colour}) | {"kind": "ReplicaSet"}
        scene.sandbox.apply(custom_kind.owned(replicas, owner))

    roll_out("blue", "2Gi")
    advised = scene.target("colours")
    scene.sandbox.delete("ReplicaSet", "colours-blue", NAMESPACE)
    scene.says("colours", "NoPodsMatched", "True")
    roll_out("green", "300Mi")
    wait_for("a pod", lambda: "NoPodsMatched" not in conditions_in(scene.status("colours")))
    scene.passes(2)
    assert scene.target("colours") == advised


def test_overlapping_selectors(scene):
    scene.use("modest")
    scene.use("greedy", "4Gi")
    modest, greedy = (deployment(name, labels={"team": "x"}) for name in ("modest", "greedy"))
    modest["spec"]["selector"] = {"matchLabels": {"team": "x"}}
    scene.watch(greedy)
    assert scene.mib("greedy") > 4096
    scene.watch(modest)
    assert scene.target("modest") == STEADY


def test_native_sidecar(scene):
    first = [container("setup"), container("mesh", cpu="100m", restartPolicy="Always")]
    for name in ("app", "setup", "mesh"):
        scene.use("meshed", name=name)
    scene.watch(deployment("meshed", initContainers=first))
    assert scene.target("meshed", "mesh") == STEADY
    assert list(advice_in(scene.status("meshed"))) == ["app", "mesh"]


def test_the_pod_is_gone(scene):
    scene.use("gone", "100Mi")
    scene.watch(deployment("gone", container(memory="256Mi", memory_limit="256Mi")))
    assert scene.mib("gone") == 250
    # A usage request that hangs keeps the pass waiting until the pod has gone.
    scene.sandbox.usage.hang(namespace=NAMESPACE)
    try:
        scene.passes(0)
        pod = scene.kill("gone")["metadata"]
        scene.sandbox.delete("Pod", pod["name"], NAMESPACE)
        wait_for("it to go", lambda: pod["uid"] not in str(scene.pods("gone")))
    finally:
        scene.sandbox.usage.recover(namespace=NAMESPACE)
    wait_for("more memory", lambda: scene.mib("gone") >= 356)


@pytest.mark.parametrize("name, node", [("leaky", "node-1"), ("bystander", "node-2")])
def test_request_far_below_limit(scene, name, node):
    scene.use(name, "180Mi")
    scene.watch(deployment(name, container(memory="200Mi", memory_limit="1Gi"), nodeName=node))
    before = scene.mib(name)
    if name == "bystander":
        event = {"apiVersion": "v1", "kind": "Event", "reason": "SystemOOM"}
        event["metadata"] = {"namespace": "default", "name": "system-oom"}
        scene.sandbox.apply(event | {"involvedObject": {"kind": "Node", "name": node}})
        scene.passes(1)
    try:
        scene.kill(name)
        wait_for("more memory", lambda: scene.mib(name) > before)
    finally:
        scene.sandbox.delete_all("Event", "default")
    assert 300 <= scene.mib(name) < 400 if name == "bystander" else scene.mib(name) >= 1228
