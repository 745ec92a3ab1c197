"""Do not take a pod down for a replacement that would be no better."""

from updater.in_place import requests_of
from updater.priority import Cause
from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason

_FOR_LACK_OF_ROOM = (Reason.QUOTA, Reason.NODE_SIZE, Reason.REFUSED, Reason.UNSCHEDULABLE)


def hold(move: Move, scene: Scene) -> Hold | None:
    candidate = move.candidate
    if not move.disrupts or candidate.cause in (Cause.BOOST_OVER, Cause.UNSCHEDULABLE):
        return None
    has, gets = requests_of(move.pod.actual), requests_of(move.after)
    wants = requests_of(candidate.sizing.after)
    cramped = [each for each in move.held if each.reason in _FOR_LACK_OF_ROOM]
    for held in cramped:
        # A new pod starts from its template, and may be allowed less than this one has by now.
        loses = any(
            key[1] == held.resource and gets.get(key, 0) < min(had, wants[key])
            for key, had in has.items()
        )
        # The room moves a little whenever a neighbour does. That is not worth a restart.
        crumbs = candidate.priority.diff < scene.fleet.flags.pod_update_threshold
        if loses or (crumbs and not candidate.urgent):
            return Hold(held.reason, held.message)
    if gets != has:
        return None
    if move.held:
        return Hold(move.held[0].reason, move.held[0].message)
    return Hold(Reason.NO_EFFECT, f"a new pod would get the requests that {move.pod.name} has")
