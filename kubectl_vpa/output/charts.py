"""Inline SVG charts of one resource, in millicores or bytes."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from markupsafe import Markup, escape

from kubectl_vpa.output import terminal
from vpa.model.resources import CPU
from vpa.model.times import DAY, HOUR, MINUTE

# Each is a class in page.css, with a colour and a dash of its own, so that it prints in grey too.
Tone = Literal["usage", "request", "advice", "limit", "change", "setback"]
Point = tuple[float, float]

_WIDTH, _HEIGHT = 440, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 420, 10, 148
_UNDER = _BOTTOM + 17
_NARROWEST_BAR = 2
_MOST_TICKS = 5
_TIME_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY)


@dataclass(frozen=True, slots=True)
class Line:
    """An amount that changes over time."""

    label: str
    tone: Tone
    # Unix time and amount, oldest first. An amount that is NaN leaves a gap.
    points: Sequence[Point]
    # Whether an amount holds until the next, as a request does.
    stepped: bool = False


@dataclass(frozen=True, slots=True)
class Level:
    """An amount that does not change. The legend gives its value."""

    label: str
    tone: Tone
    amount: float


def timeline(
    title: str,
    resource: str,
    lines: Sequence[Line],
    levels: Sequence[Level] = (),
    *,
    reach: float = 0,
) -> Markup:
    """Amounts over time. At least one line must have a point.

    The axis goes up to `reach` at least, which gives charts that are compared one scale.
    """
    start = min(line.points[0][0] for line in lines if line.points)
    end = max(max(line.points[-1][0] for line in lines if line.points), start + 1)
    drawn = [value for line in lines for _, value in line.points if not math.isnan(value)]
    ticks = _ticks(resource, max([reach, *drawn, *(level.amount for level in levels)]))

    def x(at: float) -> float:
        return round(_LEFT + (at - start) / (end - start) * (_RIGHT - _LEFT), 1)

    def y(amount: float) -> float:
        return round(_BOTTOM - amount / ticks[-1] * (_BOTTOM - _TOP), 1)

    shapes = [_path("grid", "".join(f"M{_LEFT} {y(tick):g}H{_RIGHT}" for tick in ticks))]
    shapes.append(_labels("end", ((_LEFT - 6, y(t) + 4, _tick_text(resource, t)) for t in ticks)))
    shapes.append(_labels("middle", ((x(at), _UNDER, text) for at, text in _times(start, end))))
    for line in lines:
        runs = [[(x(at), y(value)) for at, value in run] for run in _runs(_thinned(line))]
        tone = f"{line.tone} area" if line.tone == "usage" else line.tone
        shapes.append(_path(tone, "".join(_trace(run, line) for run in runs)))
    shapes += [_path(each.tone, f"M{_LEFT} {y(each.amount):g}H{_RIGHT}") for each in levels]
    keys = [(line.tone, line.label) for line in lines]
    return _figure(title, shapes, [*keys, *_keys(resource, levels)])


def distribution(
    title: str,
    resource: str,
    label: str,
    bars: Sequence[tuple[float, float, float]],
    levels: Sequence[Level] = (),
) -> Markup:
    """How often each amount was seen. A bar is from, to and a positive weight."""
    highest = max([*(high for _, high, _ in bars), *(level.amount for level in levels)], default=0)
    ticks = _ticks(resource, highest)

    def x(amount: float) -> int:
        return round(_LEFT / 2 + amount / ticks[-1] * (_RIGHT - _LEFT / 2))

    grid = "".join(f"M{x(tick)} {_TOP}V{_BOTTOM}" for tick in ticks)
    shapes = [_path("grid", f"{grid}H{x(0)}")]
    shapes.append(_labels("middle", ((x(t), _UNDER, _tick_text(resource, t)) for t in ticks)))
    shapes.append(_path("usage bars", _outline([(x(a), x(b), weight) for a, b, weight in bars])))
    shapes += [_path(each.tone, f"M{x(each.amount)} {_TOP}V{_BOTTOM}") for each in levels]
    return _figure(title, shapes, [*([("usage", label)] if bars else []), *_keys(resource, levels)])


def _outline(bars: Sequence[tuple[int, int, float]]) -> str:
    """One outline around all bars, to keep a page of many small. The tallest hides the rest."""
    heaviest = max((weight for _, _, weight in bars), default=1)
    tops: dict[int, int] = {}
    for left, right, weight in bars:
        top = _BOTTOM - math.ceil(weight / heaviest * (_BOTTOM - _TOP - 12))
        for x in range(left, max(right, left + _NARROWEST_BAR)):
            tops[x] = min(top, tops.get(x, _BOTTOM))
    edges = sorted({*tops, *(x + 1 for x in tops)})
    steps = (f"H{x}V{tops.get(x, _BOTTOM)}" for x in edges if tops.get(x) != tops.get(x - 1))
    return f"M{min(tops, default=0)} {_BOTTOM}{''.join(steps)}"


def _ticks(resource: str, highest: float) -> list[float]:
    """Round amounts from zero to above the highest."""
    highest = max(highest * 1.04, 4 if resource == CPU else 2**22)
    if resource == CPU:
        steps = (factor * 10**power for power in itertools.count() for factor in (1, 2, 5))
    else:
        steps = (2**power for power in itertools.count())
    step = next(step for step in steps if step * _MOST_TICKS >= highest)
    return [step * count for count in range(math.ceil(highest / step) + 1)]


def _tick_text(resource: str, tick: float) -> str:
    return terminal.amount(resource, tick) if tick else "0"


def _times(start: float, end: float) -> Iterator[tuple[float, str]]:
    least = (end - start) / _MOST_TICKS
    step = next((step for step in _TIME_STEPS if step >= least), math.ceil(least / DAY) * DAY)
    for count in range(math.ceil(start / step), math.floor(end / step) + 1):
        moment = datetime.fromtimestamp(count * step, UTC)
        midnight = count * step % DAY == 0
        yield count * step, f"{moment.day} {moment:%b}" if midnight else f"{moment:%H:%M}"


def _thinned(line: Line) -> Sequence[Point]:
    """No more points than can be seen, and never without a peak."""
    points = line.points
    if line.stepped:
        changes = [new for old, new in itertools.pairwise(points[:-1]) if new[1] != old[1]]
        return [*points[:1], *changes, *points[-1:]]
    size = math.ceil(len(points) / (_RIGHT - _LEFT))
    if size <= 1:
        return points
    return [
        max(points[first : first + size], key=lambda each: -1 if math.isnan(each[1]) else each[1])
        for first in range(0, len(points), size)
    ]


def _runs(points: Sequence[Point]) -> Iterator[list[Point]]:
    for missing, run in itertools.groupby(points, lambda point: math.isnan(point[1])):
        if not missing:
            yield list(run)


def _trace(run: list[Point], line: Line) -> str:
    (left, first), rest = run[0], run[1:]
    joined = "".join(f"H{x:g}V{y:g}" if line.stepped else f"L{x:g} {y:g}" for x, y in rest)
    joined = joined or "h1"  # Else a lone point would not show.
    if line.tone == "usage":
        return f"M{left:g} {_BOTTOM}V{first:g}{joined}V{_BOTTOM}"
    return f"M{left:g} {first:g}{joined}"


def _keys(resource: str, levels: Sequence[Level]) -> Iterator[tuple[str, str]]:
    return (
        (each.tone, f"{each.label} {terminal.amount(resource, each.amount)}") for each in levels
    )


def _path(classes: str, steps: str) -> str:
    return f'<path class="{classes}" d="{steps}"/>'


def _labels(anchor: str, labels: Iterable[tuple[float, float, str]]) -> str:
    texts = "".join(f'<text x="{x:g}" y="{y:g}">{text}</text>' for x, y, text in labels)
    return f'<g class="{anchor}">{texts}</g>'


def _figure(title: str, shapes: Iterable[str], keys: Sequence[tuple[str, str]]) -> Markup:
    """Titles and labels are the only text from outside, and are escaped here."""
    legend = "".join(f'<span class="key {tone}">{escape(label)}</span>' for tone, label in keys)
    spoken = escape(f"{title}: {', '.join(label for _, label in keys)}")
    return Markup(
        f'<figure class="chart"><figcaption><b>{escape(title)}</b>{legend}</figcaption>'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{spoken}">'
        f"{''.join(shapes)}</svg></figure>"
    )
