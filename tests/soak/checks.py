"""What must hold. Each check yields its misses, in words."""

import time
from collections import Counter
from http import HTTPStatus

from tests.soak import expiries
from tests.soak.cluster import RECOMMENDER_SECONDS, UPDATER_SECONDS, size
from tests.soak.fleet import MIB, NODES
from vpa.kube import kinds
from vpa.model.quantity import parse_quantity
from vpa.model.resources import CPU, MEMORY
from vpa.model.status import APPLIED

# No confirmation can see a pod that someone else takes down while the eviction is on its way.
RACE_SECONDS = 1
# A workload that is expected to give one of these can give no other.
ALWAYS = {"Paused", "OptedOut", "NoPods"}
INVALID = HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY
STATUS = f"{kinds.VPA.plural}/status"


def actions(requests):
    """How often Snug has done each thing."""
    done = [each for each in requests if each.done]
    by_resource = Counter(each.resource for each in done)
    said = Counter(each.body.get("reason") for each in done if each.resource == "events")
    return {
        "eviction": by_resource["pods/eviction"],
        "resize": by_resource["pods/resize"],
        "rollout": said["RolloutStarted"],
        "probation": said["Probation"],
        "rollback": said["RolledBack"],
    }


def throughout(cluster, api_starts):
    yield from cluster.misses
    for process in cluster.processes:
        for words in ("Traceback", "for lack of a permission"):
            if words in process.log():
                yield f"{process.log_file.name} says {words}"
    requests = cluster.audit.since()
    for each in requests:
        if each.denied and not any(began <= each.at <= ended for began, ended in api_starts):
            yield f"denied: {each}"
    invalid = (each for each in requests if each.code in INVALID and "pods" not in each.resource)
    for resource, count in Counter(each.resource for each in invalid).items():
        yield f"{count} requests for {resource} were refused as invalid"
    evictions = [each for each in requests if each.done and each.resource == "pods/eviction"]
    evicted = {each.body["deleteOptions"]["preconditions"]["uid"]: each for each in evictions}
    several = {each.name for each in cluster.fleet if each.replicas > 1}
    for uid in evicted.keys() & cluster.pods.last_ready.keys():
        name, earlier, seconds = cluster.pods.last_ready[uid]
        if name in several and (earlier in evicted or seconds > RACE_SECONDS):
            yield f"no pod was left Ready by {evicted[uid]}"


def unwell(cluster, quiet_seconds):
    """Why the cluster has not settled. An expiry that is due within those seconds is a cause."""
    sandbox = cluster.sandbox
    vpas = {each["metadata"]["name"]: each for each in sandbox.list(kinds.VPA.name)}
    records = {
        each["metadata"]["name"]: each.get("status", {}) for each in sandbox.list(kinds.STATE.name)
    }
    refusals, now = expiries.refusals(cluster.audit.since()), time.time()
    for each in cluster.fleet:
        own = {name: r for name, r in records.items() if name.split(".")[0] == each.vpa_name}
        found = list(_of_pods(cluster, each))
        found += _of_vpa(cluster, each, vpas.get(each.vpa_name, {}).get("status", {}), own.values())
        for name, record in own.items():
            found += _under_way(record.get("updater", {}))
            found += due(record, refusals.get(name, {}), now, now + quiet_seconds)
        yield from (f"{each.name}: {miss}" for miss in found)


def applied(status):
    return next((each for each in status.get("conditions", []) if each["type"] == APPLIED), {})


def _of_pods(cluster, workload):
    spec = cluster.sandbox.get(workload.kind, workload.name, workload.namespace)["spec"]
    wanted = len(NODES) if workload.kind == "DaemonSet" else spec.get("replicas", 0)
    pods = cluster.pods.of(workload)
    if not (ready := sum(pod.ready for pod in pods)) == len(pods) == wanted:
        yield f"{ready} of {len(pods)} pods are Ready, and it wants {wanted}"
    for pod in pods:
        if size(pod, "limits", MEMORY) < workload.needs_mib:
            yield f"{pod.name} has less memory than it needs"
        if pod.resize or pod.boosted:
            yield f"{pod.name} is still being resized, or boosted"


