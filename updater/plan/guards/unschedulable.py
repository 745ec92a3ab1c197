"""Replace a pod that is unschedulable at the size we gave it, once it would get a smaller one."""

from updater.plan.causes import Cause
from updater.plan.context import PlanContext
from vpa.model.footprint import size_of
from vpa.model.pod import UPDATES_ANNOTATION, Pod
from vpa.model.resources import CPU
from vpa.model.sizing import Sizing

NAME = "unschedulable"


def hurry(pod: Pod, _: Sizing, context: PlanContext) -> Cause | None:
    queued = context.workload.sizer.waits_for_our_sake(pod)
    ours = (pod.unschedulable or queued) and UPDATES_ANNOTATION in pod.annotations
    if not (ours and context.vpa.mode.evicts):
        return None
    has, gets = size_of(pod.spec), size_of(context.workload.sizer.predict(pod).after)
    if queued:  # It would lose its place in Kueue's queue, which a small change is not worth.
        sizes = (has.cpu_millis, gets.cpu_millis), (has.memory_bytes, gets.memory_bytes)
        share = 1 - context.flags.pod_update_threshold
        return Cause.UNSCHEDULABLE if any(new < old * share for old, new in sizes) else None
    # Its replacement will be boosted too, which the prediction leaves out, unless a hold caps that.
    hold = context.workload.size_hold
    if pod.boosted and not (hold and any(CPU in each for each in hold.at_most.values())):
        return Cause.UNSCHEDULABLE if gets.memory_bytes < has.memory_bytes else None
    return None if gets.holds(has) else Cause.UNSCHEDULABLE
