"""Do not take a pod down for a replacement that would be no better."""

from updater.in_place import requests_of
from updater.priority import Cause
from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason

_FOR_LACK_OF_ROOM = (Reason.QUOTA, Reason.NODE_SIZE, Reason.REFUSED, Reason.UNSCHEDULABLE)


def hold(move: Move, scene: Scene) -> Hold | None:
    candidate = move.candidate
    # A new pod of the very same size cures a limit that is not enforced.
    if not move.disrupts or candidate.undoes_our_own or candidate.cause is Cause.NOT_ENFORCED:
        return None
    has, gets = requests_of(move.pod.actual), requests_of(move.after)
    wants = requests_of(candidate.sizing.after)
    # A new pod starts from its template, and so may be allowed less than this one has by now.
    for held in () if candidate.down else (*move.held, *candidate.sizing.held):
        own = (key for key in has if key[1] == held.resource)
        if any(gets.get(key, 0) < min(has[key], wants[key]) for key in own):
            loss = f"a new pod would get less {held.resource} than {move.pod.name} has"
            return Hold(held.reason, f"{loss} unless its template is raised, since {held.message}")
    # The room moves a little whenever a neighbour does. That is not worth a restart.
    crumbs = candidate.priority.diff < scene.fleet.flags.pod_update_threshold
    for held in move.held if crumbs and not candidate.urgent else ():
        if held.reason in _FOR_LACK_OF_ROOM:
            return Hold(held.reason, held.message)
    if gets != has:
        return None
    if move.held:
        return Hold(move.held[0].reason, move.held[0].message)
    return Hold(Reason.NO_EFFECT, f"a new pod would get the requests that {move.pod.name} has")
