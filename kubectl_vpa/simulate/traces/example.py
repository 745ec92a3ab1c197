"""A small made-up trace, for trying `vpa simulate` without any history at hand."""

import numpy as np

from kubectl_vpa.simulate.traces.trace import Trace, on_a_grid
from vpa.model.resources import MIB
from vpa.model.times import DAY, HOUR, MINUTE

_MONDAY = 1_767_571_200.0
_STEP = 5 * MINUTE
_DAYS = 9


def example() -> Trace:
    random = np.random.default_rng(1)
    elapsed = np.arange(0, _DAYS * DAY, _STEP)
    hour, weekday = elapsed % DAY / HOUR, elapsed // DAY % 7 < 5
    daylight = np.sin((hour - 8) / 24 * 2 * np.pi) / 2 + 0.5
    office, night = weekday & (hour >= 9) & (hour < 17), (hour >= 2) & (hour < 4)
    # Cores, and MiB.
    shapes = {
        "shop": (0.4 + 1.6 * daylight, 900 + 300 * daylight),
        "office-hours": (0.2 + 1.8 * office, 600 + 700 * office),
        "nightly-batch": (0.05 + 3 * night, 300 + 1700 * night),
        "growing-cache": (0.3 + 0 * hour, 2000 + 150 * elapsed / DAY),
    }
    cores, mebibytes = (np.concatenate(each) for each in zip(*shapes.values(), strict=True))
    return on_a_grid(
        "a generated example, not real usage",
        list(shapes),
        np.repeat(np.arange(len(shapes)), len(elapsed)),
        np.tile(_MONDAY + elapsed, len(shapes)),
        cores * random.normal(1, 0.04, len(cores)),
        mebibytes * MIB * random.normal(1, 0.01, len(cores)),
    )
