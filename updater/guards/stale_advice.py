"""Do not disturb pods for advice that the recommender itself no longer stands by."""

from updater.scene import Move, Scene
from vpa.model.reasons import Hold, Reason
from vpa.model.status import USAGE_AVAILABLE


def hold(move: Move, scene: Scene) -> Hold | None:
    status = scene.vpa.status
    if move.candidate.undoes_our_own:
        return None
    if status.says(USAGE_AVAILABLE, False):
        return Hold(Reason.STALE_ADVICE, "the recommender gets no usage; see UsageAvailable")
    if status.observed_generation is not None and status.observed_generation < scene.vpa.generation:
        return Hold(Reason.STALE_ADVICE, "the recommender has not seen the VPA's latest spec yet")
    return None
