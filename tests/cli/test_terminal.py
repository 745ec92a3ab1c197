import io
import sys

import pytest

from kubectl_vpa.explain.chart import chart
from kubectl_vpa.explain.document import Bucket
from kubectl_vpa.output.terminal import amount, console, span, table, text
from vpa.model.quantity import parse_quantity

HOSTILE = "[red]:smile:\x1b]0;x\x07\x9b2J\r\u202e"
SPELLED = r"[red]:smile:\x1b]0;x\x07\x9b2J\r\u202e"


def printed(monkeypatch, thing, *, terminal, encoding="utf-8", **env):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stdout", stream)
    for name, value in ({"NO_COLOR": "", "TERM": "xterm", "COLUMNS": "100"} | env).items():
        monkeypatch.setenv(name, value)
    console().print(thing)
    stream.flush()
    return stream.buffer.getvalue().decode()


def test_text_stays_text(monkeypatch):
    grid = table("")
    grid.add_row(HOSTILE)
    for thing in (HOSTILE, text(HOSTILE), grid):
        assert printed(monkeypatch, thing, terminal=True) == f"{SPELLED}\n"


@pytest.mark.parametrize(
    "terminal, env, coloured",
    [(True, {}, True), (False, {}, False), (True, {"NO_COLOR": "1"}, False)],
)
def test_colour(monkeypatch, terminal, env, coloured):
    assert (
        "\x1b[31m" in printed(monkeypatch, text("a", "red"), terminal=terminal, **env)
    ) is coloured


def test_a_terminal_without_unicode(monkeypatch):
    assert printed(monkeypatch, "caf\u00e9", terminal=False, encoding="ascii") == "caf?\n"


@pytest.mark.parametrize(
    "resource, given, shown",
    [
        ("cpu", "0", "0m"),
        ("cpu", "999m", "999m"),
        ("cpu", "1253m", "1.25"),
        ("cpu", "128", "128"),
        ("memory", "262144k", "250Mi"),
        ("memory", "1073741000", "1Gi"),
        ("memory", "1536Mi", "1.5Gi"),
        ("memory", "512", "512"),
    ],
)
def test_amounts(resource, given, shown):
    assert amount(resource, parse_quantity(given)) == shown


def test_spans():
    assert [span(each) for each in (45, 5400, 36 * 3600, 8 * 86400)] == ["45s", "90m", "36h", "8d"]


def test_a_rare_spike_shows_and_marks_do_not_collide():
    buckets = [Bucket(0, 105, 0.998), Bucket(840, 945, 0.002)]
    lines = chart("cpu", buckets, {"p90": 110, "a": 220, "b": 1000}, width=10, plain=False)
    assert [line.plain for line in lines] == [
        "█",
        "█",
        "█",
        "█       ▁",
        "─┬┬──────┬ 1.05",
        " ^ p90 110m",
        "  ^ a 220m",
        "         ^ b 1",
    ]
