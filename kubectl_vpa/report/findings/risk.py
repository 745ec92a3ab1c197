"""The evidence that a running container is short of a resource. Advice alone is seldom any."""

from collections.abc import Iterator

from kubectl_vpa.output.terminal import amount, span
from kubectl_vpa.report.findings import minimums
from kubectl_vpa.report.targets import TargetWorkload, Usage
from vpa.model.footprint import amount_in
from vpa.model.resources import CPU, MEMORY
from vpa.model.status import Recommendation
from vpa.model.times import DAY, HOUR

# The updater takes a smaller difference for noise, too.
CLOSE_ENOUGH = 0.1
# With the default margin, usage is 87% of a request that fits.
_NEAR = 0.95
# The advice lets some usage be above it, so a request that has followed it may be passed this far.
_BURST = 1.5
RECENT_SECONDS = 8 * DAY
_MUCH_THROTTLED = 0.25


def evidence(target: TargetWorkload, container: str, resource: str, *, now: float) -> list[str]:
    """Of the pod that has the least. Empty if it is not at risk."""
    running = [each for pod in target.live_pods if (each := pod.actual.container(container))]
    if not running:
        return []
    sizes = [each.resources.amounts(resource) for each in running]
    request, limit = (min(filter(None, side), default=0) for side in zip(*sizes, strict=True))
    limit = limit or amount_in(target.live_pods[0].actual.resources.limits, resource)
    advice = target.vpa.status.advice.get(container, Recommendation())
    found = [*_kills(target, container, limit or request, now=now)] if resource == MEMORY else []
    throttled = target.throttled.get(container, 0) if resource == CPU and limit else 0
    if throttled >= _MUCH_THROTTLED:
        found.append(f"it was throttled in {throttled:.0%} of the last hour's CPU periods")
    wanted, capped = minimums.uncapped(advice, resource), is_capped(target, container, resource)
    wants_more = wanted > request * (1 + CLOSE_ENOUGH)
    if usage := target.usage.get((container, resource)):
        followed = bool(wanted) and not (wants_more or capped)
        found += _usage(usage, resource, request, limit, _BURST if followed else _NEAR)
    elif request and wants_more and not minimums.is_minimum(target, advice, resource):
        found.append(
            f"no usage is known, but the recommender asks for {amount(resource, wanted)} "
            f"where it requests {amount(resource, request)}"
        )
    return found


def is_capped(target: TargetWorkload, container: str, resource: str) -> bool:
    """Whether `maxAllowed`, or the recommender's flag in its place, has lowered the advice."""
    advice = target.vpa.status.advice.get(container, Recommendation())
    given = amount_in(advice.target, resource)
    most = amount_in(target.vpa.policy_for(container).max_allowed, resource)
    if resource not in advice.uncapped:
        return 0 < most <= given
    return min(given, most or given) < amount_in(advice.uncapped, resource)


def _usage(usage: Usage, resource: str, request: int, limit: int, share: float) -> Iterator[str]:
    used = usage.high_or_live
    # A burst of CPU is only slowed by the limit, and one of memory is killed.
    most = max(used, usage.peak_at_least) if resource == MEMORY else used
    if limit and most >= limit * _NEAR:
        yield f"it has used {_shown(usage, resource, most)} of a limit of {amount(resource, limit)}"
    elif request and used >= request * share:
        yield f"it uses {_shown(usage, resource, used)} and requests {amount(resource, request)}"


def _shown(usage: Usage, resource: str, used: float) -> str:
    bucketed = used in (usage.high_above, usage.peak_above)
    return f"{'over ' if bucketed else ''}{amount(resource, used)}"


def counted_until(target: TargetWorkload, container: str) -> float:
    """Prometheus dates a kill by its step, so a pod's status may tell of the same one till then."""
    return max((each.at + HOUR for each in target.kills.get(container, ())), default=0)


def _kills(target: TargetWorkload, container: str, has: int, *, now: float) -> Iterator[str]:
    """A kill that history has counted is over once the container has what it showed a need for."""
    counted = target.kills.get(container, ())
    times = [each.at for each in counted if has * (1 + CLOSE_ENOUGH) < each.need_bytes]
    since = counted_until(target, container)
    statuses = (pod.status_of(container) for pod in target.live_pods)
    kills = (each.kill.finished_at for each in statuses if each and each.kill)
    times += [at for at in kills if at > since]
    if times and (age := max(0, now - max(times))) < RECENT_SECONDS:
        yield f"it was OOM-killed {span(age)} ago"
