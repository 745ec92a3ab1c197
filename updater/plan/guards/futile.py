"""Do not take a pod down for a replacement that would be no better."""

from updater.plan.actions import Action
from updater.plan.causes import Cause
from updater.plan.context import PlanContext
from vpa.model.comparison import requests_of, same_size
from vpa.model.reasons import Hold, Reason

NAME = "futile"
_FOR_LACK_OF_ROOM = (Reason.QUOTA, Reason.NODE_SIZE, Reason.REFUSED, Reason.UNSCHEDULABLE)


def hold(action: Action, context: PlanContext) -> Hold | None:
    candidate = action.candidate
    # A new pod of the very same size cures a limit that is not enforced.
    if not action.disrupts or candidate.undoes_our_own or candidate.cause is Cause.NOT_ENFORCED:
        return None
    has, gets = requests_of(action.pod.actual), requests_of(action.after)
    wants = requests_of(candidate.sizing.after)
    # A new pod starts from its template, and so may be allowed less than this one has by now.
    for held in () if candidate.down else (*action.held, *candidate.sizing.held):
        own = (key for key in has if key[1] == held.resource)
        if any(gets.get(key, 0) < min(has[key], wants[key]) for key in own):
            loss = f"a new pod would get less {held.resource} than {action.pod.name} has"
            return Hold(held.reason, f"{loss} unless its template is raised, since {held.message}")
    # The room moves a little whenever a neighbour does. That is not worth a restart.
    crumbs = candidate.priority.diff < context.flags.pod_update_threshold
    for held in action.held if crumbs and not candidate.urgent else ():
        if held.reason in _FOR_LACK_OF_ROOM:
            return Hold(held.reason, held.message)
    if gets != has or (
        candidate.is_for_limits_too and not same_size(action.after, action.pod.actual)
    ):
        return None
    if action.held:
        return Hold(action.held[0].reason, action.held[0].message)
    return Hold(Reason.NO_EFFECT, f"a new pod would get the requests that {action.pod.name} has")
