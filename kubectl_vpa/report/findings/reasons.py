"""What keeps a container's request from its advice, in words."""

from collections.abc import Iterator, Sequence

from kubectl_vpa.output.terminal import amount
from kubectl_vpa.report.findings import minimums
from kubectl_vpa.report.findings.advised import Advised
from kubectl_vpa.report.findings.outcome import Ending
from kubectl_vpa.report.findings.risk import is_capped
from kubectl_vpa.report.targets import TargetWorkload
from vpa.model.footprint import amount_in
from vpa.model.resources import CPU
from vpa.model.sizing import Restriction


def reasons(
    target: TargetWorkload,
    name: str,
    resource: str,
    moves: Sequence[tuple[int, int]],
    ends: Sequence[Ending],
    advised: Advised,
) -> Iterator[str]:
    """`moves` are each running pod's request and where that ends. A reason may come twice."""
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
        if any(max(has, needed) < gets <= given for has, gets in moves):
            yield minimums.how_to_avoid(resource)
    for held in (*(each.held for each in ends), advised.held):
        yield from (each.message for each in held if _concerns(each, name, resource))
    if doubt := advised.doubts.get((name, resource)):
        yield doubt
    falls, rises = (any(sign * (has - gets) > 0 for has, gets in moves) for sign in (1, -1))
    for end in ends if falls or rises else ():
        yield from end.waits
        yield from end.decrease_waits if falls else ()
    if resource == CPU and target.lasting_advice is not None and (falls or rises):
        yield "adaptive follows demand, so the waste and the shortfall are this hour's"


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
