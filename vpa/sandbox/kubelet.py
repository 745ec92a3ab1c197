"""The pod statuses that a kubelet would write. No I/O: each step edits the pod it is given."""

from collections.abc import Iterator

from vpa.model.times import format_instant
from vpa.sandbox.loopback import HOST
from vpa.sandbox.manifests import Manifest

_EXIT_CODES = {"Completed": 0, "OOMKilled": 137, "Error": 143}


def has_started(pod: Manifest) -> bool:
    return "containerStatuses" in pod["status"]


def has_ended(pod: Manifest) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def long_running(pod: Manifest) -> Iterator[tuple[Manifest, Manifest]]:
    """Give the spec and the status of each container and native sidecar that has a status."""
    status = pod["status"]
    statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    by_name = {each["name"]: each for each in statuses}
    sidecars = filter(_is_sidecar, pod["spec"].get("initContainers", []))
    for spec in (*sidecars, *pod["spec"]["containers"]):
        if spec["name"] in by_name:
            yield spec, by_name[spec["name"]]


def restart_count(pod: Manifest) -> int:
    return sum(status["restartCount"] for _, status in long_running(pod))


def start(pod: Manifest, *, at: float) -> None:
    """Run the init containers to their end and start the others, not yet ready."""
    spec, status = pod["spec"], pod["status"]
    status |= {"phase": "Running", "startTime": format_instant(at), "hostIP": HOST}
    status["containerStatuses"] = [_started(pod, each, at) for each in spec["containers"]]
    for each in spec.get("initContainers", []):
        container = _started(pod, each, at)
        if not _is_sidecar(each):
            terminate(container, "Completed", at)
            container["ready"] = True
        status.setdefault("initContainerStatuses", []).append(container)
    set_condition(pod, "PodReadyToStartContainers", True, at)
    set_condition(pod, "Initialized", True, at)


def recall_sizes(pod: Manifest) -> None:
    """Before 1.33 the API server drops sizes from a status, and those in the spec never change."""
    for spec, status in long_running(pod):
        status.setdefault("resources", resources_of(spec))


def report_readiness(pod: Manifest, *, probes_pass: bool, now: float) -> None:
    unready = []
    for _, status in long_running(pod):
        status["ready"] = probes_pass and "running" in status["state"]
        if not status["ready"]:
            unready.append(status["name"])
    reason = "ContainersNotReady" if unready else ""
    message = f"containers with unready status: [{' '.join(unready)}]" if unready else ""
    for condition in ("Ready", "ContainersReady"):
        set_condition(pod, condition, not unready, now, reason, message)


def finish(pod: Manifest, *, succeeded: bool, now: float) -> None:
    for _, status in long_running(pod):
        if "terminated" not in status["state"]:
            terminate(status, "Completed" if succeeded else "Error", now)
    pod["status"]["phase"] = "Succeeded" if succeeded else "Failed"
    for condition in ("Ready", "ContainersReady"):
        set_condition(pod, condition, False, now, "PodCompleted" if succeeded else "PodFailed")


def oom_kill(pod: Manifest, name: str, *, ran_for: float, crash_loop: bool, now: float) -> None:
    """Raise LookupError unless the pod has such a container."""
    found = [pair for pair in long_running(pod) if pair[0]["name"] == name]
    if not found:
        raise LookupError(f"pod {pod['metadata']['name']} has no started container {name}")
    spec, status = found[0]
    status["state"] = {"running": {"startedAt": format_instant(now - ran_for)}}
    terminate(status, "OOMKilled", now)
    if stays_down(pod, spec, now=now):
        return
    restart(pod, status, now)
    if crash_loop:
        back_off(status)


def stays_down(pod: Manifest, spec: Manifest, *, now: float) -> bool:
    """Whether a container that has failed is not restarted. The last such fails its pod."""
    if pod["spec"]["restartPolicy"] != "Never" or _is_sidecar(spec):
        return False
    if all("terminated" in each["state"] for each in pod["status"]["containerStatuses"]):
        finish(pod, succeeded=False, now=now)
    return True


def back_off(status: Manifest) -> None:
    if "terminated" in status["state"]:
        status["lastState"] = status["state"]
    message = f"back-off 5m0s restarting failed container={status['name']}"
    status["state"] = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
    status["started"] = False


def end_crash_loops(pod: Manifest, *, now: float) -> None:
    for _, status in long_running(pod):
        if "waiting" in status["state"]:
            restart(pod, status, now)


def _is_sidecar(spec: Manifest) -> bool:
    return spec.get("restartPolicy") == "Always"


def resources_of(container: Manifest) -> dict[str, dict[str, str]]:
    # The API server writes both spec and status canonically, so their texts can be compared.
    resources = container.get("resources", {})
    return {part: resources[part] for part in ("requests", "limits") if resources.get(part)}


def _started(pod: Manifest, spec: Manifest, at: float) -> Manifest:
    status = {
        "name": spec["name"],
        "image": spec["image"],
        "imageID": f"sandbox://{spec['image']}",
        "restartCount": 0,
        "resources": resources_of(spec),
    }
    allocate(spec, status)
    _run(pod, status, at)
    return status


def allocate(spec: Manifest, status: Manifest) -> None:
    status.pop("allocatedResources", None)
    if requests := resources_of(spec).get("requests"):
        status["allocatedResources"] = requests


def _run(pod: Manifest, status: Manifest, at: float) -> None:
    run_id = f"{pod['metadata']['uid']}-{status['name']}-{status['restartCount']}"
    status["containerID"] = f"sandbox://{run_id}"
    status |= {
        "state": {"running": {"startedAt": format_instant(at)}},
        "started": True,
        "ready": False,
    }


def restart(pod: Manifest, status: Manifest, now: float) -> None:
    if "terminated" in status["state"]:
        status["lastState"] = status["state"]
    status["restartCount"] += 1
    _run(pod, status, now)


def terminate(status: Manifest, reason: str, now: float) -> None:
    terminated = {
        "reason": reason,
        "exitCode": _EXIT_CODES[reason],
        "startedAt": status["state"].get("running", {}).get("startedAt", format_instant(now)),
        "finishedAt": format_instant(now),
        "containerID": status["containerID"],
    }
    status |= {"state": {"terminated": terminated}, "started": False, "ready": False}


def set_condition(
    pod: Manifest, name: str, holds: bool, now: float, reason: str = "", message: str = ""
) -> Manifest:
    conditions = pod["status"].setdefault("conditions", [])
    condition = next((each for each in conditions if each["type"] == name), None)
    if condition is None:
        conditions.append(condition := {"type": name})
    if condition.get("status") != str(holds):
        condition |= {"status": str(holds), "lastTransitionTime": format_instant(now)}
    for field, text in (("reason", reason), ("message", message)):
        condition.pop(field, None)
        if text:
            condition[field] = text
    return condition
