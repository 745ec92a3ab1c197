"""The floors that follow from what has been learned, for our own sizing and for the webhook's."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from updater.progress.probation import signs, watches
from updater.progress.probation.sizes import (
    Amounts,
    Key,
    Sizes,
    asked_by,
    bulk,
    by_container,
    is_risky,
    lowered,
    only,
    sizes_of,
)
from updater.progress.probation.state import FailedSize, Probation
from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.autoscaler import Mode
from vpa.model.footprint import amount_in
from vpa.model.guards import floors as guards
from vpa.model.reasons import Reason
from vpa.model.resources import CPU, MEMORY, amount_of, rounded_up
from vpa.model.state import Floor
from vpa.model.times import DAY, format_instant

# No further try is worth a harmed pod once the proven size is within so many times the failed
# one. If two resources were lowered at once, one of them may have done nothing wrong.
_NEAR_ALONE, _NEAR_TOGETHER = 1.4, 1.25
# A floor that no updater is left to lift ends by itself.
_LONGEST_PROBATION_SECONDS = 2 * DAY
# Advice is always a little off the pods' size. So little updates no pod, and is worth no floor.
_UPDATE_THRESHOLD = 0.1


def floors_of(state: Probation, workload: WorkloadSnapshot) -> tuple[Floor, ...]:
    every = (*_after_harm(state, workload), *_ahead_of_harm(state, workload))
    disabled = workload.cluster.flags.disable_guards
    return tuple(each for each in every if each.at_least and each.guard not in disabled)


def spared_pods(state: Probation, workload: WorkloadSnapshot) -> frozenset[str]:
    if not (state.held and state.held.spares_well):
        return frozenset()
    since = workload.cluster.now - watches.probation_seconds(workload)
    well = frozenset(pod.uid for pod in workload.pods if signs.is_well(pod, since))
    # One that has only just started is not well yet, and its watch will tell if it is harmed.
    well |= {uid for uid, each in state.watches.items() if not each.failed_before}
    return well - {state.rollback.uid} if state.rollback else well


def _after_harm(state: Probation, workload: WorkloadSnapshot) -> Iterator[Floor]:
    def floor(guard: str, message: str, size: Sizes, until: float | None) -> Floor:
        return Floor(guard, Reason.ROLLED_BACK, message, by_container(size), until or math.inf)

    if held := state.held:
        disabled = workload.cluster.flags.disable_guards
        guard = guards.RESTORE_LIMIT if guards.ROLLBACK in disabled else guards.ROLLBACK
        yield floor(guard, held_message(state), held.size, None)
    if state.failed:
        message = (
            "a smaller size has failed under this template, so a try goes at most halfway to it"
        )
        yield floor(guards.ROLLBACK, message, _halfway(state, workload), None)
        message = "a pod could not start at a smaller size, so only a new pod tries the next"
        at_start = only(state.proven, (key for key, each in state.failed.items() if each.at_start))
        yield replace(floor(guards.ROLLBACK, message, at_start, None), in_place_only=True)
    template = workload.template if state.restored else None
    stated = sizes_of(template, workload) if template else {}
    for key, until in sorted(state.restored.items()):
        if key in stated and stated[key].limit:
            message = (
                f"container {key[0]} has failed under a lower {key[1]} limit, so it keeps its "
                f"template's until {format_instant(until)}"
            )
            yield floor(guards.RESTORE_LIMIT, message, {key: Amounts(0, stated[key].limit)}, until)


def held_message(state: Probation) -> str:
    assert state.held
    if state.held.until is None:
        return f"{state.held.message}, and returns to a size at which it was well"
    return (
        f"{state.held.message}; nothing smaller is tried until {format_instant(state.held.until)}"
    )


def _ahead_of_harm(state: Probation, workload: WorkloadSnapshot) -> Iterator[Floor]:
    # Where nothing would change them afterwards, new pods must not be held back.
    if workload.vpa.mode not in (Mode.OFF, Mode.INITIAL):
        yield _until_proven(state, workload)
    if percent := workload.settings.max_decrease:
        step = {
            key: Amounts(amount_of(key[1], guards.one_step_below(each.request, key[1], percent)), 0)
            for key, each in state.proven.items()
            if each.request
        }
        message = guards.step_message(percent)
        yield Floor(guards.MAX_DECREASE, Reason.MAX_DECREASE, message, by_container(step))


def _until_proven(state: Probation, workload: WorkloadSnapshot) -> Floor:
    canaries, good, since = state.canaries.values(), state.proven, workload.cluster.now
    if first := min(canaries, key=lambda each: (each.since, each.pod_name), default=None):
        good, since = {**first.before, **good}, first.since
        message = f"pod {first.pod_name} is the first to try a smaller size"
    elif state.unwell:
        good = good or min((asked_by(pod, workload) for pod in workload.pods), key=bulk)
        message = "a smaller size is tried only while the pods are well"
    else:
        message = "a smaller size goes to one pod first"
    keys = {key for each in canaries for key in lowered(each.size, good)}
    keys |= {key for key, each in good.items() if _is_advised_far_below(key, each, workload)}
    keys -= state.held.size.keys() if state.held else set()
    return Floor(
        guards.PROBATION,
        Reason.PROBATION,
        message,
        by_container(only(good, keys)),
        int(since // DAY * DAY + _LONGEST_PROBATION_SECONDS),
        but_first=not (first or state.unwell),
    )


def _is_advised_far_below(key: Key, good: Amounts, workload: WorkloadSnapshot) -> bool:
    advice = workload.vpa.status.advice.get(key[0])
    if not (advice and good.request and (target := amount_in(advice.target, key[1]))):
        return False
    rule, headroom, _ = workload.settings.limit(key[1])
    limit = good.limit * target // good.request if rule == "ratio" else good.limit
    if rule == "headroom":
        limit = target + (amount_of(key[1], headroom) if headroom else good.limit - good.request)
    return is_risky({key: Amounts(target, limit)}, {key: good}, _UPDATE_THRESHOLD)


def _halfway(state: Probation, workload: WorkloadSnapshot) -> Sizes:
    """One resource is tried at a time, so that the next failure tells which one it was."""
    failed = {key: each for key, each in state.failed.items() if key in state.proven}
    open_ = {key for key, each in failed.items() if _is_worth_a_try(key, each, state, workload)}
    tried = MEMORY if any(resource == MEMORY for _, resource in open_) else CPU

    def least(key: Key, good: int, bad: int) -> int:
        if not (bad and key in open_ and key[1] == tried):
            return good if bad else 0
        return min(good, amount_of(key[1], rounded_up(key[1], (good + bad) / 2)))

    return {
        key: Amounts(
            least(key, state.proven[key].request, each.request),
            least(key, state.proven[key].limit, each.limit),
        )
        for key, each in failed.items()
    }


def _is_worth_a_try(
    key: Key, failed: FailedSize, state: Probation, workload: WorkloadSnapshot
) -> bool:
    good, advice = state.proven[key], workload.vpa.status.advice.get(key[0])
    due = advice and amount_in(advice.target, key[1]) < good.request * (1 - _UPDATE_THRESHOLD)
    # The last try may yet fail, and the next one needs a size to return to.
    settling = not state.canaries and any(each.passed for each in state.watches.values())
    if key in state.restored or settling or not due:
        return False
    near = _NEAR_ALONE if failed.alone else _NEAR_TOGETHER
    return any(
        bad and has > near * bad
        for has, bad in zip(good, (failed.request, failed.limit), strict=True)
    )
