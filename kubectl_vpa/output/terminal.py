"""Writing for people. Text from the cluster stays text: it is never markup or an escape code."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

import click
from rich.console import Console, JustifyMethod
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from vpa.model.quantity import Quantity
from vpa.model.resources import CPU, amount_of
from vpa.model.times import DAY, HOUR, MINUTE

# Control codes, and the marks that break or reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_BYTE_UNITS = ("", "Ki", "Mi", "Gi", "Ti", "Pi")
# Wide enough that no line is wrapped on its way to grep.
_PIPE_WIDTH = 1000


def clean(value: object) -> str:
    """One line, with whatever a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def text(value: object, style: str = "") -> Text:
    return Text(clean(value), style)


class _Console(Console):
    """A console that reads no markup, and pads no lines."""

    def render_str(self, text: str, **options: Any) -> Text:
        """Every plain string comes through here, so one that nobody cleaned is safe too."""
        return Text("\n".join(map(clean, text.split("\n"))), options.get("style") or "")

    def _render_buffer(self, buffer: Iterable[Segment]) -> str:
        """Tables pad each line to their width, which is a nuisance in a file or a paste."""
        return re.sub(r" +$", "", super()._render_buffer(buffer), flags=re.MULTILINE)


def console(*, stderr: bool = False) -> Console:
    """Colour only on a terminal, and not under NO_COLOR. Style with `text`; there is no markup."""
    stream = sys.stderr if stderr else sys.stdout
    if stream.encoding.lower() != "utf-8" and hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    terminal = stream.isatty()
    return _Console(
        stderr=stderr, force_terminal=terminal, width=None if terminal else _PIPE_WIDTH, emoji=False
    )


def table(*headers: str, right: Iterable[str] = ()) -> Table:
    """Columns as kubectl prints them. Those named in `right` hold numbers."""
    grid = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    numbers = set(right)
    for header in headers:
        side: JustifyMethod = "right" if header in numbers else "left"
        grid.add_column(header, justify=side, overflow="fold")
    return grid


def note(message: object) -> None:
    """On stderr, so that stdout holds the answer and nothing else."""
    click.echo(f"vpa: {clean(message)}", err=True)


def print_json(document: object) -> None:
    # In ASCII, which leaves no control code as it is.
    click.echo(json.dumps(document, indent=2))


def amount(resource: str, value: Quantity | float | None) -> str:
    """A quantity, or millicores or bytes, to about three digits: 250m, 1.25, 300Mi, 1.5Gi."""
    if value is None:
        return "none"
    number = float(amount_of(resource, value) if isinstance(value, Quantity) else value)
    if resource == CPU:
        return f"{round(number)}m" if abs(round(number)) < 1000 else _digits(number / 1000)
    steps = 0
    while abs(round(number)) >= 1024 and steps < len(_BYTE_UNITS) - 1:
        number, steps = number / 1024, steps + 1
    return _digits(number) + _BYTE_UNITS[steps]


def span(seconds: float) -> str:
    """In its largest unit that gives two or more: 45s, 90m, 36h, 8d."""
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if abs(seconds) >= 2 * size:
            return f"{round(seconds / size)}{unit}"
    return f"{round(seconds)}s"


def count(number: int, noun: str) -> str:
    """1 pod, or 1,000 pods."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _digits(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 100 else f"{number:.3g}"
