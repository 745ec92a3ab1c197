"""Six weeks of loads that a strategy can get wrong, in five-minute steps from a Monday."""

import numpy as np

from kubectl_vpa.simulate.traces.trace import on_a_grid
from vpa.model.times import DAY, HOUR, MINUTE

GIB = 2**30
STEP = 5 * MINUTE
TIMES = np.arange(0, 42 * DAY, STEP)


def on(days, hour, hours):
    """Days of the week, from 0."""
    return np.isin(TIMES // DAY % 7, days) & ((TIMES - hour * HOUR) % DAY < hours * HOUR)


def every(minutes, lasting):
    return TIMES % (minutes * MINUTE) < lasting * MINUTE


def now_and_then(times, seed):
    starts = np.random.default_rng(seed).integers(300, len(TIMES), times)
    return np.isin(np.arange(len(TIMES)), starts[:, None] + np.arange(6))


def either(when, high, low):
    return np.where(when, high, low)


DAILY = range(7)
NOISE = np.random.default_rng(3).uniform(0.85, 1, len(TIMES))
# By name: cores, and GiB.
MEMORY_LOADS = {
    "two nights a week": (1, either(on([0, 3], 22, 2), 4, 1)),
    "two nights, and noise": (1, either(on([0, 3], 22, 2), 4, NOISE)),
    "one night a week": (1, either(on([2], 1, 1), 3, 1)),
    "weekends": (1, either(on([5, 6], 10, 6), 2, 1)),
    "14% more once a week": (1, either(on([3], 3, 1), 4 * 1.14, 4)),
    "12% more once a week, large": (1, either(on([5], 14, 2), 32 * 1.12, 32)),
    "now and then 8% more": (1, either(now_and_then(8, 1), 16 * 1.08, 16)),
    "now and then 13% more": (1, either(now_and_then(8, 2), 8 * 1.13, 8)),
    "every ten days": (1, either((TIMES + 5 * DAY) % (10 * DAY) < HOUR, 6 * 1.14, 6)),
}
CPU_LOADS = {
    "10 minutes of each hour": (either(every(60, 10), 2, 0.2), 1),
    "5 minutes of each half hour": (either(every(30, 5), 1, 0.05), 1),
    "half an hour in four": (either(every(240, 30), 4, 0.5), 1),
    "20 minutes in 90": (either(every(90, 20), 8, 1), 1),
    "10 minutes in two hours": (either(every(120, 10), 2, 0.2), 1),
    "20 minutes in three hours": (either(every(180, 20), 1, 0.02), 1),
    "one hour in three": (either(every(180, 60), 2, 0.2), 1),
    "each morning": (either(on(DAILY, 9, 8), 2, 0.2), 1),
    "each morning at 8:20": (either(on(DAILY, 8 + 1 / 3, 9), 6, 0.3), 1),
    "working days": (either(on(range(5), 9, 8), 2, 0.2), 1),
}


def trace_of(loads, days=42):
    """Each has 1% of noise, which is the same in every run."""
    times, random = TIMES[days * DAY > TIMES], np.random.default_rng(0)
    cores, gibibytes = (
        np.concatenate(
            [np.broadcast_to(load[side], TIMES.shape)[: len(times)] for load in loads.values()]
        )
        * random.uniform(0.99, 1, len(loads) * len(times))
        for side in (0, 1)
    )
    workloads = np.repeat(range(len(loads)), len(times))
    return on_a_grid(
        "loads", list(loads), workloads, np.tile(times, len(loads)), cores, gibibytes * GIB
    )
