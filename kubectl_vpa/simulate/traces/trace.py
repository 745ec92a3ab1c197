"""Usage history on an even grid, whatever it was read from."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from recommender.history.table import Bools, Floats, Ints
from vpa.model.times import DAY, MINUTE
from vpa.runtime.errors import FatalError

WARM_UP_SECONDS = DAY

_MOST_CELLS = 50_000_000


@dataclass(frozen=True, slots=True)
class Trace:
    """Workloads are independent, so each one's steps are counted from its own first sample."""

    source: str
    names: list[str]
    step_seconds: float
    # For each step that any workload has, the seconds since the first.
    elapsed: Floats
    # By step and workload: when the sample began. NaN where there is none.
    stamps: Floats
    # By resource, step and workload: millicores and bytes. NaN likewise.
    usage: Floats

    @property
    def scored(self) -> Bools:
        """By step and workload."""
        return np.isfinite(self.stamps) & (self.elapsed >= WARM_UP_SECONDS)[:, None]

    def half(self, which: str) -> "Trace":
        """To tune on one and test on the other. A workload's half depends on its name alone."""
        odd = which == "odd"
        kept = [hashlib.sha256(name.encode()).digest()[-1] % 2 == odd for name in self.names]
        return replace(
            self,
            source=f"{self.source}, {which} half",
            names=[name for name, keep in zip(self.names, kept, strict=True) if keep],
            stamps=self.stamps[:, kept],
            usage=self.usage[:, :, kept],
        )


def on_a_grid(
    source: str, names: list[str], workloads: Ints, times: Floats, cores: Floats, used: Floats
) -> Trace:
    """From samples in any order. Those that share a step give their mean CPU and peak memory."""
    columns = np.argsort(np.argsort(names))[workloads]
    order = np.lexsort((times, columns))
    columns, times, cores, used = columns[order], times[order], cores[order], used[order]
    apart = np.diff(times)[np.diff(columns) == 0]
    # The recommender looks once a minute, so nothing finer could change a decision.
    step = max(float(np.rint(np.median(apart[apart > 0]))), MINUTE) if apart.any() else MINUTE
    starts = times[np.searchsorted(columns, columns)]
    # A little early is the scrape's jitter.
    counts, steps = np.unique(np.floor((times - starts) / step + 0.2), return_inverse=True)
    shape = len(counts), len(names)
    if shape[0] * shape[1] > _MOST_CELLS:
        raise FatalError(
            f"{source}: {shape[1]} workloads over {shape[0]} steps are too many to replay at once; "
            "take fewer workloads, fewer days or a longer step"
        )
    cells, size = steps * len(names) + columns, shape[0] * shape[1]
    stamps, memory = np.full((2, size), np.nan)
    np.fmin.at(stamps, cells, times)
    np.fmax.at(memory, cells, np.ceil(used))
    with np.errstate(invalid="ignore"):
        cpu = np.bincount(cells, np.nan_to_num(cores), size) / np.bincount(cells, cores >= 0, size)
    # Whole millicores, as live samples are. Rounded first, since 0.007 * 1000 is a hair over 7.
    usage = np.stack([np.ceil(np.round(cpu * 1000, 3)), memory]).reshape(2, *shape)
    return Trace(source, sorted(names), step, counts * step, stamps.reshape(shape), usage)
