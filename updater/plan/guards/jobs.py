"""Let a Job's pod finish. Taking it down throws its work away, and counts as a failure."""

from updater.plan.actions import Action
from updater.plan.context import PlanContext
from vpa.model.reasons import Hold, Reason
from vpa.model.times import HOUR

NAME = "jobs"


def hold(action: Action, context: PlanContext) -> Hold | None:
    pod = action.pod
    kills = (each.kill.finished_at for each in pod.statuses if each.kill)
    dying = any(not context.timer.reached(at + HOUR) for at in kills)
    hopeless = action.candidate.down or (action.candidate.urgent and dying)
    if action.disrupts and pod.owner and pod.owner.kind == "Job" and not hopeless:
        return Hold(Reason.JOB_RUNNING, "a Job's pods are left to finish; its next ones are sized")
    return None
