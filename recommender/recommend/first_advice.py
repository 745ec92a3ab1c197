"""Holding back first advice until it is whole, since an updater moves the pods for each part.

A source may give memory a scrape before CPU, and one container before another.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Pod
from vpa.model.status import Recommendation
from vpa.model.times import MINUTE

# What has not come by then may never come.
_PATIENCE_SECONDS = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class ContainerProgress:
    """What is known of one container, other than its advice."""

    running: bool
    # Infinity if there has been none.
    first_sample_at: float
    has_floor: bool

    def may_wait(self, now: float) -> bool:
        return not self.has_floor and now - self.first_sample_at < _PATIENCE_SECONDS


def withhold_partial(
    vpa: Autoscaler,
    advised: Mapping[str, Recommendation],
    containers: Mapping[str, ContainerProgress],
    reported: Collection[str],
    *,
    now: float,
) -> tuple[Mapping[str, Recommendation], dict[str, list[str]]]:
    """The advice to publish and, by container, the resources that the rest is waiting for.

    `reported` are the resources that the source of usage can give.
    """
    stored = vpa.status.advice
    awaited = {}
    for name, progress in containers.items():
        has, policy = advised.get(name, Recommendation()).target, vpa.policy_for(name)
        lacking = [each for each in reported if policy.controls(each) and each not in has]
        if lacking and name not in stored and progress.may_wait(now):
            awaited[name] = lacking
    running = {name: lacking for name, lacking in awaited.items() if containers[name].running}
    partial = {name: lacking for name, lacking in awaited.items() if name in advised}
    if running and not stored and all(each.may_wait(now) for each in containers.values()):
        return {}, running | partial if advised else {}
    return {name: advice for name, advice in advised.items() if name not in partial}, partial


def running_containers(pods: Iterable[Pod]) -> set[str]:
    names = set()
    for pod in pods:
        if not pod.finished and not pod.deleting:
            stopped = {each.name for each in pod.statuses if each.running_since is None}
            names |= {each.name for each in pod.spec.lasting} - stopped
    return names
