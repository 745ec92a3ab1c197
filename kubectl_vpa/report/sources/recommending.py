"""Advice from a history, by the recommender's own arithmetic."""

from msgspec import structs

from kubectl_vpa.report.targets import TargetWorkload
from recommender.history.history import History
from recommender.recommend.minimums import first_stated, lowest_requests, requests_in
from recommender.recommend.recommendations import RecommendationRequest, recommend, resizes_in_place
from vpa.model.status import Recommendation, Status


def follows_the_hour(target: TargetWorkload) -> bool:
    adaptive = target.advice_settings.strategy == "adaptive"
    return adaptive and resizes_in_place(target.vpa, target.pods, target.containers)


def advice_from(
    history: History, targets: list[TargetWorkload], *, lasting: bool, now: float
) -> list[dict[str, Recommendation]]:
    """For workloads of one recommender. `lasting` advice does not follow the time of day."""
    if not targets:
        return []
    requests = []
    for target in targets:
        # A VPA's policy counts, but not its status, which would fill in where history is missing.
        vpa = structs.replace(target.vpa, status=Status())
        known = history.containers(target.history_key)
        names = target.containers if target.live_pods else _recent(target, history)
        rows = {n: known[n] for n in names if n in known and not vpa.policy_for(n).off}
        in_place = not lasting and resizes_in_place(vpa, target.pods, rows)
        template = target.workload.template if target.workload else None
        enough = {
            name: first_stated(requests_in(template, name), lowest_requests(target.live_pods, name))
            for name in rows
        }
        requests.append(
            RecommendationRequest(
                vpa, rows, settings=target.advice_settings, in_place=in_place, enough=enough
            )
        )
    flags = targets[0].tuning
    return recommend(requests, history, flags.strategies(), flags.post_processing(), now=now)


def _recent(target: TargetWorkload, history: History) -> list[str]:
    """With no pod to show which sidecars are injected, the last run in the history does."""
    rows = history.containers(target.history_key)
    ends = {name: history.facts["last_at"][row] for name, row in rows.items()}
    last = [name for name, end in ends.items() if end == max(ends.values())]
    return list(dict.fromkeys([*target.containers, *last]))
