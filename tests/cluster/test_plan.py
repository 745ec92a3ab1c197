"""What `vpa plan` prints is what the real updater and webhook then do."""

from collections import Counter

import pytest

from tests.cli.running import as_json
from tests.cluster.stage import GROW, SMALL, VPA, Stage, is_ready, names
from tests.support.objects import advice, hpa, limit_range, quota, requests, restarts_for
from vpa.model.quantity import parse_quantity
from vpa.model.resources import MIB, amount_of
from vpa.sandbox import manifests, wait_for
from vpa.sandbox.pod_script import STARTED_AGO

LARGE = manifests.container(cpu="400m", memory="800Mi", cpu_limit="800m", memory_limit="1000Mi")
SHRINK = advice(cpu="100m", memory="400Mi")
NEAR = advice(cpu="130m", memory="200Mi", lower={"cpu": "50m"})
GUARANTEED = manifests.container(cpu_limit="600m", memory_limit="200Mi")
REQUESTS_ONLY = {"containerName": "*", "controlledValues": "RequestsOnly"}


def size(pod):
    return {
        side: {r: amount_of(r, parse_quantity(q)) for r, q in requests(pod, side=side).items()}
        for side in ("requests", "limits")
    }


class Fleet:
    """Workloads whose VPAs do nothing yet: they are Off, or have a mode and a dry run."""

    def __init__(self, stage):
        self.stage, self.sandbox, self.namespace = stage, stage.sandbox, stage.namespace
        self.counts = {}

    def add(self, name, container=SMALL, advised=GROW, *, replicas=2, pod=None, kind="", **vpa):
        own = manifests.deployment(self.namespace, name, container, replicas=replicas, **pod or {})
        if kind:
            own["kind"], vpa["targetRef"] = (
                kind,
                {"apiVersion": "apps/v1", "kind": kind, "name": name},
            )
        if kind == "DaemonSet":
            del own["spec"]["replicas"]
        self.sandbox.apply(own)
        settings = {"probation-passes": "2", "dry-run": "true"} | vpa.pop("settings", {})
        self.stage.advise(name, advised, settings=settings, **{"mode": "Off"} | vpa)
        self.counts[name] = replicas

    def plan(self):
        self.before = {name: self.stage.wait_for_pods(name, n) for name, n in self.counts.items()}
        plan = as_json(self.sandbox.kubeconfig, "plan", "-n", self.namespace)
        self.rows = {row["autoscaler"]: row for row in plan["workloads"]}
        return plan

    def switch_on(self):
        for name, row in self.rows.items():
            live = {"annotations": {"snug.vpa/dry-run": None}}
            spec = {"updatePolicy": {"updateMode": row["mode"]}}
            self.sandbox.patch(VPA, name, self.namespace, {"metadata": live, "spec": spec})

    def foreseen(self, name):
        """What waits for a pod's age does not happen in a test."""
        return Counter(
            str(group["containers"][0]["before" if group["laterSteps"] else "after"])
            for group in self.rows[name]["pods"]
            for _ in group["names"]
        )

    def running(self, name):
        """As the nodes report it."""
        actual = (p["status"]["containerStatuses"] for p in self.stage.pods(name) if is_ready(p))
        return Counter(str(size({"spec": {"containers": each}})) for each in actual)

    def check_that_it_ends_as_planned(self):
        for name in self.counts:
            foreseen = self.foreseen(name)
            wait_for(f"{name} at {foreseen}", lambda n=name, f=foreseen: self.running(n) == f)
        self.stage.let_pass(4)
        for name in self.counts:
            groups, pods = self.rows[name]["pods"], self.stage.pods(name)
            assert self.running(name) == self.foreseen(name), name
            uids = {pod["metadata"]["uid"] for pod in pods}
            gone = [pod for pod in self.before[name] if pod["metadata"]["uid"] not in uids]
            assert names(gone) == {n for g in groups if g["action"] == "evict" for n in g["names"]}
            restarted = [p for p in pods if p["status"]["containerStatuses"][0]["restartCount"]]
            assert names(restarted) == {n for g in groups if g["restarts"] for n in g["names"]}


def gist(row):
    how = {f"{g['action']}{'*' * g['steps']}{' later' * g['laterSteps']}" for g in row["pods"]}
    reasons = {each["reason"] for each in row["holds"] + row["cautions"]}
    return " ".join([*sorted(how), *sorted(reasons)])


@pytest.fixture
def tight(sandbox, namespace, updater):
    """A fleet in a second namespace, whose quota is too small for its advice."""
    sandbox.create_namespace(name := f"{namespace}-tight")
    sandbox.apply(quota(name, {"requests.cpu": "3"}))
    wait_for("the quota", lambda: sandbox.get("ResourceQuota", "team", name)["status"])
    fleet, greedy = Fleet(Stage(sandbox, name, updater)), advice(cpu="2", memory="200Mi")
    fleet.add("lower", LARGE, SHRINK)
    fleet.add("grow", advised=greedy)
    fleet.add("evict", advised=greedy, mode="Recreate")
    yield fleet
    sandbox.delete("Namespace", name)
    for kind in (VPA, "Pod"):
        sandbox.delete_all(kind, name)


