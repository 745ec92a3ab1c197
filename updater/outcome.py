"""What a pass comes to for one VPA, as the one reason that its user is told."""

from dataclasses import dataclass, field

from updater.rollout import IN_FLIGHT_PASSES, PATIENCE_PASSES
from updater.scene import Move, Scene
from vpa.model.autoscaler import Mode
from vpa.model.reasons import Hold, Reason

# While our own changes are settling, these are just the pace of the rollout.
_PACING = (
    Reason.SCHEDULED_BUDGET,
    Reason.NOT_READY,
    Reason.EVICTION_TOLERANCE,
    Reason.DISRUPTION_BUDGET,
)


@dataclass(slots=True)
class Outcome:
    moves: list[Move] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)


def conclusion(scene: Scene, outcome: Outcome) -> Hold:
    vpa = scene.vpa
    pods = [pod for pod in scene.pods if not pod.deleting]
    if vpa.mode is Mode.OFF and not outcome.holds:
        return Hold(Reason.UPDATE_MODE, "in mode Off the advice is only shown")
    if not vpa.status.advice and not outcome.holds:
        return Hold(Reason.NO_RECOMMENDATION, "there is no advice yet; see RecommendationProvided")
    if not pods and not scene.rollout.trials and not scene.rollout.back_off:
        return Hold(Reason.NO_PODS, "there are no pods; new ones will be sized")
    hold = _main_hold(scene, outcome)
    if hold is None:
        return Hold(Reason.UP_TO_DATE, f"{len(pods)} of {len(pods)} pods are up to date")
    behind = {each.pod.uid for each in scene.candidates} | {p.uid for p in pods if not p.node}
    behind |= scene.unsettled.keys()
    # Without a candidate, it is every pod that is kept from its target.
    done = len(pods) - len(behind) if behind or not scene.held else 0
    return Hold(hold.reason, f"{done} of {len(pods)} pods are up to date; {hold.message}")


def _main_hold(scene: Scene, outcome: Outcome) -> Hold | None:
    rollout = scene.rollout
    if rollout.back_off:
        return rollout.back_off.hold
    stuck = next((pod for pod in scene.pods if pod.unschedulable and not pod.deleting), None)
    if stuck and any(trial.replacement == stuck.uid for trial in rollout.trials):
        message = f"pod {stuck.name} waits for a node; if its size is at fault, the old one is"
        return Hold(Reason.UNSCHEDULABLE, f"{message} restored after {PATIENCE_PASSES} passes")
    ages = [each.age for each in rollout.trials]
    ages += [each.age for each in rollout.resizes.under_way.values()]
    settling = bool(outcome.moves) or any(age < IN_FLIGHT_PASSES for age in ages)
    holds = [hold for hold in outcome.holds if not (settling and hold.reason in _PACING)]
    holds.sort(key=lambda hold: hold.reason.routine)
    if holds and not (outcome.moves and holds[0].reason.routine):
        return holds[0]
    if troubles := [hold for hold in scene.unsettled.values() if not hold.reason.routine]:
        return troubles[0]
    if scene.unsettled and not outcome.moves:
        return next(iter(scene.unsettled.values()))
    if settling:
        return Hold(Reason.IN_PROGRESS, "the update is under way")
    if rollout.trials or rollout.resizes.restarting():
        return Hold(Reason.NOT_READY, "an updated pod has not become Ready; see its events")
    if scene.held:
        return Hold(scene.held[0].reason, scene.held[0].message)
    if scene.fleet.flags.feature_gates.cpu_startup_boost and any(p.boosted for p in scene.pods):
        message = "the startup boost stays until a pod is Ready and has a CPU request to return to"
        return Hold(Reason.BOOSTED, message)
    return None
