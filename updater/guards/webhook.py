"""Evict only while the API server can have the replacement sized."""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason


def hold(move: Move, scene: Scene) -> Hold | None:
    if move.resize is None and scene.fleet.webhook_problem:
        return Hold(Reason.WEBHOOK_UNREACHABLE, scene.fleet.webhook_problem)
    return None