def test_a_mixed_fleet_ends_where_the_plan_said(sandbox, namespace, updater, small_node, tight):
    stage = Stage(sandbox, namespace, updater)
    sandbox.apply(limit_range(namespace, {"type": "Container", "max": {"memory": "1000Mi"}}))
    sandbox.apply(hpa(namespace, "scaled"))
    fleet, halves = Fleet(stage), {"max-decrease": "50%"}
    fleet.add("grow", replicas=4)
    fleet.add("evict", mode="Recreate")
    fleet.add("lower", LARGE, SHRINK)
    fleet.add("steps", LARGE, SHRINK, settings=halves)
    fleet.add("stairs", LARGE, SHRINK, mode="Recreate", settings=halves)
    fleet.add("class", GUARANTEED, container_policies=[REQUESTS_ONLY])
    fleet.add("restart", SMALL | {"resizePolicy": restarts_for("cpu")})
    fleet.add("scaled", advised=advice(cpu="500m", memory="300Mi"))
    fleet.add("ranged", advised=advice(cpu="100m", memory="700Mi"))
    fleet.add("lone", replicas=1, mode="Recreate")
    fleet.add("outage", replicas=1, mode="Recreate", updatePolicy={"minReplicas": 1})
    fleet.add("young", advised=NEAR)
    fleet.add("old", advised=NEAR, pod={"annotations": {STARTED_AGO: "50000"}})
    fleet.add("fine", advised=advice(cpu="100m", memory="200Mi"))
    fleet.add("db", kind="StatefulSet", mode="Recreate")
    fleet.add("agent", kind="DaemonSet", replicas=1, pod=small_node)
    fleet.add("crowded", advised=advice(cpu="2500m", memory="200Mi"), pod=small_node)
    fleet.add("new")
    sandbox.patch(VPA, "new", namespace, {"status": {"recommendation": None}}, subresource="status")
    job = manifests.job(namespace, "nightly", SMALL)
    cron = {"schedule": "@yearly", "jobTemplate": {"spec": job["spec"]}}
    sandbox.apply(job | {"kind": "CronJob", "spec": cron})
    target = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly"}
    stage.advise("nightly", mode="Off", targetRef=target)

    totals = fleet.plan()["totals"]
    # A star for each step.
    assert {name: gist(row) for name, row in fleet.rows.items()} == {
        "grow": "resize*",
        "evict": "evict*",
        "lower": "resize* LowerCPULimit LowerMemoryLimit",
        "steps": "resize** LowerCPULimit LowerMemoryLimit",
        "stairs": "evict** LowerCPULimit LowerMemoryLimit",
        "class": "evict* QoSClassChanged",
        "restart": "resize*",
        "scaled": "resize* HPA",
        "ranged": "resize* LimitRange",
        "lone": "keep TooFewReplicas",
        "outage": "evict* OnlyReplica",
        "young": "resize* later",
        "old": "resize*",
        "fine": "keep",
        "db": "evict*",
        "agent": "resize*",
        "crowded": "keep resize* ResizeInfeasible",
        "new": "keep NoRecommendation",
        "nightly": "",
    }
    on_probation = {name for name, row in fleet.rows.items() if row["probation"]}
    assert on_probation == {"lower", "steps", "stairs"}

    tight.plan()
    assert [gist(tight.rows[n]) for n in ("grow", "evict")] == ["resize* Quota", "evict* Quota"]

    fleet.switch_on()
    tight.switch_on()
    fleet.check_that_it_ends_as_planned()
    tight.check_that_it_ends_as_planned()
    for name in ("scaled", "lone", "new"):
        stage.wait_for_reason(fleet.rows[name]["holds"][0]["reason"], name)
    assert stage.evictions("stairs") in (3, 4)  # The second pod may skip a step.
    # It went as planned, so what is left is what was to come later.
    rest = fleet.plan()["totals"]
    assert rest["requestsAfter"] == totals["requestsAfter"]
    assert (totals["podsEvicted"], totals["podsRestarted"], totals["podsLater"]) == (9, 2, 2)
    assert (rest["podsEvicted"], rest["podsResized"], rest["podsLater"]) == (0, 2, 2)

    sandbox.kubectl("-n", namespace, "create", "job", "nightly-1", "--from=cronjob/nightly")
    (pod,) = stage.wait_for_pods("nightly", 1)
    assert size(pod) == fleet.rows["nightly"]["newPod"][0]["after"]
    assert size(pod)["requests"] == {"cpu": 500, "memory": 200 * MIB}
