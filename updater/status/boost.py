"""Telling a user that new pods go without the startup boost that their VPA asks for."""

from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.lint import Finding


def withheld_boost(workload: WorkloadSnapshot) -> Finding | None:
    vpa, pod = workload.vpa, next(iter(workload.pods), None)
    if not (pod and workload.cluster.flags.feature_gates.cpu_startup_boost):
        return None
    wanted = any(vpa.boost_for(each.name) for each in pod.spec.lasting)
    if not (wanted and (obstacle := workload.sizer.resize_obstacle(pod))):
        return None
    message = f"new pods get no startup boost, which could not be taken back: {obstacle.message}"
    return Finding("BoostWithheld", message)
