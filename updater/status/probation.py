"""What the VPA's status says of probations and rollbacks."""

from updater.plan.planner import Plan
from updater.progress.probation.floors import held_message
from updater.progress.probation.signs import has_failed_to_start
from updater.progress.probation.sizes import asked_by, lowered, sizes_of
from updater.progress.probation.watches import is_sized_by_us
from vpa.model.guards.floors import PROBATION
from vpa.model.override import PodSize
from vpa.model.reasons import Hold, Reason
from vpa.model.resources import RESOURCES
from vpa.model.state import Floor


def rolled_back(plan: Plan) -> Hold | None:
    state, pin = plan.after.state.probation, plan.after.workload.sizer.pin
    if pin and pin.reverts:
        # It matters only if it stands in the revert's way.
        floors = (each for each in plan.after.state.bounds.floors if not each.in_place_only)
        found = (f for f in floors if f.reason is Reason.ROLLED_BACK and _is_below(pin.size, f))
        return next((Hold(floor.reason, floor.message) for floor in found), None)
    if not state.held:
        return None
    message, rollback = held_message(state), state.rollback
    waits = (hold for hold in plan.holds.values() if hold.message != message)
    if hold := plan.holds.get(rollback.uid) if rollback else next(waits, None):
        message += f"; a pod waits since {hold.message}"
    elif rollback and rollback.uncured:
        message += "; that has not brought it back, and only a new pod may"
    return Hold(Reason.ROLLED_BACK, message)


def _is_below(size: PodSize, floor: Floor) -> bool:
    return any(
        0 < amount < least
        for name in size.keys() & floor.at_least.keys()
        for resource in RESOURCES
        for amount, least in zip(
            size[name].amounts(resource), floor.at_least[name].amounts(resource), strict=True
        )
    )


def on_probation(plan: Plan) -> Hold | None:
    canaries, workload = plan.after.state.probation.canaries, plan.after.workload
    if not canaries or PROBATION in plan.after.flags.disable_guards:
        return None
    watch = min(canaries.values(), key=lambda each: (not each.delay, each.pod_name))
    passes = workload.settings.probation_passes
    message = f"pod {watch.pod_name} has to stay well at its smaller size for {passes} passes"
    return Hold(Reason.PROBATION, f"{message}; {watch.delay}" if watch.delay else message)


def out_of_service(plan: Plan) -> Hold | None:
    """A pod that we have made smaller is down, whether or not that is known to be why."""
    workload, watches = plan.after.workload, plan.after.state.probation.watches
    for pod in workload.pods:
        if pod.ready or not (pod.live and is_sized_by_us(pod)):
            continue
        has_failed = pod.unready_since is not None or has_failed_to_start(pod, workload)
        template = workload.sizer.template_of(pod) if has_failed else None
        smaller = template and lowered(asked_by(pod, workload), sizes_of(template, workload))
        if pod.uid in watches or smaller:
            message = f"pod {pod.name} is not Ready, and has been made smaller; see its events"
            return Hold(Reason.NOT_READY, message)
    return None
