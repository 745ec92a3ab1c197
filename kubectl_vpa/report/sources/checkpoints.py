"""What checkpoints add to the VPAs' statuses: usage, kills, and `adaptive`'s all-day advice."""

from contextlib import suppress

from msgspec import structs

from kubectl_vpa.report.sources.recommending import advice_from, follows_the_hour
from kubectl_vpa.report.sources.usage import add_history, with_saved_peaks
from kubectl_vpa.report.targets import Source, TargetWorkload, by_recommender
from recommender.checkpoints import codec
from recommender.checkpoints.store import Store
from recommender.history.history import History
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.model.resources import CPU, MEMORY, ResourceList
from vpa.model.status import Recommendation

# By the namespace and the name of their VPA.
_Checkpoints = dict[tuple[str, str], list[codec.Checkpoint]]


async def add_checkpoints(
    targets: list[TargetWorkload], cluster: Cluster, *, now: float
) -> list[str]:
    """Gives the cause if they cannot be read."""
    found: _Checkpoints = {}
    causes = []
    try:
        async for each in Store(cluster).read():
            found.setdefault((each.metadata.namespace, each.spec.vpa_object_name), []).append(each)
    except ApiError as error:
        causes.append(f"cannot read checkpoints ({error})")
    for theirs in by_recommender(targets):
        _add(theirs, found, now=now)
    return causes


def _add(targets: list[TargetWorkload], checkpoints: _Checkpoints, *, now: float) -> None:
    history, loaded = targets[0].tuning.empty_history(), []
    for target in targets:
        for checkpoint in checkpoints.get((target.vpa.namespace, target.vpa.name), ()):
            with suppress(ValueError):  # Live usage stands in for it.
                saved = codec.decode(checkpoint, history, now=now).snapshot
                name = checkpoint.spec.container_name
                history.merge(history.row(target.history_key, name), saved)
                loaded.append((target, name, saved))
    add_history(targets, history, Source.CHECKPOINT, now=now)
    for target, name, saved in loaded:
        if usage := target.usage.get((name, MEMORY)):
            target.usage[name, MEMORY] = with_saved_peaks(usage, saved)
    _add_lasting_advice(list(filter(follows_the_hour, targets)), history, now=now)


def _add_lasting_advice(targets: list[TargetWorkload], history: History, *, now: float) -> None:
    answers = advice_from(history, targets, lasting=True, now=now)
    for target, all_day in zip(targets, answers, strict=True):
        target.lasting_advice = {
            name: _lasting(advice, all_day.get(name, Recommendation()))
            for name, advice in target.vpa.status.advice.items()
        }


def _lasting(hourly: Recommendation, all_day: Recommendation) -> Recommendation:
    """Without a checkpoint, only the status's memory is left."""

    def merged(of_the_hour: ResourceList, of_the_day: ResourceList) -> ResourceList:
        return {**{name: each for name, each in of_the_hour.items() if name != CPU}, **of_the_day}

    return Recommendation(*map(merged, structs.astuple(hourly), structs.astuple(all_day)))
