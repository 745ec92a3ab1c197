"""`vpa doctor`."""

import asyncio
import sys
from collections import Counter
from dataclasses import replace

import click
from rich.text import Text

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options
from kubectl_vpa.doctor.checks import CHECKS, GOING_BACK, Check, examine
from kubectl_vpa.doctor.finding import Finding, Level
from kubectl_vpa.doctor.snapshot import read_snapshot
from kubectl_vpa.output.terminal import console, print_json, table, text
from recommender.sources.flags import SourceFlags
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import parse_flags

_INCOMPLETE = 3
_MOST_SHOWN = 10
_STYLES = {
    Level.OK: "green",
    Level.SKIPPED: "dim",
    Level.WARNING: "yellow",
    Level.UNKNOWN: "magenta",
    Level.PROBLEM: "bold red",
}


@click.command()
@cluster_options()
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="Format.")
@click.option("--going-back", is_flag=True, help="List instead what going back to upstream loses.")
@click.option("--prometheus-address", metavar="URL", help="Check this Prometheus's labels too.")
@click.option("--prometheus-bearer-token-file", metavar="FILE", help="A token for it.")
@click.option("--prometheus-ca-file", metavar="FILE", help="The CA bundle to check it against.")
@click.option("--prometheus-header", metavar="'NAME: VALUE'", multiple=True, help="Sent to it.")
@click.option("--prometheus-label-matchers", metavar="MATCHERS", help='Such as cluster="prod".')
def command(
    *,
    access: ClusterOptions,
    output: str,
    going_back: bool,
    **prometheus: str | tuple[str, ...] | None,
) -> None:
    """Check an installation, and say how to mend it. Nothing is changed.

    It finds the programs in any namespace, and looks at all VPAs unless -n names a namespace.
    The exit code is 1 if there is a problem, and else 3 if a check could not be made.
    """
    flags = _prometheus_flags(prometheus)
    if going_back and flags:
        raise UsageError("--going-back does not ask Prometheus; drop the --prometheus options")
    access = replace(access, all_namespaces=not access.namespace)
    results = asyncio.run(_examine(access, flags, GOING_BACK if going_back else CHECKS))
    counts = Counter(finding.level for findings in results.values() for finding in findings)
    if output == "json":
        rows = [{"check": name, **each._asdict()} for name in results for each in results[name]]
        print_json({"findings": rows, "counts": {level: counts[level] for level in Level}})
    else:
        _show(results, counts, most=sys.maxsize if going_back else _MOST_SHOWN)
    sys.exit(1 if counts[Level.PROBLEM] else _INCOMPLETE if counts[Level.UNKNOWN] else 0)


def _prometheus_flags(given: dict[str, str | tuple[str, ...] | None]) -> SourceFlags | None:
    words = [
        f"--{name}={value}"
        for name, values in given.items()
        for value in ([values] if isinstance(values, str) else values or ())
    ]
    if given["prometheus_address"] is not None:
        return parse_flags(
            SourceFlags, ["--storage=prometheus", "--prometheus-query-timeout=20s", *words]
        )
    if words:
        raise UsageError("the other --prometheus options need --prometheus-address")
    return None


async def _examine(
    access: ClusterOptions, prometheus: SourceFlags | None, checks: dict[str, Check]
) -> dict[str, list[Finding]]:
    async with access.open() as cluster:
        return await examine(replace(await read_snapshot(cluster), prometheus=prometheus), checks)


def _show(results: dict[str, list[Finding]], counts: Counter[Level], *, most: int) -> None:
    grid = table("", "", "")
    for name, findings in results.items():
        if len(findings) > most:
            findings = sorted(findings, key=lambda each: each.level is not Level.PROBLEM)
        for number, (level, message, fix) in enumerate(findings[:most]):
            said = text(message, "dim" if level is Level.SKIPPED else "")
            following = findings[number + 1 : most]
            if fix and not (following and following[0].fix == fix):
                said = Text.assemble(said, "\n", text(f"fix: {fix}", "cyan"))
            grid.add_row(text("" if number else name, "bold"), text(level, _STYLES[level]), said)
        if len(findings) > most:
            grid.add_row("", "", f"and {len(findings) - most} more; -o json lists them all")
    parts = [_counted(counts[Level.PROBLEM], "problem"), _counted(counts[Level.WARNING], "warning")]
    if counts[Level.UNKNOWN]:
        parts.append(f"{counts[Level.UNKNOWN]} not checked")
    out = console()
    out.print(grid)
    out.print()
    out.print(text(f"{', '.join(parts).capitalize()}.", "bold"))


def _counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"
