"""A histogram, drawn with block characters."""

import math

from rich.text import Text

from kubectl_vpa.explain.document import Bucket
from kubectl_vpa.output.terminal import amount

_BLOCKS = " ▁▂▃▄▅▆▇█"
_PLAIN = " ....:::#"
_HEIGHT = 4
_SEEN = 1e-9
# Whatever lies beyond this share would flatten the rest into one column.
_SHOWN_SHARE = 0.999


def chart(
    resource: str, buckets: list[Bucket], marks: dict[str, int], *, width: int, plain: bool
) -> list[Text]:
    """Bars over a linear axis from 0, with each mark's name under its place."""
    reach = 1.05 * max(_end_of_bulk(buckets), *marks.values(), 1)
    columns = [
        _share_between(buckets, reach * n / width, reach * (n + 1) / width) for n in range(width)
    ]
    blocks, eighths = _PLAIN if plain else _BLOCKS, len(_BLOCKS) - 1
    tallest = max(*columns, _SEEN)
    # Rounded up, so that a rare spike still shows.
    heights = [math.ceil(_HEIGHT * eighths * each / tallest - _SEEN) for each in columns]
    lines = [
        Text(
            "".join(blocks[min(max(h - row * eighths, 0), eighths)] for h in heights).rstrip(),
            "blue",
        )
        for row in reversed(range(_HEIGHT))
    ]
    places = {name: min(int(value / reach * width), width - 1) for name, value in marks.items()}
    rule, tick = "-+" if plain else "─┬"
    axis = "".join(tick if n in places.values() else rule for n in range(width))
    lines.append(Text(f"{axis} {amount(resource, reach)}", "dim"))
    labels = [(place, f"{name} {amount(resource, marks[name])}") for name, place in places.items()]
    return lines + _labelled(labels, width)


def _end_of_bulk(buckets: list[Bucket]) -> float:
    total = 0.0
    for bucket in buckets:
        total += bucket.share
        if total >= _SHOWN_SHARE:
            return bucket.end
    return buckets[-1].end


def _share_between(buckets: list[Bucket], start: float, end: float) -> float:
    return sum(
        each.share * overlap / (each.end - each.start)
        for each in buckets
        if (overlap := min(end, each.end) - max(start, each.start)) > 0
    )


def _labelled(labels: list[tuple[int, str]], width: int) -> list[Text]:
    """Each on the first line where it is clear of the others, with a caret at its place."""
    lines: list[str] = []
    for place, label in sorted(labels):
        fits = place + len(label) + 2 <= width + 6 or place <= len(label)
        start, drawn = (place, f"^ {label}") if fits else (place - len(label) - 1, f"{label} ^")
        row = next((n for n, line in enumerate(lines) if len(line) < start), len(lines))
        if row == len(lines):
            lines.append("")
        lines[row] = lines[row].ljust(start) + drawn
    return [Text(line) for line in lines]
