"""What keeps a container's request from its advice, in words."""

from collections.abc import Iterator, Sequence

from kubectl_vpa.output.terminal import amount
from kubectl_vpa.report.findings import minimums
from kubectl_vpa.report.findings.advised import Advised
from kubectl_vpa.report.findings.floors import peak_of
from kubectl_vpa.report.findings.moves import Move
from kubectl_vpa.report.findings.outcome import Ending
from kubectl_vpa.report.findings.risk import CLOSE_ENOUGH, is_capped
from kubectl_vpa.report.targets import TargetWorkload
from vpa.model.footprint import amount_in
from vpa.model.pod import Role
from vpa.model.resources import CPU, Resources
from vpa.model.sizing import Restriction

_MUCH_LESS = 0.5


def reasons(
    target: TargetWorkload,
    name: str,
    resource: str,
    moves: Sequence[Move],
    ends: Sequence[Ending],
    advised: Advised,
    *,
    now: float,
) -> Iterator[str]:
    """A reason may come twice."""
    advice = target.vpa.status.advice.get(name)
    if not (advice and (given := amount_in(advice.target, resource))):
        return
    if used := _outgrown(target, name, resource):
        yield f"no pod runs now, but earlier ones used {amount(resource, used)}"
    policy, wanted = target.vpa.policy_for(name), minimums.uncapped(advice, resource)
    if is_capped(target, name, resource):
        most = amount_in(policy.max_allowed, resource) or given
        instead = f", where the recommender asks for {amount(resource, wanted)}"
        yield f"maxAllowed caps it at {amount(resource, most)}{instead if wanted > most else ''}"
    elif wanted < (least := amount_in(policy.min_allowed, resource)):
        yield f"minAllowed keeps it at {amount(resource, least)} or more"
    elif minimums.is_minimum(target, advice, resource):
        needed = minimums.needed(target, name, resource) or 0
        # Pods that have been raised already are above only the advised size.
        enough = _advised_request(advised, name, resource) or given
        if any(max(has, needed) < gets <= given for has, gets, _ in moves):
            yield minimums.how_to_avoid("switching on would raise it to", resource)
        elif any(max(enough, needed) < gets <= given for _, gets, _ in moves):
            yield minimums.how_to_avoid("while it is switched on, its pods get", resource)
    for held in (*(each.held for each in ends), advised.held):
        yield from (each.message for each in held if _concerns(each, name, resource))
    if doubt := advised.doubts.get((name, resource)):
        yield doubt
    yield from _room_held(target, resource, moves, ends)
    yield from _beyond_the_advised(name, resource, moves, advised)
    yield from _limit_below_peak(target, name, resource, ends, now=now)
    falls, rises = (any(sign * (has - gets) > 0 for has, gets, _ in moves) for sign in (1, -1))
    for end in ends if falls or rises else ():
        yield from end.waits
        yield from end.decrease_waits if falls else ()
    if resource == CPU and target.lasting_advice is not None and (falls or rises):
        yield "adaptive follows demand, so the waste and the shortfall are this hour's"


def _advised_request(advised: Advised, name: str, resource: str) -> int:
    return amount_in(advised.sizes.get(name, Resources()).requests, resource)


def _room_held(
    target: TargetWorkload, resource: str, moves: Sequence[Move], ends: Sequence[Ending]
) -> Iterator[str]:
    if own := target.pod_request(resource):
        reserved = amount(resource, own)
        yield f"the pod's own spec.resources reserve {reserved}, whatever its containers request"
    elif any(each.freed < 1 for each in moves):
        inits = (c for end in ends for c in end.spec.containers if c.role is Role.INIT)
        sizes = ((amount_in(each.resources.requests, resource), each.name) for each in inits)
        most, name = max(sizes, default=(0, ""))
        if most:
            yield (
                f"init container {name} requests {amount(resource, most)}, which the pod keeps "
                "for life; lower that to save more"
            )


def _beyond_the_advised(
    name: str, resource: str, moves: Sequence[Move], advised: Advised
) -> Iterator[str]:
    if not (request := _advised_request(advised, name, resource)):
        return
    waste = sum(each.waste for each in moves)
    saved = sum(each._replace(gets=request).waste for each in moves)
    matters = waste > sum(each.has for each in moves) * CLOSE_ENOUGH
    if matters and saved < waste * _MUCH_LESS:
        part = f"only {amount(resource, saved)}" if saved else "nothing"
        yield f"switching on would save {amount(resource, waste)}, and the advised size {part}"


def _limit_below_peak(
    target: TargetWorkload, name: str, resource: str, ends: Sequence[Ending], *, now: float
) -> Iterator[str]:
    peak, _ = peak_of(target, name, resource, now=now)
    for pod, end in zip(target.live_pods, ends, strict=False):
        if (before := pod.actual.container(name)) and (after := end.spec.container(name)):
            had, gets = (amount_in(each.resources.limits, resource) for each in (before, after))
            if 0 < gets < min(had, peak):
                yield (
                    f"switching on would lower its limit to {amount(resource, gets)}, below its "
                    f"peak of {amount(resource, peak)}; the setting {resource}-limit-floor "
                    "avoids that"
                )


def _outgrown(target: TargetWorkload, name: str, resource: str) -> float:
    """The usage that is above an idle workload's template, or 0. With no pod it is no risk yet."""
    usage = target.usage.get((name, resource))
    template = target.workload.template if target.workload else None
    if not (usage and template and (container := template.container(name))) or target.live_pods:
        return 0
    request = amount_in(container.resources.requests, resource)
    return usage.high_at_least if 0 < request < usage.high_at_least else 0


def _concerns(restriction: Restriction, container: str, resource: str) -> bool:
    bounded = {*restriction.at_least, *restriction.limit_at_least, *restriction.limit_at_most}
    named = bounded or restriction.only
    return restriction.resource == resource and (not named or container in named)
