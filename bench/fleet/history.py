"""Checkpoints that hold the fleet's last day, as a recommender would have left them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from bench.fleet.objects import CONTAINERS, Member, number_of, usage
from recommender.checkpoints import codec
from recommender.flags import Flags
from vpa.kube.kinds import CHECKPOINT
from vpa.model.reference import Ref
from vpa.model.times import DAY, MINUTE
from vpa.sandbox.manifests import Manifest

_STEP_MINUTES = 5


def day_of_checkpoints(
    members: Sequence[Member], names: list[str], *, now: float
) -> Iterator[Manifest]:
    """`names` are those of the running pods."""
    history = Flags().empty_history()
    by_number = {each.number: each for each in members if each.has_history}
    # A CronJob may be between two Jobs.
    idle = by_number.keys() - set(map(number_of, names))
    names = [*names, *(f"{by_number[number].name}-finished" for number in sorted(idle))]
    pods = [pod for pod in names if number_of(pod) in by_number]
    streams: dict[tuple[Member, str], dict[str, int]] = defaultdict(dict)
    numbers = np.array([number_of(pod) for pod in pods])
    for container in CONTAINERS:
        opened = []
        for pod in pods:
            member = by_number[number_of(pod)]
            opened.append(history.open_stream(history.row(_target(member), container)))
            streams[member, container][pod] = opened[-1]
        # Pods start at all hours, so their memory intervals do not all end together.
        born = now - DAY * (1 + numbers * 0.754878 % 1 / 2)
        for at in np.arange(now - 1.5 * DAY, now, _STEP_MINUTES * MINUTE):
            alive = born <= at
            fed, times = np.array(opened)[alive], np.full(alive.sum(), at)
            millis, used_bytes = usage(numbers[alive], fed, container, at)
            if at >= now - DAY - _STEP_MINUTES * MINUTE:
                history.add_cpu(fed, times, millis, minutes=_STEP_MINUTES)
            history.add_memory(fed, times, used_bytes)
    for (member, container), by_pod in streams.items():
        snapshot = history.snapshot(history.row(_target(member), container), by_pod, now=now)
        status, state = codec.encode(snapshot, now=now)
        yield {
            "apiVersion": CHECKPOINT.api_version,
            "kind": CHECKPOINT.name,
            "metadata": {
                "namespace": member.namespace,
                "name": f"{member.vpa_name}-{container}",
                "annotations": {codec.STATE_ANNOTATION: state},
            },
            "spec": {"vpaObjectName": member.vpa_name, "containerName": container},
            "status": status,
        }


def _target(member: Member) -> Ref:
    return Ref(member.namespace, member.kind, member.name)
