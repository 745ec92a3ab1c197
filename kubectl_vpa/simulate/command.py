"""`vpa simulate`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

import click
from rich.progress import Progress

from kubectl_vpa.output import terminal
from kubectl_vpa.simulate.replay import Replay
from kubectl_vpa.simulate.rules import GUARDS, Rules
from kubectl_vpa.simulate.scores import ReplayResult, sums_of
from kubectl_vpa.simulate.summary import Summary
from kubectl_vpa.simulate.traces.columns import Chosen, parse_columns
from kubectl_vpa.simulate.traces.csv_files import read_trace, write_decisions
from kubectl_vpa.simulate.traces.example import example
from kubectl_vpa.simulate.traces.trace import Trace
from kubectl_vpa.simulate.variants import USUAL, VARIANTS
from recommender.flags import Flags
from updater.flags import Flags as UpdaterFlags
from vpa.runtime.clock import Clock
from vpa.runtime.errors import FatalError, UsageError
from vpa.runtime.flags import FlagSet, HelpWanted, parse_flags
from vpa.runtime.memory import tune_memory

F = TypeVar("F", bound=FlagSet)

_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("trace", required=False)
@click.option(
    "--strategy",
    "strategies",
    type=click.Choice(list(VARIANTS)),
    multiple=True,
    help=f"May be repeated; the first is the baseline. Default: {', '.join(USUAL)}.",
)
@click.option("-o", "--output", type=click.Choice(["table", "json"]), default="table")
@click.option("--html", type=_FILE, help="Also write a page with usage against request.")
@click.option("--decisions", type=_FILE, help="Also write one strategy's requests, as CSV.")
@click.option(
    "--columns",
    default="",
    metavar="ROLE=NAME[:UNIT],...",
    help="A file's own columns, as in timestamp=at,workload=pod,cpu=load:m,memory=resident:Mi.",
)
@click.option("--half", type=click.Choice(["even", "odd"]), help="Only half of the workloads.")
@click.option(
    "--cpu-limit",
    type=float,
    metavar="RATIO",
    help="A CPU limit of so many times the request, above which the pod is throttled.",
)
@click.option("--guards", is_flag=True, help=f"Apply {', '.join(GUARDS)}; not to upstream.")
@click.option(
    "--settings",
    default="",
    metavar="NAME=VALUE,...",
    help="Those that bear on one pod, as in profile=careful,cpu-margin=0.05.",
)
@click.option(
    "--recommender-flags",
    multiple=True,
    metavar="FLAGS",
    help="As for vpa-recommender, those for Prometheus's login and labels included.",
)
@click.option("--updater-flags", multiple=True, metavar="FLAGS", help="As for vpa-updater.")
@click.option("-n", "--namespace", help="From Prometheus, only this namespace.")
@click.option("--history", default="14d", show_default=True, help="How much from Prometheus.")
def command(
    *,
    trace: str | None,
    strategies: tuple[str, ...],
    output: str,
    html: Path | None,
    decisions: Path | None,
    columns: str,
    half: str | None,
    cpu_limit: float | None,
    guards: bool,
    settings: str,
    recommender_flags: tuple[str, ...],
    updater_flags: tuple[str, ...],
    namespace: str | None,
    history: str,
) -> None:
    """Replay usage history through the recommender and the updater, and compare strategies.

    TRACE is a Prometheus address, or a CSV file (.gz too) with the header
    timestamp,workload,cpu_cores,memory_bytes. Without it, a generated example is replayed.
    """
    names = list(dict.fromkeys(strategies or USUAL))
    if decisions and len(names) != 1:
        raise UsageError("--decisions needs exactly one --strategy")
    if trace and Path(trace).resolve() in [each.resolve() for each in (html, decisions) if each]:
        raise UsageError(f"{terminal.clean(trace)} is the trace, and would be overwritten")
    own = [f"--settings={settings}"]
    if trace and trace.startswith(("http://", "https://")):
        own += ["--storage=prometheus", f"--prometheus-address={trace}", "--history-resolution=5m"]
        own += [f"--history-length={history}", f"--vpa-object-namespace={namespace or ''}"]
    elif namespace:
        raise UsageError("--namespace is for a Prometheus address, such as http://localhost:9090")
    flags = _flags(Flags, "recommender", own, recommender_flags)
    updater = _flags(UpdaterFlags, "updater", [], updater_flags)
    if flags.strategy:
        raise UsageError("a replay follows its own --strategy, and not the recommender's")
    if updater.settings.model_fields_set:
        raise UsageError("a replay follows its own --settings, and not the updater's")
    rules = Rules(cpu_limit, guards)
    rules.check(flags.settings, for_snug=not all(VARIANTS[name].upstream for name in names))

    tune_memory()
    loaded = _load(trace, flags, half, parse_columns(columns))
    outcomes = _replay(loaded, names, flags, updater, rules)
    caveats = rules.caveats(flags.settings)
    summary = Summary(loaded, outcomes, rules, caveats)
    if decisions:
        with _writing(decisions) as file:
            write_decisions(file, loaded, outcomes[0].requests)
    if html:
        with _writing(html) as file:
            file.write(summary.page())
    if output == "json":
        terminal.print_json(summary.document())
    else:
        console = terminal.console()
        console.print(terminal.text(summary.heading, "bold"), end="\n\n")
        for table in filter(None, (summary.table(), summary.worse_off_table())):
            console.print(table)
            console.print()
        console.print(terminal.text(caveats, "dim"))


def _flags(kind: type[F], program: str, own: list[str], given: tuple[str, ...]) -> F:
    try:
        flags = parse_flags(kind, [*own, *(word for each in given for word in shlex.split(each))])
    except ValueError as error:
        raise UsageError(f"--{program}-flags: {error}") from None
    except HelpWanted:
        raise UsageError(f"`vpa-{program} --help` lists its flags") from None
    for warning in flags.warnings():
        terminal.note(warning)
    return flags


def _load(path: str | None, flags: Flags, half: str | None, columns: Chosen) -> Trace:
    if columns and (path is None or "://" in path):
        raise UsageError("--columns is for a CSV file")
    if path is None:
        trace = example()
    elif "://" in path and flags.reads_history:
        # Only now, since its HTTP libraries take a while to load.
        from kubectl_vpa.simulate.traces.prometheus import read_prometheus

        trace = read_prometheus(flags, now=Clock().now())
    else:
        trace = read_trace(Path(path), columns)
    trace = trace.half(half) if half else trace
    scored = trace.scored.sum(axis=0) > 0
    if not scored.any():
        raise FatalError(
            f"{terminal.clean(trace.source)}: no workload has more than a day of samples, "
            "and the first day is only learned from"
        )
    if not scored.all():
        short = [trace.names[column] for column in (~scored).nonzero()[0]]
        more = f" and {len(short) - 3} more" if short[3:] else ""
        terminal.note(f"Not scored, with a day of samples or less: {', '.join(short[:3])}{more}")
    return trace


def _replay(
    trace: Trace, names: list[str], flags: Flags, updater: UpdaterFlags, rules: Rules
) -> list[ReplayResult]:
    console, outcomes = terminal.console(stderr=True), []
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        tasks = [progress.add_task(name, total=len(trace.elapsed)) for name in names]
        for name, task in zip(names, tasks, strict=True):
            replay = Replay(trace, VARIANTS[name], flags, updater, rules)
            requests = replay.run(partial(progress.advance, task))
            sums = sums_of(trace, requests, replay.limits)
            outcomes.append(ReplayResult(name, requests, sums, replay.limits))
    return outcomes


@contextmanager
def _writing(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            yield file
    except OSError as error:
        raise FatalError(f"Cannot write {path}: {error.strerror}") from None
