"""Which peaks a record should have, and when that is worth a write."""

from collections.abc import Iterable, Mapping

from vpa.model.footprint import amount_in
from vpa.model.pod import PodSpec
from vpa.model.resources import MEMORY, MIB

# Bytes, by container.
Peaks = Mapping[str, int]

# Which rounds up by 3% at most.
_SIGNIFICANT_BITS = 6
_LEAST_FALL = 0.05


def risen(used: Peaks, stored: Peaks) -> list[str]:
    return [name for name, size in used.items() if size > stored.get(name, 0)]


def has_fallen(used: Peaks, stored: Peaks) -> bool:
    return any(
        _rounded_up(used.get(name, 0)) < size * (1 - _LEAST_FALL) for name, size in stored.items()
    )


def to_store(used: Peaks, specs: Iterable[PodSpec]) -> dict[str, int]:
    """Rounded up, but not past a limit in `specs`, which would then seem to have been too low."""
    peaks = {name: _rounded_up(size) for name, size in used.items()}
    for container in (container for spec in specs for container in spec.lasting):
        name, limit = container.name, amount_in(container.resources.limits, MEMORY)
        if name in used and used[name] <= limit:
            peaks[name] = min(peaks[name], limit)
    return peaks


def _rounded_up(size: int) -> int:
    step = max(MIB, 1 << max(size.bit_length() - _SIGNIFICANT_BITS, 0))
    return -(-size // step) * step
