"""CPU peaks by the minute. History has only each step's mean, which hides bursts."""

from collections.abc import Mapping, Sequence

from kubectl_vpa.report.targets import TargetWorkload
from recommender.sources.prometheus.grid import Grid
from recommender.sources.prometheus.loader import HistoryLoader
from vpa.model.reference import Ref
from vpa.model.resources import CPU, MOST_AMOUNT
from vpa.model.times import MINUTE
from vpa.prometheus.promql import LOOKBACK_SECONDS, among, equal, highest, in_lists

# In millicores, by workload and container.
Peaks = dict[tuple[Ref, str], float]


async def read_cpu_peaks(
    loader: HistoryLoader,
    targets: Sequence[TargetWorkload],
    workloads_of: Mapping[str, Sequence[Ref]],
    grid: Grid,
) -> Peaks:
    """For those workloads of one namespace that have a CPU limit. Raises SourceError."""
    schema, limited = loader.schema, {each.ref for each in targets if _has_cpu_limit(each)}
    pods = [pod for pod, refs in workloads_of.items() if limited.intersection(refs)]
    by, peaks = (schema.pod, schema.container), Peaks()
    for some in in_lists(pods):
        which = equal(schema.namespace, targets[0].ref.namespace), among(schema.pod, some)
        rate = f"irate({schema.cpu.where(*which).over(2 * LOOKBACK_SECONDS)})"
        for piece in grid.pieces():
            # A subquery's steps are on the clock, so the time of asking does not move them.
            query = highest(by, f"max_over_time({rate}[{piece.seconds}s:{MINUTE:.0f}s])")
            for each in await loader.connection.instant(query, piece.end):
                pod, container = (each.labels.get(name, "") for name in by)
                # Rounded, since rates are a hair off.
                millis = round(min(float(each.values.max(initial=0)) * 1000, MOST_AMOUNT), 3)
                for ref in workloads_of.get(pod, ()):
                    peaks[ref, container] = max(millis, peaks.get((ref, container), 0))
    return peaks


def _has_cpu_limit(target: TargetWorkload) -> bool:
    template = target.workload.template if target.workload else None
    specs = [*([template] if template else []), *(pod.spec for pod in target.pods)]
    return any(CPU in each.resources.limits for spec in specs for each in spec.lasting)