def _of_vpa(cluster, workload, status, records):
    said, expected = applied(status), set(workload.reasons)
    # In mode Initial, a rollout brings every pod up to date.
    if not (expected & ALWAYS or workload.mode == "Off"):
        expected |= {"UpToDate", *_earned(cluster, workload, records)}
    if said.get("reason") not in expected:
        yield f"it says {said.get('reason')}: {said.get('message')}"
    elif said["reason"] == "UpToDate":
        classes = [r["recommender"]["nodeClass"] for r in records if _is_class(r)]
        advice = {each["value"]: each for each in classes if each.get("containerRecommendations")}
        for pod in cluster.pods.of(workload):
            (own,) = advice.get(NODES[pod.node], status["recommendation"])[
                "containerRecommendations"
            ]
            yield from _outside_bounds(pod, own)


def _is_class(record):
    return "nodeClass" in record.get("recommender", {})


def _earned(cluster, workload, records):
    """The reasons that what has happened to it makes true."""
    learned = [record.get("updater", {}).get("probation", {}) for record in records]
    if workload.needs_mib or workload in cluster.harmed:
        yield "RecentOOM"
        if any(each.keys() & {"heldSize", "failedSizes", "restoredLimits"} for each in learned):
            yield "RolledBack"
    if any(record.get("updater", {}).get("refusedLimits") for record in records):
        yield "MemoryInUse"
    peaks = [record.get("recommender", {}).get("memoryPeaks", {}) for record in records]
    if any(parse_quantity(each.get("app", "0")).whole > workload.uses_mib * MIB for each in peaks):
        yield "Peak"


def _outside_bounds(pod, advice):
    for resource in (CPU, MEMORY):
        lower, upper = (
            parse_quantity(advice[end][resource]) for end in ("lowerBound", "upperBound")
        )
        has = pod.actual.containers[0].resources.requests[resource]
        if not lower.millis <= has.millis <= upper.millis:
            yield f"it says UpToDate, but {pod.name} has {resource} {has}, not {lower} to {upper}"


def _under_way(record):
    probation, rollout = record.get("probation", {}), record.get("rollout", {})
    parts = record | probation | rollout
    for part in ("pending", "evicting", "deploymentRollout", "restartingPods", "watches"):
        if parts.get(part):
            yield f"its record has {part}"
    for part in ("rollback", "backOff", "sizeHold"):
        if parts.get(part):
            yield f"its record has a {part}"
    for change in record.get("journal", []):
        if change["outcome"] in ("InProgress", "Probation"):
            yield f"change {change['number']} of its journal is {change['outcome']}"


def due(record, refused_at, now, quiet_until):
    """These are waited for. No write is excused for them, so one that is not foreseen is a miss."""
    every = (
        *expiries.of_updater(record.get("updater", {}), refused_at, UPDATER_SECONDS),
        *expiries.of_recommender(record.get("recommender", {}), now, RECOMMENDER_SECONDS),
    )
    return [f"{each.what} is due" for each in every if each.may_fall_within(now, quiet_until)]


def unscheduled_writes(requests, seconds):
    """Those beyond the periodic ones that docs/operations.md lists under Writes."""
    passes = seconds / RECOMMENDER_SECONDS
    writes = [each for each in requests if each.writes and each.resource != "leases"]
    counts = Counter((each.program, each.resource, each.name) for each in writes)
    for (program, resource, name), count in counts.items():
        # A class of nodes has its recommendation in a record, as others have in a status.
        advises = resource == STATUS or (resource == kinds.STATE.plural and ".class-" in name)
        every = 20 if resource == kinds.CHECKPOINT.plural else 30 if advises else None
        if program != "recommender" or not every or count > passes // every + 1:
            yield f"{count} writes by the {program} to {resource} {name}"
