"""CPU time for 20,000 containers to take 200,000 samples and give all their recommendations.

Run with `python -m bench.histograms`. It fails if that misses the target. Finding each sample's
container by its pod's name comes before, and is shown beside it.
"""

import gc
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from recommender.flags import Flags
from recommender.history.samples import Reading, as_samples
from recommender.history.tracker import PodTracker
from recommender.recommend.recommendations import RecommendationRequest, recommend
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Container, Pod, PodSpec
from vpa.model.reference import Ref

WORKLOADS, REPLICAS, CONTAINERS = 10_000, 10, ("app", "proxy")
PASSES = 5
TARGET_SECONDS = 0.5
START = 1_800_000_000.0

timings: defaultdict[str, list[float]] = defaultdict(list)


@contextmanager
def timed(step: str) -> Iterator[None]:
    gc.collect()  # Or the step would pay for the garbage that preparing it left.
    started = time.process_time()
    yield
    timings[step].append(time.process_time() - started)


def fleet() -> Iterator[tuple[Pod, tuple[Ref, ...]]]:
    spec = PodSpec(tuple(map(Container, CONTAINERS)))
    for number in range(WORKLOADS):
        ref = Ref(f"team-{number % 100}", "Deployment", f"web-{number}")
        for replica in range(REPLICAS):
            yield Pod(ref.namespace, f"{ref.name}-{replica}", "", spec, spec), (ref,)


def usage(random: np.random.Generator, count: int) -> list[list[float]]:
    """Millicores and bytes. Workloads differ a thousandfold, and their replicas by a fifth."""
    size = np.repeat(np.geomspace(1, 1000, WORKLOADS), count // WORKLOADS)
    return [np.ceil(size * random.uniform(0.8, 1.2, count) * unit).tolist() for unit in (10, 3e7)]


def main() -> int:
    flags, random, pods = Flags(), np.random.default_rng(1), list(fleet())
    strategies, post = flags.strategies(), flags.post_processing()
    tracker, bare = PodTracker(flags.empty_history()), flags.empty_history()
    for pod, workloads in pods:
        tracker.attach(pod, workloads)
    requests = [
        RecommendationRequest(Autoscaler(ref.namespace, ref.name, target=ref), rows)
        for ref, rows in tracker.history.rows.items()
    ]
    keys = [(pod, refs[0], name) for pod, refs in pods for name in CONTAINERS]
    streams = np.array([bare.open_stream(bare.row(ref, name)) for _, ref, name in keys])
    rows = np.unique(bare.rows_of(streams))

    for number in range(PASSES):
        now = START + 60 * number
        millis, used = usage(random, len(keys))
        times, cpu, memory = np.full(len(keys), now), np.array(millis), np.array(used)
        with timed("add samples"):
            bare.add_cpu(streams, times, cpu)
            bare.add_memory(streams, times, memory)

        readings = [
            Reading(pod.namespace, pod.name, name, now, *amounts)
            for (pod, _, name), *amounts in zip(keys, millis, used, strict=True)
        ]
        with timed("add samples by pod name"):
            tracker.add_usage(as_samples(readings))
        with timed("advise"):
            advice = recommend(requests, tracker.history, strategies, post, now=now)
        assert sum(map(len, advice)) == len(rows)

    print(f"{len(rows):,} containers, {len(keys):,} samples; CPU s, median of {PASSES} passes")
    medians = {step: statistics.median(seconds) for step, seconds in timings.items()}
    for step, seconds in medians.items():
        print(f"  {step:32}{seconds:.3f}")
    total, by_name = (medians[step] + medians["advise"] for step in medians if step != "advise")
    print(f"  {'add samples and advise':32}{total:.3f}  (target: under {TARGET_SECONDS})")
    print(f"  {'the same, by pod name':32}{by_name:.3f}")
    return int(total >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
