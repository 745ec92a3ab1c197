"""What has been saved, in each of the report's formats."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from kubectl_vpa.output import terminal
from kubectl_vpa.output.html import render
from kubectl_vpa.report import words
from kubectl_vpa.report.findings.rows import Prices
from kubectl_vpa.report.formats.markdown import escaped, markdown_table
from kubectl_vpa.report.formats.spreadsheet import inert
from kubectl_vpa.report.formats.table import aligned, fits, wrapped
from kubectl_vpa.report.realised.figures import Line, Saved
from vpa.model.times import format_instant

METHOD = (
    "Saved is what the pods' templates requested, less what the pods did; negative is growth. "
    "The updater looks once a pass, and what it saw is taken to hold until its next look. "
    "Kills are those that pods showed then, whatever caused them."
)


@dataclass(frozen=True, slots=True)
class Realised:
    """The whole report."""

    at: int
    start: int
    cluster: str
    # Empty for all of them.
    namespace: str
    selector: str
    prices: Prices | None
    lines: Sequence[Line]
    total: Saved
    notes: Sequence[str]


def print_table(report: Realised) -> None:
    headings, rows = _grid(report)
    first = 1 if report.namespace else 0
    console, figures = terminal.console(), headings[3:]
    lines = list(aligned(headings[first:], [each[first:] for each in rows], figures))
    if not fits(lines, console.width):
        # A line for each workload's name, and one for its figures.
        top, heading, *rest = aligned(["", *figures], [["", *each[3:]] for each in rows], figures)
        lines = [top, heading]
        for cells, line in zip(rows, rest, strict=True):
            title = f"{' '.join(cells[first:2])}, since {cells[2]}"
            lines += [*wrapped([title], console.width), line]
    console.print(*lines, sep="\n", soft_wrap=True)
    console.print("", *_remarks(report), terminal.text(_summary(report), "bold"), METHOD, sep="\n")


def _document(report: Realised) -> dict[str, Any]:
    prices = report.prices
    return {
        "version": 1,
        "generatedAt": format_instant(report.at),
        "cluster": report.cluster or None,
        "since": format_instant(report.start),
        "prices": prices
        and {
            "coreHour": prices.core_hour,
            "gibHour": prices.gib_hour,
            "currency": prices.currency or None,
        },
        "notes": list(report.notes),
        "total": _figures(report.total, prices),
        "workloads": [_workload(each, prices) for each in report.lines],
    }


def _workload(line: Line, prices: Prices | None) -> dict[str, Any]:
    return {
        "namespace": line.workload.namespace,
        "kind": line.workload.kind,
        "workload": line.workload.name,
        "since": None if line.since is None else format_instant(line.since),
        "until": None if line.until is None else format_instant(line.until),
        **_figures(line.saved, prices),
        "remark": "; ".join(line.remarks) or None,
    }


def _figures(saved: Saved, prices: Prices | None) -> dict[str, float | None]:
    money = saved.money(prices)
    return {
        "coreHours": saved.core_hours and round(saved.core_hours, 3),
        "gibHours": saved.gib_hours and round(saved.gib_hours, 3),
        "money": money and round(money, 2),
        "oomKills": saved.oom_kills,
        "rollbacks": saved.rollbacks,
    }


def _as_csv(report: Realised) -> str:
    text, rows = io.StringIO(), _document(report)["workloads"]
    lines = [*rows[:1], *(map(inert, each.values()) for each in rows)]
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


def _as_markdown(report: Realised) -> str:
    lines = ["# Realised savings", "", escaped(_scope(report))]
    if report.lines:
        headings, rows = _grid(report)
        lines += ["", escaped(_summary(report)), ""]
        lines += [*markdown_table(headings, rows, headings[3:]), "", METHOD]
    if notes := [*_remarks(report), *report.notes]:
        lines += ["", *(f"- Note: {escaped(note)}" for note in notes)]
    return "\n".join([*lines, ""])


def _as_html(report: Realised) -> str:
    return render(
        "kubectl_vpa.report",
        "realised.html",
        report=report,
        scope=_scope(report),
        columns=lambda saved: _columns(saved, report.prices),
        minute=_minute,
        method=METHOD,
    )


FORMATS: dict[str, Callable[[Realised], str]] = {
    "json": lambda report: json.dumps(_document(report), indent=2) + "\n",
    "yaml": lambda report: yaml.safe_dump(_document(report), sort_keys=False),
    "csv": _as_csv,
    "markdown": _as_markdown,
    "html": _as_html,
}


def _columns(saved: Saved, prices: Prices | None) -> list[tuple[str, float | None, str]]:
    """Each figure's heading, value and text."""
    money = saved.money(prices)
    return [
        *([("Money saved", money, words.money(money, prices))] if prices else []),
        ("Core-hours saved", saved.core_hours, _number(saved.core_hours)),
        ("GiB-hours saved", saved.gib_hours, _number(saved.gib_hours)),
        ("OOM kills", saved.oom_kills, _number(saved.oom_kills)),
        ("Rollbacks", saved.rollbacks, _number(saved.rollbacks)),
    ]


def _grid(report: Realised) -> tuple[list[str], list[list[str]]]:
    """Headings and cells. All but the first three columns hold numbers."""
    headings = [heading for heading, *_ in _columns(report.total, report.prices)]
    return ["Namespace", "Workload", "Since", *headings], [
        [
            each.workload.namespace,
            f"{each.workload.kind}/{each.workload.name}",
            _minute(each.since),
            *(text for *_, text in _columns(each.saved, report.prices)),
        ]
        for each in report.lines
    ]


def _scope(report: Realised) -> str:
    where = f"Namespace {report.namespace}" if report.namespace else "All namespaces"
    labels = f" with {report.selector}" if report.selector else ""
    cluster = f"Cluster {report.cluster}. " if report.cluster else ""
    return f"{cluster}{where}{labels}, from {_minute(report.start)} to {_minute(report.at)} UTC."


def _summary(report: Realised) -> str:
    figures = (f"{heading}: {text}." for heading, _, text in _columns(report.total, report.prices))
    since = min((each.since for each in report.lines if each.since), default=report.start)
    return f"In all, since {_minute(since)} UTC. {' '.join(figures)}"


def _remarks(report: Realised) -> list[str]:
    """A line for each, since one cause may give every workload the same."""
    whose: dict[str, list[Line]] = {}
    for line in report.lines:
        for remark in line.remarks:
            whose.setdefault(remark, []).append(line)
    return [
        f"{first.workload}{f' and {len(rest):,} more' if rest else ''}: {remark}"
        for remark, (first, *rest) in whose.items()
    ]


def _minute(at: int | None) -> str:
    return words.UNKNOWN if at is None else format_instant(at)[:16].replace("T", " ")


def _number(value: float | None) -> str:
    if value is None:
        return words.UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 1) or 0:g}"
