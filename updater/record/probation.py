"""What has been learned of smaller sizes, to its record and back."""

import math
from datetime import datetime

from updater.progress.growth import Growth
from updater.progress.probation.sizes import Amounts, Key, Sizes, by_container
from updater.progress.probation.state import FailedSize, HeldSize, Probation, Rollback, Watch
from updater.record import format as stored
from updater.record.format import instant
from vpa.kube.wire.state import WireAmounts, WireFloor, WireGrowth, amounts
from vpa.model.quantity import parse_quantity
from vpa.model.resources import MEMORY, RESOURCES, Resources, amount_of, as_text, quantity_of
from vpa.model.state import Floor
from vpa.model.times import seconds

# A rollout of a thousand pods must not make a record of that size.
_WATCHES_KEPT = 20


def encode(state: Probation) -> stored.Probation | None:
    watches = sorted(
        state.watches.items(),
        key=lambda each: (not state.is_canary(each[1]), each[1].passed, each[0]),
    )
    held, rollback = state.held, state.rollback
    fields = stored.Probation(
        _size(state.proven),
        {uid: _watch(each) for uid, each in watches[:_WATCHES_KEPT]},
        _rollback(rollback) if rollback else None,
        stored.HeldSize(
            _size(held.size),
            held.message,
            instant(held.since),
            _maybe(held.until),
            held.spares_well,
        )
        if held
        else None,
        [
            stored.FailedSize(
                *key,
                instant(each.at),
                _text(key, each.request),
                _text(key, each.limit),
                each.alone,
                each.at_start,
            )
            for key, each in sorted(state.failed.items())
        ],
        [stored.Limit(*key, instant(until)) for key, until in sorted(state.restored.items())],
        state.blamed,
        state.cleared,
        state.outages,
    )
    return fields if fields != stored.Probation() else None


def restore(fields: stored.Probation) -> Probation:
    held, rollback = fields.held_size, fields.rollback
    return Probation(
        _sizes(fields.proven_size),
        {uid: _restored_watch(each) for uid, each in fields.watches.items()},
        _restored_rollback(rollback) if rollback else None,
        HeldSize(
            _sizes(held.size),
            held.message,
            held.since.timestamp(),
            seconds(held.until),
            held.spares_well_pods,
        )
        if held
        else None,
        {
            (each.container, each.resource): FailedSize(
                _amount(each.resource, each.request),
                _amount(each.resource, each.limit),
                each.at.timestamp(),
                each.alone,
                each.at_start,
            )
            for each in fields.failed_sizes
        },
        {
            (each.container, each.resource): seconds(each.until) or 0
            for each in fields.restored_limits
        },
        fields.blamed,
        fields.cleared,
        fields.outages,
    )


def encode_floor(floor: Floor) -> WireFloor:
    at_least = {container: _amounts(each) for container, each in floor.at_least.items()}
    until = instant(floor.until) if math.isfinite(floor.until) else None
    return WireFloor(
        floor.guard,
        floor.reason,
        floor.message,
        at_least,
        until,
        floor.in_place_only,
        floor.but_first,
    )


def encode_growth(growth: Growth) -> WireGrowth:
    first, latest = (str(quantity_of(MEMORY, each)) for each in (growth.first, growth.latest))
    return WireGrowth(first, latest, instant(growth.rose_at))


def restore_growth(each: WireGrowth) -> Growth:
    return Growth(
        _amount(MEMORY, each.from_limit), _amount(MEMORY, each.limit), each.rose_at.timestamp()
    )


def _watch(each: Watch) -> stored.Watch:
    return stored.Watch(
        each.pod_name,
        _size(each.before),
        _size(each.size),
        instant(each.since),
        math.ceil(each.start_seconds),
        each.restarts,
        _maybe(each.ready_since),
        _maybe(each.well_since),
        each.passed,
        each.failed_before,
        each.recovering,
        list(each.earlier_pods),
        _maybe(each.excused_at),
    )


def _restored_watch(each: stored.Watch) -> Watch:
    return Watch(
        each.pod,
        _sizes(each.before),
        _sizes(each.size),
        each.since.timestamp(),
        each.start_seconds,
        each.restarts,
        seconds(each.ready_since),
        seconds(each.well_since),
        each.passed,
        each.failed_before,
        each.recovering,
        tuple(each.earlier_pods),
        seconds(each.excused_at),
    )


def _rollback(each: Rollback) -> stored.Rollback:
    return stored.Rollback(
        each.uid,
        each.sign,
        _size(each.failed),
        math.ceil(each.start_seconds),
        each.at_start,
        [stored.Limit(*key) for key in sorted(each.restores)],
        sorted(each.others),
        each.check_uid,
        _watch(each.check) if each.check else None,
        each.uncured,
    )


def _restored_rollback(each: stored.Rollback) -> Rollback:
    return Rollback(
        each.harmed_pod,
        each.sign,
        _sizes(each.failed_size),
        frozenset((limit.container, limit.resource) for limit in each.restores),
        each.start_seconds,
        each.at_start,
        frozenset(each.other_pods),
        each.checked_pod,
        _restored_watch(each.check) if each.check else None,
        each.uncured,
    )


def _size(sizes: Sizes) -> stored.Size:
    return {container: _amounts(each) for container, each in by_container(sizes).items()}


def _amounts(each: Resources) -> WireAmounts:
    return WireAmounts({**as_text(each.requests)} or None, {**as_text(each.limits)} or None)


def _sizes(size: stored.Size) -> Sizes:
    return {
        (container, resource): Amounts(*found)
        for container, each in size.items()
        for resource in RESOURCES
        if any(found := amounts(each).amounts(resource))
    }


def _text(key: Key, amount: int) -> str:
    return str(quantity_of(key[1], amount)) if amount else ""


def _amount(resource: str, text: str) -> int:
    return amount_of(resource, parse_quantity(text)) if text else 0


def _maybe(at: float | None) -> datetime | None:
    return None if at is None else instant(at)
