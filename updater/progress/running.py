"""The size that a workload's pods run with, which the webhook gives new ones during a stop."""

from updater.snapshot.workload import WorkloadSnapshot
from vpa.model.footprint import footprint
from vpa.model.pin import size_in
from vpa.model.pod import Pod
from vpa.model.resources import CPU, MEMORY, Resources
from vpa.model.state import RunningSize


def review(known: RunningSize | None, workload: WorkloadSnapshot) -> RunningSize | None:
    """It is recorded all the time, so that a stop holds from its first moment, updater or no."""
    template, sizer = workload.template, workload.sizer
    stated = size_in(template) if template else {}
    if workload.stopped and known and known.template != stated:
        return known  # That is how the webhook tells what has been edited.
    alike = {(id(p.actual), p.owner, p.ready): p for p in workload.pods if p.live}.values()

    def rank(pod: Pod) -> tuple[int, ...]:
        """In mid-rollout it is the largest, since no pod may come back with less than it had."""
        own = sizer.template_of(pod)
        current = own is None or size_in(own) == stated
        amounts = (
            footprint(pod.actual, r, s) for r in (MEMORY, CPU) for s in ("requests", "limits")
        )
        return current, not sizer.boosted(pod), *amounts

    pod = max(alike, key=rank, default=None)
    if pod is None or not rank(pod)[0]:
        return known
    size = size_in(pod.actual)
    for name in sizer.boosted(pod):
        earlier = known.size.get(name, Resources()) if known else Resources()
        size[name] = size[name].only([MEMORY]).updated(earlier.only([CPU]))
    return RunningSize(size, stated)
